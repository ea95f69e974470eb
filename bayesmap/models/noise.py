"""The detectors' own noise, as a component of a model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayesmap.arrays import Array, jax
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.grid import TABLE_SIZE, Grid
from bayesmap.instrument.tdi import LINKS
from bayesmap.models.components import Component, Covariance, Factors
from bayesmap.models.parameters import Parameter, Part
from bayesmap.models.priors import Prior, SharedMean, Uniform

_RANGES = {"p": Uniform(-44, -39), "a": Uniform(-51, -46)}  # of log10 N_p and log10 N_a
_LINK_NAMES = [f"{receiver + 1}{sender + 1}" for receiver, sender in LINKS]


class NoiseLevels(Part):
    """The levels N_p and N_a of a detector's position and acceleration noise."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(Parameter(f"log_N{kind}", prior, rf"$\log_{{10}}N_{kind}$") for kind, prior in _RANGES.items())


class LinkLevels(Part):
    """N_p of each link, and N_a of the test mass at its receiving end, whose craft is the first digit of its name.

    The channels hardly tell the two links of an arm apart. So the prior is on their mean and their shares of it.
    """

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(
            Parameter(f"log_N{kind}_{link}", prior, rf"$\log_{{10}}N_{{{kind},{link}}}$")
            for kind, prior in _RANGES.items()
            for link in _LINK_NAMES
        )

    def joint_prior(self, fixed: Mapping[str, float], custom: Collection[str]) -> tuple[list[str], Prior] | None:
        pairs = {
            (f"log_N{kind}_{link}", f"log_N{kind}_{link[::-1]}"): prior.bounds
            for kind, prior in _RANGES.items()
            for link in _LINK_NAMES[:3]
        }
        free = {names: bounds for names, bounds in pairs.items() if {*fixed, *custom}.isdisjoint(names)}
        names = [pair[side] for side in (0, 1) for pair in free]
        return (names, SharedMean(*np.transpose([*free.values()]))) if free else None


def _noise_factors(flat: Array, log_levels: Array) -> tuple[Array, Array]:
    return log_levels.__array_namespace__().exp(np.log(10) * log_levels), flat


def _noise_covariance(templates: Array, to_times: Array | None, log_levels: Array) -> Array:
    levels, _ = _noise_factors(None, log_levels)
    covariance = sum(levels[k] * templates[k] for k in range(len(templates)))
    return covariance if to_times is None else to_times.T @ covariance


@dataclass(frozen=True)
class InstrumentNoise(Component):
    """The own noise of the `detector` with that name, the same on all links. A lone detector needs no name."""

    name: str = "noise"
    detector: str | None = None

    groups: ClassVar = np.ones((1, 6))  # (group, link): the links that share their levels

    @property
    def parts(self) -> tuple[Part, ...]:
        return (NoiseLevels(),)

    def levels(self, values: np.ndarray) -> np.ndarray:
        """N_p and N_a of each link, (2, link), from its parameters."""
        return 10 ** values.reshape(2, -1) @ self.groups

    def _templates(self, grid: Grid) -> np.ndarray:
        """For a level of 1, (parameter, channel, channel, shape, freq)."""
        k = [detector.name for detector in grid.network.detectors].index(self.detector) if self.detector else 0
        return np.concatenate(np.stack([grid.own_noise(k, links) for links in self.groups], axis=1))

    def covariance(self, grid: Grid) -> Covariance:
        templates, to_times = self._templates(grid), grid.shapes[1]
        if to_times is not None and templates[..., 0, :].size * len(grid.epochs) <= TABLE_SIZE:
            templates, to_times = to_times.T @ templates, None
        return jax.tree_util.Partial(_noise_covariance, templates, to_times)

    def factors(self, grid: Grid) -> Factors:
        return jax.tree_util.Partial(_noise_factors, np.ones(len(grid.freqs)))

    def elements(self, grid: Grid, count: int) -> np.ndarray:
        templates, to_times = self._templates(grid), grid.shapes[1]
        return np.moveaxis(templates if to_times is None else to_times.T @ templates, 0, 2)


@dataclass(frozen=True)
class NoiseByLink(InstrumentNoise):
    """The same with levels of its own on each link."""

    name: str = "linknoise"

    groups: ClassVar = np.eye(6)

    @property
    def parts(self) -> tuple[Part, ...]:
        return (LinkLevels(),)


def noise_of(
    detectors: Sequence[Detector], name: str = "noise", kind: type[InstrumentNoise] = InstrumentNoise
) -> list[InstrumentNoise]:
    """One component of a `kind` for each of the `detectors`, tagged with its name if there are several."""
    if len(detectors) == 1:
        return [kind(name)]
    return [kind(f"{name}-{detector.name}", detector.name) for detector in detectors]


def nominal_noise(detectors: Sequence[Detector]) -> dict[str, float]:
    """The parameters of `noise_of` at the nominal levels."""
    return {
        f"{component.name}.log_{name}": float(np.log10(level))
        for component, detector in zip(noise_of(detectors), detectors, strict=True)
        for name, level in (("Np", detector.noise.position), ("Na", detector.noise.acceleration))
    }
