"""``bayesmap sweep``."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from filelock import FileLock

from bayesmap import __version__
from bayesmap.config.changes import value_in
from bayesmap.config.ini import RunConfig, Settings, differences
from bayesmap.config.sweep import Sweep
from bayesmap.errors import InputError
from bayesmap.io.folder import CHECKPOINT, RESULT, RunFolder
from bayesmap.io.report import report_path, write_report
from bayesmap.io.rows import format_rows, write_rows
from bayesmap.pipeline.batch import FAILED, PENDING, RECORD, Batch, on_one_core, status_of, with_progress
from bayesmap.pipeline.claim import folder_of
from bayesmap.pipeline.cluster import Cluster, Job
from bayesmap.pipeline.inputs import resolve_problem
from bayesmap.pipeline.pages.sweep import Row, sweep_page, tally, verdict_columns

TABLE = "sweep.csv"

_PLACE = ("out_dir", "datafile", "Nthreads", "N_GPU", "show_progress", "checkpoint", "checkpoint_interval")
"""The settings that change no file of a finished run."""


def _execute(config: RunConfig) -> dict[str, Any]:
    """Make or continue one run, in a worker, and return its summary."""
    from bayesmap.pipeline.run import run

    folder = folder_of(config).path
    if not (folder.parent / RECORD).exists():
        raise InputError(f"a worker cannot see {folder.parent}. Put out_dir on a file system that all of them share")
    if folder.exists():
        with FileLock(folder / ".lock"):  # a worker may still be at it for a sweep that was interrupted
            pass
    return run(config, resume=True)


def _without_place(settings: Settings) -> Settings:
    return {name: {k: v for k, v in values.items() if k not in _PLACE} for name, values in settings.items()}


@dataclass(frozen=True)
class _Run:
    """A validated run."""

    job: Job
    folder: RunFolder
    settings: Settings  # resolved, as its manifest has them
    fingerprint: str
    columns: Row  # the values of the changed keys

    def changes(self) -> list[str]:
        """Why what the folder holds is not this run, if so."""
        if (old := self.folder.manifest()) is None:
            return []
        changes = differences(old.settings, self.settings)
        if old.version != __version__ and self.summary() is None:
            changes.append(f"it was begun by bayesmap {old.version}")
        return changes or ["the contents of its input files"] * (old.fingerprint != self.fingerprint)

    def summary(self) -> dict[str, Any] | None:
        """The stored summary, if the folder holds this run and nothing is left to do."""
        old, wanted = self.folder.manifest(), _without_place(self.settings)
        if not old or _without_place(old.settings) != wanted or old.fingerprint != self.fingerprint:
            return None
        try:
            return json.loads((self.folder.path / "summary.json").read_text(encoding="utf-8"))
        except (OSError, ValueError):
            return None

    def row(self, summary: Mapping[str, Any] | None, error: str = "") -> Row:
        """Its row of the table."""
        row = {"name": self.job.name, "status": FAILED if error else PENDING, **self.columns, "message": error}
        if summary is None:
            return row
        diagnostics = summary["diagnostics"]
        row |= {"status": status_of(diagnostics["converged"]), "message": " ".join(diagnostics["warnings"])}
        return row | dict(_flattened(summary))


def _flattened(entries: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The single values of a summary, by dotted names, without the b_lm."""
    for name, entry in entries.items():
        if isinstance(entry, dict):
            yield from () if entry.get("of_sky") else _flattened(entry, f"{prefix}{name}.")
        elif not isinstance(entry, list | tuple) and name not in ("of_sky", "format"):
            yield prefix + name, entry


