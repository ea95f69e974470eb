"""The network paper, redone: its Figures 1 to 10 in ``plots/``, and its numbers beside ours.

    python -m studies.network

The maps are those of ``params/network_pixel*.ini``. The ones of one slope share a Fisher matrix here, to save time.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesmap.config.ini import read_ini
from bayesmap.data import Segments
from bayesmap.io.atomic import write_figure
from bayesmap.mapmaking import TOTAL, MapEstimate, make_maps, segment_error
from bayesmap.pipeline.mapping import MapProblem, injected_sky, resolve_map
from bayesmap.pipeline.ratios import baseline_ratios
from bayesmap.plotting.forecast import draw_noise
from bayesmap.plotting.maps import draw_conditions, draw_segment_errors
from bayesmap.plotting.sky import Canvas, sky_panels
from bayesmap.simulation import draw_segments
from bayesmap.sphere.harmonics import angular_power
from studies.tables import show

NAMES = {"lisa+tianqin": "TQ+LS", "taiji+tianqin": "TQ+TJ", "lisa+taiji": "TJ+LS", TOTAL: "TQ+LS+TJ"}
KEEP = dict(zip(NAMES, (0.58, 0.91, 0.91, 0.91), strict=True))
PAPER = {
    "ratio": (25, 53, 44, 73),
    "before": (0.468, 0.284, 0.155, 0.118),
    "after": (0.095, 0.095, 0.079, 0.049),
    "ratio, 2/3": (25, 36, 114, 122),
}
OTHER_SKIES = {"ecliptic": 0.214, "random8": 0.312, "random16": 0.347}  # with the paper's largest residuals
LOUDER = 20  # the smooth sky is mapped at this many times the amplitude, to show the operator's error and not the noise
LMAX, NSIDE, REALISATIONS = 16, 8, 10
CANVAS = Canvas("E", "magma", np.empty((0, 3)), smooth=False)
UNIT = r"$\Omega$ per steradian, over the injected peak"


def save(figure: Figure, name: str) -> None:
    write_figure(Path(f"plots/network_{name}.png"), figure, dpi=100)


def plain_axes(columns: int = 1) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(1 + 5.5 * columns, 4.2), layout="constrained")
    return figure, figure.subplots(1, columns, squeeze=False)[0]


def problem_of(name: str) -> MapProblem:
    return resolve_map(read_ini(f"params/network_{name}.ini"))


def mapped(problem: MapProblem, others: Iterator[Segments]) -> dict[str, MapEstimate]:
    """The paper's maps of a problem's own realisations, and then of the `others`."""
    own = problem.realisations()[0]
    maps = make_maps(
        next(own), problem.basis, problem.data.config.map.alpha, further=chain(own, others), instantaneous=True
    )
    return {name: replace(maps.estimates[name], keep=KEEP[name]) for name in NAMES}


def smooth_sky(problem: MapProblem) -> Iterator[Segments]:
    """The same sky, `LOUDER` and through the exact response."""
    injection = problem.data.injection
    louder = {name: value + np.log10(LOUDER) * name.endswith("omega0") for name, value in injection.fixed.items()}
    yield from draw_segments(injection.with_values(louder), problem.tiling, 2)


def power_of(estimate: MapEstimate, skies: np.ndarray) -> np.ndarray:
    return angular_power(skies @ estimate.to_harmonics(LMAX).T)


def instrument_figures(problem: MapProblem) -> None:
    tiling, (figure, (axes,)) = problem.tiling, plain_axes()
    freqs = np.geomspace(1e-4, 0.3, 3000)
    draw_noise(axes, tiling.network, freqs, tiling.network.noise_spectra(freqs))
    axes.set_ylim(1e-52, 1e-35)
    save(figure, "fig1")

    figure, (axes,) = plain_axes()
    errors = {NAMES[name]: segment_error(tiling, tiling.network.pairs[name]) for name in NAMES if name != TOTAL}
    draw_segment_errors(axes, errors)
    for name, error in errors.items():
        print(
            f"{name}: median and largest segment error",
            *(np.quantile(x, [0.5, 1]) for x in (error.at_edges, error.integrated)),
        )
    save(figure, "fig3")


def ratio_figure(estimates: dict[str, MapEstimate], truth: np.ndarray, name: str) -> None:
    figure, (axes,) = plain_axes()
    axes.axhline(1, color="0.7", linewidth=0.6)
    for key, estimate in estimates.items():
        axes.semilogy(power_of(estimate, truth) / power_of(estimate, estimate.clean()[0]), ".-", label=NAMES[key])
    axes.set(xlabel=r"$\ell$", ylabel=r"$C_\ell^\mathrm{in} / C_\ell^\mathrm{out}$", xticks=range(0, LMAX + 1, 2))
    axes.legend(frameon=False)
    save(figure, name)


def source_figures(estimates: dict[str, MapEstimate], truth: np.ndarray) -> None:
    peak, cleans = truth.max(), {NAMES[name]: estimate.clean()[0] for name, estimate in estimates.items()}
    figure, panels = sky_panels(2, 3)
    panels[1, 2].remove()
    for axes, (title, sky) in zip(panels.flat, ({"injected": truth} | cleans).items(), strict=False):
        CANVAS.draw(axes, sky / peak, UNIT, title)
    save(figure, "fig4")
    figure, panels = sky_panels(2, 2)
    for axes, (title, sky) in zip(panels.flat, cleans.items(), strict=True):
        CANVAS.draw(axes, (sky - truth) / peak, UNIT, f"{title}: residual", signed=True)
    save(figure, "fig5")
    ratio_figure(estimates, truth, "fig6")
    figure, panels = sky_panels(2, 4)
    for column, (name, estimate) in zip(panels.T, estimates.items(), strict=True):
        for axes, word in zip(column, ("before", "after"), strict=True):
            CANVAS.draw(axes, estimate.sigma(NSIDE, word == "after") / peak, UNIT, f"{NAMES[name]}: σ {word} SVD")
    save(figure, "fig7")

    total, (figure, (axes,)) = estimates[TOTAL], plain_axes()
    ratios = power_of(total, total.clean()[:REALISATIONS]) / power_of(total, truth)
    mean, spread = ratios.mean(axis=0), 2 * ratios.std(axis=0, ddof=1)
    axes.plot(ratios.T, color="0.75", linewidth=0.7)
    axes.fill_between(range(LMAX + 1), mean - spread, mean + spread, color="C4", alpha=0.3, label="± 2σ")
    axes.plot(mean, "C4", label=f"mean of {REALISATIONS} realisations")
    axes.axhline(1, color="black", dashes=(4, 3), linewidth=1)
    axes.set(xlabel=r"$\ell$", ylabel=r"$C_\ell^\mathrm{out} / C_\ell^\mathrm{in}$", xticks=range(0, LMAX + 1, 2))
    axes.legend(frameon=False)
    save(figure, "fig8")
    show("C_l out over in, of the network", pd.DataFrame({"mean": mean, "two sigma": spread}).T)


def other_skies_figure(total: MapEstimate, truths: list[np.ndarray]) -> None:
    figure, panels = sky_panels(3, 3)
    for row, truth, clean, (name, theirs) in zip(
        panels, truths, total.clean()[REALISATIONS:], OTHER_SKIES.items(), strict=False
    ):
        residual = (clean - truth) / truth.max()
        CANVAS.draw(row[0], truth / truth.max(), UNIT, "injected")
        CANVAS.draw(row[1], clean / truth.max(), UNIT, NAMES[TOTAL])
        CANVAS.draw(row[2], residual, UNIT, "residual", signed=True)
        bias = replace(total, dirty=truth[None] @ total.fisher).clean()[0] - truth
        print(f"{name}: largest residual {np.abs(residual).max():.3f}, and {theirs} in the paper")
        print(
            f"  largest bias {np.abs(bias).max() / truth.max():.3f}, sigma {total.sigma(NSIDE).max() / truth.max():.3f}"
        )
    save(figure, "fig10")


def smooth_figure(total: MapEstimate, truth: np.ndarray) -> None:
    figure, panels = sky_panels(1, 3)
    skies = {"injected": truth, "data from the pixel operator": total.clean()[0]}
    skies["data from the smooth sky"] = smooth = total.clean()[-1] / LOUDER
    for axes, (title, sky) in zip(panels.flat, skies.items(), strict=True):
        CANVAS.draw(axes, sky / truth.max(), UNIT, title)
    save(figure, "aliasing")
    ratios = power_of(total, smooth) / power_of(total, truth)
    print(f"the pixel operator on the smooth sky: {smooth[truth.argmax()] / truth.max():.2f} of the peak")
    show("and of C_l", pd.Series(ratios).to_frame().T)


def main() -> None:
    main, slope, *others = map(problem_of, ("pixel", "pixel_slope", *(f"pixel_{name}" for name in OTHER_SKIES)))
    instrument_figures(main)
    further = chain((next(other.realisations()[0]) for other in others), smooth_sky(main))
    estimates, truth = mapped(main, further), injected_sky(main)
    source_figures(estimates, truth)
    other_skies_figure(estimates[TOTAL], [injected_sky(other) for other in others])
    smooth_figure(estimates[TOTAL], truth)

    ours = {
        "ratio": baseline_ratios(main.data.injection, main.tiling, NSIDE),
        "exact ratio": baseline_ratios(main.data.injection, main.tiling),
        "ratio, 2/3": baseline_ratios(slope.data.injection, slope.tiling, NSIDE),
    }
    for word, after in (("before", False), ("after", True)):
        ours[word] = {name: each.sigma(NSIDE, after).max() / truth.max() for name, each in estimates.items()}
        ours[f"{word}, from realisations"] = {
            name: each.clean(after)[:REALISATIONS].std(axis=0, ddof=1).max() / truth.max()
            for name, each in estimates.items()
        }
    ours["after, clamped"] = {
        name: replace(e, clamp=True).sigma(NSIDE).max() / truth.max() for name, e in estimates.items()
    }
    rows = {key: [values[name] for name in NAMES] for key, values in ours.items()}
    show(
        "Ratios and Table 1",
        pd.DataFrame(rows | {f"paper: {key}": row for key, row in PAPER.items()}, NAMES.values()).T,
    )
    print(
        "the amplitudes:",
        [{k: 10**v for k, v in p.data.injection.fixed.items() if "omega" in k} for p in (main, slope)],
    )

    estimates, (figure, (axes,)) = mapped(slope, iter([])), plain_axes()
    draw_conditions(axes, {NAMES[name]: estimate for name, estimate in estimates.items()})
    save(figure, "fig2")
    ratio_figure(estimates, injected_sky(slope), "fig9")
    print(
        "condition numbers at alpha = 2/3:",
        {NAMES[k]: f"{e.singular_values[0] / e.singular_values[-1]:.2g}" for k, e in estimates.items()},
    )


if __name__ == "__main__":
    main()
