"""The Whittle likelihood of segment spectra, on the full grid or on a few nodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesmap.arrays import Array, jax, jit, pytree, stored
from bayesmap.data.segments import Segments
from bayesmap.errors import InputError
from bayesmap.inference.sweep import swept_terms
from bayesmap.instrument.grid import Grid
from bayesmap.instrument.hermitian import pack, trace_and_logdet
from bayesmap.models.components import Covariance
from bayesmap.models.model import Model
from bayesmap.parallel import slices


@pytree
@dataclass(frozen=True, eq=False)
class Whittle:
    """ln L(θ) = offset - Σ [tr(C⁻¹ D) + w ln det C], as a JAX pytree that can be compiled and differentiated."""

    covariance: Covariance  # θ -> C
    power: Array  # D, packed, (channel, channel, time, freq)
    weights: Array  # w, (time, freq)
    offset: Array

    def __call__(self, theta: Array) -> Array:
        covariance = theta.__array_namespace__().broadcast_to(self.covariance(theta), self.power.shape)
        covariance, power = (x.reshape(*x.shape[:2], -1) for x in (covariance, self.power))
        if len(power) > 3 and not isinstance(theta, np.ndarray):
            return self.offset - swept_terms(covariance, power, self.weights.ravel())
        trace, logdet = trace_and_logdet(stored(covariance), power)
        terms = trace + self.weights.ravel() * logdet
        return self.offset - terms @ np.ones(terms.size)  # XLA compiles and runs this faster than a sum


def row_blocks(weights: np.ndarray) -> list[slice]:
    """Slices of the times of `weights` (time, freq), each with a few thousand bins, which then stay in the cache."""
    return slices(len(weights), max(1, 4096 // weights.shape[1]))


@jit
def _evaluate(function: Whittle, thetas: Array) -> Array:
    return jax.lax.map(function, thetas, batch_size=max(1, 4096 // function.weights.size))


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The log-likelihood of a `model`'s free parameters, as a plain callable.

    It is the density of the spectra in units of the detectors' nominal noise, so it does not depend on the channels or
    the units in which the data came.
    """

    model: Model
    grid: Grid
    power: np.ndarray
    weights: np.ndarray
    offset: float

    @classmethod
    def exact(cls, model: Model, data: Segments) -> Self:
        """The uncompressed likelihood, with a term for every segment and frequency."""
        tiling, amplitudes = data.tiling, data.spectra
        if [d.name for d in model.detectors] != [d.name for d in tiling.network.detectors]:
            raise InputError("the model and the data must have the same detectors, in the same order")
        if (orbit := model.detectors[0].orbit).flexes and orbit != tiling.network.detectors[0].orbit:
            raise InputError("the model's detector has another orbit than the data's. Give the series that detector")
        grid, nominal = tiling.grid, tiling.network.noise_covariance(tiling.freqs)
        weights = np.outer(tiling.weights, np.ones(len(tiling.freqs)))
        power = np.empty(nominal.shape[1:] + amplitudes.shape[:2])
        for rows in row_blocks(weights):
            measured = pack(amplitudes[rows, :, :, None] * amplitudes[rows, :, None].conj())
            power[:, :, rows] = weights[rows] * np.where(grid.at(rows).mask, measured, pack(nominal[None]))
        absent = 3 * np.sum(~tiling.on * weights.sum(axis=1, keepdims=True))  # their stand-ins must add nothing
        offset = weights.sum(axis=0) @ np.linalg.slogdet(nominal / np.pi)[1] + absent * (1 + np.log(np.pi))
        return cls(model, grid, power, weights, float(offset))

    @cached_property
    def function(self) -> Whittle:
        """ln L of one θ. It runs on NumPy arrays as it stands, and `on_device` is the same for JAX."""
        return Whittle(self.model.covariance(self.grid), self.power, self.weights, self.offset)

    @cached_property
    def on_device(self) -> Whittle:
        """`function` with its tables where JAX computes."""
        return jax.device_put(self.function)

    def __call__(self, theta: Array) -> np.ndarray:
        """ln L, (...), at `theta` (..., parameter), in the order of ``model.names``."""
        theta = np.asarray(theta, float)
        if theta.shape[-1:] != (self.model.ndim,):
            raise ValueError(f"the model has {self.model.ndim} free parameters, but theta has the shape {theta.shape}")
        return np.array(_evaluate(self.on_device, theta.reshape(-1, self.model.ndim))).reshape(theta.shape[:-1])[()]
