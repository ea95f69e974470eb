"""Short bursts of power, found as peaks of the whitened series."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from bayesmap.data.segments import Segments
from bayesmap.inference.goodness import POOR_FIT, any_of, bands

_BINS_IN_BAND, _MOST = 30, 1000
_DROWNED = 20  # beside a peak this many times higher, which spoils the whitening, others may be artefacts


@dataclass(frozen=True)
class Glitch:
    """The highest peak of one segment."""

    time: float  # [s]
    start: float  # [s]: cutting from here to `end` removes it, unless it lasts longer than the whitening filter
    end: float
    detector: str
    height: float  # of the envelope, in standard deviations of the whitened series
    p_value: float  # the chance of as high a peak anywhere in Gaussian data


def _whitened(spectra: np.ndarray, freqs: np.ndarray) -> np.ndarray:
    """`spectra` (time, freq) over their own typical size, which neither a glitch nor a wrong model can move."""
    starts = bands(freqs, 40, _BINS_IN_BAND // min(5, len(spectra)))
    pieces = np.split(np.abs(spectra[:: 1 + len(spectra) // 200]) ** 2, starts[1:], axis=1)
    centres = np.add.reduceat(np.log(freqs), starts) / np.diff(starts, append=len(freqs))
    levels = np.interp(np.log(freqs), centres, [np.log(np.median(piece) / np.log(2)) for piece in pieces])
    return spectra * np.exp(-levels / 2)


def glitches(data: Segments) -> list[Glitch]:
    """The peaks with a p-value below `POOR_FIT`, the highest first, and at least one.

    The squared envelope of Gaussian data is exponential. A segment with more than the usual power, as in a
    foreground's loud season, is its own yardstick.
    """
    tiling, found = data.tiling, []
    bins = np.rint((tiling.freqs - tiling.freqs[0]) * tiling.seglen).astype(int)
    size = fft.next_fast_len(2 * int(bins[-1] + 1))
    delays = fft.fftfreq(size, 1 / tiling.seglen)  # from the middle of a segment
    inside = np.abs(delays) <= tiling.spans[:, None] / 2
    trials = 3 * inside.sum(axis=1) @ tiling.on.sum(axis=1)
    for k, detector in enumerate(tiling.network.detectors):
        rows = np.flatnonzero(tiling.on[:, k])
        heights, times = np.zeros((2, 3, len(rows)))
        for channel in range(3):
            padded = np.zeros((len(rows), size), np.complex64)
            padded[:, bins] = _whitened(data.spectra[rows, :, 3 * k + channel], tiling.freqs)
            energy = np.abs(fft.ifft(padded, norm="forward", overwrite_x=True)) ** 2
            energy *= inside[rows] * (tiling.weights[rows, None] / len(bins))
            heights[channel], times[channel] = energy.max(axis=1), tiling.times[rows] + delays[energy.argmax(axis=1)]
            for row in np.flatnonzero(heights[channel] > np.log(trials)):
                heights[channel, row] /= max(1, np.median(energy[row, inside[rows[row]]]) / np.log(2))
        highest = heights.argmax(axis=0), np.arange(len(rows))
        for time, height in zip(times[highest].tolist(), heights[highest].tolist(), strict=True):
            start, end = float(np.floor(time - tiling.margin)), float(np.ceil(time + tiling.margin))
            chance = any_of(np.exp(-height), trials)
            found.append(Glitch(round(time, 1), start, end, detector.name, (2 * height) ** 0.5, chance))
    found.sort(key=lambda glitch: -glitch.height)
    kept, least = found[:1], found[0].height / _DROWNED
    for glitch in (each for each in found[1:_MOST] if each.p_value < POOR_FIT and each.height > least):
        # The whitening filter carries a loud glitch into the next segment.
        if not any(other.detector == glitch.detector and other.start <= glitch.time <= other.end for other in kept):
            kept.append(glitch)
    return kept