def _validated(name: str, config: RunConfig, design: Sweep) -> _Run:
    with config.blame("inj", "inj_only"):
        if config.inj.inj_only:
            raise InputError("a sweep fits each of its runs. Remove this key")
    with config.blame("run_params", "additional_samples"):
        if config.run_params.additional_samples:
            raise InputError("a sweep would add them at every restart. Extend single runs with `run --resume`")
    problem = resolve_problem(config)
    resolved, ndim = problem.data.config, problem.model.ndim
    params = resolved.params
    shape = params.model, ndim, params.sky_prior, params.duration, resolved.run_params.sampler
    cost = 20 + ndim + len(problem.tiling.times) / 100  # only roughly in proportion to the time
    job = Job(name, partial(_execute, on_one_core(config)), shape, cost)
    columns = {heading: value_in(resolved, key) for key, heading in design.headings.items()}
    return _Run(job, folder_of(config), resolved.settings(), problem.data.fingerprint(), columns)


def _plan(design: Sweep) -> tuple[Batch, list[_Run]]:
    batch = Batch(design.base, "sweep", [TABLE])
    return batch, [_validated(name, config, design) for name, config in design.configs(batch.seed).items()]


def check_sweep(design: Sweep) -> str:
    """Validate every run of a sweep, and list them as CSV, with what their folders hold."""
    rows = []
    for run in _plan(design)[1]:
        status = "changed" if run.changes() else run.row(run.summary())["status"]
        rows.append({"name": run.job.name, "status": status, **run.columns})
    return format_rows(rows)


def _outdated(design: Sweep, runs: list[_Run], overwrite: bool) -> list[_Run]:
    """The runs whose folders hold other settings. To lose samples takes `overwrite`."""
    outdated = [run for run in runs if run.changes()]
    at_stake = [run for run in outdated if any((run.folder.path / name).exists() for name in (RESULT, CHECKPOINT))]
    if at_stake and not overwrite:
        first, others = at_stake[0], f" (and {len(at_stake) - 1} more)" * (len(at_stake) > 1)
        raise InputError(
            f"{design.base.source}: the run {first.job.name}{others} has changed since it was made: "
            f"{'; '.join(first.changes())}. Undo that, or replace the changed runs with --overwrite"
        )
    return outdated


def sweep(design: Sweep, cluster: Cluster | None = None, overwrite: bool = False) -> list[Row]:
    """Make the unfinished runs of a sweep, and return the rows of its table.

    `overwrite` replaces the runs whose settings have changed.
    """
    batch, runs = _plan(design)
    table, by_name = batch.path / TABLE, {run.job.name: run for run in runs}
    with batch.locked():
        outdated, page = _outdated(design, runs, overwrite), report_path(batch.path, "sweep")
        rows = {name: run.row(run.summary()) for name, run in by_name.items()}
        jobs = [run.job for run in runs if rows[run.job.name]["status"] == PENDING]

        def save(draw: bool = False) -> float:
            """Write the table and the report, and return when that may next be done without holding up the workers."""
            began = time.monotonic()
            write_rows(table, list(rows.values()), last=["message"])
            write_report(page, sweep_page(batch.path, design, list(rows.values()), draw))
            return began + 10 * (time.monotonic() - began)

        with (cluster or Cluster()).running(jobs) as outcomes, batch.recorded():
            for run in outdated:
                with run.folder.locked():
                    run.folder.clear([])
            due = save()
            try:
                for job, outcome in with_progress(outcomes, jobs, len(runs), lambda s: s["diagnostics"]["converged"]):
                    rows[job.name] = by_name[job.name].row(outcome.value, outcome.error)
                    due = save() if time.monotonic() >= due or len(rows) < 500 else due
            finally:
                save(draw=all(row["status"] != PENDING for row in rows.values()))
    return list(rows.values())


def describe_sweep(rows: list[Row]) -> str:
    """The outcome of a sweep, for a reader."""
    lines = [f"{row['name']}: {row['status']}. {row['message']}" for row in rows if row["status"] != status_of(True)]
    lines[20:] = ["..."] * (len(lines) > 20)
    lines += [f"{name}: {tally(rows, column)}." for name, column in verdict_columns(rows).items()]
    return "\n".join([*lines, f"Runs: {tally(rows, 'status')}."])
