"""``summary.json``, and the same in words."""

import json
from pathlib import Path

from bayesmap.inference import SkyPosterior
from bayesmap.inference.convergence import Chains
from bayesmap.inference.posterior import LIKELIHOOD_TOLERANCE, piled_on_edges
from bayesmap.io.atomic import write_text
from bayesmap.io.result import Result
from bayesmap.models import Model
from bayesmap.pipeline.sky_summary import Summary, describe_metrics, position, sky_summary, statistics
from bayesmap.pipeline.verdict import background_verdicts, fit_summary

FORMAT = 1

UNCONVERGED = "NOT CONVERGED: "
"""The start of every warning about convergence."""


def write_summary(folder: Path, summary: Summary, seconds: dict[str, float]) -> Summary:
    """Write the `summary`, with the `seconds` of each stage and their total, and return it."""
    summary = summary | {"seconds": {"total": sum(seconds.values()), **seconds}}
    write_text(folder / "summary.json", json.dumps(summary, indent=1) + "\n")
    return summary


def _modes(chains: Chains, skies: list[SkyPosterior]) -> list[Summary]:
    """The modes that were drawn from, the heaviest first, each with its weight and the peaks of its skies."""
    modes = []
    for k in sorted(set(chains.mode), key=lambda k: -chains.weights[k]):
        own = chains.order[:, chains.mode == k].ravel()
        peaks = {sky.background.name: position(sky.peak_of(own)) for sky in skies if sky.has_peak}
        modes.append({"weight": float(chains.weights[k]), "error": float(chains.weight_errors[k]), "peaks": peaks})
    return modes


def _warnings(result: Result, model: Model, piled: dict[str, float], fit: Summary) -> list[str]:
    posterior, warnings = result.posterior, []
    if posterior.shortfalls:
        remedy = "For more draws, raise max_samples and run with --resume" if posterior.chains else "Raise nlive"
        warnings.append(f"{UNCONVERGED}{'; '.join(posterior.shortfalls)}. {remedy}.")
    if posterior.likelihood_error > LIKELIHOOD_TOLERANCE:
        warnings.append(
            f"{UNCONVERGED}the compressed ln L is off by up to {posterior.likelihood_error:.2g}. "
            "Check that the model describes the data."
        )
    if fit["verdict"] == "poor":
        chance = f"p = {fit['p_value']:.1g}" if fit["p_value"] > 1e-300 else "p < 1e-300"
        picture = ": see residuals.png" * bool(result.checks)
        warnings += [f"The model fits poorly ({chance}), so its intervals are not reliable{picture}.", *fit["advice"]]
    for name, bound in piled.items():
        remedy = "use sky_prior = isotropic" if name in model.sky_names else "check the data's units"
        warnings.append(f"{name} piles up on the edge of its prior, {bound:g}. Widen it under [priors], or {remedy}.")
    return warnings


def summarise(result: Result, model: Model, skies: list[SkyPosterior]) -> Summary:
    """The contents of ``summary.json``."""
    posterior, truths, piled = result.posterior, result.truth.values, piled_on_edges(result.posterior, model)
    of_skies, fit = model.sky_names, fit_summary(result, model)
    return {
        "format": FORMAT,
        "parameters": {
            name: statistics(model.parameters[name].unwrapped(posterior[name], truths.get(name)))
            | {"truth": truths.get(name), "of_sky": name in of_skies}
            for name in posterior.names
        },
        "log_evidence": {"value": float(posterior.log_evidence[-1]), "error": float(posterior.log_evidence_error[-1])},
        "skies": {sky.background.name: entry for sky in skies if (entry := sky_summary(sky))},
        **({"modes": _modes(posterior.chains, skies)} if posterior.chains else {}),
        "snr": result.snr,
        "backgrounds": background_verdicts(result, model),
        "fit": fit,
        "diagnostics": {
            "converged": bool(posterior.converged),
            "ess": posterior.ess,
            "rhat": posterior.rhat,
            **({"diverged": posterior.chains.diverged} if posterior.chains else {}),
            "likelihood_error": posterior.likelihood_error,
            "likelihood_calls": posterior.calls,
            "fit_p_value": fit["p_value"],
            "prior_edges": piled,
            "warnings": _warnings(result, model, piled, fit),
        },
        "seed": result.settings["run_params"]["seed"],
    }


def describe_convergence(diagnostics: Summary) -> str:
    """A sentence for a run that has converged."""
    rhat = f" and R-hat {diagnostics['rhat']:.3f}" if diagnostics["rhat"] else ""
    return f"Converged, with {diagnostics['ess']:.0f} effective samples{rhat}."


def describe_good_fit(fit: Summary) -> str:
    """A sentence for a fit that passes its tests."""
    return f"The model describes the data (p = {fit['p_value']:.2g})."


def describe_good_map(summary: Summary) -> str:
    """A sentence for a map without warnings."""
    return f"No structure is seen beyond the basis (p = {summary['diagnostics']['fit_p_value']:.2g})."


def describe_map_biases(entry: Summary) -> list[str]:
    """What regularisation and a strong signal do to an entry of ``maps``."""
    size, changed, inflation = entry["size"], entry["size"] - entry["kept"], entry["variance_inflation"]
    biased = f"Regularisation suppresses {changed} of the {size} patterns, so the clean map and C_l are biased."
    raised = f"A strong signal or changing noise raises the variances, by up to {inflation:.3g} times."
    return [biased] * bool(changed) + [raised] * bool(inflation > 1)


def measured(entry: Summary) -> str:
    """A value with its error."""
    return f"{entry['value']:.4g} +- {entry['error']:.2g}"


def describe(summary: Summary) -> str:
    """The summary for a reader. The b_lm are left to the files."""
    shown = {name: entry for name, entry in summary["parameters"].items() if not entry["of_sky"]}
    width = max(map(len, shown), default=9)
    lines = [f"{'parameter':{width}}  {'median':>9}  {'95% interval':^22}  {'truth':>9}"]
    for name, entry in shown.items():
        truth = "" if entry["truth"] is None else f"{entry['truth']:9.4f}"
        lines.append(f"{name:{width}}  {entry['median']:9.4f}  [{entry['q025']:9.4f}, {entry['q975']:9.4f}]  {truth}")
    for name, sky in summary["skies"].items():
        lines += ["", f"{name}:", *(f"  {line}" for line in describe_metrics(sky))]
    evidence, diagnostics = summary["log_evidence"], summary["diagnostics"]
    lines += ["", f"ln Z = {evidence['value']:.2f} +- {evidence['error']:.2f}"]
    if len(modes := summary.get("modes", [])) > 1:
        lines += ["weights of the modes: " + ", ".join(f"{m['weight']:.3f} +- {m['error']:.3f}" for m in modes)]
    if total := summary["snr"]["total"]:
        recovered = summary["snr"]["recovered"]
        lines += [
            f"signal-to-noise ratio: {recovered:.4g} recovered" + f", {total:.4g} injected" * (total != recovered)
        ]
    if diagnostics["converged"]:
        lines += [describe_convergence(diagnostics)]
    if summary["fit"]["verdict"] == "good":
        lines += [describe_good_fit(summary["fit"])]
    verdicts = [f"{name}: {each['verdict']} ({each['reason']})." for name, each in summary["backgrounds"].items()]
    return "\n".join(line.rstrip() for line in lines + diagnostics["warnings"] + verdicts)
