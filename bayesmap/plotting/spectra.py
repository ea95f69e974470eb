"""The fitted spectra beside the data."""

from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from bayesmap.inference.sky import SkyPosterior
from bayesmap.inference.spectra import SpectralFit
from bayesmap.models import Model

_UNITS = {"strain": "strain", "doppler": "fractional frequency", None: "the file's channel"}
_DASHES = ((5, 3), (1, 2), (6, 2, 1, 2), (12, 3))


def _band(axes: Any, freqs: np.ndarray, quantiles: np.ndarray, label: str, colour: str) -> None:
    axes.fill_between(freqs, quantiles[0], quantiles[2], color=colour, alpha=0.3, linewidth=0)
    axes.plot(freqs, quantiles[1], color=colour, linewidth=1.2, label=label)


def spectra_figure(
    fit: SpectralFit, model: Model, skies: list[SkyPosterior], injected: dict[str, list[float]], units: str | None
) -> Figure:
    """For each detector's A, E and T: the data, the components with 95% bands, and the residuals. Below them, Ω(f)."""
    count, millihertz = len(model.detectors), 1e3 * fit.freqs
    figure = Figure(figsize=(11, 1 + 4.5 * count + 3 * bool(skies)), layout="constrained")
    layout: Any = [[f"{kind}{3 * k + channel}" for channel in range(3)] for k in range(count) for kind in "sr"]
    panels = figure.subplot_mosaic(
        layout + [["O"] * 3] * bool(skies), height_ratios=[3, 1.2] * count + [2.4] * bool(skies)
    )
    colours = {component.name: f"C{index}" for index, component in enumerate(model.components)}
    for channel, (detector, name) in enumerate(product(model.detectors, "AET")):
        axes, below = panels[f"s{channel}"], panels[f"r{channel}"]
        axes.plot(millihertz, fit.data[channel], ".", color="0.45", label="data")
        for index, component in enumerate(model.components):
            if fit.components[:, index, channel].any():
                _band(axes, millihertz, fit.components[:, index, channel], component.name, colours[component.name])
        _band(axes, millihertz, fit.total[:, channel], "sum", "black")
        limits = fit.data[channel].min() / 30, fit.data[channel].max() * 3
        axes.set(yscale="log", title=f"{detector.name}: " * (count > 1) + name, ylim=limits)
        below.axhspan(-2, 2, color="0.92")
        below.plot(millihertz, (fit.data[channel] - fit.total[1, channel]) / fit.scatter[channel], ".", color="0.3")
        below.set_xlabel("frequency [mHz]")
        if name == "A":
            axes.set_ylabel(f"PSD of {_UNITS[units]} [1/Hz]")
            axes.legend(fontsize=8, frameon=False)
            below.set_ylabel(r"residual [$\sigma$]")

    if skies:
        axes = panels["O"]
        for sky in skies:
            quantiles, name = np.quantile(sky.omega(fit.freqs), [0.025, 0.5, 0.975], axis=0), sky.background.name
            _band(axes, millihertz, quantiles, f"{name}: median and 95% band", colours[name])
        for (name, omega), dashes in zip(injected.items(), cycle(_DASHES)):
            axes.plot(millihertz, omega, color="black", dashes=dashes, linewidth=1, label=f"injected {name}")
        axes.set(yscale="log", xlabel="frequency [mHz]", ylabel=r"$\Omega_\mathrm{GW}(f)$")
        if axes.dataLim.y0 < (floor := 1e-10 * axes.dataLim.y1):  # a spectrum with a cut falls without end
            axes.set_ylim(floor, 3 * axes.dataLim.y1)
        axes.legend(fontsize=8, handlelength=3, frameon=False)
    for axes in panels.values():
        axes.set_xscale("log")
        axes.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter()
        )
    return figure
