"""The P-P plot of a calibration."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binom, norm

from bayesmap.inference.calibration import Uniformity, share_below
from bayesmap.models import Model


def _groups(model: Model, names: Sequence[str]) -> dict[str, list[int]]:
    """The columns of each entry in the legend. The a_lm of one degree share one."""
    groups = defaultdict(list)
    for column, name in enumerate(names):
        component, _, own = name.partition(".")
        degree = re.fullmatch(r"a_(\d+)_-?\d+", own)
        label = f"$a_{{{degree[1]}m}}$" if degree else model.parameters[name].label
        several = len(model.backgrounds) > 1 and any(b.name == component for b in model.backgrounds)
        groups[f"{component} {label}" if several else label].append(column)
    return groups


def pp_figure(model: Model, names: Sequence[str], ranks: np.ndarray, test: Uniformity) -> Figure:
    """The distribution of the truths' `ranks` (injection, point, quantity), and below it the same less the diagonal.

    The bands hold 1, 2 and 3σ of uniform ranks, at each point by itself.
    """
    count, levels, _ = ranks.shape
    level, shares = np.linspace(0, 1, levels + 1), np.pad(share_below(ranks[:, 0], levels), ((0, 0), (1, 0)))
    figure = Figure(figsize=(5.2, 7), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[5, 2])
    for axes, offset in ((upper, 0 * level), (lower, level)):
        for sigmas, shade in ((3, "0.94"), (2, "0.87"), (1, "0.79")):
            low, high = (binom.ppf(norm.cdf(side * sigmas), count, level) / count - offset for side in (-1, 1))
            axes.fill_between(level, low, high, color=shade, linewidth=0)
        axes.plot(level, level - offset, color="black", linewidth=0.6, dashes=(5, 4))
        for index, (label, columns) in enumerate(_groups(model, names).items()):
            alone, least = len(columns) == 1, test.p_values[columns].min()
            style = {"linewidth": 1.5, "zorder": 3} if alone else {"linewidth": 0.6, "alpha": 0.8}
            lines = axes.plot(level, (shares[columns] - offset).T, color=f"C{index}", **style)
            lines[0].set_label(f"{label}: $p$ = {least:.2g}" + ("" if alone else f", least of {len(columns)}"))
    upper.legend(loc="upper left", fontsize=8, frameon=False)
    upper.text(0.98, 0.02, "grey: 1, 2 and 3σ of uniform ranks", ha="right", size=8, transform=upper.transAxes)
    title = f"{count} injection{'s' * (count > 1)}, combined $p$ = {test.p_value:.2g}"
    upper.set(xlim=(0, 1), ylim=(0, 1), ylabel="share of injections", title=title)
    lower.set(xlabel="posterior probability below the truth", ylabel="less the diagonal")
    return figure
