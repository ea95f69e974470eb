"""The Whittle likelihood of segment spectra, on the full grid or on a few nodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesmap.arrays import Array, jax, jit, pytree, stored
from bayesmap.data.segments import Segments, Tiling
from bayesmap.instrument.hermitian import pack, trace_and_logdet
from bayesmap.models.components import Covariance, Grid
from bayesmap.models.model import Model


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
        trace, logdet = trace_and_logdet(stored(covariance), power)
        terms = trace + self.weights.ravel() * logdet
        return self.offset - terms @ np.ones(terms.size)  # XLA compiles and runs this faster than a sum


@jit
def _evaluate(function: Whittle, thetas: Array) -> Array:
    return jax.lax.map(function, thetas, batch_size=max(1, 4096 // function.weights.size))


def full_grid(tiling: Tiling) -> Grid:
    """The grid of all segments and frequency bins."""
    return Grid(tiling.detector, tiling.tdi, tiling.times, tiling.freqs, tiling.span)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The log-likelihood of a `model`'s free parameters, as a plain callable.

    It is the density of the spectra in units of the detector's nominal noise, so it does not depend on the channels or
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
        weights = np.full(amplitudes.shape[:2], tiling.weight)
        power = np.stack([pack(d[:, :, None] * d[:, None].conj()) for d in amplitudes], axis=2) * tiling.weight
        _, unit = np.linalg.slogdet(tiling.detector.noise_covariance(tiling.freqs, tiling.tdi) / np.pi)
        return cls(model, full_grid(tiling), power, weights, float(weights.sum(axis=0) @ unit))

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
