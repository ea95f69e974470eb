"""The figures and tables of ``docs/resolution.md``: ``python -m studies.resolution [paper] [la64] [threshold]``.

Each part reads the sweep of ``params/resolution_PART.ini``, and writes into ``plots/``.
"""

import sys
from pathlib import Path

import corner
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmap.models import PointSources
from bayesmap.plotting.sky import draw_sky
from bayesmap.sphere.frames import separation, unit_vector
from bayesmap.sphere.metrics import resolution, sp_heuristic, tp_heuristic
from studies.tables import read_sweep_table, show, sky_of

SOURCE = unit_vector(np.pi / 2, np.pi / 2)
NEAR = np.radians(30)  # a peak this close to the source has found it
SURE = 0.9  # the posterior probability of that at the threshold

L_A, OMEGA, SP = r"$\ell^a_\mathrm{max}$", r"$\Omega(25\,\mathrm{Hz})$", "SP: sky fraction of the spot"
GUIDE = {"color": "0.3", "linewidth": 1}


def save(figure: Figure, name: str) -> None:
    Path("plots").mkdir(exist_ok=True)
    figure.savefig(f"plots/resolution_{name}.png", dpi=110)


def panel(xlabel: str, ylabel: str, title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7, 4.6), layout="constrained")
    return figure, figure.add_subplot(xlabel=xlabel, ylabel=ylabel, title=title)


def scientific(value: float) -> str:
    mantissa, exponent = f"{value:.1e}".split("e")
    return rf"${float(mantissa):g}\times10^{{{int(exponent)}}}$"


def intervals(axes: Axes, x: pd.Series, runs: pd.DataFrame, metric: str, label: str, **style: object) -> None:
    """The means and 95% intervals of a metric."""
    runs = runs.loc[(x := x.sort_values()).index]
    (line,) = axes.plot(x, runs[f"{metric}.mean"], "o-", markersize=4, linewidth=0.8, label=label, **style)
    axes.vlines(x, runs[f"{metric}.q025"], runs[f"{metric}.q975"], color=line.get_color(), linewidth=1.2)


def maps(runs: pd.DataFrame, titles: list[str]) -> Figure:
    figure = Figure(figsize=(13, 3.5), layout="constrained")
    panels = figure.subplots(1, len(runs), subplot_kw={"projection": "mollweide"})
    for axes, folder, title in zip(panels, runs.folder, titles, strict=True):
        draw_sky(axes, sky_of(folder))
        axes.set_title(title)
    figure.suptitle("Posterior medians in the ecliptic frame, with FWHM contours and the true positions")
    return figure


