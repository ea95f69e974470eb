"""The page of a fit."""

from collections.abc import Iterator
from pathlib import Path

from bayesmap.inference.goodness import POOR_FIT
from bayesmap.io.report import Finding, Page, Table, Tone
from bayesmap.io.result import Result
from bayesmap.pipeline.pages.parts import (
    NO_FIGURES,
    interval,
    pictures,
    place,
    sentence,
    settings_tables,
    shown,
    to_error,
)
from bayesmap.pipeline.sky_summary import METRICS, Summary, describe_narrowing, describe_peak
from bayesmap.pipeline.summary import UNCONVERGED, describe_convergence, describe_good_fit
from bayesmap.pipeline.verdict import DETECTED, NOT_DETECTED, NOT_TRUSTWORTHY

_TONES: dict[str, Tone] = {DETECTED: "good", NOT_DETECTED: "plain", NOT_TRUSTWORTHY: "bad"}

_OF_A_SKY = {
    "skymap": "Posterior sky of {}",
    "narrowing": "How far the data narrow the prior of each multipole of {}",
    "multipoles": "Multipoles of {}",
}
_OF_THE_FIT = {
    "spectra.png": "The data, and the fitted spectra with 95% bands",
    "corner.png": "Posteriors of the parameters",
    "residuals.png": "Whitened residuals in time and frequency",
}
_DIAGNOSTICS = {
    "ess": ("effective samples", ".0f"),
    "rhat": ("R-hat", ".3f"),
    "diverged": ("share of steps that diverged", ".2g"),
    "likelihood_error": ("error of the compressed ln L", ".2g"),
    "likelihood_calls": ("likelihood calls", ".0f"),
}


def background_finding(name: str, summary: Summary, fref: float) -> Finding:
    """Only a detection has an amplitude and a place. The tables hold them for every background."""
    entry = summary["backgrounds"][name]
    lines = [sentence(entry["reason"])]
    if entry["verdict"] == DETECTED:
        if amplitude := summary["parameters"].get(f"{name}.log_omega0"):
            lines.append(f"log₁₀ Ω₀ = {interval(amplitude)} at 95%, with fref = {fref:g} Hz.")
        if (sky := summary["skies"].get(name)) and "antipode_probability" not in sky:
            lines.append(f"Its place was not fitted. The model has it at {place(sky['peak'])}.")
        elif sky:
            lines.append(f"It is brightest at {place(sky['peak'])}.")
            lines += map(sentence, describe_peak(sky) + describe_narrowing(sky))
    return Finding(_TONES.get(entry["verdict"], "doubt"), f"{name}: {entry['verdict']}", lines)


def _verdict(summary: Summary, fref: float) -> Iterator[Finding]:
    yield from (background_finding(name, summary, fref) for name in summary["backgrounds"])
    if not summary["backgrounds"]:
        yield Finding("plain", "No background was sought", ["The model holds only noise."])
    diagnostics = summary["diagnostics"]
    shortfalls = [line for line in diagnostics["warnings"] if line.startswith(UNCONVERGED)]
    others = [line for line in diagnostics["warnings"] if line not in shortfalls]
    if diagnostics["converged"]:
        yield Finding("good", describe_convergence(diagnostics))
    else:
        yield Finding("bad", "Not converged", [sentence(line.removeprefix(UNCONVERGED)) for line in shortfalls])
    if summary["fit"]["verdict"] == "poor":
        yield Finding("bad", "Poor fit", others)
    else:
        yield Finding("good", describe_good_fit(summary["fit"]))
        yield from [Finding("doubt", "Warnings", others)] * bool(others)


