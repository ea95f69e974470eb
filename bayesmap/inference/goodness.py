"""The goodness of a fit: its whitened residuals, summed in boxes of time and frequency of several sizes.

Under the model, the whitened power in a box of n measurements is a complex Wishart matrix. Each of its powers and of
its coherences' real and imaginary parts becomes a standard normal score, and these are all but independent.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, ndtr

from bayesmap.inference.compression import whitened_power
from bayesmap.inference.likelihood import Likelihood
from bayesmap.instrument.constants import YEAR

POOR_FIT = 1e-4
"""A model fits poorly if its residuals have a p-value below this."""

_LEAST = 24  # measurements that a box should hold. One with under a third of them is left out
_PICTURE = 160, 20  # its most times and bands
_SHOWN = {"A": (0, 0), "E": (1, 1), "Re AE": (0, 1), "T": (2, 2)}


def any_of(chance: float, count: float) -> float:
    """The chance that at least one of `count` independent events happens. Positive correlation only lowers it."""
    return float(-np.expm1(count * np.log1p(-chance))) if chance < 1 else 1.0


@dataclass(frozen=True)
class Scale:
    """The standard normal scores of one kind of box."""

    chi_squared: float  # the sum of their squares
    degrees_of_freedom: int  # their number
    worst: float = 0.0  # the largest, with its sign, if that is tested too
    where: str = ""  # its channels, time and frequency

    @property
    def p_value(self) -> float:
        """The chance of as large a sum or as large a score, if the model is right."""
        if not (count := self.degrees_of_freedom):
            return 1.0
        of_sum, of_worst = float(chdtrc(count, self.chi_squared)), any_of(2 * ndtr(-abs(self.worst)), count)
        return any_of(min(of_sum, of_worst), 2) if self.worst else of_sum


@dataclass(frozen=True, eq=False)
class Picture:
    """The scores of each detector's A, E, Re AE and T in cells of time and frequency. They are NaN without data."""

    scores: np.ndarray  # (row, time, band)
    time_edges: np.ndarray  # (time + 1,) [s]
    band_edges: np.ndarray  # (band + 1,) [Hz]

    rows = tuple(_SHOWN)


def bands(freqs: np.ndarray, count: int, least: int) -> np.ndarray:
    """The first bins of up to `count` bands, even in ln f where that leaves each at least `least` bins."""
    starts = [0]
    for start in np.searchsorted(freqs, np.geomspace(freqs[0], freqs[-1], count + 1)[1:-1]):
        if starts[-1] + least <= start <= len(freqs) - least:
            starts.append(start)
    return np.array(starts)


