"""A model's spectra beside the data's: signal-to-noise ratios, posterior bands and the goodness of fit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from bayesmap.data.tiling import Tiling
from bayesmap.inference.compression import whitened_power
from bayesmap.inference.likelihood import Likelihood
from bayesmap.inference.posterior import Posterior
from bayesmap.instrument.hermitian import unpack
from bayesmap.models import Background, Model

POOR_FIT = 1e-4
"""A model fits poorly if its residuals have a p-value below this."""

_DRAWS = 200
_LEAST_IN_BOX = 100  # measurements, so that their mean power is nearly Gaussian


def signal_to_noise(model: Model, theta: np.ndarray, tiling: Tiling) -> float:
    """The ratio ρ of all backgrounds together at `theta`, with ρ² = Σ tr[(N⁻¹S)²] over segments and frequencies.

    N is the model's noise, or the detectors' nominal noise if it has none. ρ is proportional to the amplitude.
    """
    grid, weights = tiling.few_nodes()
    signal, noise = np.zeros((*grid.mask.shape[:2], *weights.shape)), []
    for component, values in zip(model.components, model.values(theta).values(), strict=True):
        if isinstance(component, Background):
            signal += grid.mask * component.covariance(grid)(values)
        else:
            noise.append(unpack(component.covariance(grid)(values)))
    ratio = np.linalg.solve(sum(noise) if noise else grid.network.noise_covariance(grid.freqs), unpack(signal))
    return float(np.sqrt(np.einsum("tf,tfij,tfji->", weights, ratio, ratio).real))


@dataclass(frozen=True, eq=False)
class SpectralFit:
    """One-sided spectra [1/Hz] of each detector's A, E and T, averaged over its time and over bands of frequency."""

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
    power, weights = (np.add.reduceat(x, bands, -1) for x in (whitened, exact.weights))
    residuals = unpack(np.add.reduceat(power - np.eye(len(power))[..., None, None] * weights, stretches, -2))
    counts = np.moveaxis(np.add.reduceat(exact.grid.mask * weights, stretches, -2), (0, 1), (2, 3))
    enough = counts >= min(_LEAST_IN_BOX / 4, counts.max() / 2)  # a detector may be on in a sliver of a box only
    return float(np.sum(np.abs(residuals[enough]) ** 2 / counts[enough])), int(enough.sum())


def spectral_fit(exact: Likelihood, posterior: Posterior) -> SpectralFit:
    """The data of the `exact` likelihood beside the `posterior` of its model."""
    model, freqs, best = exact.model, exact.grid.freqs, posterior.best
    grid, in_time = exact.grid.few_times(24)
    bands = _bands(freqs, 60, -(-30 // len(exact.weights)))
    sizes = np.diff(bands, append=len(freqs))

    everywhere, at_nodes = (np.repeat(each.epochs.on.T, 3, axis=0) for each in (exact.grid, grid))

    def average(packed: np.ndarray, weights: np.ndarray = at_nodes * in_time, power: int = 1) -> np.ndarray:
        summed = np.sum(weights[..., None] * np.einsum("iitf->itf", packed) ** power, axis=1)
        return np.add.reduceat(summed, bands, axis=-1) / sizes / weights.sum(axis=1, keepdims=True)

    values, components = model.values(posterior.samples[:_DRAWS]), []
    for component in model.components:
        covariance = component.covariance(grid)
        components.append([average(covariance(draw)) for draw in values[component.name]])
    spectra, levels = np.array(components), [0.025, 0.5, 0.975]
    scatter = np.sqrt(average(model.covariance(grid)(best), power=2) / (sizes * (everywhere @ exact.weights[:, :1])))
    return SpectralFit(
        np.add.reduceat(freqs, bands) / sizes,
        average(exact.power, everywhere) / exact.weights.mean(),
        scatter,
        np.quantile(spectra.sum(axis=0), levels, axis=0),
        np.quantile(spectra, levels, axis=1),
        *_chi_squared(exact, best),
    )
