"""The dirty map and the Fisher matrix: twice the real parts of Eqs. 26 and 27, since the sky is real.

In each patch the response is interpolated from nodes. The data are then summed onto those nodes once, and the sums
over segments and bins in the Fisher matrix become small Gram matrices. Both are exact for the same interpolated
response, so the clean map has no bias however ill-conditioned it is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesmap.instrument.baseline import Patch
from bayesmap.instrument.bases import Basis
from bayesmap.instrument.grid import Grid, Pair
from bayesmap.instrument.network import channels, pairwise
from bayesmap.instrument.sky_table import SkyTable
from bayesmap.parallel import in_parallel

Projection = list[np.ndarray]
"""Weighted cross-spectra, summed onto the nodes of each patch, (channel, channel, node, freq node)."""

_BINS_AT_ONCE = 30_000


def _gram_root(functions: np.ndarray) -> np.ndarray:
    """A matrix R (node, at most as many) with R Rᵀ = `functions` (node, point) times their transpose."""
    return np.transpose(np.linalg.qr(functions.T, mode="r"))


@dataclass(frozen=True, eq=False)
class Equations:
    """The normal equations on a `grid`, for a sky whose Ω per steradian has coefficients in a `basis`."""

    grid: Grid
    basis: Basis
    shape: np.ndarray  # (freq,): H of Eq. 3, the strain spectrum [1/Hz] of a unit Ω
    power: np.ndarray  # (freq, channel): the variance of a cross-spectrum is the product of two of these
    share: float  # the independent measurements that one bin is worth
    cutoffs: Mapping[Pair, float] = field(default_factory=dict)  # [Hz]: a pair's bins above this get no weight

    @cached_property
    def _patches(self) -> list[tuple[Pair, Patch]]:
        return [
            (pair, patch)
            for pair in self.grid.network.pairs.values()
            for patch in replace(self.grid, freqs=self.grid.freqs[self._used(pair)]).patches(pair, self.basis.degree)
        ]

    def _used(self, pair: Pair) -> np.ndarray:
        return self.grid.freqs <= self.cutoffs.get(pair, np.inf)

    def signal(self, pair: Pair) -> np.ndarray:
        """The factors (channel, channel, freq) from the bare response of a pair to its cross-spectra."""
        return self.shape * self.grid.gains(pair)[:, :, 0]

    def weights(self, pair: Pair) -> np.ndarray:
        """Twice the inverse variances of a pair's cross-spectra, (channel, channel, freq)."""
        return 2 * self.share * self._used(pair) / pairwise(self.power, pair)

    def information(self, pair: Pair) -> np.ndarray:
        """The weights (channel, channel, freq) of the squared bare response in the Fisher matrix."""
        return self.weights(pair) * np.abs(self.signal(pair)) ** 2

    def importance(self, pair: Pair) -> np.ndarray:
        """Roughly each bin's share (freq,) in what a pair can tell about a point source, up to a common factor."""
        phases = [self.grid.network.detectors[k].arm_phase(self.grid.freqs) for k in pair]
        return self.information(pair)[:2, :2].sum(axis=(0, 1)) / np.prod([1 + 0.6 * u**2 for u in phases], axis=0)

    def project(self, spectra: np.ndarray, boost: np.ndarray | None = None, less: SkyTable | None = None) -> Projection:
        """Of `Segments.spectra`, times any `Levels.boost`, and `less` the signal of a sky."""
        factors = np.ones(self.power.shape) if boost is None else boost

        def of_patch(job: tuple[Pair, Patch]) -> np.ndarray:
            pair, patch = job
            width, (first, second) = patch.band.stop - patch.band.start, map(channels, pair)
            gain = pairwise(factors, pair)[..., patch.band]
            to_freqs = (self.weights(pair) * self.signal(pair).conj())[..., patch.band, None] * patch.to_freqs.T
            total = np.zeros((len(patch.nodes), 3, 3, width), complex)
            for own in np.array_split(np.arange(len(patch.rows)), 1 + len(patch.rows) * width // _BINS_AT_ONCE):
                a, b = (spectra[patch.rows[own], patch.band, part].mT.copy() for part in (first, second))
                cross = (a[:, :, None] * b.conj()[:, None]).reshape(len(own), 9 * width)
                if less:
                    model = np.moveaxis(less.of_pair(pair, patch.rows[own], patch.band), 2, 0)
                    cross -= (model * (self.shape[patch.band] / gain)).reshape(cross.shape)
                total += (patch.to_times[:, own] @ cross.view(float)).view(complex).reshape(total.shape)
            return np.moveaxis(total * gain, 0, 2) @ to_freqs

        return list(in_parallel(of_patch, self._patches))

    def solve(
        self, projections: Sequence[Projection], with_fisher: bool = True
    ) -> tuple[dict[Pair, np.ndarray], dict[Pair, np.ndarray]]:
        """For each pair that is ever on: the dirty maps (projection, element), and the Fisher matrix if wanted."""
        size = self.basis.size

        def of_patch(index: int) -> tuple[Pair, np.ndarray, np.ndarray]:
            pair, patch = self._patches[index]
            response = self.basis.response(patch.baseline, patch.nodes, patch.freqs)
            dirty, fisher = np.array([response.transposed(each[index]) for each in projections]), np.zeros((0, 0))
            if with_fisher:
                in_time, of_pair = _gram_root(patch.to_times), response.rows()
                amplitudes = np.sqrt(self.information(pair)[..., patch.band])
                for i, j in np.ndindex(3, 3):
                    rows = _gram_root(patch.to_freqs * amplitudes[i, j]).T @ of_pair(i, j)
                    rows = (rows.reshape(-1, len(in_time)) @ in_time).reshape(len(rows), -1)
                    fisher = rows @ rows.T + (fisher if fisher.size else 0)
            return pair, dirty, fisher

        dirties = {pair: np.zeros((len(projections), size)) for pair, _ in self._patches}
        fishers = {pair: np.zeros((size, size)) for pair in dirties if with_fisher}
        for pair, dirty, fisher in in_parallel(of_patch, range(len(self._patches))):
            dirties[pair][:, : dirty.shape[-1]] += dirty  # low frequencies do not see the highest multipoles
            if with_fisher:
                fishers[pair][: len(fisher), : len(fisher)] += fisher
        return dirties, fishers
