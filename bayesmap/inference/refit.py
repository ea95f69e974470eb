"""Quick fits of variants of a model: without one background, or with noise of a freer shape.

Each term of the best fit's covariance keeps its dependence on time and channel, and is multiplied by exp(B x), where B
holds functions of frequency and x is standard normal in the prior. Fisher scoring on the nodes of a compressed
likelihood then finds the maximum in milliseconds, with nothing to compile.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmap.inference.compression import rough_likelihood
from bayesmap.inference.likelihood import Likelihood
from bayesmap.instrument.hermitian import trace_and_logdet, whiten
from bayesmap.models import Background, InstrumentNoise, Model, PointSources, PowerLaw, noise_of, nominal_noise
from bayesmap.models.components import Component

SHAPE_ERROR = 0.3
"""The standard deviation of ln(true / modelled) of each noise spectrum, where its shape is not trusted."""

READOUT_SHARE = 0.1
"""The same for noise with the nominal position noise's spectrum that enters as a test mass's does, as a share of it.

That is how the readout of the test masses and the backlinks enter. The null channel is blind to it, as to a background.
"""

_FREE = 10.0  # the standard deviation of the logarithm of a level that is free
_STEP, _MOST_STEPS = 1e-4, 100


class Term(NamedTuple):
    """A part of the covariance."""

    owner: str | None  # the background's name, or None for noise
    covariance: np.ndarray  # packed, broadcastable to (channel, channel, time, freq)
    functions: np.ndarray  # B, (freq, function)


def _wiggles(freqs: np.ndarray) -> np.ndarray:
    """Functions (freq, function) whose random sum has unit variance, and is correlated over about an e-fold."""
    variances, axes = np.linalg.eigh(np.exp(-0.5 * np.subtract.outer(np.log(freqs), np.log(freqs)) ** 2))
    return axes[:, variances > 1e-5] * np.sqrt(variances[variances > 1e-5])


def _on_nodes(exact: Likelihood, theta: np.ndarray) -> Likelihood:
    """`exact` on nodes around `theta`, which follow the seasons even if its model has none."""
    model, seasonal = exact.model, exact
    if all(component.is_steady for component in model.components):
        silent = Background("the seasons", PowerLaw(), PointSources(np.eye(3)[:1]).cut(1))
        values = model.fixed | {"the seasons.alpha": 0, "the seasons.log_omega0": -99}
        seasonal = replace(exact, model=Model(model.detectors, [*model.components, silent], values))
    return replace(rough_likelihood(seasonal, theta, 1 if exact.grid.network.pairs else 3), model=model)


@dataclass(frozen=True, eq=False)
class Variants:
    """The variants of the model of a `likelihood` on few nodes, around its best fit `theta`."""

    likelihood: Likelihood
    theta: np.ndarray

    @classmethod
    def of(cls, exact: Likelihood, theta: np.ndarray) -> "Variants":
        """From an `exact` likelihood."""
        return cls(_on_nodes(exact, theta), theta)

    @cached_property
    def covariance(self) -> np.ndarray:
        """That of the best fit, packed, (channel, channel, time, freq)."""
        return np.broadcast_to(self.likelihood.function.covariance(self.theta), self.likelihood.power.shape)

    def rows(self, changes: np.ndarray, covariance: np.ndarray | None = None) -> np.ndarray:
        """Packed `changes` (channel, channel, change, time, freq) over their errors, (element, change, time, freq).

        Their products are Σ w tr(C⁻¹ δC_a C⁻¹ δC_b), for the best fit's or the given `covariance`.
        """
        likelihood, size = self.likelihood, len(changes)
        changes = likelihood.grid.mask[:, :, None] * changes * np.sqrt(likelihood.weights)
        whitened = whiten(self.covariance if covariance is None else covariance, changes)[0]
        return (whitened * np.sqrt(2 - np.eye(size))[..., None, None, None]).reshape(size**2, *whitened.shape[2:])

    def _noise(self, component: Component, values: np.ndarray) -> list[Term]:
        grid = self.likelihood.grid
        levels, spectrum = component.factors(grid)(values)
        elements, flat = component.elements(grid, len(levels)), np.full((len(grid.freqs), 1), _FREE)
        return [Term(None, level * spectrum * elements[:, :, k], flat) for k, level in enumerate(levels)]

    def _background(self, background: Background, values: np.ndarray) -> Term:
        grid, model = self.likelihood.grid, self.likelihood.model
        spectral, slopes = background.split(values)[0], [np.zeros(len(grid.freqs))]
        for step, parameter in zip(np.eye(len(spectral)), background.spectrum.parameters, strict=True):
            if (name := f"{background.name}.{parameter.name}") in model.names:
                prior = model.prior_of(name)
                width = np.clip(np.ptp(prior.bounds) / 12**0.5, 0, _FREE) if prior else 1
                below, above = (background.spectrum.omega(grid.freqs, spectral + s * step) for s in (-_STEP, _STEP))
                slopes.append(width / _STEP * (above - below) / np.maximum(above + below, 1e-300))
        return Term(background.name, background.covariance(grid)(values), np.transpose(slopes))

    def terms(self) -> list[Term]:
        """Those of the best fit. All noise levels are free, and whatever the model leaves free of the spectra."""
        model, terms = self.likelihood.model, []
        for component, values in zip(model.components, model.values(self.theta).values(), strict=True):
            if isinstance(component, Background):
                terms.append(self._background(component, values))
            else:
                terms += self._noise(component, values)
        if not model.has_noise:
            levels = np.reshape(list(nominal_noise(model.detectors).values()), (-1, 2))
            terms += [term for own in zip(noise_of(model.detectors), levels, strict=True) for term in self._noise(*own)]
        return terms

    def loosened(self, terms: list[Term]) -> list[Term]:
        """The `terms` with the freedom of `SHAPE_ERROR` and `READOUT_SHARE`."""
        grid = self.likelihood.grid
        wiggles = _wiggles(grid.freqs)
        loose = [
            term if term.owner else term._replace(functions=np.hstack([term.functions, SHAPE_ERROR * wiggles]))
            for term in terms
        ]
        for detector in grid.network.detectors:
            position, acceleration = detector.noise.shapes(grid.freqs)
            test_masses = InstrumentNoise(detector=detector.name).elements(grid, 2)[:, :, 1] / acceleration
            readout = detector.noise.position * position * test_masses
            loose += [Term(None, readout, READOUT_SHARE * wiggles), Term(None, -readout, wiggles[:, :0])]
        return loose

    def stacked(self, terms: list[Term]) -> tuple[np.ndarray, np.ndarray]:
        """Their covariances (channel, channel, term, time, freq), and B, (term, freq, function), of them all."""
        covariances = np.stack([np.broadcast_to(t.covariance, self.likelihood.power.shape) for t in terms], axis=2)
        owners = np.repeat(np.arange(len(terms)), [term.functions.shape[1] for term in terms])
        functions = np.hstack([term.functions for term in terms])
        return covariances, (np.arange(len(terms))[:, None, None] == owners) * functions

    def maximum(self, terms: list[Term]) -> float:
        """The highest ln L - x²/2 of a sum of `terms`, but for a constant."""
        power, weights, mask = self.likelihood.power, self.likelihood.weights, self.likelihood.grid.mask
        (covariances, functions), absent = self.stacked(terms), self.covariance

        def evaluated(x: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            parts = covariances * np.exp(functions @ x)[:, None]
            trace, logdet = trace_and_logdet(total := np.where(mask, parts.sum(axis=2), absent), power)
            return float(-np.sum(trace + weights * logdet) - x @ x / 2), parts, total

        x = np.zeros(functions.shape[-1])
        height, parts, total = evaluated(x)
        for _ in range(_MOST_STEPS):
            rows = self.rows(np.concatenate([parts, (power / weights - total)[:, :, None]], axis=2), total)
            rows = rows.transpose(3, 1, 0, 2).reshape(rows.shape[3], rows.shape[1], -1)
            products, by_freq = rows @ rows.mT, functions.swapaxes(0, 1)
            fisher = np.sum(by_freq.mT @ products[:, :-1, :-1] @ by_freq, axis=0) + np.eye(len(x))
            gradient = np.einsum("fk,fkx->x", products[:, -1, :-1], by_freq) - x
            step = np.linalg.lstsq(fisher, gradient, rcond=1e-14)[0]
            if step @ gradient < 0.01:
                break
            step /= max(1, np.abs(functions @ step).max() / 2)
            for _ in range(20):
                if (trial := evaluated(x + step))[0] > height:
                    break
                step /= 2
            else:
                break
            gain, x = trial[0] - height, x + step
            height, parts, total = trial
            if gain < 1e-3:
                break
        return height
