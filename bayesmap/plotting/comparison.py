"""Several fits of the same data in one figure."""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gaussian_kde

_COLUMNS = 4


def comparison_figure(
    factors: dict[str, tuple[float, float]], shared: dict[str, dict[str, tuple[str, np.ndarray, float | None]]]
) -> Figure:
    """The ln B and its error of each run, above the posteriors of the `shared` parameters.

    These have, by run, a label, the samples (draw,) and any true value.
    """
    columns = min(_COLUMNS, len(shared)) or 1
    rows, top = -(-len(shared) // columns), 0.8 + 0.3 * len(factors)
    figure = Figure(figsize=(max(7, 2.9 * columns), top + 2.6 * rows), layout="constrained")
    layout = figure.add_gridspec(1 + bool(rows), height_ratios=[top, 2.6 * rows] if rows else None)
    above = figure.add_subfigure(layout[0])
    below = figure.add_subfigure(layout[1]) if rows else above
    colours = {run: f"C{k}" for k, run in enumerate(factors)}

    axes = above.add_subplot()
    for place, (run, (value, error)) in enumerate(factors.items()):
        axes.errorbar(value, place, xerr=error, fmt="o", color=colours[run], capsize=3)
    axes.set_yticks(
        range(len(factors)),
        [f"{run}: " + f"{value:.1f}".replace("-", "−") for run, (value, _) in factors.items()],
        parse_math=False,
    )
    axes.set(xlabel=r"$\ln B$ against the best run", ylim=(len(factors) - 0.5, -0.5))
    for text, colour in zip(axes.get_yticklabels(), colours.values(), strict=True):
        text.set_color(colour)

    for place, (name, runs) in enumerate(shared.items()):
        axes = below.add_subplot(rows, columns, place + 1)
        for run, (label, draws, truth) in runs.items():
            middles = np.linspace(draws.min(), draws.max(), 200)
            height = gaussian_kde(draws[:4000])(middles)
            axes.fill_between(middles, height / height.max(), color=colours[run], alpha=0.25, linewidth=0)
            axes.plot(middles, height / height.max(), color=colours[run])
            axes.set(xlabel=label, yticks=[], ylim=(0, 1.08))
            if truth is not None:
                axes.axvline(truth, color="black", linestyle="--", linewidth=0.8, label="true value")
        if not place % columns:
            axes.set_ylabel("posterior over its peak")
        axes.set_title(name, size=9)
        axes.ticklabel_format(axis="x", useOffset=False)
        axes.locator_params(axis="x", nbins=3)
    if truths := [line for axes in below.axes for line in axes.lines if line.get_label() == "true value"]:
        below.legend(handles=truths[:1], loc="outside lower right", fontsize=9, frameon=False)
    return figure
