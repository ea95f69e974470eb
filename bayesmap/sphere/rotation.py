"""Rotation of real harmonic coefficients."""

import warnings
from functools import cache

import numpy as np

from bayesmap.sphere.harmonics import lmax_of


@cache
def _tilt_eigenvectors(l: int) -> np.ndarray:
    """Eigenvectors of the generator of rotations about y among the real harmonics of degree `l`, for m = -l ... l."""
    m = np.arange(-l, l + 1)
    raising = np.diag(np.sqrt(l * (l + 1) - m[:-1] * (m[:-1] + 1)), -1)
    _, vectors = np.linalg.eigh((raising - raising.T) / 2j)
    positive, negative = np.eye(2 * l + 1)[l + np.abs(m)], np.eye(2 * l + 1)[l - np.abs(m)] * (-1.0) ** m[:, None]
    to_real = np.where(m[:, None] < 0, 1j * (positive - negative), positive + negative)
    return to_real / np.linalg.norm(to_real, axis=1, keepdims=True) @ vectors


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
