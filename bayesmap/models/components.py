"""Components: the independent contributions whose covariances add up to that of the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesmap.arrays import Array, jax, static, stored
from bayesmap.errors import InputError
from bayesmap.instrument.grid import Grid
from bayesmap.instrument.sky_table import SkyTable
from bayesmap.models.parameters import Parameter, Part
from bayesmap.models.skies import Sky
from bayesmap.models.spectra import Spectrum
from bayesmap.sphere.harmonics import lmax_of

_HIGHEST_FITTED = 80  # the tables of a network grow as the fourth power of the degree

Covariance = Callable[[Array], Array]
"""From parameter values to packed covariances [1/Hz], broadcastable to (channel, channel, time, freq).

It is a JAX pytree that holds its tables, so it can be passed to a compiled function. NumPy values give a NumPy array.
"""

Factors = Callable[[Array], tuple[Array, Array]]
"""From parameter values to coefficients (element,) and a spectrum (freq,). It is a JAX pytree too.

The covariance is that spectrum times the sum of the `Component.elements` with those coefficients.
"""


class Component(ABC):
    """A named source of Gaussian fluctuations."""

    name: str

    @property
    @abstractmethod
    def parts(self) -> tuple[Part, ...]:
        """The holders of its parameters, in the order of the columns."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The parameters of all parts."""
        return tuple(parameter for part in self.parts for parameter in part.parameters)

    @property
    def is_steady(self) -> bool:
        """Whether its covariance stays the same while a lone detector turns."""
        return True

    @abstractmethod
    def covariance(self, grid: Grid) -> Covariance:
        """Its covariance on `grid`, as a function of its parameters, with all fixed work done."""

    @abstractmethod
    def factors(self, grid: Grid) -> Factors:
        """Its covariance on `grid` as a linear combination of its `elements`."""

    @abstractmethod
    def elements(self, grid: Grid, count: int) -> np.ndarray:
        """`count` packed matrices, broadcastable to (channel, channel, element, time, freq)."""


@static
@dataclass(frozen=True)
class _Static:
    """What a background's covariance depends on, apart from its tables."""

    background: "Background"
    lmax: int


def _background_factors(fixed: _Static, freqs: Array, values: Array) -> tuple[Array, Array]:
    spectrum, sky = fixed.background.spectrum, fixed.background.sky
    spectral, spatial = fixed.background.split(values)
    # Stored, so that XLA sees a vector and takes a faster product.
    multipoles = stored(sky.multipoles(spatial, fixed.lmax)) if sky.parameters else np.ones(1)
    return multipoles, spectrum.strain_psd(freqs, spectral)


def _background_covariance(factors: Factors, response: Array, values: Array) -> Array:
    multipoles, psd = factors(values)
    return psd * (response(multipoles) if callable(response) else response)


@dataclass(frozen=True, eq=False)
class Background(Component):
    """A gravitational-wave background, Ω(f) P(n)."""

    name: str
    spectrum: Spectrum
    sky: Sky

    @property
    def parts(self) -> tuple[Part, ...]:
        return (self.spectrum, self.sky)

    @property
    def is_steady(self) -> bool:
        return self.sky.degree == 0

    def split(self, values: Array) -> tuple[Array, Array]:
        """The spectrum's and the sky's share of `values` (..., parameter)."""
        count = len(self.spectrum.parameters)
        return values[..., :count], values[..., count:]

    def table(self, grid: Grid, spatial: np.ndarray) -> SkyTable:
        """The response on `grid` to its sky with the parameters `spatial`."""
        return SkyTable(grid, *self.sky.expansion(spatial, grid.degree(self.sky.degree)))

    def _degree(self, grid: Grid) -> int:
        degree = grid.degree(self.sky.degree)
        if self.sky.parameters and degree > _HIGHEST_FITTED and not self.sky.is_free:
            raise InputError(
                f"{self.name}: these detectors see its sky up to l = {degree}, and one with parameters can be fitted "
                f"up to {_HIGHEST_FITTED}. Lower fmax, or take a template such as hotpixel or fixedgalaxy"
            )
        return degree

    def covariance(self, grid: Grid) -> Covariance:
        response = grid.response(self._degree(grid)) if self.sky.parameters else self.elements(grid, 1)[:, :, 0]
        return jax.tree_util.Partial(_background_covariance, self.factors(grid), response)

    def factors(self, grid: Grid) -> Factors:
        self.spectrum.require_band(grid.freqs.min(), grid.freqs.max())
        return jax.tree_util.Partial(_background_factors, _Static(self, self._degree(grid)), grid.freqs)

    def elements(self, grid: Grid, count: int) -> np.ndarray:
        if self.sky.parameters:
            return grid.responses(lmax_of(count))
        return self.table(grid, np.empty(0)).at(np.arange(len(grid.epochs)))[:, :, None]
