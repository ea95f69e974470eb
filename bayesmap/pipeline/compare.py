"""``bayesmap compare``: Bayes factors between fits of the same data, and their posteriors in one figure."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bayesmap.config.components import build_model
from bayesmap.config.ini import RunConfig
from bayesmap.errors import InputError
from bayesmap.io.atomic import is_full, write_figure
from bayesmap.io.report import is_report, report_path, write_report
from bayesmap.io.result import Result
from bayesmap.models import Model
from bayesmap.pipeline.pages.comparison import INCONCLUSIVE, comparison_page
from bayesmap.pipeline.pages.parts import picture_of
from bayesmap.pipeline.sky_summary import position, statistics
from bayesmap.pipeline.stored import open_run, skies_of
from bayesmap.pipeline.summary import FORMAT, UNCONVERGED, Summary
from bayesmap.pipeline.verdict import background_verdicts, fits_poorly

_STRENGTHS = ((5, "very strong"), (3, "strong"), (1, "positive"))  # Kass and Raftery's scale, in ln B
_KIND = ("detectors", "triangles", "datatype", "tdi_gen")  # they set the unit of ln Z, and the whitening filter
_ORBIT = ("lisa_config", "orbits")
_CUT = ("fmin", "fmax", "seglen", "duration", "tstart", "fs")
_SIMULATION = ("injection", "truevals", "snr", "inj_lmax", "inj_basis", "gaps")


@dataclass(frozen=True, eq=False)
class _Run:
    name: str
    result: Result
    config: RunConfig
    model: Model

    def origin(self) -> Summary:
        """The settings that decide which numbers were analysed."""
        settings = self.config.settings()
        origin = {key: settings["params"].get(key) for key in (*_KIND, *_CUT, *_ORBIT)}
        if self.config.params.load_data:
            return origin | {"datafile": self.config.params.datafile}
        return origin | {key: settings["inj"].get(key) for key in _SIMULATION} | {"seed": self.config.run_params.seed}

    def draws(self) -> dict[str, tuple[np.ndarray, float | None]]:
        """The samples and the true value of each parameter but the b_lm, by its name."""
        of_skies, posterior, truths = self.model.sky_names, self.result.posterior, self.result.truth.values
        return {
            name: (self.model.parameters[name].unwrapped(posterior[name], truths.get(name)), truths.get(name))
            for name in self.model.names
            if name not in of_skies
        }

    def found(self) -> Summary:
        """The entries of its summary that say what was detected and where, without the costly metrics."""
        fitted = [sky for sky in skies_of(self.result, self.config)[1] if sky.has_peak]
        return {
            "backgrounds": background_verdicts(self.result, self.model),
            "parameters": {name: statistics(draws) for name, (draws, _) in self.draws().items()},
            "skies": {
                sky.background.name: {"peak": position(sky.peak), "antipode_probability": sky.antipode_probability}
                for sky in fitted
            },
        }


def _opened(folder: str | Path) -> _Run:
    result, config = open_run(folder)
    return _Run(str(folder), result, config, build_model(config))


def _same_data(first: _Run, second: _Run) -> bool:
    if first.result.fingerprint and second.result.fingerprint:
        return first.result.fingerprint.matches(second.result.fingerprint)
    # Every result has its data's mean spectra, but without a fingerprint only the settings vouch for the unit of ln Z.
    ours, theirs = first.result.spectra, second.result.spectra
    return (
        all(first.origin()[key] == second.origin()[key] for key in (*_KIND, *_ORBIT))
        and ours.data.shape == theirs.data.shape
        and np.allclose([ours.freqs, *ours.data], [theirs.freqs, *theirs.data], rtol=1e-8, atol=0)
    )


def _refuse_other_data(first: _Run, second: _Run) -> None:
    if _same_data(first, second):
        return
    ours, theirs = first.origin(), second.origin()
    changed = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    if first.config.params.load_data != second.config.params.load_data:
        changed = [key for key in changed if key in ours and key in theirs] or ["datafile"]
    why = "; ".join(f"{key} is {ours.get(key, 'not set')} and {theirs.get(key, 'not set')}" for key in changed)
    remedy = "Fit both models to one file, or to one injection with one seed, in the same band and segments"
    if changed and set(changed) <= {"datatype", "tdi_gen", *_ORBIT}:
        remedy = "These settings change how the data are filtered. The verdict of each run says whether they are right"
    raise InputError(
        f"{first.name} and {second.name} were fitted to different data, so their evidences cannot be compared "
        f"({why or 'the settings agree, but the input files or the versions of bayesmap differ'}). {remedy}"
    )


def _strength(log_factor: float, error: float) -> str:
    return next((word for least, word in _STRENGTHS if log_factor >= max(least, 2 * error)), INCONCLUSIVE)


def _warnings(run: _Run) -> list[str]:
    unfinished = f"{UNCONVERGED}{run.name} has not converged, so its ln Z is not reliable."
    poor = f"{run.name} fits the data poorly. If it wins, it is only the least wrong of these models."
    return [unfinished] * (not run.result.posterior.converged) + [poor] * fits_poorly(run.result)


def _shared(runs: list[_Run]) -> dict[str, dict[str, tuple[str, np.ndarray, float | None]]]:
    """For each parameter that several runs have, by run: its label, its samples and its true value.

    The slope of ``powerlaw_sph`` is that of ``powerlaw_isgwb``, if each is the only one that its run does not share.
    """
    draws = [run.draws() for run in runs]
    owners = Counter(name for own in draws for name in own)
    shared: dict[str, dict[str, tuple[str, np.ndarray, float | None]]] = {}
    for run, own in zip(runs, draws, strict=True):
        short = {name: name if owners[name] == len(runs) else name.partition(".")[2] for name in own}
        for name, entry in own.items():
            key = short[name] if list(short.values()).count(short[name]) == 1 else name
            if name.endswith("log_omega0") and len({each.config.params.fref for each in runs}) > 1:
                key += f" at {run.config.params.fref:g} Hz"
            shared.setdefault(key, {})[run.name] = (run.model.parameters[name].label, *entry)
    return {key: entry for key, entry in shared.items() if len(entry) > 1}


@contextmanager
def _writing(what: str, path: str | Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        if is_full(error):
            raise
        reason = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"the {what} {path} cannot be written ({reason}). Choose another with --{what}") from None


def _page_path(report: Path) -> Path:
    if report.is_dir():
        return report_path(report, "compare")
    if not report.suffix:
        raise InputError(f"the report cannot be written, as there is no folder {report}. Check --figure and --report")
    if report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report {report} does not end in .html. Choose another with --report")
    if report.exists() and not is_report(report, "compare"):
        raise InputError(f"{report} exists, and is not the report of a comparison. Choose another with --report")
    return report


def _write(runs: list[_Run], comparison: Summary) -> None:
    """The figure and the report that the `comparison` names."""
    from bayesmap.plotting.comparison import comparison_figure

    factors = {entry["run"]: tuple(entry["log_bayes_factor"].values()) for entry in comparison["runs"]}
    figure = comparison_figure(factors, shared := _shared(runs))
    if path := comparison["figure"]:
        with _writing("figure", path):
            write_figure(Path(path), figure)
    if path := comparison["report"]:
        best = next(run for run in runs if run.name == comparison["best"])
        page = comparison_page(
            comparison,
            best.found(),
            {key: {name: statistics(draws) for name, (_, draws, _) in own.items()} for key, own in shared.items()},
            {run.name: run.result.settings for run in runs},
            picture_of(figure, "The Bayes factors, and the posteriors of the shared parameters"),
        )
        with _writing("report", path):
            write_report(Path(path), page)


def compare(
    run_dirs: Sequence[str | Path], figure: str | Path | None = None, report: str | Path | None = None
) -> Summary:
    """The runs in `run_dirs`, the best first, each with ln of its Bayes factor against that one.

    They must be fits of the same data. With a path for the `figure`, their posteriors are drawn over each other.
    `report` is the path of an HTML page, or a folder for it.
    """
    page = None if report is None else str(_page_path(Path(report)))
    distinct = {Path(folder).resolve(): folder for folder in run_dirs}
    if len(distinct) < 2:
        raise InputError("a comparison needs at least two different runs. Give the out_dir of each")
    runs = [_opened(folder) for folder in distinct.values()]
    for other in runs[1:]:
        _refuse_other_data(runs[0], other)
    values = np.array([run.result.posterior.log_evidence[-1] for run in runs])
    errors = [float(run.result.posterior.log_evidence_error[-1]) for run in runs]
    order, factors, ranked = np.argsort(-values), values - values.max(), list[Summary]()
    for k in order:
        run, error = runs[k], float(np.hypot(errors[k], errors[order[0]])) if ranked else 0.0
        ranked.append(
            {
                "run": run.name,
                "model": run.config.params.model,
                "log_evidence": {"value": float(values[k]), "error": errors[k]},
                "log_bayes_factor": {"value": float(factors[k]), "error": error},
                "probability": float(np.exp(factors[k]) / np.exp(factors).sum()),
                "evidence_against": _strength(-factors[k], error) if ranked else None,
                "converged": bool(run.result.posterior.converged),
                "fits_poorly": fits_poorly(run.result),
            }
        )
    warnings = [line for k in order for line in _warnings(runs[k])]
    drawn = None if figure is None else str(figure)
    comparison = {"format": FORMAT, "best": ranked[0]["run"], "runs": ranked, "warnings": warnings}
    comparison |= {"figure": drawn, "report": page}
    if drawn or page:
        _write(runs, comparison)
    return comparison


def describe_comparison(comparison: Summary) -> str:
    """A comparison for a reader."""
    rows = [["run", "model", "ln Z", "ln B", "evidence against it"]]
    for entry in comparison["runs"]:
        numbers = ["{value:.2f} +- {error:.2f}".format(**entry[key]) for key in ("log_evidence", "log_bayes_factor")]
        against = [numbers[1], entry["evidence_against"]] if entry["evidence_against"] else ["0", "(the best)"]
        rows.append([entry["run"], entry["model"], numbers[0], *against])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join(table + comparison["warnings"])
