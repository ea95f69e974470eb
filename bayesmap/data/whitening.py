"""A short filter that makes a series nearly white, so that rectangular segments of it do not leak.

The filter is designed from the series itself. Its response is divided out again afterwards, so its design decides only
how little leaks, and not the level of a spectrum. Frequencies here are in cycles per sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import chebyshev
from scipy import fft

FILTER_CYCLES = 4
"""The filter lasts at least this many periods of the lowest frequency. That much is lost, half at each end."""

_PIECES = 48  # of the data, from which its spectrum is estimated
_NULL_FLOOR = 0.005  # TDI nulls are filled in down to this share of the power around them


def filter_length(duration: float, fs: float, seglen: float, fmin: float, unbroken: float) -> int:
    """The odd number of taps for `duration` [s] of data at `fs` [Hz], in segments of `seglen` [s], from `fmin` [Hz].

    A longer filter whitens further below the band. That matters where the band starts in one of the first bins, and
    where long data make small leaks significant. It may take half a percent of the series, and 3% of the
    `unbroken` [s] between two gaps.
    """
    wanted = 2 * FILTER_CYCLES * max(1, 20 / (fmin * seglen))
    cycles = max(FILTER_CYCLES, min(wanted, 0.005 * duration * fmin, 0.03 * unbroken * fmin))
    return 2 * round(cycles * fs / fmin / 2) + 1


def design_frequencies(taps: int) -> np.ndarray:
    """Where `Whitener.design` wants the nominal spectrum: even steps from zero, which is nudged up, to one half."""
    freqs = fft.rfftfreq(4 * fft.next_fast_len(taps, real=True))
    return np.maximum(freqs, freqs[1] / 4)


def _excess(runs: Sequence[np.ndarray], freqs: np.ndarray, nominal: np.ndarray, lowest: float) -> np.ndarray:
    """A smooth estimate, to a factor, of the spectrum over the `nominal` one at `freqs`, from `lowest` upwards."""
    sizes = [run.size for run in runs]
    typical = int(np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf"))
    length = min(typical, fft.next_fast_len(round(16 / lowest), real=True))
    pieces = [
        run[start : start + length]
        for run in runs
        for start in np.linspace(0, run.size - length, np.clip(4 * run.size // length - 3, 0, _PIECES)).astype(int)
    ]
    pieces = pieces[:: -(-len(pieces) // _PIECES)]
    window, measured = np.kaiser(length, 20) / max(np.abs(piece).max() for piece in pieces), fft.rfftfreq(length)
    power = sum(np.abs(fft.rfft((piece - piece.mean()) * window)) ** 2 for piece in pieces)

    edges = np.geomspace(lowest, 0.5, 2 + int(3 * np.log(0.5 / lowest)))[:-1]
    bands = np.unique(np.searchsorted(measured, edges))
    centres, levels = (
        np.log(np.add.reduceat(values, bands) / np.diff(bands, append=measured.size))
        for values in (measured, power / np.interp(measured, freqs, nominal))
    )
    return np.exp(np.interp(np.log(freqs), centres, levels - levels.max()))


def _transform(lags: np.ndarray, length: int) -> np.ndarray:
    """The real Fourier transform of a symmetric sequence, at the frequencies of a real FFT of `length` samples."""
    return fft.rfft(np.bincount((np.arange(lags.size) - lags.size // 2) % length, lags, length)).real


@dataclass(frozen=True, eq=False)
class Whitener:
    """A symmetric filter `taps` (tap,), and the spectrum `output` (freq,) that it is expected to leave."""

    taps: np.ndarray
    output: np.ndarray  # to a factor, at the `design_frequencies`

    @classmethod
    def design(cls, runs: Sequence[np.ndarray], size: int, envelope: np.ndarray, null_depth: np.ndarray) -> Self:
        """A filter of `size` taps that whitens the `runs` (sample,) of a channel, down to two periods in its length.

        The nominal spectrum, at the `design_frequencies`, is a smooth `envelope` times the `null_depth` of TDI.
        """
        freqs, lowest = design_frequencies(size), 2 / size
        envelope = envelope / envelope.max()
        envelope = envelope * _excess(runs, freqs, envelope * (null_depth + _NULL_FLOOR), lowest)
        gain = (envelope * (null_depth + _NULL_FLOOR)) ** -0.5 * freqs**4 / (freqs**4 + (lowest / 2) ** 4)
        position = np.linspace(-1, 1, size + 2)[1:-1]
        taps = np.roll(fft.irfft(gain / gain.max()), size // 2)[:size] * (1 - position**4) ** 4

        # Noise rises steeply below the band. A zero of fourth order at f = 0 keeps out any drift, however large.
        moments = chebyshev.chebvander(position, 3).T
        shapes = moments * (1 - position**2) ** 4
        taps -= np.linalg.solve(moments @ shapes.T, moments @ taps) @ shapes
        return cls(taps, _transform(taps, 2 * freqs.size - 2) ** 2 * envelope * null_depth)

    def __call__(self, channel: np.ndarray) -> np.ndarray:
        """The filtered series, (sample - tap + 1,), at the samples where all taps lie on the `channel`."""
        size = self.taps.size
        length = fft.next_fast_len(min(channel.size, 16 * size), real=True)
        step, count = length - size + 1, channel.size - size + 1
        blocks = sliding_window_view(np.pad(channel, (0, length), mode="edge"), length)[:count:step]
        filtered = fft.irfft(fft.rfft(blocks) * fft.rfft(self.taps, length), length)
        return filtered[:, size - 1 :].ravel()[:count]

    def response(self, bins: np.ndarray, length: int, filled: float) -> np.ndarray:
        """The factor on the amplitudes in `bins`, when `filled` filtered samples are transformed at `length`.

        It includes the little that leaks where the output is not white: just below the band, and at TDI nulls.
        """
        lags = np.arange(1 - self.output.size, self.output.size)[1:-1]
        correlation = fft.irfft(self.output)[lags] * np.maximum(0, 1 - np.abs(lags) / filled)
        unleaked = np.interp(bins / length, np.linspace(0, 0.5, self.output.size), self.output)
        return _transform(self.taps, length)[bins] * np.sqrt(_transform(correlation, length)[bins] / unleaked)
