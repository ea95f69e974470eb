"""Directions, and the frames that they are given in. Ours is the barycentric ecliptic one."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

FRAME_NAMES = {"E": "ecliptic", "C": "equatorial", "G": "galactic"}


def unit_vector(theta: ArrayLike, phi: ArrayLike) -> np.ndarray:
    """Unit vectors (..., xyz) at colatitudes `theta` and longitudes `phi` [rad]."""
    sine = np.sin(theta)
    return np.stack(np.broadcast_arrays(sine * np.cos(phi), sine * np.sin(phi), np.cos(theta)), axis=-1)


def angles(vector: Any) -> tuple[Any, Any]:
    """Colatitude in [0, π] and longitude in [0, 2π) [rad] of NumPy or JAX vectors (..., xyz)."""
    xp = vector.__array_namespace__()
    x, y, z = xp.moveaxis(vector, -1, 0)
    return xp.arctan2(xp.hypot(x, y), z), xp.arctan2(y, x) % (2 * np.pi)


def separation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The great-circle angle [rad] between unit vectors (..., xyz)."""
    return np.arctan2(np.linalg.norm(np.cross(first, second), axis=-1), np.sum(first * second, axis=-1))


@cache
def to_ecliptic(frame: str) -> np.ndarray:
    """The matrix (3, 3) that takes a vector from `frame`, a key of `FRAME_NAMES`, to the J2000 ecliptic frame."""
    if frame == "E":
        return np.eye(3)
    from astropy.coordinates import SkyCoord

    source = {"C": "icrs", "G": "galactic"}[frame]
    axes = SkyCoord([0, 90, 0], [0, 0, 90], unit="deg", frame=source).barycentricmeanecliptic
    return unit_vector(np.pi / 2 - axes.lat.rad, axes.lon.rad).T


def tangents(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unit vectors (..., xyz) towards the south and the east at `directions` (..., xyz)."""
    theta, phi = angles(directions)
    return unit_vector(theta + np.pi / 2, phi), unit_vector(np.pi / 2, phi + np.pi / 2)
