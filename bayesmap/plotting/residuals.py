"""The whitened residuals of a fit in time and frequency."""

from itertools import product

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from bayesmap.inference.checks import Checks
from bayesmap.inference.goodness import POOR_FIT

_DAY, _RANGE = 86400.0, 5.0


def _combined(scores: np.ndarray, axis: int) -> np.ndarray:
    """The standard normal score of the sum of those along an `axis` that exist."""
    count = np.isfinite(scores).sum(axis=axis)
    return np.nansum(scores, axis=axis) / np.sqrt(np.where(count, count, np.nan))


def residuals_figure(checks: Checks, detectors: list[str]) -> Figure:
    """The scores of each channel in cells of time and frequency, with their sums over each beside them."""
    picture = checks.picture
    names = [f"{d}: " * (len(detectors) > 1) + row for d, row in product(detectors, picture.rows)]
    start, millihertz = picture.time_edges[0], 1e3 * picture.band_edges
    days, colours = (picture.time_edges - start) / _DAY, colormaps["RdBu_r"].with_extremes(bad="0.6")
    figure = Figure(figsize=(10, 2 + 1.5 * len(names)))
    panels = figure.subplots(len(names) + 1, 2, sharex="col", width_ratios=[6, 1])
    height = figure.get_figheight()
    figure.subplots_adjust(0.08, 0.55 / height, 0.98, 1 - 0.4 / height, wspace=0.03, hspace=0.1)
    top, corner = panels[0]
    for k, (name, scores, (cells, side)) in enumerate(zip(names, picture.scores, panels[1:], strict=True)):
        mesh = cells.pcolormesh(days, millihertz, scores.T, cmap=colours, vmin=-_RANGE, vmax=_RANGE)
        top.stairs(_combined(scores, 1), days, baseline=None, color=f"C{k}", linewidth=0.9)
        side.stairs(_combined(scores, 0), millihertz, baseline=None, orientation="horizontal", color=f"C{k}")
        side.axvspan(-2, 2, color="0.92", zorder=0)
        for axes in (cells, side):
            axes.set(yscale="log", ylim=millihertz[[0, -1]])
        side.yaxis.set_visible(False)
        cells.set_ylabel(f"{name}\nf [mHz]", color=f"C{k}")
        cells.yaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    for glitch in checks.glitches:
        top.plot((glitch.time - start) / _DAY, 0.92, "kv", transform=top.get_xaxis_transform())
    top.axhspan(-2, 2, color="0.92", zorder=0)
    title = f"Whitened residuals of a {'poor' if checks.p_value < POOR_FIT else 'good'} fit"
    top.set(ylabel=r"all bands [$\sigma$]", title=title + ". Triangles mark glitches" * bool(checks.glitches))
    cells.set_xlabel(f"days from t = {start:.9g} s")
    side.set_xlabel(r"all times [$\sigma$]")
    corner.set_axis_off()
    bar = corner.inset_axes((0.05, 0.5, 0.9, 0.12))
    figure.colorbar(mesh, bar, orientation="horizontal", extend="both", label=r"data $-$ model [$\sigma$]")
    return figure
