"""A model's spectra beside the data's: signal-to-noise ratios and posterior bands."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from bayesmap.data.tiling import Tiling
from bayesmap.inference.goodness import Scale, bands
from bayesmap.inference.likelihood import Likelihood
from bayesmap.inference.posterior import Posterior
from bayesmap.instrument.hermitian import unpack
from bayesmap.instrument.interpolation import gauss_nodes
from bayesmap.models import Background, Model

_DRAWS, _NODES_IN_BAND = 200, 8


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
        return Scale(self.chi_squared, self.degrees_of_freedom).p_value


def spectral_fit(exact: Likelihood, posterior: Posterior, boxes: Scale) -> SpectralFit:
    """The data of the `exact` likelihood beside the `posterior` of its model, with its test of `boxes`."""
    model, freqs, best = exact.model, exact.grid.freqs, posterior.best
    grid, in_time = exact.grid.few_times(24)
    starts = bands(freqs, 60, -(-30 // len(exact.weights)))
    sizes = np.diff(starts, append=len(freqs))

    rules = [gauss_nodes(band, _NODES_IN_BAND) for band in np.split(freqs, starts[1:])]
    grid = replace(grid, freqs=np.concatenate([nodes for nodes, _ in rules]))
    to_bands = block_diag(*(np.ones(len(nodes)) if own is None else own.sum(axis=1) for nodes, own in rules)).T / sizes
    everywhere, at_nodes = (np.repeat(each.epochs.on.T, 3, axis=0) for each in (exact.grid, grid))
    counts, shares = everywhere @ exact.weights[:, :1], at_nodes * in_time / (at_nodes @ in_time)[:, None]

    def average(packed: np.ndarray, power: int = 1) -> np.ndarray:
        return np.sum(shares[..., None] * np.einsum("iitf->itf", packed) ** power, axis=1) @ to_bands

    values, components = model.values(posterior.samples[:_DRAWS]), []
    for component in model.components:
        covariance = component.covariance(grid)
        components.append([average(covariance(draw)) for draw in values[component.name]])
    spectra, levels = np.array(components), [0.025, 0.5, 0.975]
    scatter = np.sqrt(average(model.covariance(grid)(best), power=2) / (sizes * counts))
    return SpectralFit(
        np.add.reduceat(freqs, starts) / sizes,
        np.add.reduceat(np.einsum("it,iitf->if", everywhere, exact.power), starts, axis=1) / (sizes * counts),
        scatter,
        np.quantile(spectra.sum(axis=0), levels, axis=0),
        np.quantile(spectra, levels, axis=1),
        boxes.chi_squared,
        boxes.degrees_of_freedom,
    )
