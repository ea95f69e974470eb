"""Maximum-likelihood maps, their angular power and their diagnostics."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesmap.mapmaking import MapEstimate, Radiometer
from bayesmap.mapmaking.segment_error import SegmentError
from bayesmap.plotting.sky import Canvas, omega_label, sky_panels
from bayesmap.sphere.frames import FRAME_NAMES

_Maps = Mapping[str, np.ndarray]


def map_figure(canvas: Canvas, maps: _Maps, truth: np.ndarray | None, radiometer: Radiometer, fref: float) -> Figure:
    """The clean map, its σ, the dirty map and the radiometer, and any injected sky with the residual."""
    figure, panels = sky_panels(2 if truth is None else 3, 2)
    omega, (amplitude, sigma) = omega_label(fref), radiometer.maps
    canvas.draw(panels[0, 0], maps["clean"], omega, title=f"clean map, {FRAME_NAMES[canvas.frame]} frame")
    canvas.draw(panels[0, 1], maps["sigma"], omega, title="its standard deviation")
    canvas.draw(panels[1, 0], maps["dirty"] / np.abs(maps["dirty"]).max(), r"$X \,/\, \max|X|$", title="dirty map")
    title = f"radiometer: {radiometer.peak.significance:.1f}σ allowing for the whole sky"
    canvas.draw(panels[1, 1], amplitude / sigma, "signal-to-noise ratio", title=title)
    if truth is not None:
        canvas.draw(panels[2, 0], truth, omega, title="injected, as far as the basis reaches")
        canvas.draw(panels[2, 1], maps["clean"] - truth, omega, title="clean less injected", signed=True)
    return figure


def baselines_figure(canvas: Canvas, maps: Mapping[str, _Maps], fref: float) -> Figure:
    """For each baseline, the clean map and its σ."""
    figure, panels = sky_panels(len(maps), 2)
    for row, (name, own) in zip(panels, maps.items(), strict=True):
        canvas.draw(row[0], own["clean"], omega_label(fref), title=f"{name}: clean map")
        canvas.draw(row[1], own["sigma"], omega_label(fref), title="its standard deviation")
    return figure


def power_figure(power: _Maps, fref: float) -> Figure:
    """C_l with its errors, from the columns of ``c_l.txt``."""
    figure, l = Figure(figsize=(7, 4.5), layout="constrained"), power["l"]
    axes = figure.subplots()
    axes.axhline(0, color="0.7", linewidth=0.6)
    if "mean" in power:
        band = power["mean"] - power["scatter"], power["mean"] + power["scatter"]
        axes.fill_between(l, *band, color="C4", alpha=0.3, linewidth=0, label="realisations: mean ± scatter")
    if "injected" in power:
        axes.plot(l, power["injected"], color="black", dashes=(4, 3), linewidth=1, label="injected")
    axes.plot(l, power["bias"], ":", color="C1", label="noise bias, which is taken off")
    axes.errorbar(l, power["c_l"], power["error"], fmt="o", markersize=4, label="clean map, ± 1σ")
    axes.set(xlabel=r"$\ell$", ylabel=rf"$C_\ell$ of $\Omega({1e3 * fref:g}\,\mathrm{{mHz}})$ per steradian")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(axis="y", useMathText=True)
    figure.legend(loc="outside lower center", ncols=2, fontsize=9, frameon=False)
    return figure


def draw_conditions(axes: Any, estimates: Mapping[str, MapEstimate]) -> None:
    """The condition number of each map against the singular values that are kept, with a dot where it is cut."""
    for name, estimate in estimates.items():
        condition = estimate.singular_values[0] / estimate.singular_values
        axes.semilogy(1 + np.arange(len(condition)), condition, "o-", markevery=[estimate.kept - 1], label=name)
    axes.set(xlabel="singular values kept", ylabel="condition number")
    axes.legend(fontsize=9, frameon=False, title="dots mark the cut", title_fontsize=9)


def draw_segment_errors(axes: Any, errors: Mapping[str, SegmentError]) -> None:
    """The change of each baseline's response through a typical segment."""
    for index, (name, error) in enumerate(errors.items()):
        absolute, signed = 100 * error.absolute[error.typical], 100 * error.signed[error.typical]
        axes.plot(error.offsets, absolute[:, 0], color=f"C{index}", label=name)
        axes.plot(error.offsets, absolute[:, 1], color=f"C{index}", linewidth=0.7)
        axes.plot(error.offsets, signed[:, 0], color=f"C{index}", dashes=(4, 2))
        axes.plot(error.offsets, signed[:, 1], color=f"C{index}", dashes=(8, 4), linewidth=0.7)
    axes.set(xlabel="time from the segment's middle [s]", ylabel=r"change of $|\gamma|^2$ [%]")
    axes.legend(
        fontsize=9, frameon=False, title="thick: AA; thin: EE\nsolid: absolute; dashed: signed", title_fontsize=9
    )


def diagnostics_figure(estimates: Mapping[str, MapEstimate], errors: Mapping[str, SegmentError]) -> Figure:
    """The condition numbers and the segment errors."""
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw_conditions(left, estimates)
    draw_segment_errors(right, errors)
    return figure
