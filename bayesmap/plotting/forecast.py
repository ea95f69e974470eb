"""Noise, overlap functions, sensitivity curves and N_l."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from bayesmap.data import Tiling
from bayesmap.instrument import Network
from bayesmap.mapmaking.forecast import ALL, CROSS

_Curves = Mapping[str, np.ndarray]
_SUMS = {ALL: {"color": "black"}, CROSS: {"color": "black", "dashes": (4, 2)}}


def draw_noise(axes: Any, network: Network, freqs: np.ndarray, noise: np.ndarray) -> None:
    """The spectra `noise` (freq, channel) [1/Hz] of each detector's A or E, and T."""
    for k, detector in enumerate(network.detectors):
        axes.loglog(freqs, noise[:, 3 * k], color=f"C{k}", label=f"{detector.name}: A, E")
        axes.loglog(freqs, noise[:, 3 * k + 2], color=f"C{k}", dashes=(4, 2), label=f"{detector.name}: T")
    units = "strain" if network.tdis[0].units == "strain" else "fractional frequency"
    axes.set(xlabel="frequency [Hz]", ylabel=f"noise PSD of the TDI channel, in {units} [1/Hz]")
    axes.set_ylim(top=noise.max() * 10 ** (0.2 * np.ptp(np.log10(noise)) + 0.3))  # room for the legend
    axes.legend(loc="upper right", ncols=len(network.detectors), fontsize=8, frameon=False)


def forecast_figure(
    tiling: Tiling, noise: np.ndarray, overlaps: _Curves, curves: _Curves, n_l: _Curves, alpha: float, fref: float
) -> Figure:
    """The noise, the power-law sensitivity curves, N_l and any overlap functions."""
    figure, freqs = Figure(figsize=(11, 8) if overlaps else (14, 4.2), layout="constrained"), tiling.freqs
    panels = figure.subplot_mosaic("NO;SL" if overlaps else "NSL")
    styles: dict[str, Any] = {name: _SUMS.get(name, {"color": f"C{index}"}) for index, name in enumerate(curves)}
    draw_noise(panels["N"], tiling.network, freqs, noise)
    for name in curves if overlaps else [tiling.network.detectors[0].name]:
        panels["S"].loglog(freqs, curves[name], label=name, **styles[name])
        panels["L"].semilogy(n_l[name], marker=".", label=name, **styles[name])
    lowest, highest = curves[ALL].min(), max(curve.max() for curve in curves.values())
    panels["S"].set(
        xlabel="frequency [Hz]",
        ylabel=r"power-law sensitivity to $\Omega$, for SNR = 1",
        ylim=(lowest / 3, min(1e7 * lowest, 3 * highest)),
    )
    panels["S"].legend(fontsize=8, frameon=False)
    panels["L"].set(
        xlabel=r"$\ell$",
        ylabel=rf"$N_\ell$ of $\Omega({1e3 * fref:g}\,\mathrm{{mHz}})$ per steradian, $\alpha$ = {alpha:.3g}",
    )
    panels["L"].xaxis.set_major_locator(MaxNLocator(integer=True))
    for name, (larger, smaller) in overlaps.items():
        panels["O"].loglog(freqs, larger, label=name, **styles[name])
        panels["O"].loglog(freqs, smaller, linewidth=0.6, **styles[name])
        panels["O"].set(
            xlabel="frequency [Hz]", ylabel="isotropic overlap of A and E: both singular values", ylim=(1e-4, 1.5)
        )
        panels["O"].legend(fontsize=8, frameon=False)
    for key in panels.keys() - {"L"}:
        panels[key].xaxis.set(
            major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter=NullFormatter()
        )
    return figure
