"""A few numbers that tell whether two fits saw the same data."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmap.inference.likelihood import Likelihood, row_blocks

_TOLERANCE = 0.01  # of a sum of logarithms of powers, which is about how far it would move ln Z


@dataclass(frozen=True)
class Fingerprint:
    """Of the spectra that a likelihood holds. Unlike a hash it survives rounding, as from X, Y, Z to A, E, T."""

    shape: list[int]  # channels, segments and frequencies
    sums: list[float]  # of ln power and of the coherences, with irregular signs; and the unit of ln L

    @classmethod
    def of(cls, exact: Likelihood) -> Self:
        """The fingerprint of the data of an `exact` likelihood."""
        size, _, times, freqs = exact.power.shape
        in_channel, in_time, in_freq = (np.cos(np.outer(range(4), np.arange(n) ** 2)) for n in (size**2, times, freqs))
        sums, diagonal = np.zeros(4), np.arange(size)
        for rows in row_blocks(exact.weights):
            roots = np.sqrt(exact.power[diagonal, diagonal, rows])
            values = exact.power[:, :, rows] / (roots[:, None] * roots)
            values[diagonal, diagonal] = 2 * np.log(roots)
            values = (values * exact.grid.at(rows).mask).reshape(size**2, -1, freqs)
            sums += np.einsum("ctk,kc,kt->k", values @ in_freq.T, in_channel, in_time[:, rows])
        return cls([size, times, freqs], [*sums.tolist(), exact.offset])

    def matches(self, other: Self) -> bool:
        """Whether both belong to the same spectra."""
        return self.shape == other.shape and np.allclose(self.sums, other.sums, rtol=0, atol=_TOLERANCE)
