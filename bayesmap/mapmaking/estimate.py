"""The clean map and its errors, from the dirty map and the Fisher matrix."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmap.instrument.bases import Basis, Harmonics, Points
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import angles
from bayesmap.sphere.harmonics import angular_power, n_modes, real_harmonics
from bayesmap.sphere.quadrature import GaussGrid

SINGULAR = 1e-13
"""Singular values below this share of the largest are rounding errors."""


class AngularPower(NamedTuple):
    """C_l of Ω per steradian. Each field ends in the axis (l,)."""

    estimates: np.ndarray  # (realisation, l), without the noise bias
    bias: np.ndarray  # that was taken off
    error: np.ndarray  # the standard deviation of one estimate, for Gaussian noise


@dataclass(frozen=True, eq=False)
class MapEstimate:
    """Maps of Ω per steradian at the reference frequency, as coefficients in a `basis`.

    Regularisation spares the share `keep` of the singular values, which by default is chosen from the data. It takes
    the others as infinite or, with `clamp`, as equal to the last one spared.
    """

    basis: Basis
    dirty: np.ndarray  # (realisation, element): X of Eq. 26
    fisher: np.ndarray  # (element, element): F of Eq. 27
    excess: np.ndarray | None = None  # (element, element): the covariance of X less F, if they differ
    keep: float | None = None
    clamp: bool = False

    def within(self, basis: Basis) -> "MapEstimate":
        """The same data in a `basis` that is the first part of this one."""
        own = slice(basis.size)
        excess = None if self.excess is None else self.excess[own, own]
        return replace(self, basis=basis, dirty=self.dirty[:, own], fisher=self.fisher[own, own], excess=excess)

    @cached_property
    def _eigen(self) -> tuple[np.ndarray, np.ndarray]:
        values, vectors = np.linalg.eigh(self.fisher)
        return np.maximum(values[::-1], SINGULAR * values[-1]), vectors[:, ::-1].copy()

    @property
    def singular_values(self) -> np.ndarray:
        """Of the Fisher matrix, (element,), from the largest down, and at least `SINGULAR` of that."""
        return self._eigen[0]

    @property
    def rank(self) -> int:
        """The number of singular values that are more than rounding errors."""
        return int(np.sum(self.singular_values > SINGULAR * self.singular_values[0]))

    @cached_property
    def _whitened(self) -> np.ndarray:
        """The first dirty map along the singular vectors, in units of the weak-signal noise, (element,)."""
        return self.dirty[0] @ self._eigen[1] / np.sqrt(self.singular_values)

    @cached_property
    def _whitened_covariance(self) -> np.ndarray:
        """That of `_whitened`, (element, element)."""
        scaled, identity = self._eigen[1] / np.sqrt(self.singular_values), np.eye(self.basis.size)
        return identity if self.excess is None else identity + scaled.T @ self.excess @ scaled

    @property
    def signal_to_noise(self) -> float:
        """The ratio of Eq. 21 that the first map shows, without the share that noise adds to it."""
        noise = self._whitened_covariance.diagonal()[: self.rank].sum()
        return float(np.sqrt(max(0, np.sum(self._whitened[: self.rank] ** 2) - noise) / 2))

    @property
    def inflation(self) -> float:
        """The largest factor by which a strong signal raises the variance of any well measured pattern."""
        good = np.sum(self.singular_values > 1e-6 * self.singular_values[0])
        return 1.0 if self.excess is None else float(np.linalg.eigvalsh(self._whitened_covariance[:good, :good])[-1])

    @cached_property
    def kept(self) -> int:
        """The number of singular values that regularisation spares.

        By default, a pattern goes only if its noise exceeds the whole sky. That is taken to have as much power in
        every pattern as the data allow in those that they measure best.
        """
        if self.keep is not None:
            return min(self.rank, max(1, round(self.keep * self.basis.size)))
        values = self.singular_values[: self.rank]
        power = (2 * self.signal_to_noise**2 + 3 * np.sqrt(2 * self.rank)) / values.sum()
        return max(1, int(np.sum(values * power * self.basis.size >= 1)))

    def _inverse_values(self, regularised: bool) -> np.ndarray:
        values, kept = self.singular_values, self.kept if regularised else self.basis.size
        return np.append(1 / values[:kept], np.full(len(values) - kept, self.clamp / values[kept - 1]))

    def clean(self, regularised: bool = True) -> np.ndarray:
        """The maps of Eq. 37, or else of Eq. 32, (realisation, element)."""
        return self.dirty @ self._eigen[1] * self._inverse_values(regularised) @ self._eigen[1].T

    def covariance(self, regularised: bool = True) -> np.ndarray:
        """That of `clean`, (element, element): Eq. 39, or else Eq. 29."""
        scaled = self._eigen[1] * (self._inverse_values(regularised) * np.sqrt(self.singular_values))
        return scaled @ scaled.T if self.excess is None else scaled @ self._whitened_covariance @ scaled.T

    def pixels(self, coefficients: np.ndarray, nside: int) -> np.ndarray:
        """Skies with `coefficients` (sky, element) as HEALPix maps (sky, pixel). A pixel basis has its own `nside`."""
        return healpix.synthesise(coefficients, nside) if isinstance(self.basis, Harmonics) else coefficients

    def sigma(self, nside: int, regularised: bool = True) -> np.ndarray:
        """The standard deviation of each of the `pixels` of a `clean` map, (pixel,): Eq. 41, or else Eq. 40."""
        return self.spread(self.covariance(regularised), nside)

    def spread(self, covariance: np.ndarray, nside: int) -> np.ndarray:
        """The standard deviation of each of the `pixels`, for coefficients with this `covariance`."""
        if isinstance(self.basis, Points):
            return np.sqrt(covariance.diagonal().clip(0))
        grid = GaussGrid(4 * self.basis.degree)  # the variance has twice the degree of the map
        rings = [real_harmonics(self.basis.degree, np.full(grid.phi.size, theta), grid.phi) for theta in grid.theta]
        variance = grid.analyse(np.array([np.vecdot(ring @ covariance, ring) for ring in rings]), 2 * self.basis.degree)
        return np.sqrt(healpix.synthesise(variance[None], nside)[0].clip(0))

    def to_harmonics(self, lmax: int) -> np.ndarray:
        """The matrix (mode, element) from coefficients to real multipoles, by least squares for a pixel basis."""
        if isinstance(self.basis, Harmonics):
            return np.eye(n_modes(lmax), self.basis.size)
        return np.linalg.pinv(real_harmonics(lmax, *angles(self.basis.directions)))

    def angular_power(self, lmax: int) -> AngularPower:
        """C_l of the regularised maps, up to `lmax`."""
        transform = self.to_harmonics(lmax)
        multipoles, covariance = self.clean() @ transform.T, transform @ self.covariance() @ transform.T
        bias, error = np.empty((2, lmax + 1))
        for l in range(lmax + 1):
            own = slice(l**2, (l + 1) ** 2)
            noise, sky = covariance[own, own], multipoles[:, own]
            alone = np.sum(noise**2)
            bias[l] = np.trace(noise) / (2 * l + 1)
            error[l] = np.sqrt(2 * alone + 4 * max(0, np.vecdot(sky @ noise, sky).mean() - alone)) / (2 * l + 1)
        return AngularPower(angular_power(multipoles) - bias, bias, error)
