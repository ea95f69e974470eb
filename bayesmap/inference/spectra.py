"""A model's spectra beside the data's: signal-to-noise ratios, posterior bands and the goodness of fit."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from bayesmap.data.segments import Tiling
from bayesmap.inference.compression import gauss_nodes, whitened_power
from bayesmap.inference.likelihood import Likelihood, full_grid
from bayesmap.inference.posterior import Posterior
from bayesmap.instrument.hermitian import pack, unpack
from bayesmap.models import Background, Grid, Model

POOR_FIT = 1e-4
"""A model fits poorly if its residuals have a p-value below this."""

_DRAWS = 200
_LEAST_IN_BOX = 100  # measurements, so that their mean power is nearly Gaussian


def _quadrature(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights that stand for a sum of a smooth function over `points`."""
    nodes, polynomials = gauss_nodes(points, count)
    return nodes, np.ones(len(nodes)) if polynomials is None else polynomials.sum(axis=1)


def _few_times(grid: Grid, count: int = 24) -> tuple[Grid, np.ndarray]:
    times, weights = _quadrature(grid.detector.orbit.fold(grid.times), count)
    return replace(grid, times=times, tolerance=1e-6), weights


def few_nodes(tiling: Tiling, times: int = 24, freqs: int = 100) -> tuple[Grid, np.ndarray]:
    """A grid of at most so many `times` and `freqs`, and weights (time, freq) that stand for a sum over all data."""
    grid, in_time = _few_times(full_grid(tiling), times)
    log_freqs, in_freq = _quadrature(np.log(tiling.freqs), freqs)
    return replace(grid, freqs=np.exp(log_freqs)), tiling.weight * np.outer(in_time, in_freq)


def signal_to_noise(model: Model, theta: np.ndarray, tiling: Tiling) -> float:
    """The ratio ρ of all backgrounds together at `theta`, with ρ² = Σ tr[(N⁻¹S)²] over segments and frequencies.

    N is the model's noise, or the detector's nominal noise if it has none. ρ is proportional to the amplitude.
    """
    grid, weights = few_nodes(tiling)
    signal = np.zeros((3, 3, *weights.shape))
    noise = pack(grid.detector.noise_covariance(grid.freqs, grid.tdi)[None])
    for component, values in zip(model.components, model.values(theta).values(), strict=True):
        if isinstance(component, Background):
            signal += component.covariance(grid)(values)
        else:
            noise = component.covariance(grid)(values)
    ratio = np.linalg.solve(unpack(noise), unpack(signal))
    return float(np.sqrt(np.einsum("tf,tfij,tfji->", weights, ratio, ratio).real))


@dataclass(frozen=True, eq=False)
class SpectralFit:
    """One-sided spectra [1/Hz] of A, E and T, averaged over time and over bands of frequency."""

    freqs: np.ndarray  # (band,) [Hz]
    data: np.ndarray  # (channel, band)
    scatter: np.ndarray  # (channel, band): the standard deviation of `data` that the best fit implies
    total: np.ndarray  # (3, channel, band): the model's 2.5, 50 and 97.5% quantiles
    components: np.ndarray  # (3, component, channel, band), likewise
    chi_squared: float  # of the whitened residuals in boxes of time and frequency, cross-spectra included
    degrees_of_freedom: int

    @property
    def p_value(self) -> float:
        """The chance of larger residuals if the best fit were the truth."""
        return float(chdtrc(self.degrees_of_freedom, self.chi_squared))


def _bands(freqs: np.ndarray, count: int, least: int) -> np.ndarray:
    """The first bins of up to `count` bands, even in ln f where that leaves each at least `least` bins."""
    starts = [0]
    for start in np.searchsorted(freqs, np.geomspace(freqs[0], freqs[-1], count + 1)[1:-1]):
        if starts[-1] + least <= start <= len(freqs) - least:
            starts.append(start)
    return np.array(starts)


def _chi_squared(exact: Likelihood, theta: np.ndarray) -> tuple[float, int]:
    whitened, _ = whitened_power(exact, exact.function.covariance(theta))
    count = len(exact.weights)
    stretches = np.unique(np.linspace(0, count, 8, endpoint=False).astype(int))
    bands = _bands(exact.grid.freqs, 16, -(-_LEAST_IN_BOX * len(stretches) // count))
    power, weights = (np.add.reduceat(np.add.reduceat(x, stretches, -2), bands, -1) for x in (whitened, exact.weights))
    residuals = unpack(power) - weights[..., None, None] * np.eye(3)
    return float(np.sum(np.abs(residuals) ** 2 / weights[..., None, None])), 9 * weights.size


def spectral_fit(exact: Likelihood, posterior: Posterior) -> SpectralFit:
    """The data of the `exact` likelihood beside the `posterior` of its model."""
    model, freqs, best = exact.model, exact.grid.freqs, posterior.best
    grid, in_time = _few_times(exact.grid)
    bands = _bands(freqs, 60, -(-30 // len(exact.weights)))
    sizes = np.diff(bands, append=len(freqs))

    def average(packed: np.ndarray, weights: np.ndarray, power: int = 1) -> np.ndarray:
        diagonal = np.broadcast_to(np.einsum("iitf->itf", packed), (3, len(weights), len(freqs)))
        return np.add.reduceat(weights @ diagonal**power, bands, axis=-1) / sizes / weights.sum()

    values, components = model.values(posterior.samples[:_DRAWS]), []
    for component in model.components:
        covariance = component.covariance(grid)
        components.append([average(covariance(draw), in_time) for draw in values[component.name]])
    spectra, levels = np.array(components), [0.025, 0.5, 0.975]
    scatter = np.sqrt(average(model.covariance(grid)(best), in_time, 2) / (sizes * exact.weights[:, 0].sum()))
    return SpectralFit(
        np.add.reduceat(freqs, bands) / sizes,
        average(exact.power, np.ones(len(exact.weights))) / exact.weights.mean(),
        scatter,
        np.quantile(spectra.sum(axis=0), levels, axis=0),
        np.quantile(spectra, levels, axis=1),
        *_chi_squared(exact, best),
    )
