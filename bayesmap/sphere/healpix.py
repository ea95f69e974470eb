"""HEALPix maps, always in RING order. healpy is slow to import, so each function imports it when it is called."""

import importlib
import sys
from functools import cache, lru_cache
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from bayesmap.sphere.frames import angles, tangents
from bayesmap.sphere.harmonics import (
    MONOPOLE,
    degrees_and_orders,
    from_complex,
    latitude_factors,
    lmax_of,
    longitude_factors,
)


def load() -> None:
    """Import healpy now. Its plots, for which it would import Matplotlib too, are added when someone asks for one."""
    if {"healpy", "matplotlib"} & sys.modules.keys():
        importlib.import_module("healpy")
        return
    sys.modules["matplotlib"] = None  # type: ignore[assignment]  # healpy takes it as not installed
    try:
        import healpy
    finally:
        del sys.modules["matplotlib"]

    def with_plots(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        del healpy.__getattr__
        return getattr(importlib.reload(healpy), name)

    healpy.__getattr__ = with_plots


def n_pixels(nside: int) -> int:
    """The number of pixels."""
    return 12 * nside**2


def nside_of(size: int) -> int:
    """The resolution of a map of `size` pixels."""
    nside = isqrt(size // 12)
    if nside == 0 or n_pixels(nside) != size:
        raise ValueError(f"a HEALPix map has 12 nside² pixels, not {size}")
    return nside


def pixel_directions(nside: int) -> np.ndarray:
    """Unit vectors to the pixel centres, (pixel, xyz)."""
    import healpy

    return np.transpose(healpy.pix2vec(nside, np.arange(n_pixels(nside))))


def subpixel_directions(nside: int, pixels: slice, count: int) -> np.ndarray:
    """Unit vectors (pixel, count², xyz) to the centres of equal parts of each of the `pixels`."""
    import healpy

    x, y, face = (each[:, None] for each in healpy.pix2xyf(nside, np.arange(*pixels.indices(n_pixels(nside)))))
    across, along = np.divmod(np.arange(count**2), count)
    parts = healpy.xyf2pix(nside * count, count * x + across, count * y + along, face)
    return np.stack(healpy.pix2vec(nside * count, parts), axis=-1)


def around(nside: int, pixel: int, count: int) -> np.ndarray:
    """Unit vectors (count², xyz) on a square grid from the centre of a `pixel` to those of its neighbours."""
    import healpy

    centre, steps = np.array(healpy.pix2vec(nside, pixel)), np.linspace(-1, 1, count)[:, None] / nside
    south, east = tangents(centre)
    points = (centre + (steps * south)[:, None] + steps * east).reshape(-1, 3)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


class _Rings(NamedTuple):
    """The harmonics at the pixel centres, as a factor of latitude times one of longitude."""

    starts: np.ndarray  # (ring + 1,): the first pixel of each ring, and the number of pixels
    latitude: list[tuple[np.ndarray, np.ndarray]]  # for each order: its modes (l,), and their factors (ring, l)
    longitude: list[np.ndarray]  # for each ring: (order, pixel). Rings with the same longitudes share one


@lru_cache(maxsize=4)
def _rings(lmax: int, nside: int) -> _Rings:
    import healpy

    number = np.arange(1, 4 * nside)
    sizes = 4 * np.minimum(np.minimum(number, number[::-1]), nside)
    starts = np.append(0, np.cumsum(sizes))
    theta, first_phi = healpy.pix2ang(nside, starts[:-1])

    @cache
    def along(size: int, shifted: bool) -> np.ndarray:
        return np.ascontiguousarray(longitude_factors(lmax, 2 * np.pi * (np.arange(size) + shifted / 2) / size).T)

    factors, orders = latitude_factors(lmax, theta), degrees_and_orders(lmax)[1]
    modes = [np.flatnonzero(orders == m) for m in range(-lmax, lmax + 1)]
    return _Rings(starts, [(own, factors[:, own]) for own in modes], list(map(along, sizes, first_phi > 0)))


def synthesise(coefficients: np.ndarray, nside: int, pixels: slice = slice(None)) -> np.ndarray:
    """The fields with real `coefficients` (field, mode) at the centres of consecutive `pixels`, (field, pixel)."""
    rings, (start, stop, _) = _rings(lmax_of(coefficients.shape[1]), nside), pixels.indices(n_pixels(nside))
    first, last = np.searchsorted(rings.starts, start, "right") - 1, np.searchsorted(rings.starts, stop)
    by_mode = np.ascontiguousarray(coefficients.T)
    by_order = np.stack([factors[first:last] @ by_mode[modes] for modes, factors in rings.latitude], axis=1)
    starts = rings.starts[first : last + 1] - rings.starts[first]
    fields = np.empty((len(coefficients), starts[-1]))
    for ring, (orders, longitude) in enumerate(zip(by_order, rings.longitude[first:last], strict=True)):
        np.matmul(orders.T, longitude, out=fields[:, starts[ring] : starts[ring + 1]])
    return fields[:, start - rings.starts[first] : stop - rings.starts[first]]


def pixel_of(nside: int, directions: np.ndarray) -> np.ndarray:
    """The pixels (...) that contain `directions` (..., xyz)."""
    import healpy

    return healpy.vec2pix(nside, *np.moveaxis(directions, -1, 0))


@cache
def neighbours(nside: int) -> np.ndarray:
    """The eight neighbours of each pixel, (pixel, 8). A pixel with seven lists itself as the eighth."""
    import healpy

    pixels = np.arange(n_pixels(nside))
    around = healpy.get_all_neighbours(nside, pixels)
    return np.ascontiguousarray(np.where(around < 0, pixels, around).T)


def map_multipoles(values: np.ndarray, lmax: int) -> np.ndarray:
    """Real coefficients (mode,) of the field that is constant over each pixel of `values` (pixel,)."""
    import healpy

    nside = nside_of(values.size)
    fine = max(nside, 64, 1 << (2 * lmax).bit_length())
    variation = (values - values.mean())[pixel_of(nside, pixel_directions(fine))]
    coefficients = from_complex(healpy.map2alm(variation, lmax, iter=0))
    coefficients[0] = values.mean() / MONOPOLE
    return coefficients


def interpolate(values: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The map `values` (pixel,), interpolated bilinearly at `directions` (..., xyz)."""
    import healpy

    return healpy.get_interp_val(values, *angles(directions))