def ideal_spot(l_a: int) -> float:
    """SP of a point whose square root is cut at l_a / 2."""
    return resolution([PointSources(SOURCE[None]).cut(l_a // 2).power(256)[None]]).sp.item()


def spot_against_degree(runs: pd.DataFrame, title: str) -> Figure:
    figure, axes = panel(L_A, SP, title)
    for index, (omega, own) in enumerate(runs.groupby("omega0")):
        intervals(axes, own.l_a * 1.012**index, own, "sp", f"{OMEGA} = {scientific(omega)}")
    degrees = sorted(set(runs.l_a))
    axes.plot(degrees, [ideal_spot(l_a) for l_a in degrees], ":", label="a point, cut at this degree", **GUIDE)
    axes.plot(degrees, [sp_heuristic(l_a) for l_a in degrees], "--", label="Eq. 7", **GUIDE)
    axes.set(xscale="log", yscale="log")
    axes.set_xticks(degrees, map(str, degrees))
    axes.set_xticks([], minor=True)
    axes.legend(fontsize=9)
    table = runs.pivot_table("sp.mean", "l_a", "omega0").rename(columns=str)
    show(title, table.assign(ideal=[ideal_spot(l_a) for l_a in degrees], eq7=[sp_heuristic(l_a) for l_a in degrees]))
    return figure


def spot_against_amplitude(runs: pd.DataFrame) -> Figure:
    figure, axes = panel(OMEGA, SP, f"One source, fitted and injected at {L_A} = 4")
    for index, (months, own) in enumerate(runs.groupby("months")):
        intervals(axes, own.omega0 * 1.02**index, own, "sp", f"{months} months")
    axes.axhline(ideal_spot(4), linestyle=":", label="the injected spot", **GUIDE)
    axes.axhline(sp_heuristic(4), linestyle="--", label="Eq. 7", **GUIDE)
    axes.set(xscale="log")
    axes.legend(fontsize=9)
    for column in ("sp.mean", "antipode_probability"):
        show(column, runs.pivot_table(column, "omega0", "months"))
    return figure


def pairs(runs: pd.DataFrame, by: str, title: str) -> Figure:
    """TP against the difference of longitude, beside the share of draws in which its two spots are the sources."""
    figure = Figure(figsize=(7, 6.5), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=[2.5, 1])
    differences = np.linspace(1.5, 8.5, 71)
    for index, (value, own) in enumerate(runs.groupby(by)):
        label, color = f"{L_A} = {value}" if by == "l_a" else f"{OMEGA} = {scientific(value)}", f"C{index}"
        x, moved = 5 * (own.phi_1 - own.phi_2) / np.pi + 0.06 * index, own.index == "098"
        intervals(above, x[~moved], own, "tp", label, color=color)
        below.plot(x[~moved].sort_values(), own.separated[x[~moved].sort_values().index], "o-", ms=4, lw=0.8, c=color)
        if moved.any():
            intervals(above, x[moved] + 0.1, own, "tp", "the same, moved (†)", color=color, markerfacecolor="white")
        if by == "l_a" or not index:
            heuristic = [tp_heuristic(own.l_a.iloc[0], np.pi * min(d, 10 - d) / 5) for d in differences]
            above.plot(differences, heuristic, "--", linewidth=1, color=color if by == "l_a" else "0.3")
    above.plot([], [], "--", label="Eq. 8", **GUIDE)
    above.set(ylabel="TP: gap over area [rad]", title=title)
    above.legend(fontsize=9)
    below.set(xlabel=r"$\Delta\phi$. Beyond $\pi$, the sources approach again", ylabel="both sources\nfound apart")
    below.set_xticks([2, 4, 5, 6, 8], [r"$2\pi/5$", r"$4\pi/5$", r"$\pi$", r"$6\pi/5$", r"$8\pi/5$"])
    runs = runs.drop("098", errors="ignore").assign(fifths=(10 * runs.phi_1 / np.pi).round())
    for column in ("tp.mean", "separated"):
        show(f"{title}: {column}", runs.pivot_table(column, "fifths", by))
    return figure


def zonal_multipoles(folder: Path) -> Figure:
    degrees = np.arange(1, 9)
    draws = sky_of(folder).multipoles[:, degrees * (degrees + 1)]
    figure = Figure(figsize=(12, 12))
    figure.subplots(8, 8)
    style = {"plot_datapoints": False, "plot_density": False, "fill_contours": True, "smooth": 1.0, "max_n_ticks": 3}
    labels = [f"$a_{{{l},0}}$" for l in degrees]
    injected = PointSources(sky_of(folder).sources).cut(6).multipoles(np.empty(0), 8)[degrees * (degrees + 1)]
    both = np.vstack([draws, injected])
    style["range"] = np.column_stack([both.min(axis=0) - 0.01, both.max(axis=0) + 0.01])
    corner.corner(draws, fig=figure, labels=labels, levels=(0.68, 0.95), color="C0", labelpad=0.1, **style)
    corner.overplot_lines(figure, injected, color="C3", linewidth=0.8)
    figure.subplots_adjust(left=0.08, bottom=0.08)
    figure.text(0.95, 0.9, "Run 116: 68% and 95% regions\nred: the injected sky", ha="right", size=14)
    show("run 116", pd.DataFrame({"mean": draws.mean(0), "std": draws.std(0), "injected": injected}, degrees))
    return figure


def paper() -> None:
    runs = read_sweep_table("resolution_paper")
    runs["omega0"] = runs["powerlaw_twopoints.omega0"].fillna(runs["powerlaw_pointsource.omega0"])
    save(maps(runs.loc[["002", "004", "007"]], [f"{L_A} = {l_a}" for l_a in (6, 10, 16)]), "fig1")
    save(spot_against_degree(runs["001":"028"], f"One source cut at {L_A} = 16, three months"), "fig2")
    save(spot_against_amplitude(runs["029":"089"]), "fig3")
    save(maps(runs.loc[["092", "096", "101"]], [rf"$\Delta\phi = {n}\pi/5$" for n in (2, 4, 6)]), "fig4")
    two = runs["090":"120"]
    save(pairs(two["090":"110"], "l_a", f"Two sources, six months, {OMEGA} = {scientific(8e-9)}"), "fig5")
    save(pairs(two[two.l_a == 8], "omega0", f"Two sources, six months, {L_A} = 8"), "fig6")
    save(zonal_multipoles(runs.folder["116"]), "fig7")
    show(
        "highest degree measured directly", runs["001":"028"].pivot_table("narrowing.highest_measured", "l_a", "omega0")
    )


def la64() -> None:
    runs = read_sweep_table("resolution_la64")
    save(spot_against_degree(runs, "An exact point, three months, isotropic prior"), "la64")
    show("details", runs[["peak_offset", "antipode_probability", "narrowing.highest_measured", "seconds.total"]])


def crossing(probability: pd.Series) -> float:
    """The amplitude, which is the index, above which the `probability` stays over `SURE`; NaN if it is off the grid."""
    last = np.flatnonzero(probability < SURE).max(initial=-1)
    if last in (-1, len(probability) - 1):
        return np.nan
    return float(np.exp(np.interp(SURE, (pair := probability.iloc[last : last + 2]).to_numpy(), np.log(pair.index))))


def threshold() -> None:
    runs = read_sweep_table("resolution_threshold")
    runs["omega0"] = 10 ** runs["parameters.powerlaw_sph.log_omega0.truth"]
    offsets = [separation(sky_of(folder).resolution.peak, SOURCE) for folder in runs.folder]
    runs["source"] = [np.mean(offset < NEAR) for offset in offsets]
    runs["axis"] = [np.mean(np.minimum(offset, np.pi - offset) < NEAR) for offset in offsets]
    means = runs.groupby(["l_a", "months", "omega0"])[["axis", "source"]].mean()

    figure = Figure(figsize=(11, 4), layout="constrained")
    for axes, l_a in zip(figure.subplots(1, 3, sharey=True), sorted(set(runs.l_a)), strict=True):
        for index, months in enumerate(sorted(set(runs.months))):
            own = means.loc[l_a, months]
            axes.plot(own.axis, "o-", color=f"C{index}", markersize=4, label=f"{months} months")
            axes.plot(own.source, "--", color=f"C{index}", linewidth=1)
        axes.axhline(SURE, linestyle=":", **GUIDE)
        axes.set(xscale="log", xlabel=OMEGA, title=f"{L_A} = {l_a}", ylim=(0, 1.03))
    figure.axes[0].set_ylabel("probability that the peak is within 30°")
    figure.axes[0].legend(fontsize=9, loc="lower right")
    figure.suptitle("Solid: of the source or its antipode. Dashed: of the source")
    save(figure, "threshold")

    thresholds = means.groupby(["l_a", "months"]).agg(lambda own: crossing(own.droplevel([0, 1])))
    per_omega = (runs["snr.total"] / runs.omega0).groupby([runs.l_a, runs.months]).mean()
    show("thresholds", thresholds.join(thresholds.mul(per_omega, axis=0).add_suffix(" as a signal-to-noise ratio")))


if __name__ == "__main__":
    parts = {"paper": paper, "la64": la64, "threshold": threshold}
    for part in sys.argv[1:] or parts:
        parts[part]()
