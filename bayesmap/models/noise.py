"""The detectors' own noise, as a component of a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesmap.arrays import Array, jax
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.grid import Grid
from bayesmap.instrument.hermitian import pack
from bayesmap.instrument.network import channels
from bayesmap.models.components import Component, Covariance, Factors
from bayesmap.models.parameters import Parameter, Part
from bayesmap.models.priors import Uniform


class NoiseLevels(Part):
    """The levels N_p and N_a of a detector's position and acceleration noise."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (
            Parameter("log_Np", Uniform(-44, -39), r"$\log_{10}N_p$"),
            Parameter("log_Na", Uniform(-51, -46), r"$\log_{10}N_a$"),
        )


def _noise_factors(flat: Array, log_levels: Array) -> tuple[Array, Array]:
    return log_levels.__array_namespace__().exp(np.log(10) * log_levels), flat


def _noise_covariance(templates: Array, log_levels: Array) -> Array:
    (position, acceleration), _ = _noise_factors(None, log_levels)
    return position * templates[0] + acceleration * templates[1]


@dataclass(frozen=True)
class InstrumentNoise(Component):
    """The own noise of the `detector` with that name, the same on all links. A lone detector needs no name."""

    name: str = "noise"
    detector: str | None = None

    @property
    def parts(self) -> tuple[Part, ...]:
        return (NoiseLevels(),)

    def covariance(self, grid: Grid) -> Covariance:
        return jax.tree_util.Partial(_noise_covariance, np.moveaxis(self.elements(grid, 2), 2, 0))

    def factors(self, grid: Grid) -> Factors:
        return jax.tree_util.Partial(_noise_factors, np.ones(len(grid.freqs)))

    def elements(self, grid: Grid, count: int) -> np.ndarray:
        size = grid.network.size
        templates = np.zeros((2, size, size, 1, len(grid.freqs)))
        for k, (detector, tdi) in enumerate(grid.network):
            if self.detector in (None, detector.name):
                own = [pack(template[None]) for template in detector.noise_templates(grid.freqs, tdi)]
                templates[:, channels(k), channels(k)] = own
        return np.moveaxis(templates, 0, 2)


def noise_of(detectors: Sequence[Detector], name: str = "noise") -> list[InstrumentNoise]:
    """One component for each of the `detectors`, tagged with its name if there are several."""
    if len(detectors) == 1:
        return [InstrumentNoise(name)]
    return [InstrumentNoise(f"{name}-{detector.name}", detector.name) for detector in detectors]


def nominal_noise(detectors: Sequence[Detector]) -> dict[str, float]:
    """The parameters of `noise_of` at the nominal levels."""
    return {
        f"{component.name}.log_{name}": float(np.log10(level))
        for component, detector in zip(noise_of(detectors), detectors, strict=True)
        for name, level in (("Np", detector.noise.position), ("Na", detector.noise.acceleration))
    }
