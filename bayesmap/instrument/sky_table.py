"""The response of a network to one known sky, for grids too large to hold whole."""

from functools import cached_property

import numpy as np

from bayesmap.arrays import Array
from bayesmap.instrument.baseline import Patch
from bayesmap.instrument.bases import Basis
from bayesmap.instrument.grid import Grid, Pair, assembled
from bayesmap.instrument.response import Spread
from bayesmap.parallel import in_parallel


class SkyTable:
    """The response on a `grid` to one sky, with these `coefficients` in a `basis`, kept at the patches' nodes."""

    def __init__(self, grid: Grid, basis: Basis, coefficients: np.ndarray) -> None:
        self.grid, self._basis, self._coefficients = grid, basis, coefficients
        self._gains = {pair: grid.gains(pair) for pair in grid.baselines}
        self.patches = {pair: list[tuple[Patch, np.ndarray]]() for pair in grid.baselines}
        jobs = ((pair, patch) for pair in self.patches for patch in grid.patches(pair, basis.degree))
        for pair, patch, values in in_parallel(self._at_nodes, jobs):
            self.patches[pair].append((patch, values))

    def _at_nodes(self, job: tuple[Pair, Patch]) -> tuple[Pair, Patch, np.ndarray]:
        pair, patch = job
        return pair, patch, self._basis.response(patch.baseline, patch.nodes, patch.freqs)(self._coefficients)

    def of_pair(self, pair: Pair, rows: np.ndarray, band: slice) -> np.ndarray:
        """The complex response (channel, channel, row, freq) of a pair, at the moments `rows` and in a `band`."""
        block = np.zeros((3, 3, len(rows), band.stop - band.start), complex)
        for patch, values in self.patches[pair]:
            _, ours, theirs = np.intersect1d(rows, patch.rows, assume_unique=True, return_indices=True)
            start, stop = max(band.start, patch.band.start), min(band.stop, patch.band.stop)
            if ours.size and start < stop:
                in_time = (patch.to_times[:, theirs].T @ np.ascontiguousarray(values).view(float)).view(complex)
                to_freqs = patch.to_freqs[:, start - patch.band.start : stop - patch.band.start]
                block[:, :, ours, start - band.start : stop - band.start] = in_time @ to_freqs
        block *= self._gains[pair][..., band]
        return block

    @cached_property
    def _own(self) -> dict[Pair, tuple[Spread, np.ndarray]]:
        """The response of each plain detector at its nodes."""
        grid, basis = self.grid, self._basis
        skies = {k: basis.multipoles(self._coefficients, grid.own_degree(k, basis.degree)) for k in grid.plain}
        responses = {k: grid.own_response(k, sky[None]) for k, sky in skies.items()}
        return {(k, k): (response.spread, response.at_nodes(np.ones(1))) for k, response in responses.items()}

    def at(self, rows: np.ndarray) -> np.ndarray:
        """The packed response (channel, channel, row, freq) at the moments `rows`."""
        grid = self.grid
        blocks: dict[Pair, Array] = {pair: spread.at(values, rows) for pair, (spread, values) in self._own.items()}
        for pair in self.patches:
            values = self.of_pair(pair, rows, slice(0, len(grid.freqs)))
            blocks[pair] = values.real, values.imag
        return assembled(len(grid.network.detectors), blocks)
