"""``bayesmap calibrate``."""

import json
import logging
import math
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bayesmap import __version__
from bayesmap.arrays import on_cpu
from bayesmap.config.components import build_model
from bayesmap.config.ini import RunConfig, Settings, differences
from bayesmap.config.options import Inj
from bayesmap.config.sweep import MOST_RUNS, derived_seed, ini_text
from bayesmap.errors import InputError
from bayesmap.inference import fit
from bayesmap.inference.calibration import DRAWS, SIGNIFICANCE, rank, uniformity
from bayesmap.inference.convergence import quantities
from bayesmap.io.atomic import write_figure, write_text
from bayesmap.io.injections import Injection, read_injection, write_injection
from bayesmap.io.rows import write_rows
from bayesmap.models import Model
from bayesmap.pipeline.batch import Batch, on_one_core, with_progress
from bayesmap.pipeline.cluster import Cluster, Job
from bayesmap.pipeline.inputs import Problem, resolve_problem
from bayesmap.pipeline.run import sampler_settings
from bayesmap.pipeline.summary import Summary

log = logging.getLogger(__name__)

FORMAT = 1

_SUMMARY, _RANKS, _FIGURE, _INJECTIONS = _OUTPUTS = "calibration.json", "ranks.csv", "pp.png", "injections"
_STAND_IN = Inj.model_validate({"injection": "noise"})


def _problem(config: RunConfig, seed: int) -> Problem:
    """The fit that `config` describes, with a stand-in for the injection, which need not lie within the priors."""
    with config.blame("params", "load_data"):
        if config.params.load_data:
            raise InputError("a calibration simulates its own data. Remove load_data")
    seeded = config.updated("run_params", seed=seed, fix_seed=True).updated("params", alias={})
    stand_in = _STAND_IN.model_copy(update={"gaps": config.inj.gaps, **config.inj.catalogues})
    data = (problem := resolve_problem(replace(seeded, inj=stand_in, priors={}))).data
    resolved = replace(data.config, priors=config.priors)
    return Problem(replace(data, config=resolved), build_model(resolved), problem.tiling)


def _inject(config: RunConfig, seed: int, overconfidence: float) -> Injection:
    """Draw a truth from the prior, simulate it and fit it, in a worker."""
    began, problem = time.perf_counter(), _problem(config, seed)
    model, rng = problem.model, np.random.default_rng(derived_seed(seed, "truth"))
    truth = model.prior_transform(rng.random(model.ndim))
    drawn = dict(zip(model.names, truth.tolist(), strict=True))
    injection = model.with_values(drawn)
    with on_cpu(config.run_params.gpus == 0):
        exact = replace(problem, data=replace(problem.data, injection=injection)).likelihood()
        scaled = {name: overconfidence * getattr(exact, name) for name in ("power", "weights", "offset")}
        posterior = fit(replace(exact, **scaled), seed, sampler_settings(config))
    ranked = quantities(model, np.vstack([truth, np.resize(posterior.samples, (DRAWS, model.ndim))]))
    values, seconds = np.column_stack(list(ranked.values())), time.perf_counter() - began
    return Injection(list(ranked), values, rank(values, rng), float(posterior.ess), bool(posterior.converged), seconds)


def _path(batch: Batch, name: str) -> Path:
    return batch.path / _INJECTIONS / f"{name}.npz"


def _settings(problem: Problem) -> Settings:
    """All but those of the stand-in."""
    settings, stand_in = problem.data.config.settings(), {"doInj", *_STAND_IN.model_dump(exclude_none=True)}
    inj = {key: value for key, value in settings.pop("inj").items() if key not in stand_in}
    return settings | {"inj": inj} if inj else settings


def check_calibration(config: RunConfig) -> str:
    """Validate `config` as `calibrate` does, and return its resolved settings as an ini, with comments on the job."""
    problem = _problem(config, Batch(config, "calibrate", _OUTPUTS).seed)
    return (
        f"{ini_text(_settings(problem))}\n# free parameters: {problem.model.ndim}\n"
        "# there is no injection and no load_data, so this file serves `bayesmap calibrate`, and not `bayesmap run`"
    )


def _outdated(batch: Batch, config: RunConfig, settings: Settings, overwrite: bool) -> list[Path]:
    """The stored injections, if they were made with other `settings`. To lose them takes `overwrite`."""
    changes = differences(batch.record.get("settings", {}), settings)
    stored = sorted((batch.path / _INJECTIONS).glob("[0-9]*.npz")) if changes else []
    if stored and not overwrite:
        raise InputError(
            f"{config.source}: the calibration in {batch.path} has changed since it was begun: {'; '.join(changes)}. "
            "Undo that, choose another out_dir, or start again with --overwrite"
        )
    return stored


