"""A short filter that makes a series nearly white, so that rectangular segments of it do not leak.

The filter is designed from the series itself. Its exact response is divided out again afterwards, so its design decides
only how little leaks, and never the level of a spectrum.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import chebyshev
from scipy import fft

FILTER_CYCLES = 4
"""The filter lasts this many periods of the lowest frequency. That much of the series is lost, half at each end."""


def _smooth_spectrum(channel: np.ndarray, freqs: np.ndarray, known: np.ndarray, lowest: float) -> np.ndarray:
    """A smooth estimate of the spectrum, to a factor, at `freqs` [1/sample]: flat below `lowest`.

    `known` (freq,) is a factor with narrow features, which is set aside during the smoothing.
    """
    length = min(channel.size, fft.next_fast_len(round(16 / lowest), real=True))
    starts = np.linspace(0, channel.size - length, min(24, 2 * channel.size // length)).astype(int)
    pieces = sliding_window_view(channel, length)[starts]
    pieces = (pieces - pieces.mean(axis=1, keepdims=True)) * np.kaiser(length, 20)
    measured = fft.rfftfreq(length)
    power = np.mean(np.abs(fft.rfft(pieces)) ** 2, axis=0) / np.interp(measured, freqs, known)

    edges = np.unique(np.searchsorted(measured, np.geomspace(lowest, 0.5, 2 + int(5 * np.log(0.5 / lowest))))[:-1])
    counts = np.diff(edges, append=measured.size)
    centres, levels = (np.log(np.add.reduceat(values, edges) / counts) for values in (measured, power))
    return known * np.exp(np.interp(np.log(np.maximum(freqs, lowest)), centres, levels))


def filter_length(fmin: float, fs: float) -> int:
    """The number of taps, which is odd, for a band from `fmin` [Hz] sampled at `fs` [Hz]."""
    return 2 * round(FILTER_CYCLES * fs / fmin / 2) + 1


def whitening_filter(channel: np.ndarray, fs: float, fmin: float, null_depth: np.ndarray) -> np.ndarray:
    """Symmetric taps (tap,) that whiten `channel` (sample,), sampled at `fs` [Hz], from `fmin` [Hz] upwards.

    `null_depth` is the known dip of the spectrum at TDI nulls, at even steps from zero to the Nyquist frequency.
    """
    size = filter_length(fmin, fs)
    freqs, lowest = fft.rfftfreq(2 * size), fmin / fs / 2
    dips = np.interp(freqs, np.linspace(0, 0.5, null_depth.size), null_depth) + 0.01
    gain = _smooth_spectrum(channel / np.abs(channel).max(), freqs, dips, lowest) ** -0.5
    gain *= freqs**4 / (freqs**4 + (0.7 * lowest) ** 4)
    taper = np.hanning(size + 2)[1:-1] ** 0.5
    taps = np.roll(fft.irfft(gain / gain.max()), size // 2)[:size] * taper

    # Noise rises steeply below the band. A zero of fourth order at f = 0 keeps out any drift, however large.
    moments = chebyshev.chebvander(np.linspace(-1, 1, size), 3).T
    shapes = moments * taper**4
    return taps - np.linalg.solve(moments @ shapes.T, moments @ taps) @ shapes


def apply_filter(channel: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The convolution, (sample - tap + 1,), at the samples where all `taps` lie on the `channel`."""
    length = fft.next_fast_len(min(channel.size, 16 * taps.size), real=True)
    step, count = length - taps.size + 1, channel.size - taps.size + 1
    blocks = sliding_window_view(np.pad(channel, (0, length), mode="edge"), length)[:count:step]
    filtered = fft.irfft(fft.rfft(blocks) * fft.rfft(taps, length), length)
    return filtered[:, taps.size - 1 :].ravel()[:count]


def filter_response(taps: np.ndarray, length: int) -> np.ndarray:
    """The real response of symmetric `taps` at the frequencies of a real FFT of `length` samples."""
    wrapped = np.bincount((np.arange(taps.size) - taps.size // 2) % length, taps, length)
    return fft.rfft(wrapped).real
