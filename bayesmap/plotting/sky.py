"""Sky maps in the Mollweide projection."""

from typing import Any

import numpy as np
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayesmap.inference.sky import Maps, SkyPosterior
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import FRAME_NAMES, angles, to_ecliptic, unit_vector
from bayesmap.sphere.metrics import find_spots, widen

_CONTOUR = "#00e5ff"
_STAR: dict[str, Any] = {"marker": "*", "markersize": 9, "color": "red", "markeredgecolor": "white", "linestyle": ""}


class _Canvas:
    """A grid over the sky of one frame. Longitude grows to the left, as seen from inside."""

    def __init__(self, frame: str) -> None:
        self.frame, self.to_ecliptic = frame, to_ecliptic(frame)
        self.x, self.y = np.linspace(-np.pi, np.pi, 361), np.linspace(-np.pi / 2, np.pi / 2, 181)
        self._directions = unit_vector(np.pi / 2 - self.y[:, None], -self.x) @ self.to_ecliptic.T

    def sample(self, pixels: np.ndarray) -> np.ndarray:
        return healpix.interpolate(pixels, self._directions)

    def draw(self, axes: Any, pixels: np.ndarray, colormap: str, sources: np.ndarray, colorbar: bool) -> QuadMesh:
        exponent = int(np.floor(np.log10(pixels.max() or 1)))
        values = self.sample(pixels) / 10.0**exponent
        image = axes.pcolormesh(self.x, self.y, values, cmap=colormap, vmin=0, shading="nearest", rasterized=True)
        longitudes = np.arange(-120, 121, 60)
        axes.set_xticks(np.radians(longitudes), [f"{-degrees % 360}°" for degrees in longitudes], color="0.85", size=8)
        axes.set_yticks(np.radians([-60, -30, 0, 30, 60]))
        axes.tick_params(axis="y", labelsize=8)
        axes.grid(color="0.7", alpha=0.35, linewidth=0.5)
        theta, phi = angles(sources @ self.to_ecliptic)
        axes.plot((np.pi - phi) % (2 * np.pi) - np.pi, np.pi / 2 - theta, markeredgewidth=0.4, **_STAR)
        if colorbar:
            bar = axes.figure.colorbar(image, ax=axes, location="bottom", shrink=0.6, aspect=30, pad=0.04)
            bar.set_label(rf"$\Omega(1\,\mathrm{{mHz}})$ [$10^{{{exponent}}}$ / sr]")
        return image

    def outline(self, axes: Any, pixels: np.ndarray) -> None:
        """The half-maximum contour of the highest peak, and of the second if that is at least a fifth as high."""
        spots = find_spots(pixels[None])
        count = 2 if spots.ratio[0] >= 0.2 and not spots.regions[1, 0, spots.peaks[0, 0]] else 1
        for peak, region in zip(spots.peaks[:count, 0], spots.regions[:count, 0], strict=True):
            if not region.all():
                near = self.sample(np.where(widen(region), pixels, 0))
                axes.contour(self.x, self.y, near, levels=[pixels[peak] / 2], colors=_CONTOUR, linewidths=1)


def draw_sky(
    axes: Any,
    sky: SkyPosterior,
    statistic: str = "median",
    frame: str = "E",
    colormap: str = "magma",
    colorbar: bool = True,
) -> QuadMesh:
    """Draw one map of `sky`, with its FWHM contours and the true sources, into `axes` with ``projection="mollweide"``.

    The `statistic` is ``"mean"``, ``"median"`` or ``"std"``, which has no contours. Returns the image, whose unit is
    the power of ten below the map's maximum.
    """
    canvas, pixels = _Canvas(frame), sky.maps(sky.nside)._asdict()[statistic]
    image = canvas.draw(axes, pixels, colormap, sky.sources, colorbar)
    if sky.is_fitted and statistic != "std":
        canvas.outline(axes, pixels)
    return image


def sky_figure(sky: SkyPosterior, frame: str = "E", colormap: str = "magma") -> Figure:
    """The posterior mean, median and standard deviation, with FWHM contours and the true sources."""
    figure = Figure(figsize=(9, 9), layout="constrained")
    panels = figure.subplot_mosaic("AA;BC", height_ratios=[1.8, 1], subplot_kw={"projection": "mollweide"})
    titles = (f"{sky.background.name}: posterior mean, {FRAME_NAMES[frame]} frame", "median", "standard deviation")
    for axes, statistic, title in zip(panels.values(), Maps._fields, titles, strict=True):
        draw_sky(axes, sky, statistic, frame, colormap)
        axes.set_title(title)
    legend = [Line2D([], [], label="true position", **_STAR)] * bool(len(sky.sources))
    if sky.is_fitted:
        legend.append(Line2D([], [], color=_CONTOUR, label=f"FWHM (SP = {sky.resolution.sp.mean():.3g})"))
    if legend:
        panels["A"].legend(handles=legend, loc="upper right", bbox_to_anchor=(1.03, 1.06), frameon=False, fontsize=9)
    return figure
