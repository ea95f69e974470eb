"""Sky maps in the Mollweide projection."""

from typing import Any

import numpy as np
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from bayesmap.inference.sky import MAP_FREQUENCY, Maps, SkyPosterior
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import FRAME_NAMES, angles, to_ecliptic, unit_vector
from bayesmap.sphere.metrics import find_spots, widen

_CONTOUR = "#00e5ff"
_STAR: dict[str, Any] = {"marker": "*", "markersize": 9, "color": "red", "markeredgecolor": "white", "linestyle": ""}


def omega_label(freq: float) -> str:
    """For the colour bar of a map of Ω per steradian at `freq` [Hz]."""
    return rf"$\Omega({1e3 * freq:g}\,\mathrm{{mHz}})$ per steradian"


def sky_panels(rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    """A figure, and its axes (row, column) for a `Canvas` to draw in."""
    figure = Figure(figsize=(5.2 * columns, 3.5 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, subplot_kw={"projection": "mollweide"})


class Canvas:
    """A grid over the sky of one `frame`, with stars at the `sources`. Longitude grows to the left, as from inside.

    Maps are interpolated, unless `smooth` is off.
    """

    def __init__(self, frame: str, colormap: str, sources: np.ndarray, smooth: bool = True) -> None:
        self.frame, self.to_ecliptic, self._colormap, self._smooth = frame, to_ecliptic(frame), colormap, smooth
        self.x, self.y = np.linspace(-np.pi, np.pi, 361), np.linspace(-np.pi / 2, np.pi / 2, 181)
        self._directions = unit_vector(np.pi / 2 - self.y[:, None], -self.x) @ self.to_ecliptic.T
        self._sources = angles(sources @ self.to_ecliptic)

    def sample(self, pixels: np.ndarray) -> np.ndarray:
        """The HEALPix map `pixels` on the grid."""
        if self._smooth:
            return healpix.interpolate(pixels, self._directions)
        return pixels[healpix.pixel_of(healpix.nside_of(pixels.size), self._directions)]

    def draw(self, axes: Any, pixels: np.ndarray, label: str | None, title: str = "", signed: bool = False) -> QuadMesh:
        """Draw `pixels`, with a colour bar if there is a `label`. `signed` centres the colours on zero."""
        largest = np.abs(pixels).max() or 1
        exponent = 0 if 1e-2 < largest < 1e4 else int(np.floor(np.log10(largest)))
        unit, colormap = 10.0**exponent, "RdBu_r" if signed else self._colormap
        low, high = (-largest, largest) if signed else (min(0, pixels.min()), pixels.max() or largest)
        image = axes.pcolormesh(
            self.x, self.y, self.sample(pixels) / unit, cmap=colormap, shading="nearest", rasterized=True
        )
        image.set_clim(low / unit, high / unit)
        longitudes, outline = np.arange(-120, 121, 60), [withStroke(linewidth=1.5, foreground="0.2")]
        axes.set_xticks(
            np.radians(longitudes),
            [f"{-degrees % 360}°" for degrees in longitudes],
            color="0.95",
            size=8,
            path_effects=outline,
        )
        axes.set_yticks(np.radians([-60, -30, 0, 30, 60]), ["−60°", "−30°", "0°", "30°", "60°"])
        axes.tick_params(axis="y", labelsize=8)
        axes.grid(color="0.7", alpha=0.35, linewidth=0.5)
        theta, phi = self._sources
        axes.plot((np.pi - phi) % (2 * np.pi) - np.pi, np.pi / 2 - theta, markeredgewidth=0.4, **_STAR)
        axes.set_title(title)
        if label:
            bar = axes.figure.colorbar(image, ax=axes, location="bottom", shrink=0.6, aspect=30, pad=0.04)
            bar.locator = MaxNLocator(5)
            bar.set_label(label + rf" [$10^{{{exponent}}}$]" * bool(exponent))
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
    canvas, pixels = Canvas(frame, colormap, sky.sources), sky.maps(sky.nside)._asdict()[statistic]
    image = canvas.draw(axes, pixels, omega_label(MAP_FREQUENCY) if colorbar else None)
    if sky.is_free and statistic != "std":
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
    if sky.is_free:
        legend.append(Line2D([], [], color=_CONTOUR, label=f"FWHM (SP = {sky.resolution.sp.mean():.3g})"))
    if legend:
        panels["A"].legend(handles=legend, loc="upper right", bbox_to_anchor=(1.03, 1.06), frameon=False, fontsize=9)
    return figure
