"""What a network can see, without data. Noise spectra are (freq, channel) [1/Hz], and signals are taken as weak."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesmap.data.tiling import Tiling
from bayesmap.instrument.bases import Harmonics
from bayesmap.instrument.constants import strain_psd
from bayesmap.instrument.grid import Grid, Pair
from bayesmap.instrument.hermitian import unpack
from bayesmap.instrument.network import Epochs, Network, channels, pairwise
from bayesmap.instrument.response import LONG_WAVE_RESPONSE
from bayesmap.instrument.sky_table import SkyTable
from bayesmap.mapmaking.equations import Equations
from bayesmap.parallel import in_parallel
from bayesmap.sphere.harmonics import MONOPOLE, angular_power

ALL, CROSS = "all", "cross"
"""The names of all correlations together, and of those between different detectors."""

SLOPES = np.linspace(-10, 10, 81)
"""The power laws whose envelope is a sensitivity curve."""

_TOLERANCE = 1e-5
_BINS_AT_ONCE = 50_000


def spectral_shape(freqs: np.ndarray, alpha: float, fref: float) -> np.ndarray:
    """S_h [1/Hz] of the power law whose Ω is 1 at `fref` [Hz], (freq,)."""
    return strain_psd(freqs, (freqs / fref) ** alpha)


def cross_ratios(tiling: Tiling, tables: Sequence[SkyTable], psds: np.ndarray, noise: np.ndarray) -> dict[str, float]:
    """The ratio of Eq. 21 for each baseline, of the skies in `tables` with the spectra `psds` (sky, freq) [1/Hz].

    It is √2 below the matched filter's. Eq. 22 adds the squares.
    """
    band = slice(0, len(tiling.freqs))

    def squared(job: tuple[Pair, np.ndarray]) -> float:
        pair, rows = job
        signal = sum(psd * table.of_pair(pair, rows, band) for table, psd in zip(tables, psds, strict=True))
        return float(np.sum((np.real(signal) ** 2 + np.imag(signal) ** 2) / pairwise(noise, pair)[:, :, None]))

    ratios = {}
    for name, pair in tiling.network.pairs.items():
        shared = np.flatnonzero(tiling.on[:, pair].all(axis=1))
        pieces = np.array_split(shared, 1 + len(shared) * band.stop // _BINS_AT_ONCE) if shared.size else []
        ratios[name] = float(np.sqrt(tiling.weight * sum(in_parallel(squared, ((pair, rows) for rows in pieces)))))
    return ratios


def _own_information(tiling: Tiling, k: int, noise: np.ndarray, lmax: int) -> np.ndarray:
    """Σ_t tr[(N⁻¹ γ_lm)²] of one detector, averaged over m, (l, freq). Turning the detector does not change it."""
    network = Network((tiling.network.detectors[k],), (tiling.network.tdis[k],))
    grid = Grid(network, Epochs.at(tiling.times[:1], np.ones((1, 1), bool)), tiling.freqs, tiling.span, _TOLERANCE)
    information = []
    for band in np.array_split(np.arange(len(grid.freqs)), 1 + len(grid.freqs) * (lmax + 1) ** 2 // _BINS_AT_ONCE // 4):
        gamma = unpack(replace(grid, freqs=grid.freqs[band]).responses(lmax))[:, 0]
        own = noise[band, channels(k)]
        information.append(angular_power(np.linalg.norm(gamma / np.sqrt(own[:, None] * own[..., None]), axis=(2, 3)).T))
    return tiling.weight * tiling.on[:, k].sum() * np.concatenate(information).T


def _combined(network: Network, own: Sequence[np.ndarray], cross: dict[Pair, np.ndarray]) -> dict[str, np.ndarray]:
    """The information of each detector and baseline by name, and of `CROSS` and `ALL` if there are several."""
    named = {detector.name: each for detector, each in zip(network.detectors, own, strict=True)}
    named |= {name: cross[pair] for name, pair in network.pairs.items() if pair in cross}
    sums = {CROSS: list(cross.values()), ALL: list(named.values())}
    return named | {name: np.sum(parts, axis=0) for name, parts in sums.items() if parts}


def angular_noise(tiling: Tiling, noise: np.ndarray, lmax: int, alpha: float, fref: float) -> dict[str, np.ndarray]:
    """N_l (l,) of Ω(`fref`) per steradian, for Ω ∝ f^`alpha`: the inverse of the Fisher matrix's mean diagonal.

    It is the variance of one multipole if all others were known (arXiv:2005.03001). A detector's own correlations
    count only if its noise is known too.
    """
    shape, detectors = spectral_shape(tiling.freqs, alpha, fref), range(len(tiling.network.detectors))
    equations = Equations(replace(tiling.grid, tolerance=_TOLERANCE), Harmonics(lmax), shape, noise, tiling.weight)
    cross = {pair: angular_power(np.sqrt(fisher.diagonal())) for pair, fisher in equations.solve([])[1].items()}
    own = [_own_information(tiling, k, noise, lmax) @ shape**2 for k in detectors]
    with np.errstate(divide="ignore"):
        return {name: 1 / each for name, each in _combined(tiling.network, own, cross).items()}


def _isotropic(grid: Grid, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
    """The bare response (channel, channel, time, freq) of a pair to ∫P = 1 at a few moments, and their weights."""
    few, weights = grid.few_times(24, _TOLERANCE)
    return MONOPOLE * few.bare_responses(pair, Harmonics(0))[0], weights * few.epochs.on[:, pair].all(axis=1)


def power_law_sensitivity(tiling: Tiling, noise: np.ndarray) -> dict[str, np.ndarray]:
    """Ω (freq,) that an isotropic power law must touch for a matched-filter ratio of 1 (arXiv:1310.5300)."""
    cross, freqs = {}, tiling.freqs
    for pair in tiling.network.pairs.values():
        gamma, weights = _isotropic(tiling.grid, pair)
        if weights.any():
            squared = np.abs(gamma * tiling.grid.gains(pair)) ** 2 / pairwise(noise, pair)[:, :, None]
            cross[pair] = 2 * tiling.weight * weights @ squared.sum(axis=(0, 1))
    own = [MONOPOLE**2 * _own_information(tiling, k, noise, 0)[0] for k in range(len(tiling.network.detectors))]
    laws = (freqs / np.sqrt(freqs[0] * freqs[-1])) ** SLOPES[:, None]
    return {
        name: np.max(laws / np.sqrt(strain_psd(freqs, laws) ** 2 @ information)[:, None], axis=0)
        for name, information in _combined(tiling.network, own, cross).items()
    }


def overlap(tiling: Tiling) -> dict[str, np.ndarray]:
    """For each baseline, the two singular values (2, freq) of the isotropic response between the A and E channels.

    They are 1 for long waves and detectors that coincide, do not depend on how the spacecraft are numbered, and are
    root mean squares over the time in which both are on.
    """
    overlaps = {}
    for name, pair in tiling.network.pairs.items():
        gamma, weights = _isotropic(replace(tiling.grid, span=0.0), pair)
        if weights.any():
            values = np.linalg.svd(gamma[:2, :2].transpose(2, 3, 0, 1) / LONG_WAVE_RESPONSE, compute_uv=False)
            overlaps[name] = np.sqrt(np.average(values**2, axis=0, weights=weights)).T
    return overlaps
