"""The page of a comparison."""

from collections.abc import Iterator, Mapping

from bayesmap.config.ini import Settings
from bayesmap.io.report import Finding, Page, Picture, Table
from bayesmap.pipeline.pages.fit import background_finding
from bayesmap.pipeline.pages.parts import interval, setting, settings_tables
from bayesmap.pipeline.sky_summary import Summary

INCONCLUSIVE = "inconclusive"


def _with_error(entry: Summary) -> str:
    return "{value:.2f} ± {error:.2f}".format(**entry)


def _verdict(comparison: Summary, found: Summary, fref: float) -> Iterator[Finding]:
    (best, *others), warnings = comparison["runs"], comparison["warnings"]
    lines = [
        f"Against {run['run']} ({run['model']}), the evidence is {run['evidence_against']}: "
        f"ln B = {_with_error(run['log_bayes_factor'])}."
        for run in others
    ]
    doubtful = best["fits_poorly"] or not all(run["converged"] for run in comparison["runs"])
    if any(run["evidence_against"] == INCONCLUSIVE for run in others):
        yield Finding("plain", f"No clear winner: {best['run']} ({best['model']}) leads", lines)
    else:
        yield Finding("doubt" if doubtful else "good", f"The data prefer {best['run']} ({best['model']})", lines)
    for name in found["backgrounds"]:
        finding = background_finding(name, found, fref)
        yield finding._replace(title=f"In {best['run']}, {finding.title}")
    if warnings:
        yield Finding("bad" if doubtful else "doubt", "Warnings", warnings)
    else:
        yield Finding("good", "Every run has converged, and describes the data.")


def _settings(settings: Mapping[str, Settings]) -> list[Table]:
    """Those that differ between the runs, and then those that they share."""
    differing, shared = [], Settings()
    for section, key in dict.fromkeys((name, key) for own in settings.values() for name in own for key in own[name]):
        values = [own.get(section, {}).get(key) for own in settings.values()]
        if values.count(values[0]) == len(values):
            shared.setdefault(section, {})[key] = values[0]
        else:
            differing.append([f"[{section}] {key}", *map(setting, values)])
    prose = range(1, len(settings) + 1)
    return [Table("Where the runs differ", ["key", *settings], differing, prose=prose), *settings_tables(shared)]


def comparison_page(
    comparison: Summary, found: Summary, shared: Summary, settings: Mapping[str, Settings], picture: Picture
) -> Page:
    """From a `comparison`, what its best run has `found`, as in its summary, and the `settings` of each run.

    `shared` has the statistics of the parameters that several runs have, by parameter and run.
    """
    names = [run["run"] for run in comparison["runs"]]
    ranks = [
        [
            run["run"],
            run["model"],
            _with_error(run["log_evidence"]),
            _with_error(run["log_bayes_factor"]) if run["evidence_against"] else "0",
            f"{run['probability']:.3g}",
            run["evidence_against"] or "(the best)",
        ]
        for run in comparison["runs"]
    ]
    headings = ["run", "model", "ln Z", "ln B", "probability", "evidence against it"]
    note = "The probabilities are for equal prior odds. A Bayes factor depends on the priors."
    rows = [[key, *(interval(runs[name]) if name in runs else "" for name in names)] for key, runs in shared.items()]
    return Page(
        "compare",
        f"{len(names)} fits of the same data",
        ", ".join(names),
        list(_verdict(comparison, found, settings[names[0]]["params"]["fref"])),
        [
            Table("Bayes factors", headings, ranks, note, prose=[1]),
            Table("Shared parameters", ["parameter", *names], rows, "Medians and 95% intervals."),
        ],
        [picture],
        _settings({name: settings[name] for name in names}),
    )