def _write_results(batch: Batch, model: Model, injections: dict[str, Injection]) -> Summary:
    """Test the ranks, write their table and their figure, and return the test's part of the summary."""
    from bayesmap.plotting.calibration import pp_figure

    names, ranks = next(iter(injections.values())).names, np.stack([each.ranks for each in injections.values()])
    test = uniformity(ranks, np.random.default_rng(derived_seed(batch.seed, "test")))
    rows = [
        {"injection": name, "converged": int(each.converged), "ess": each.ess, "seconds": round(each.seconds, 2)}
        | dict(zip(names, each.ranks[0], strict=True))
        for name, each in injections.items()
    ]
    write_rows(batch.path / _RANKS, rows)
    write_figure(batch.path / _FIGURE, pp_figure(model, names, ranks, test), dpi=200)
    inside = np.abs(ranks[:, 0] - DRAWS / 2) < 0.45 * (DRAWS + 1)
    columns = {"statistic": test.statistics, "p_value": test.p_values, "coverage_90": inside.mean(axis=0)}
    return {
        "passed": test.passed,
        "p_value": test.p_value,
        "statistic": float(test.statistics.sum()),
        "quantities": {name: {key: float(x[index]) for key, x in columns.items()} for index, name in enumerate(names)},
    }


def calibrate(
    config: RunConfig, runs: int, cluster: Cluster | None = None, overwrite: bool = False, overconfidence: float = 1.0
) -> Summary:
    """Fit `runs` injections from the prior, write all files, and return the contents of ``calibration.json``.

    `overconfidence` multiplies ln L. `overwrite` replaces injections that were made with other settings.
    """
    if not 1 <= runs <= MOST_RUNS:
        raise InputError(f"--runs {runs}: give a number from 1 to {MOST_RUNS}")
    if not 0 < overconfidence < math.inf:
        raise InputError(f"--overconfidence {overconfidence:g}: give a positive factor, such as 2")
    batch = Batch(config, "calibrate", _OUTPUTS)
    problem, names = _problem(config, batch.seed), [f"{number:05}" for number in range(1, runs + 1)]
    settings = _settings(problem) | {"calibrate": {"overconfidence": overconfidence, "version": __version__}}
    inject = partial(_inject, on_one_core(config), overconfidence=overconfidence)
    failed: dict[str, str] = {}

    with batch.locked():
        outdated = _outdated(batch, config, settings, overwrite)
        found = {name: None if outdated else read_injection(_path(batch, name)) for name in names}
        if batch.record.get("settings", {}).get("run_params", {}).get("max_samples") != config.run_params.max_samples:
            found = {name: old if old and old.converged else None for name, old in found.items()}
        jobs = [Job(name, partial(inject, derived_seed(batch.seed, name))) for name in names if not found[name]]
        with (cluster or Cluster()).running(jobs) as outcomes:
            for path in (*outdated, *(batch.path / name for name in (_SUMMARY, _RANKS, _FIGURE))):
                path.unlink(missing_ok=True)
            with batch.recorded(settings=settings):
                log.info("the truths are drawn from the prior, so [inj] is not used")
                for note in problem.data.notes:
                    log.info("%s", note)
                for job, outcome in with_progress(outcomes, jobs, runs, lambda injection: injection.converged):
                    if outcome.error:
                        failed[job.name] = outcome.error
                    else:
                        write_injection(_path(batch, job.name), outcome.value)
                        found[job.name] = outcome.value

        injections = {name: injection for name, injection in found.items() if injection}
        summary: Summary = {"format": FORMAT, "passed": None, "p_value": None, "statistic": None, "quantities": {}}
        summary |= _write_results(batch, problem.model, injections) if injections else {}
        summary |= {
            "injections": len(injections),
            "not_converged": [name for name, injection in injections.items() if not injection.converged],
            "failed": failed,
            "draws": DRAWS,
            "overconfidence": overconfidence,
            "seed": batch.seed,
            "seconds": sum(injection.seconds for injection in injections.values()),
        }
        write_text(batch.path / _SUMMARY, json.dumps(summary, indent=1) + "\n")
    return summary


def describe_calibration(summary: Summary) -> str:
    """The outcome of a calibration, for a reader."""
    lines, count = [], summary["injections"]
    if count:
        width = max(map(len, ["quantity", *summary["quantities"]]))
        lines.append(f"{'quantity':{width}}  {'p':>6}  inside the 90% interval")
        for name, entry in summary["quantities"].items():
            lines.append(f"{name:{width}}  {entry['p_value']:6.4f}  {entry['coverage_90']:4.0%}")
        verdict = "PASSED: the ranks are consistent with" if summary["passed"] else "FAILED: the ranks do not follow"
        measure = f"Combined p = {summary['p_value']:.4f} from {count} injections. The threshold is {SIGNIFICANCE}"
        lines += ["", f"{verdict} a uniform distribution.", f"{measure}."]
    if summary["overconfidence"] != 1:
        lines.append(f"ln L was multiplied by {summary['overconfidence']:g} on purpose.")
    if summary["not_converged"]:
        lines.append(f"NOT CONVERGED: {len(summary['not_converged'])} of the {count} fits. They stay in the ranks.")
    if failed := summary["failed"]:
        name, error = next(iter(failed.items()))
        lines.append(f"{len(failed)} fits FAILED, and their absence may bias the test. Injection {name}: {error}")
    return "\n".join(lines)
