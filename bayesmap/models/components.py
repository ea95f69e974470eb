"""Components: the independent contributions whose covariances add up to that of the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesmap.arrays import Array, jax, static, stored
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.hermitian import pack
from bayesmap.instrument.response import EXACT, SkyResponse, band_limit, sky_response
from bayesmap.instrument.tdi import TDI
from bayesmap.models.parameters import Parameter, Part
from bayesmap.models.priors import Uniform
from bayesmap.models.skies import Sky
from bayesmap.models.spectra import Spectrum
from bayesmap.sphere.harmonics import n_modes

Covariance = Callable[[Array], Array]
"""From parameter values to packed covariances [1/Hz], broadcastable to (channel, channel, time, freq).

It is a JAX pytree that holds its tables, so it can be passed to a compiled function. NumPy values give a NumPy array.
"""

TABLE_SIZE = 500_000
"""A response of up to this many elements is multiplied out, since one matrix product then beats two."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Where a covariance is wanted: in some channels of a detector, at every pair of a time and a frequency."""

    detector: Detector
    tdi: TDI
    times: np.ndarray  # (time,) [s]
    freqs: np.ndarray  # (freq,) [Hz]
    span: float = 0.0  # the response is averaged over this long around each time [s]
    tolerance: float = EXACT  # the relative size of the response's multipoles that may be left out

    def degree(self, sky: Sky) -> int:
        """The highest multipole of `sky` that the detector responds to."""
        return int(min(sky.degree, band_limit(self.detector, self.freqs.max(), self.tolerance)))

    def response(self, skies: np.ndarray) -> SkyResponse:
        """The response to skies with the real multipoles (sky, mode)."""
        return sky_response(self.detector, self.times, self.freqs, skies, self.tdi, self.span)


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
        """Whether its covariance stays the same while the detector turns."""
        return True

    @abstractmethod
    def covariance(self, grid: Grid) -> Covariance:
        """Its covariance on `grid`, as a function of its parameters, with all fixed work done."""


class NoiseLevels(Part):
    """The levels N_p and N_a of a detector's position and acceleration noise."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (
            Parameter("log_Np", Uniform(-44, -39), r"$\log_{10}N_p$"),
            Parameter("log_Na", Uniform(-51, -46), r"$\log_{10}N_a$"),
        )


def _noise_covariance(templates: Array, log_levels: Array) -> Array:
    position, acceleration = log_levels.__array_namespace__().exp(np.log(10) * log_levels)
    return position * templates[0] + acceleration * templates[1]


@dataclass(frozen=True)
class InstrumentNoise(Component):
    """A detector's own noise, the same on all links."""

    name: str = "noise"

    @property
    def parts(self) -> tuple[Part, ...]:
        return (NoiseLevels(),)

    def covariance(self, grid: Grid) -> Covariance:
        templates = np.stack([pack(template[None]) for template in grid.detector.noise_templates(grid.freqs, grid.tdi)])
        return jax.tree_util.Partial(_noise_covariance, templates)


@static
@dataclass(frozen=True)
class _Static:
    """What a background's covariance depends on, apart from its tables."""

    background: "Background"
    lmax: int


def _background_covariance(fixed: _Static, freqs: Array, response: Array | SkyResponse, values: Array) -> Array:
    spectrum, sky = fixed.background.spectrum, fixed.background.sky
    spectral, spatial = fixed.background.split(values)
    if sky.parameters:
        multipoles = stored(
            sky.multipoles(spatial, fixed.lmax)
        )  # so that XLA sees a vector, and takes a faster product
        if isinstance(response, SkyResponse):
            response = response(multipoles)
        else:
            response = (multipoles @ response.reshape(len(response), -1)).reshape(response.shape[1:])
    return spectrum.strain_psd(freqs, spectral) * response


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

    def covariance(self, grid: Grid) -> Covariance:
        lmax = grid.degree(self.sky)
        response: Array
        if self.sky.parameters:
            basis = np.eye(n_modes(lmax))
            response = grid.response(basis)
            if response.size <= TABLE_SIZE:
                response = response(basis)
        else:
            response = grid.response(self.sky.multipoles(np.empty(0), lmax)[None])(np.ones(1))
        return jax.tree_util.Partial(_background_covariance, _Static(self, lmax), grid.freqs, response)
