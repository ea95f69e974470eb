"""Dwarf galaxies, as uniform balls of binaries."""

from dataclasses import dataclass

import numpy as np
from scipy.special import eval_legendre, roots_legendre

from bayesmap.arrays import Array
from bayesmap.errors import InputError
from bayesmap.models.skies import FixedSky
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import angles, tangents, to_ecliptic, unit_vector
from bayesmap.sphere.harmonics import degrees_and_orders, real_harmonics

_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


@dataclass(frozen=True)
class DwarfGalaxy(FixedSky):
    """A ball at the ICRS `ra` and `dec` [degrees], with a `distance` and a `radius` [kpc]. By default, the LMC.

    The power from a direction is in proportion to the length of the line of sight within the ball.
    """

    ra: float = 80.21496
    dec: float = -69.37772
    distance: float = 50.0
    radius: float = 2.1462

    def __post_init__(self) -> None:
        if abs(self.ra) > 360 or abs(self.dec) > 90:
            raise InputError(f"ra = {self.ra:g}, dec = {self.dec:g} must lie within ±360 and ±90 degrees")
        if not 0 < self.radius < self.distance:
            raise InputError(f"the radius, {self.radius:g}, must be positive and below the distance, {self.distance:g}")

    @property
    def sources(self) -> np.ndarray:
        return (to_ecliptic("C") @ unit_vector(np.radians(90 - self.dec), np.radians(self.ra)))[None]

    def _rings(self, impacts: np.ndarray, exponent: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """Of sight lines that pass the centre at `impacts` times the radius: its angle, and the power per impact²."""
        offsets = np.arcsin(impacts * self.radius / self.distance)
        return offsets, (1 - impacts**2) ** (exponent / 2) / np.cos(offsets)

    def _multipoles(self, lmax: int, exponent: float) -> np.ndarray:
        nodes, weights = roots_legendre(32 + lmax)
        latitudes = np.pi / 4 * (1 + nodes)  # on the ball, where a sight line enters it
        offsets, power = self._rings(np.sin(latitudes), exponent)
        profile = eval_legendre(np.arange(lmax + 1)[:, None], np.cos(offsets)) @ (
            weights * power * np.sin(2 * latitudes)
        )
        return (profile / profile[0])[degrees_and_orders(lmax)[0]] * real_harmonics(lmax, *angles(self.sources))[0]

    def multipoles(self, values: Array, lmax: int) -> Array:
        return self._multipoles(lmax, 1.0)

    def root(self, lmax: int) -> np.ndarray:
        return self._multipoles(lmax, 0.5)

    def power(self, nside: int) -> np.ndarray:
        """Sight lines on a sunflower's spiral are summed in each pixel, so that a ball smaller than one is not lost."""
        size, (centre,) = healpix.n_pixels(nside), self.sources
        steps = np.arange(count := int(np.clip(100 * size * (self.radius / self.distance) ** 2, 1e5, 1e7)))
        offsets, power = self._rings(np.sqrt((steps + 0.5) / count))
        directions = unit_vector(offsets, _GOLDEN_ANGLE * steps) @ np.stack([*tangents(centre), centre])
        return np.bincount(healpix.pixel_of(nside, directions), power, size) * size / (4 * np.pi * power.sum())
