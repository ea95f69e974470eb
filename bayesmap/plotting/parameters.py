"""Posteriors of the parameters, and of the sky's multipoles."""

import corner
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from bayesmap.inference.narrowing import Narrowing
from bayesmap.inference.posterior import Posterior
from bayesmap.models import Model
from bayesmap.sphere.harmonics import angular_power, degrees_and_orders, lmax_of

_MOST_PANELS = 10
_LOW_DEGREE = 4


def corner_figure(model: Model, posterior: Posterior, truths: dict[str, float]) -> Figure:
    """The noise and the spectra, with 68% and 95% regions. The many b_lm are shown only if nothing else is free."""
    of_skies = model.sky_names
    wanted = [name for name in model.names if name not in of_skies] or list(model.names)
    names = wanted[:_MOST_PANELS]
    labels = [model.parameters[name].label for name in names]
    samples = np.column_stack([model.parameters[name].unwrapped(posterior[name], truths.get(name)) for name in names])
    side = 1.5 + 2 * len(names)
    limits = []
    for name, (low, high) in zip(names, np.quantile(samples, [0.0005, 0.9995], axis=0).T, strict=True):
        low, high = min(low, truths.get(name, low)), max(high, truths.get(name, high))
        margin = 0.05 * (high - low) + 1e-9
        limits.append((low - margin, high + margin))
    figure = Figure(figsize=(side, side))
    figure.subplots(len(names), len(names))
    corner.corner(
        samples,
        fig=figure,
        range=limits,
        labels=[
            f"{label}\n{name.partition('.')[0]}" if labels.count(label) > 1 else label
            for name, label in zip(names, labels, strict=True)
        ],
        truths=[truths.get(name) for name in names] if len(names) > 1 else None,  # corner cannot mark a lone panel
        truth_color="tab:red",
        color="tab:blue",
        levels=(0.68, 0.95),
        smooth=1.0,
        plot_datapoints=False,
        plot_density=False,
        fill_contours=True,
        max_n_ticks=4,
        labelpad=0.08,
        quiet=True,
    )
    for axes, name, label, draws in zip(figure.axes[:: len(names) + 1], names, labels, samples.T, strict=True):
        if name in truths:
            axes.axvline(truths[name], color="tab:red")
        low, median, high = np.quantile(draws, [0.025, 0.5, 0.975])
        digits = int(np.clip(2 - np.log10((high - low) / 2 + 1e-12), 0, 8))
        interval = f"{median:.{digits}f}^{{+{high - median:.{digits}f}}}_{{-{median - low:.{digits}f}}}"
        axes.set_title(f"{label} $={interval}$", size=8.5, loc="left")
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
                formatter.set_useOffset(False)
    figure.subplots_adjust(left=1.2 / side, bottom=1.2 / side, top=1 - 0.4 / side, right=1 - 0.3 / side)
    if len(names) > 1:
        note = "medians with 95% intervals\n68% and 95% regions" + "\nred: true values" * bool(truths)
        note += f"\nthe first {len(names)} of {len(wanted)} parameters" * (len(wanted) > len(names))
        figure.text(0.96, 0.95, note, ha="right", va="top", size=9)
    return figure


def multipole_figure(multipoles: np.ndarray) -> Figure:
    """The low a_lm, the a_l0 and C_l of real `multipoles` (draw, mode), relative to the monopole."""
    figure, lmax = Figure(figsize=(9, 6.5), layout="constrained"), lmax_of(multipoles.shape[1])
    panels, relative = figure.subplot_mosaic("AA;BC"), multipoles / multipoles[:, :1]

    l, m = (indices[1:] for indices in degrees_and_orders(min(lmax, _LOW_DEGREE)))
    parts = relative[:, 1 : len(l) + 1] * np.where(m == 0, 1, np.sign(m) / np.sqrt(2))
    kinds = np.where(m == 0, "", np.where(m > 0, "Re ", "Im "))
    panels["A"].violinplot(parts[:1000], np.arange(len(l)), widths=0.8, showextrema=False, showmedians=True)
    panels["A"].set_xticks(np.arange(len(l)), [f"{k}{a},{abs(b)}" for k, a, b in zip(kinds, l, m, strict=True)])
    panels["A"].tick_params(axis="x", rotation=90)
    panels["A"].set(xlabel=r"$\ell, m$", ylabel=r"$a_{\ell m}/a_{00}$", title="posteriors of the lowest multipoles")

    degrees = np.arange(1, lmax + 1)
    quantities = {
        "B": (relative[:, degrees * (degrees + 1)], r"$a_{\ell 0}/a_{00}$"),
        "C": (angular_power(relative)[:, 1:], r"$C_\ell/C_0$"),
    }
    for key, (draws, label) in quantities.items():
        low, median, high = np.quantile(draws, [0.025, 0.5, 0.975], axis=0)
        panels[key].errorbar(degrees, median, [median - low, high - median], fmt="o", markersize=3, capsize=2)
        panels[key].set(xlabel=r"$\ell$", ylabel=label, title=f"{label}: median and 95% interval")
        panels[key].xaxis.set_major_locator(MaxNLocator(integer=True))
    panels["C"].set_yscale("log")
    for key in "AB":
        panels[key].axhline(0, color="0.6", linewidth=0.6, zorder=0)
    return figure


def narrowing_figure(narrowing: Narrowing) -> Figure:
    """Each multipole's width over the prior's, in the posterior and from the data alone, and its measured modes."""
    figure, l, measured = Figure(figsize=(8, 6), layout="constrained"), narrowing.l, narrowing.measured
    widths, counts = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    widths.axhline(1, color="0.3", linewidth=0.8, label="the prior")
    widths.plot(l, narrowing.direct, "o-", color="C1", markersize=4, label="the data alone (Fisher matrix)")
    widths.plot(l, narrowing.posterior, "s-", color="C0", markersize=4, label="posterior: data, positivity and prior")
    widths.set(yscale="log", ylabel=r"standard deviation of $a_{\ell m}$ over the prior's")
    widths.set_ylim(min(0.1, widths.get_ylim()[0]), max(1.5, widths.get_ylim()[1]))
    widths.set_title(
        "The data measure " + (rf"up to $\ell$ = {measured[-1]}" if measured else "no multipole") + " directly"
    )

    counts.bar(l, narrowing.modes, color=np.where(np.isin(l, measured), "C1", "0.7"))
    counts.axhline(1, color="0.3", linewidth=0.8, linestyle=":")
    counts.set(xlabel=r"$\ell$", ylabel="modes measured\n" + r"directly, of $2\ell + 1$", xlim=(0.5, l[-1] + 0.5))
    counts.set_ylim(0, 1.1 * max(2, narrowing.modes.max()))
    for axis in (counts.xaxis, counts.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True))
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure
