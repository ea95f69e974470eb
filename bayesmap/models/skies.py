"""Skies: how a background's power is distributed over directions, with ∫P = 1."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bayesmap.arrays import Array
from bayesmap.instrument.bases import Basis, Harmonics, Points
from bayesmap.models.parameters import Part
from bayesmap.sphere import healpix
from bayesmap.sphere.coupling import square
from bayesmap.sphere.frames import angles
from bayesmap.sphere.harmonics import MONOPOLE, lmax_of, n_modes, real_harmonics, resized
from bayesmap.sphere.quadrature import GaussGrid
from bayesmap.sphere.rotation import seen_from

_FINEST_SAMPLED = 512  # the nside at which a finer map is sampled, to average it over coarse pixels


class Sky(Part, ABC):
    """A distribution of power over the barycentric ecliptic sky."""

    @property
    def degree(self) -> float:
        """The highest multipole of the power, l_a, which may be infinite."""
        return np.inf

    @property
    def sources(self) -> np.ndarray:
        """Unit vectors (source, xyz) to the point sources that the sky stands for, if any."""
        return np.empty((0, 3))

    @property
    def is_signed(self) -> bool:
        """Whether the power may be negative in places, so that it can be simulated only together with noise."""
        return False

    @property
    def is_free(self) -> bool:
        """Whether it can take any shape up to its `degree`, as opposed to a template, with or without parameters."""
        return False

    def values_for(self, other: "Sky") -> dict[str, float]:
        """The parameters with which it is the `other` sky, as far as there are any."""
        return {}

    def expansion(self, values: np.ndarray, lmax: int) -> tuple[Basis, np.ndarray]:
        """A basis and the coefficients of the power in it, exact up to `lmax`."""
        return Harmonics(lmax), self.multipoles(values, lmax)

    @abstractmethod
    def multipoles(self, values: Array, lmax: int) -> Array:
        """Real a_lm of the power up to `lmax`, (mode,), where `lmax` is at most `degree`."""

    @abstractmethod
    def maps(self, values: np.ndarray, nside: int, pixels: slice = slice(None)) -> np.ndarray:
        """The power [1/sr] in the HEALPix `pixels`, (draw, pixel), for `values` (draw, parameter)."""


class FixedSky(Sky):
    """A sky without parameters."""

    @abstractmethod
    def power(self, nside: int) -> np.ndarray:
        """The power [1/sr] as a HEALPix map, (pixel,)."""

    @abstractmethod
    def root(self, lmax: int) -> np.ndarray:
        """Real b_lm of the square root of the power, (mode,), with any normalisation."""

    def cut(self, lmax: int) -> "SquaredSky":
        """This sky with its square root cut at l_b = `lmax`, as the resolution paper injects its sources."""
        return SquaredSky(self.root(lmax), self.sources)

    def maps(self, values: np.ndarray, nside: int, pixels: slice = slice(None)) -> np.ndarray:
        power = self.power(nside)[pixels]
        return np.broadcast_to(power, (len(values), power.size))


def squared_multipoles(b: Array, lmax: int) -> Array:
    """Real a_lm (..., mode) of the normalised square of the field `b` (..., mode)."""
    return square(b, lmax) / (b**2).sum(axis=-1, keepdims=True)


def squared_maps(b: np.ndarray, nside: int, pixels: slice = slice(None)) -> np.ndarray:
    """The normalised square [1/sr] of the fields `b` (draw, mode) at the centres of `pixels`, (draw, pixel)."""
    return healpix.synthesise(b / np.linalg.norm(b, axis=-1, keepdims=True), nside, pixels) ** 2


@dataclass(frozen=True, eq=False)
class SquaredSky(FixedSky):
    """The square of a field with the real coefficients `b` (mode,), which blurs the point sources at `directions`."""

    b: np.ndarray
    directions: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))

    @property
    def degree(self) -> float:
        return 2 * lmax_of(self.b.size)

    @property
    def sources(self) -> np.ndarray:
        return self.directions

    def multipoles(self, values: Array, lmax: int) -> Array:
        return squared_multipoles(self.b, lmax)

    def power(self, nside: int) -> np.ndarray:
        return squared_maps(self.b[None], nside)[0]

    def root(self, lmax: int) -> np.ndarray:
        return resized(self.b, lmax)


class Isotropic(SquaredSky):
    """The same power from every direction."""

    def __init__(self) -> None:
        super().__init__(np.ones(1))


@dataclass(frozen=True, eq=False)
class PointSources(FixedSky):
    """Equally bright, independent points at exactly these `directions`, (source, xyz)."""

    directions: np.ndarray

    @property
    def sources(self) -> np.ndarray:
        return self.directions

    def expansion(self, values: np.ndarray, lmax: int) -> tuple[Basis, np.ndarray]:
        return Points(self.directions), np.full(len(self.directions), 1 / len(self.directions))

    def multipoles(self, values: Array, lmax: int) -> Array:
        return self.root(lmax)

    def power(self, nside: int) -> np.ndarray:
        counts = np.bincount(healpix.pixel_of(nside, self.directions), minlength=healpix.n_pixels(nside))
        return counts / (4 * np.pi * counts.mean())

    def root(self, lmax: int) -> np.ndarray:
        """Delta functions are their own square root, up to a factor."""
        return real_harmonics(lmax, *angles(self.directions)).mean(axis=0)


@dataclass(frozen=True, eq=False)
class HarmonicSky(FixedSky):
    """The power with the real `coefficients` (mode,), in any unit, which blurs the point sources at `directions`."""

    coefficients: np.ndarray
    directions: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))

    @classmethod
    def truncated(cls, points: PointSources, lmax: int) -> Self:
        """Delta functions cut at `lmax`: the network paper's source, whose side lobes are negative."""
        return cls(points.root(lmax), points.directions)

    @classmethod
    def random(cls, lmax: int, rng: np.random.Generator) -> Self:
        """A Gaussian field with the same C_l from 1 to `lmax`, raised until its lowest point is about zero."""
        coefficients = np.append(0, rng.standard_normal(n_modes(lmax) - 1))
        coefficients[0] = -GaussGrid(16 * lmax).synthesise(coefficients).min() / MONOPOLE
        return cls(coefficients)

    @property
    def degree(self) -> float:
        return lmax_of(self.coefficients.size)

    @property
    def sources(self) -> np.ndarray:
        return self.directions

    @property
    def is_signed(self) -> bool:
        return True

    def multipoles(self, values: Array, lmax: int) -> Array:
        return resized(self.coefficients, lmax) * MONOPOLE / self.coefficients[0]

    def power(self, nside: int) -> np.ndarray:
        return healpix.synthesise(self.multipoles(np.empty(0), int(self.degree))[None], nside)[0]

    def root(self, lmax: int) -> np.ndarray:
        raise ValueError("this sky is cut at its own lmax, and has no square root. Set inj_basis = pixel")


