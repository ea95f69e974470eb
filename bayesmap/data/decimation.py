"""Low-pass filtering and decimation of a series that arrives in blocks."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesmap.parallel import in_parallel

OVERSAMPLING = 3
"""The decimated rate is at least this many times the highest frequency that is kept."""

REACH = 25
"""Decimated samples that the filter spans on each side. So many are lost at an end, and at the edge of a gap."""

_WIDTH = 2 * REACH
_MOST_ROWS = 2048  # that are filtered at once, within the processor's cache
_FEWEST = 10_000  # samples that remain, so that the ends cost at most half a percent
_KAISER = 26.0  # errors below 1e-12: in fractional frequency, T has 1e14 times the power at 1 Hz that it has at 0.1 mHz


def decimation_factor(fs: float, size: int, fmax: float, per_segment: int | None = None, exact: bool = False) -> int:
    """By how much `size` samples at `fs` [Hz] may be decimated, if frequencies up to `fmax` [Hz] are wanted.

    The factor divides the samples `per_segment`, so that segments keep their length: always if they must be `exact`,
    and otherwise where that costs little.
    """
    most = max(1, min(int(fs / (OVERSAMPLING * fmax) + 1e-9), size // _FEWEST))
    divisor = next(factor for factor in range(most, 0, -1) if (per_segment or factor) % factor == 0)
    return divisor if exact or 2 * divisor > most else most


def _overlapping(blocks: Iterable[np.ndarray], factor: int) -> Iterator[np.ndarray]:
    """The samples in rows (channel, row, `factor`), in pieces that overlap by one row less than the filter spans."""
    rest = np.full((3, REACH * factor), np.nan)
    for block in blocks:
        rest = np.concatenate([rest, block], axis=1)
        while (count := min(rest.shape[1] // factor, _MOST_ROWS)) >= _WIDTH:
            yield rest[:, : count * factor].reshape(3, count, factor)
            rest = rest[:, (count - _WIDTH + 1) * factor :]


def decimated(blocks: Iterable[np.ndarray], factor: int) -> Iterator[np.ndarray]:
    """The samples 0, `factor`, 2 `factor`, ... of consecutive `blocks` (channel, sample), low-passed with no delay.

    Frequencies up to the new rate over `OVERSAMPLING` pass unchanged, and nothing folds onto them. Where the filter
    reaches a NaN or the start, the result is NaN. Where it reaches the end, there is none.
    """
    lags = np.arange(_WIDTH * factor + 1) / factor - REACH
    taps = (np.sinc(lags) * np.kaiser(lags.size, _KAISER))[:-1]  # the last is zero
    phases = (taps / taps.sum()).reshape(_WIDTH, factor)

    def filtered(rows: np.ndarray) -> np.ndarray:
        shares = phases @ rows.swapaxes(1, 2)  # what each row adds to each of the outputs around it
        return np.einsum("ckkn->cn", sliding_window_view(shares, rows.shape[1] - _WIDTH + 1, axis=-1))

    return in_parallel(filtered, _overlapping(blocks, factor))
