"""The results of a sweep's runs against one of their settings."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_COLUMNS = 3


def _spans_decades(values: np.ndarray) -> bool:
    return bool(0 < 30 * np.nanmin(values) < np.nanmax(values))


def sweep_figure(x: np.ndarray, label: str, panels: Mapping[str, np.ndarray], sound: np.ndarray) -> Figure:
    """A panel for each result (run,), which is NaN where a run lacks it, against `x` (run,).

    The runs that are not `sound` (run,) are crosses.
    """
    columns = min(_COLUMNS, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(3.7 * columns, 0.4 + 2.7 * rows), layout="constrained")
    for place, (title, y) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place, sharex=figure.axes[0] if figure.axes else None)
        axes.plot(x[sound], y[sound], "o", markersize=4, alpha=0.7, label="converged, and a good fit")
        axes.plot(x[~sound], y[~sound], "x", color="C3", markersize=5, label="not converged, or a poor fit")
        axes.set_xlabel(label, parse_math=False)
        axes.set_ylabel(title.replace(": ", ":\n"), parse_math=False)
        if _spans_decades(x):
            axes.set_xscale("log")
        elif (x == x.round()).all():
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if _spans_decades(y):
            axes.set_yscale("log")
    figure.legend(handles=axes.lines, loc="outside lower center", ncols=2, frameon=False)
    return figure