@dataclass(frozen=True, eq=False)
class PixelSky(FixedSky):
    """A HEALPix map of power, (pixel,), in RING order and in any unit, taken as constant over each pixel.

    `to_ecliptic` (3, 3) takes a vector from the map's frame to ours.
    """

    pixels: np.ndarray
    to_ecliptic: np.ndarray = field(default_factory=lambda: np.eye(3))

    def __post_init__(self) -> None:
        healpix.nside_of(self.pixels.size)
        if not (np.isfinite(self.pixels).all() and self.pixels.min() >= 0 and self.pixels.max() > 0):
            raise ValueError("a map of power must be finite and nowhere negative, and not zero everywhere")

    def _multipoles_of(self, pixels: np.ndarray, lmax: int) -> np.ndarray:
        coefficients = healpix.map_multipoles(pixels / pixels.max(), lmax)
        if not np.array_equal(self.to_ecliptic, np.eye(3)):
            coefficients = seen_from(self.to_ecliptic.T[None], coefficients[None])[0, 0]
        return coefficients * MONOPOLE / coefficients[0]

    def multipoles(self, values: Array, lmax: int) -> Array:
        return self._multipoles_of(self.pixels, lmax)

    def power(self, nside: int) -> np.ndarray:
        own, is_turned = healpix.nside_of(self.pixels.size), not np.array_equal(self.to_ecliptic, np.eye(3))
        count = -(-min(3 * own if is_turned else own, _FINEST_SAMPLED) // nside)
        in_own_frame = healpix.subpixel_directions(nside, slice(None), count) @ self.to_ecliptic
        return self.pixels[healpix.pixel_of(own, in_own_frame)].mean(axis=1) / (4 * np.pi * self.pixels.mean())

    def root(self, lmax: int) -> np.ndarray:
        return self._multipoles_of(np.sqrt(self.pixels), lmax)
