"""Rotation of real harmonic coefficients."""

import warnings
from functools import lru_cache

import numpy as np
from scipy.linalg import eigh_tridiagonal

from bayesmap.sphere.harmonics import lmax_of


def _x_eigenvectors(l: int) -> np.ndarray:
    """Those of the angular momentum J_x among the complex harmonics of degree `l`, (m, eigenvalue from -l to l)."""
    m = np.arange(-l, l)
    return eigh_tridiagonal(np.zeros(2 * l + 1), np.sqrt(l * (l + 1) - m * (m + 1)) / 2)[1]


@lru_cache(maxsize=130)
def _tilt_eigenvectors(l: int) -> np.ndarray:
    """Eigenvectors of the generator of rotations about y among the real harmonics of degree `l`, for m = -l ... l."""
    m = np.arange(-l, l + 1)[:, None]
    vectors = np.array([1, -1j, -1, 1j])[m % 4] * _x_eigenvectors(l)
    positive, negative = vectors[l + np.abs(m[:, 0])], vectors[l - np.abs(m[:, 0])] * (-1.0) ** m
    return np.where(m < 0, 1j * (positive - negative), positive + negative) / np.where(m == 0, 2, np.sqrt(2))


def _turn_about_z(block: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Coefficients (frame, field, m) of one degree, seen from axes turned by `angle` (frame,) about z."""
    l = block.shape[-1] // 2
    phase = np.arange(-l, l + 1) * angle[:, None, None]
    return block * np.cos(phase) + block[..., ::-1] * np.sin(phase)


def seen_from(axes: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Fields (field, mode) as seen from each of several frames, (frame, field, mode).

    The columns of `axes` (frame, xyz, 3) are a frame's x, y and z axes. The result describes n -> field(axes @ n).
    """
    from scipy.spatial.transform import Rotation

    with warnings.catch_warnings(action="ignore"):  # without a tilt the two turns are not unique, and any pair serves
        first, tilt, last = Rotation.from_matrix(axes).as_euler("ZYZ").T
    rotated = np.zeros((len(axes), *coefficients.shape))
    for l in range(lmax_of(coefficients.shape[-1]) + 1):
        modes = slice(l**2, (l + 1) ** 2)
        fields = np.flatnonzero(coefficients[:, modes].any(axis=1))
        vectors = _tilt_eigenvectors(l)
        block = _turn_about_z(coefficients[fields, modes], first)
        block = (block @ vectors.conj() * np.exp(1j * np.arange(-l, l + 1) * tilt[:, None, None])) @ vectors.T
        rotated[:, fields, modes] = _turn_about_z(block.real, last)
    return rotated


@lru_cache(maxsize=400)
def _quarter_turn(l: int, orders: int) -> np.ndarray:
    """Wigner's d^l_mm'(π/2), (m, m'), for m' from 0 to `orders`."""
    m = np.arange(-l, l + 1)
    # Its columns are eigenvectors of J_x, with the sign (-1)^(l - m') towards m = l.
    vectors = _x_eigenvectors(l)
    tails = vectors[::-1][(np.abs(vectors[::-1]) > 1e-8).argmax(axis=0), l + m]
    return (vectors * np.sign(tails) * (-1.0) ** (l - m))[:, l : l + orders + 1].copy()


@lru_cache(maxsize=400)
def quarter_tilt(l: int, orders: int) -> np.ndarray:
    """The matrix (m, m') that shows the harmonics of degree `l` from axes turned by 90° about y, for |m'| <= `orders`.

    The new pole is the old x axis. A few orders of a high degree take far less room than the whole rotation.
    """
    m, kept = np.arange(-l, l + 1), np.arange(-min(l, orders), min(l, orders) + 1)
    d = _quarter_turn(l, orders | 31)[:, np.abs(kept)]  # rounded up, so that neighbouring bands share it
    same, opposite = d[l + np.abs(m)], d[l - np.abs(m)] * (-1.0) ** m[:, None]
    sine, norm = m[:, None] < 0, np.where(m[:, None] == 0, 0.5**0.5, 1) * np.where(kept == 0, 0.5**0.5, 1)
    return (sine == (kept < 0)) * np.where(sine, same - opposite, same + opposite) * norm
