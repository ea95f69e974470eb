"""The page of a sweep, whose size is bounded however many runs there are."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bayesmap.config.sweep import Sweep
from bayesmap.io.report import Finding, Link, Page, Picture, Table, Tone, reports_in
from bayesmap.pipeline.batch import CONVERGED, FAILED, NOT_CONVERGED, PENDING
from bayesmap.pipeline.pages.parts import picture_of, setting, settings_tables, shown
from bayesmap.pipeline.verdict import DETECTED, NOT_TRUSTWORTHY

Row = dict[str, Any]

MOST_ROWS = 500
_MOST_MESSAGES, _MOST_PANELS = 50, 12
_RESULTS = {  # by the end of a column's name: what to call it, and its format
    ".significance": ("significance [σ]", ".1f"),
    ".sp.mean": ("SP", ".3g"),
    "log_omega0.median": ("log₁₀ Ω₀", ".3f"),
    ".peak.theta": ("θ of the peak [rad]", ".3f"),
    ".peak.phi": ("φ of the peak [rad]", ".3f"),
    "snr.recovered": ("recovered signal-to-noise ratio", ".4g"),
    "fit.p_value": ("p of the fit", ".2g"),
    "log_evidence.value": ("ln Z", ".2f"),
}


def tally(rows: Sequence[Row], column: str) -> str:
    """How many rows have each value of a `column`."""
    return ", ".join(f"{n} {value}" for value, n in Counter(row[column] for row in rows if column in row).items())


def verdict_columns(rows: Sequence[Row]) -> dict[str, str]:
    """The columns with the verdict on the fit and on each background, by the name of either."""
    columns = dict.fromkeys(key for row in rows for key in row if key.endswith(".verdict"))
    return {column.removesuffix(".verdict").removeprefix("backgrounds."): column for column in columns}


def _verdict(rows: Sequence[Row], verdicts: dict[str, str]) -> Iterator[Finding]:
    def tone(column: str, good: str, *bad: str) -> Tone:
        values = {row[column] for row in rows if column in row}
        return "good" if values == {good} else "bad" if values & {*bad} else "plain"

    for name, column in verdicts.items():
        if name != "fit":
            yield Finding(tone(column, DETECTED, NOT_TRUSTWORTHY), f"{name}: {tally(rows, column)}")
    unfinished = any(row["status"] in (PENDING, FAILED) for row in rows)
    advice = ["If the sweep has stopped, give the same command again to continue."] * unfinished
    yield Finding(tone("status", CONVERGED, FAILED, NOT_CONVERGED), f"Runs: {tally(rows, 'status')}", advice)
    if column := verdicts.get("fit", ""):
        causes = tally([row for row in rows if row.get("fit.cause")], "fit.cause")
        lines = [f"Likely causes: {causes}."] * bool(causes)
        yield Finding(tone(column, "good", "poor"), f"Fits: {tally(rows, column)}", lines)


def _results(rows: Sequence[Row]) -> dict[str, tuple[str, str]]:
    """The heading and the format of the main columns of numbers."""
    columns, results = dict.fromkeys(key for row in rows for key in row), {}
    for ending, (title, style) in _RESULTS.items():
        for column in (column for column in columns if column.endswith(ending)):
            results[column] = title if column == ending else f"{column.split('.')[1]}: {title}", style
    return results


def _linked(folder: Path, name: str) -> str | Link:
    return next((Link(name, f"{name}/{path.name}") for path in reports_in(folder / name, "run")), name)


def _tables(folder: Path, rows: Sequence[Row], changed: list[str], verdicts: dict[str, str]) -> Iterator[Table]:
    def rest(count: int, most: int) -> str:
        return f"These are the first {most} of {count}. " * (count > most)

    troubled = sorted((row for row in rows if row["message"]), key=lambda row: row["status"] != FAILED)
    cells = [[_linked(folder, row["name"]), row["status"], row["message"]] for row in troubled[:_MOST_MESSAGES]]
    note = rest(len(troubled), _MOST_MESSAGES)
    yield Table("Failures and warnings", ["run", "status", "message"], cells, note, prose=[2])

    listed, results = rows[:MOST_ROWS], _results(rows[:MOST_ROWS])
    cells = [
        [
            _linked(folder, row["name"]),
            row["status"],
            *(setting(row.get(key)) for key in changed),
            *(shown(row.get(column)) for column in verdicts.values()),
            *(shown(row.get(column), style) for column, (_, style) in results.items()),
        ]
        for row in listed
    ]
    headings = ["run", "status", *changed, *verdicts, *(title for title, _ in results.values())]
    note = rest(len(rows), MOST_ROWS) + "sweep.csv has every run and every column. A name leads to the run's report."
    yield Table("Runs", headings, cells, note)


def _picture(rows: Sequence[Row], changed: list[str]) -> Picture:
    """The main results against the changed number that takes the most values, or else against the run's row."""
    from bayesmap.plotting.sweep import sweep_figure

    numeric = [key for key in changed if key != "seed" and all(type(row.get(key)) in (int, float) for row in rows)]
    key = max(numeric, key=lambda key: len({row[key] for row in rows}), default=None)
    x = np.array([row[key] for row in rows] if key else range(1, len(rows) + 1), dtype=float)
    panels = {
        title: np.array([row.get(column) for row in rows], dtype=float)
        for column, (title, _) in list(_results(rows).items())[:_MOST_PANELS]
    }
    sound = np.array([row["status"] == CONVERGED and row.get("fit.verdict") == "good" for row in rows])
    return picture_of(sweep_figure(x, key or "row of the table", panels, sound), "The main results of every run")


def sweep_page(folder: Path, design: Sweep, rows: Sequence[Row], draw: bool) -> Page:
    """From the `rows` of ``sweep.csv``. Matplotlib is imported only to `draw`, and only with ``figures`` on."""
    changed, verdicts, wanted = list(design.headings.values()), verdict_columns(rows), design.base.run_params.figures
    return Page(
        "sweep",
        folder.resolve().name,
        f"A sweep of {len(rows)} run{'s' * (len(rows) > 1)} over {', '.join(changed) or 'the seed'}",
        list(_verdict(rows, verdicts)),
        list(_tables(folder, rows, changed, verdicts)),
        [_picture(rows, changed)] if draw and wanted and verdicts else [],
        [table._replace(note="Before each run's own changes.") for table in settings_tables(design.base.settings())],
        "They are drawn when the sweep has finished." if wanted else "None were drawn, since figures = 0.",
    )
