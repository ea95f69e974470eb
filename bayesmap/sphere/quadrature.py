"""Exact integration on the sphere, and harmonic transforms that separate latitude from longitude."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import roots_legendre

from bayesmap.sphere.frames import unit_vector
from bayesmap.sphere.harmonics import by_order, degrees_and_orders, legendre_table, lmax_of, longitude_factors


@dataclass(frozen=True)
class GaussGrid:
    """A Gauss-Legendre grid that integrates every field up to `degree` exactly.

    Fields on it have the shape (..., ring, longitude). The transforms accept NumPy and JAX arrays.
    """

    degree: int

    @cached_property
    def _rule(self) -> tuple[np.ndarray, np.ndarray]:
        return roots_legendre(self.degree // 2 + 1)

    @property
    def theta(self) -> np.ndarray:
        """Colatitudes [rad], (ring,)."""
        return np.arccos(self._rule[0])

    @property
    def phi(self) -> np.ndarray:
        """Longitudes [rad], (longitude,)."""
        return np.linspace(0, 2 * np.pi, self.degree + 1, endpoint=False)

    @property
    def weights(self) -> np.ndarray:
        """Solid angle of one point of each ring [sr], (ring,)."""
        return self._rule[1] * 2 * np.pi / self.phi.size

    @property
    def directions(self) -> np.ndarray:
        """Unit vectors, (ring, longitude, xyz)."""
        return unit_vector(self.theta[:, None], self.phi)

    @lru_cache(maxsize=32)  # noqa: B019 (a grid is only a number)
    def _legendre(self, lmax: int) -> np.ndarray:
        return legendre_table(lmax, self.theta)

    def synthesise(self, coefficients: np.ndarray) -> np.ndarray:
        """The field (..., ring, longitude) of real `coefficients` (..., mode)."""
        xp, lmax = coefficients.__array_namespace__(), lmax_of(coefficients.shape[-1])
        rings = xp.einsum("...ml,mlr->...rm", by_order(coefficients), self._legendre(lmax), optimize="greedy")
        return rings @ longitude_factors(lmax, self.phi).T

    def analyse(self, field: np.ndarray, lmax: int) -> np.ndarray:
        """Coefficients (..., mode) up to `lmax`: exact if the field's degree plus `lmax` is within the grid's."""
        xp, (l, m) = field.__array_namespace__(), degrees_and_orders(lmax)
        rings = field @ longitude_factors(lmax, self.phi)
        table = xp.einsum("...rm,mlr->...ml", rings, self._legendre(lmax) * self.weights, optimize="greedy")
        return table[..., m + lmax, l]
