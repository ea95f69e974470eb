"""Simulation-based calibration: whether truths drawn from the prior rank uniformly among their posterior draws.

If the posteriors are right, an injection's truth is exchangeable with its draws. Putting a random draw in the place of
each truth therefore samples any statistic of the ranks under that hypothesis, with all correlations between quantities.
"""

from dataclasses import dataclass

import numpy as np

DRAWS = 99
"""Of each posterior, so that there are 100 possible ranks."""

SIGNIFICANCE = 0.01
"""Ranks count as uniform if their combined p-value is above this."""

_SIMULATIONS = 9999


def rank(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How many points lie below each of `values` (..., point, quantity), in the same shape. Chance breaks ties."""
    return np.lexsort([rng.random(values.shape), values], axis=-2).argsort(axis=-2)


def share_below(ranks: np.ndarray, levels: int) -> np.ndarray:
    """The share (quantity, level) of `ranks` (injection, quantity) below 1, 2, ... `levels`."""
    count, width = ranks.shape
    histogram = np.bincount((ranks + levels * np.arange(width)).ravel(), minlength=levels * width)
    return histogram.reshape(width, levels).cumsum(axis=1) / count


def _anderson_darling(ranks: np.ndarray, levels: int) -> np.ndarray:
    """A², (quantity,), which has the mean 1 for uniform `ranks`. It weighs the tails, where narrow intervals show."""
    expected = np.arange(1, levels) / levels
    return len(ranks) * np.mean((share_below(ranks, levels)[:, :-1] - expected) ** 2 / (expected - expected**2), axis=1)


@dataclass(frozen=True, eq=False)
class Uniformity:
    """The outcome of `uniformity`."""

    statistics: np.ndarray  # (quantity,): Anderson and Darling's A²
    p_values: np.ndarray  # (quantity,)
    p_value: float  # of the sum of the statistics

    @property
    def passed(self) -> bool:
        """Whether the ranks are consistent with being uniform."""
        return self.p_value > SIGNIFICANCE


def uniformity(ranks: np.ndarray, rng: np.random.Generator, simulations: int = _SIMULATIONS) -> Uniformity:
    """Test `ranks` (injection, point, quantity), whose first point is the truth and whose others are posterior draws.

    No p-value can be below 1 / (`simulations` + 1).
    """
    count, levels, _ = ranks.shape
    picks = [np.zeros(count, int), *rng.integers(levels, size=(simulations, count), dtype=np.int16)]
    statistics = np.array([_anderson_darling(ranks[np.arange(count), pick], levels) for pick in picks])
    statistics = np.column_stack([statistics, statistics.sum(axis=1)])
    p_values = np.mean(statistics >= statistics[0] * (1 - 1e-12), axis=0)  # rounding must not break ties
    return Uniformity(statistics[0, :-1], p_values[:-1], float(p_values[-1]))
