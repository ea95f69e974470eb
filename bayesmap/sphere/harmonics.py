"""Real spherical harmonics, and their relation to the complex ones.

A real field is a vector of real coefficients, with (l, m) at index l² + l + m, so that cutting it at a lower degree
keeps a prefix. In terms of the complex Y_lm (Condon-Shortley phase), the basis is √2 Re Y_lm for m > 0, Y_l0 for
m = 0 and √2 Im Y_l|m| for m < 0. It is orthonormal.
"""

from functools import lru_cache
from math import isqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import sph_legendre_p_all

MONOPOLE = float(1 / np.sqrt(4 * np.pi))
"""a_00 of a distribution whose integral over the sky is 1."""


def n_modes(lmax: int) -> int:
    """The number of coefficients up to degree `lmax`."""
    return (lmax + 1) ** 2


def lmax_of(size: int) -> int:
    """The degree of a vector of `size` coefficients."""
    return isqrt(size) - 1


def degrees_and_orders(lmax: int) -> tuple[np.ndarray, np.ndarray]:
    """l and m of each coefficient, each (mode,)."""
    l = np.repeat(np.arange(lmax + 1), 2 * np.arange(lmax + 1) + 1)
    return l, np.arange(l.size) - l * (l + 1)


def latitude_factors(lmax: int, theta: np.ndarray) -> np.ndarray:
    """The part of each harmonic that depends on the colatitudes `theta` [rad], (point, mode)."""
    l, m = degrees_and_orders(lmax)
    return sph_legendre_p_all(lmax, lmax, theta)[0][l, np.abs(m)].T


def longitude_factors(lmax: int, phi: np.ndarray) -> np.ndarray:
    """The part that depends on the longitudes `phi` [rad], (point, order), for m from -lmax to lmax."""
    xp, m = phi.__array_namespace__(), np.arange(-lmax, lmax + 1)
    angle = np.abs(m) * phi[..., None]
    return xp.where(m < 0, xp.sin(angle), xp.cos(angle)) * np.where(m == 0, 1, np.sqrt(2))


def real_harmonics(lmax: int, theta: ArrayLike, phi: ArrayLike) -> np.ndarray:
    """The harmonics at colatitudes `theta` and longitudes `phi` [rad], (point, mode)."""
    rings, ring_of = np.unique(np.atleast_1d(theta), return_inverse=True)
    _, m = degrees_and_orders(lmax)
    return latitude_factors(lmax, rings)[ring_of] * longitude_factors(lmax, np.atleast_1d(phi))[:, m + lmax]


@lru_cache(maxsize=8)
def _latitude_series(lmax: int) -> np.ndarray:
    """The `latitude_factors` are Fourier series in the colatitude. These are their coefficients, (order, mode)."""
    theta = np.linspace(-np.pi, np.pi, 2 * lmax + 1, endpoint=False)
    signs = np.where(theta[:, None] < 0, (-1.0) ** degrees_and_orders(lmax)[1], 1)
    factors = signs * latitude_factors(lmax, np.abs(theta))
    return longitude_factors(lmax, theta).T @ factors / theta.size


def smooth_harmonics(lmax: int, theta: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """`real_harmonics`, (..., mode), of NumPy or JAX angles (...), in a form that can be differentiated."""
    latitude = longitude_factors(lmax, theta) @ _latitude_series(lmax)
    return latitude * longitude_factors(lmax, phi)[..., degrees_and_orders(lmax)[1] + lmax]


def _healpy_order(lmax: int) -> tuple[np.ndarray, np.ndarray]:
    """For each (l, m >= 0) in healpy's order, the index of (l, 0) and m."""
    m, l = np.triu_indices(lmax + 1)
    return l * (l + 1), m


def to_complex(coefficients: np.ndarray) -> np.ndarray:
    """Real coefficients (..., mode) as complex a_lm with m >= 0, in healpy's order (m outermost)."""
    centre, m = _healpy_order(lmax_of(coefficients.shape[-1]))
    cosine, sine = coefficients[..., centre + m], coefficients[..., centre - m]
    return np.where(m == 0, cosine, (cosine - 1j * sine) / np.sqrt(2))


def complex_harmonics(lmax: int) -> np.ndarray:
    """The complex Y_lm, at index l² + l + m, as columns of real harmonics' coefficients, (mode, mode)."""
    m, l = np.triu_indices(lmax + 1)
    overlap = to_complex(np.eye(n_modes(lmax)))  # ∫ (real harmonic) conj(Y_lm) dn
    change = np.zeros((n_modes(lmax),) * 2, complex)
    change[:, l * (l + 1) - m] = (-1) ** m * overlap
    change[:, l * (l + 1) + m] = overlap.conj()
    return change


def by_order(coefficients: np.ndarray) -> np.ndarray:
    """Real coefficients (..., mode) as a table (..., order, l), for m from -lmax to lmax. Where |m| > l it repeats."""
    lmax = lmax_of(coefficients.shape[-1])
    l, m = np.arange(lmax + 1), np.arange(-lmax, lmax + 1)[:, None]
    return coefficients[..., l * (l + 1) + np.clip(m, -l, l)]


def legendre_table(lmax: int, theta: np.ndarray, orders: int | None = None) -> np.ndarray:
    """The `latitude_factors` as a table (order, l, point), for |m| up to `orders` or `lmax`, and zero where |m| > l."""
    orders = lmax if orders is None else orders
    return sph_legendre_p_all(lmax, orders, theta)[0][:, np.abs(np.arange(-orders, orders + 1))].swapaxes(0, 1).copy()


def from_complex(alm: ArrayLike) -> np.ndarray:
    """Complex a_lm with m >= 0, in healpy's order, as real coefficients (mode,)."""
    alm = np.asarray(alm, dtype=complex)
    lmax = (isqrt(8 * alm.size + 1) - 3) // 2
    if alm.size == 0 or (lmax + 1) * (lmax + 2) != 2 * alm.size:
        raise ValueError(f"{alm.size} coefficients fill no whole degree; give 1, 3, 6, 10, 15, ... of them")
    centre, m = _healpy_order(lmax)
    if np.any(alm[m == 0].imag):
        raise ValueError("the coefficients with m = 0 of a real sky must be real")
    coefficients = np.empty(n_modes(lmax))
    coefficients[centre - m] = -np.sqrt(2) * alm.imag
    coefficients[centre + m] = np.where(m == 0, 1, np.sqrt(2)) * alm.real
    return coefficients


def resized(coefficients: np.ndarray, lmax: int) -> np.ndarray:
    """A vector of coefficients, cut or padded with zeros to degree `lmax`."""
    return np.pad(coefficients[: n_modes(lmax)], (0, max(0, n_modes(lmax) - coefficients.size)))


def angular_power(coefficients: np.ndarray) -> np.ndarray:
    """C_l, the mean of |a_lm|² over m, (..., l), of real coefficients (..., mode)."""
    l = np.arange(lmax_of(coefficients.shape[-1]) + 1)
    return np.add.reduceat(coefficients**2, l**2, axis=-1) / (2 * l + 1)
