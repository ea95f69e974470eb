"""What the exact basis does: its bias, its errors and its reach in l. It reads three finished maps:

for name in realisations noise l32; do bayesmap map params/network_$name.ini; done
python -m studies.network_exact
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from bayesmap.io.atomic import write_figure
from bayesmap.io.maps import MAP_RESULT, read_map_result
from bayesmap.mapmaking import TOTAL
from bayesmap.sphere.harmonics import angular_power
from studies.tables import show

NSIDE = 16


def main() -> None:
    source, noise, sharp = (
        read_map_result(f"runs/network_{name}/{MAP_RESULT}") for name in ("realisations", "noise", "l32")
    )
    total = source.maps.estimates[TOTAL]
    residuals, count = total.clean() - source.truth, len(total.dirty)
    pulls, bias = total.pixels(residuals, NSIDE) / total.sigma(NSIDE), residuals.mean(axis=0)
    chi_squared, scatter = count * bias @ total.fisher @ bias, pulls.std(axis=0, ddof=1)
    print(f"{count} realisations, with {total.kept} of {total.basis.size} singular values")
    print(
        f"the mean map less the truth: chi-squared {chi_squared:.0f}, p = {stats.chi2.sf(chi_squared, bias.size):.2f}"
    )
    print(
        f"scatter over sigma: {np.sqrt(np.mean(scatter**2)):.3f}, which varies among the pixels by {scatter.std():.3f}"
    )
    print(f"(chance alone makes that {(2 * count - 2) ** -0.5:.3f})")
    power = noise.maps.estimates[TOTAL].angular_power(16)
    means = power.estimates.mean(axis=0) / stats.sem(power.estimates)
    print(f"noise alone: mean C_l over its error, from {means.min():.1f} to {means.max():.1f}")

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for axes, result in zip(
        figure.subplots(
            1,
            2,
        ),
        (source, sharp),
        strict=True,
    ):
        estimate, true = result.maps.estimates[TOTAL], angular_power(result.truth)
        estimates, _, error = estimate.angular_power(lmax := estimate.basis.degree)
        table = {"first": estimates[0] / true, "error": error / true}
        axes.axhline(1, color="black", dashes=(4, 3), linewidth=1)
        if len(estimates) > 1:
            mean, spread = table["mean"], table["scatter"] = estimates.mean(axis=0) / true, estimates.std(axis=0) / true
            axes.fill_between(
                range(lmax + 1),
                mean - spread,
                mean + spread,
                color="C4",
                alpha=0.3,
                label="100 realisations: mean ± 1σ",
            )
        axes.errorbar(
            range(lmax + 1), table["first"], table["error"], fmt="o", markersize=4, label="one realisation, ± 1σ"
        )
        axes.set(
            title=rf"exact basis, source and map to $\ell$ = {lmax}",
            xlabel=r"$\ell$",
            ylim=(-1, 3) if lmax == 16 else (-6, 8),
            xticks=range(0, lmax + 1, 4),
        )
        axes.set_ylabel(r"$C_\ell^\mathrm{out} / C_\ell^\mathrm{in}$")
        axes.legend(frameon=False, loc="upper right" if lmax == 16 else "upper left")
        peak = estimate.pixels(result.truth[None], 64).max()
        show(
            f"C_l over the truth; {estimate.kept} kept; largest sigma / peak {estimate.sigma(64).max() / peak:.3f}",
            pd.DataFrame(table).T,
        )
    write_figure(Path("plots/network_reach.png"), figure, dpi=100)


if __name__ == "__main__":
    main()