def _parameters(parameters: Summary) -> Table:
    columns = {"median": "median", "std": "σ", "q025": "2.5%", "q975": "97.5%", "truth": "truth"}
    if all(entry["truth"] is None for entry in parameters.values()):
        del columns["truth"]
    rows = [
        [name, *(shown(entry[key], to_error(entry["std"])) for key in columns)]
        for name, entry in parameters.items()
        if not entry["of_sky"]
    ]
    hidden = len(parameters) - len(rows)
    note = f"The {hidden} coefficients of the sky are in post_samples.txt." * bool(hidden)
    return Table("Parameters", ["parameter", *columns.values()], rows, note)


def _sky(name: str, sky: Summary) -> Table:
    rows = [("peak", place(sky["peak"])), *(("true source", place(source)) for source in sky.get("sources", []))]
    for key, title in METRICS.items():
        if entry := sky.get(key):
            rows.append(
                (title, interval(entry) + (f", heuristic {entry['heuristic']:.3g}" if "heuristic" in entry else ""))
            )
    note = "Medians and 95% intervals. SP is the share of the sky within the half maximum." * ("sp" in sky)
    return Table(f"The sky of {name}", [], rows, note, prose=[1])


def _tables(summary: Summary, seconds: dict[str, float]) -> Iterator[Table]:
    yield _parameters(summary["parameters"])
    yield from (_sky(name, sky) for name, sky in summary["skies"].items())
    if len(modes := summary.get("modes", [])) > 1:
        rows = [
            [
                f"{mode['weight']:.3f} ± {mode['error']:.3f}",
                "; ".join(f"{name}: {place(peak)}" for name, peak in mode["peaks"].items()),
            ]
            for mode in modes
        ]
        yield Table("Modes of the posterior", ["weight", "peaks"], rows, prose=[1])
    if any(summary["snr"].values()):
        note = "The recovered one is that of the best fit. The others are the injection's, if there is one."
        yield Table("Signal-to-noise ratios", [], [(name, shown(x)) for name, x in summary["snr"].items()], note)
    tests = [
        [
            test["name"],
            shown(test["p_value"], ".2g"),
            shown(test.get("chi_squared"), ".1f"),
            shown(test.get("degrees_of_freedom")),
            shown(test["worst"] or None, ".1f"),
            test.get("where", ""),
        ]
        for test in summary["fit"].get("tests", [])
    ]
    note = f"The fit is poor if their combined p is below {POOR_FIT:g}."
    yield Table("Tests of the fit", ["test", "p", "χ²", "d.o.f.", "worst [σ]", "where"], tests, note, prose=[5])
    glitches = [
        [*(shown(glitch[key], ".10g") for key in ("time", "start", "end")), glitch["detector"], shown(glitch["height"])]
        for glitch in summary["fit"].get("glitches", [])
    ]
    yield Table("Glitches", ["time [s]", "from [s]", "to [s]", "detector", "height [σ]"], glitches)
    diagnostics = summary["diagnostics"]
    rows = [["ln Z", "{value:.2f} ± {error:.2f}".format(**summary["log_evidence"])]]
    rows += [
        [title, shown(diagnostics[key], style)] for key, (title, style) in _DIAGNOSTICS.items() if diagnostics.get(key)
    ]
    yield Table("Sampling", [], [*rows, ["time [s]", f"{sum(seconds.values()):.1f}"]])


def fit_page(folder: Path, result: Result, summary: Summary) -> Page:
    """From the `summary` of a `result`, with the figures in its `folder`."""
    params = result.settings["params"]
    captions = {
        f"{stem}_{name}.png": caption.format(name)
        for stem, caption in _OF_A_SKY.items()
        for name in summary["backgrounds"]
    }
    skies = {name: caption for name, caption in captions.items() if name.startswith("skymap")}
    return Page(
        "run",
        folder.resolve().name,
        f"A fit of {params['model']} from {params['fmin']:g} to {params['fmax']:g} Hz",
        list(_verdict(summary, params["fref"])),
        list(_tables(summary, result.seconds)),
        pictures(folder, skies | _OF_THE_FIT | captions),
        settings_tables(result.settings),
        NO_FIGURES,
    )
