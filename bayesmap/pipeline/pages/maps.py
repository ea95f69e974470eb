"""The page of a maximum-likelihood map."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bayesmap.config.ini import Settings
from bayesmap.io.report import Finding, Page, Table, Tone
from bayesmap.mapmaking import TOTAL
from bayesmap.pipeline.pages.parts import NO_FIGURES, pictures, place, settings_tables, shown
from bayesmap.pipeline.sky_summary import Summary
from bayesmap.pipeline.summary import describe_good_map, describe_map_biases, measured
from bayesmap.pipeline.verdict import THRESHOLD

_FIGURES = {
    "map.png": "The maps of the whole network",
    "c_l.png": "Angular power",
    "baselines.png": "The map of each baseline",
    "diagnostics.png": "Condition numbers, with a dot at the cut, and the change of the response within a segment",
}


def _measured(entry: Summary) -> str:
    return measured(entry).replace("+-", "±")


def _verdict(summary: Summary) -> Iterator[Finding]:
    total, radiometer, warnings = summary["maps"][TOTAL], summary["radiometer"], summary["diagnostics"]["warnings"]

    def finding(what: str, sigmas: float, lines: list[str]) -> Finding:
        tone: Tone = "plain" if not sigmas >= THRESHOLD else "doubt" if warnings else "good"
        word = {"plain": "not detected", "doubt": "detected, but see the warnings", "good": "detected"}[tone]
        return Finding(tone, f"{what}: {word}", lines)

    peak = [
        f"{radiometer['significance']:.1f} sigma allowing for the whole sky, and a detection needs {THRESHOLD:g}. "
        "That is against noise alone: a smooth sky makes a peak too.",
        f"The highest is Ω = {_measured(radiometer['omega'])}, at {place(radiometer['peak'])}.",
    ]
    if "peak_offset" in radiometer:
        peak.append(f"It is {np.degrees(radiometer['peak_offset']):.1f} degrees from the true source.")
    yield finding("A peak in the radiometer", radiometer["significance"], peak)
    omega = total["omega"]
    sigmas = omega["value"] / omega["error"] if omega["error"] else np.nan
    lines = [
        f"Ω({summary['fref']:g} Hz) = {_measured(omega)}, which is {sigmas:.1f} sigma.",
        f"The brightest pixel has {_measured(total['peak'])} per steradian, at {place(total['peak'])}.",
    ]
    yield finding("The power of the whole sky", sigmas, lines)
    yield Finding("bad", "Warnings", warnings) if warnings else Finding("good", describe_good_map(summary))
    if biases := describe_map_biases(total):
        yield Finding("doubt", "Limits of the map", biases)


def _tables(summary: Summary) -> Iterator[Table]:
    rows = [
        [
            name,
            shown(each["snr"]),
            _measured(each["omega"]),
            f"{each['kept']} / {each['size']}",
            *(shown(value, ".3g") for key in ("condition", "sigma_max") for value in each[key].values()),
        ]
        for name, each in summary["maps"].items()
    ]
    headings = ["baseline", "ratio", "Ω of the whole sky", "kept", "condition before", "after", "largest σ before"]
    note = "The signal-to-noise ratio is that of the map. Before and after refer to regularisation."
    yield Table("Maps", [*headings, "after"], rows, note)
    if summary["snr"] != {name: each["snr"] for name, each in summary["maps"].items()}:
        yield Table("Injected signal-to-noise ratios", [], [(name, shown(x)) for name, x in summary["snr"].items()])
    power = [[shown(value) for value in row] for row in zip(*summary["c_l"].values(), strict=True)]
    yield Table("Angular power", list(summary["c_l"]), power, "Of the clean map, whose noise bias is taken off c_l.")
    errors = [
        [name, *(f"{100 * value:.2g}%" for entry in error.values() for value in entry.values())]
        for name, error in summary["segment_error"].items()
    ]
    headings = ["baseline", "at the edges: median", "largest", "integrated: median", "largest"]
    yield Table("Change of the response within a segment", headings, errors)


def map_page(folder: Path, settings: Settings, summary: Summary) -> Page:
    """From the `summary` of a map, with the figures in its `folder`."""
    params = settings["params"]
    return Page(
        "run",
        folder.resolve().name,
        f"A maximum-likelihood map from {params['fmin']:g} to {params['fmax']:g} Hz",
        list(_verdict(summary)),
        list(_tables(summary)),
        pictures(folder, _FIGURES),
        settings_tables(settings),
        NO_FIGURES,
    )