def _scores(cross: np.ndarray, own: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Normal scores of packed sums of `counts` whitened measurements, (channel, channel, ...).

    ``own[i, j]`` is the power of channel i while j is on. Powers follow a gamma distribution, and correlations one of
    Student's. The scores are the signed roots of their likelihood ratios, with the corrections of first order in 1/n.
    """
    counts, diagonal = np.where(counts >= _LEAST / 3, counts, np.nan), np.arange(len(cross))
    with np.errstate(divide="ignore", invalid="ignore"):
        left = np.maximum(1 - cross**2 / (own * own.swapaxes(0, 1)), 1e-16)
    scores = np.sign(cross) * np.sqrt((1.5 - 2 * counts) * np.log(left))
    count = counts[diagonal, diagonal]
    mean = cross[diagonal, diagonal] / count
    scores[diagonal, diagonal] = np.sign(mean - 1) * np.sqrt(2 * count * (mean - 1 - np.log(mean))) + count**-0.5 / 3
    return scores


def _groups(places: np.ndarray, count: int) -> np.ndarray:
    """Which of `count` equal parts of their range each of the `places` lies in."""
    return np.minimum(count - 1, (count * (places - places.min()) / (np.ptp(places) or 1)).astype(int))


class Residuals:
    """The data of an `exact` likelihood, whitened by its model at `theta`."""

    def __init__(self, exact: Likelihood, theta: np.ndarray) -> None:
        self._grid, self._weights = exact.grid, exact.weights
        self._whitened, _ = whitened_power(exact, exact.function.covariance(theta))

    def _bands(self, groups: np.ndarray, count: int) -> np.ndarray:
        each = self._weights[:, 0].sum() / len(np.unique(groups))
        return bands(self._grid.freqs, count, int(np.ceil(_LEAST / each)))

    def scores(self, groups: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Packed scores (channel, channel, group, band) for the `groups` (time,) of segments, and bands at `starts`."""
        members = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
        power, weights = (np.add.reduceat(x, starts, axis=-1) for x in (self._whitened, self._weights))

        def summed(values: np.ndarray) -> np.ndarray:
            on = np.moveaxis(self._grid.mask * values, 2, 0)
            return np.moveaxis((members @ on.reshape(len(on), -1)).reshape(-1, *on.shape[1:]), 0, 2)

        return _scores(summed(power), summed(np.einsum("iitb->itb", power)[:, None]), summed(weights))

    def _channel(self, i: int, j: int) -> str:
        detectors = self._grid.network.detectors
        names = [f"{d.name}'s " * (len(detectors) > 1) + channel for d in detectors for channel in "AET"]
        return names[i] if i == j else f"the cross-spectrum of {names[min(i, j)]} and {names[max(i, j)]}"

    def scale(self, groups: np.ndarray, count: int) -> Scale:
        """The test of these `groups` (time,) of segments, each in up to `count` bands."""
        starts = self._bands(groups, count)
        if np.isnan(scores := self.scores(groups, starts)).all():
            return Scale(0.0, 0)
        i, j, group, band = place = np.unravel_index(np.nanargmax(np.abs(scores)), scores.shape)
        freqs, times = np.split(self._grid.freqs, starts[1:])[band], self._grid.epochs.times[groups == group]
        where = f"{self._channel(int(i), int(j))} at {np.sqrt(freqs[0] * freqs[-1]) * 1e3:.4g} mHz"
        where = where if len(starts) > 1 else where.partition(" at ")[0]
        where += f", near t = {np.quantile(times, 0.5, method='lower'):.7g} s" * bool(groups.any())
        return Scale(float(np.nansum(scores**2)), int(np.isfinite(scores).sum()), float(scores[place]), where)

    def scales(self) -> dict[str, Scale]:
        """The tests on all scales, by name."""
        times, bins = self._grid.epochs.times, len(self._grid.freqs)
        whole, segments = np.zeros(len(times), int), np.arange(len(times)) // int(np.ceil(_LEAST / bins))
        layouts = {
            "channels": (whole, 1),
            "bands": (whole, 12),
            "lines": (whole, 8 * bins),
            "seasons": (_groups((times - times[0]) % YEAR, 16), 3),
            "boxes": (_groups(times, 8), 16),
            "times": (segments, 1),
            "cells": (segments, 12),
        }
        return {name: self.scale(*layout) for name, layout in layouts.items()}

    def picture(self) -> Picture:
        """The scores in cells that are no shorter than a segment."""
        times, freqs = self._grid.epochs.times, self._grid.freqs
        longest = float(np.max(self._grid.own_spans))
        width = longest * np.ceil((np.ptp(times) + longest) / longest / _PICTURE[0])
        groups = ((times - times[0] + longest / 2) // width).astype(int)
        starts = self._bands(groups, _PICTURE[1])
        scores = self.scores(groups, starts)
        rows = [scores[k + i, k + j] for k in range(0, len(scores), 3) for i, j in _SHOWN.values()]
        time_edges = times[0] - longest / 2 + width * np.arange(groups.max() + 2)
        return Picture(np.array(rows, np.float32), time_edges, np.append(freqs[starts], freqs[-1] * (1 + 1e-6)))
