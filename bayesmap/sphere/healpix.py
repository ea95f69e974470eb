"""HEALPix maps, always in RING order. healpy is slow to import, so each function imports it when it is called."""

from functools import cache, lru_cache
from math import isqrt

import numpy as np

from bayesmap.sphere.frames import angles
from bayesmap.sphere.harmonics import MONOPOLE, from_complex, lmax_of, real_harmonics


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


@lru_cache(maxsize=4)
def _basis(lmax: int, nside: int, pixels: range) -> np.ndarray:
    import healpy

    return real_harmonics(lmax, *healpy.pix2ang(nside, np.arange(pixels.start, pixels.stop)))


def synthesise(coefficients: np.ndarray, nside: int, pixels: slice = slice(None)) -> np.ndarray:
    """The fields with real `coefficients` (field, mode) at the centres of consecutive `pixels`, (field, pixel)."""
    lmax, wanted = lmax_of(coefficients.shape[1]), range(n_pixels(nside))[pixels]
    step = 2**23 // coefficients.shape[1]
    parts = [coefficients @ _basis(lmax, nside, wanted[at : at + step]).T for at in range(0, len(wanted), step)]
    return np.concatenate(parts, axis=1)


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
