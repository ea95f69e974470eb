"""Spectra of consecutive stretches of a series, as independent complex Gaussian numbers."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from bayesmap.data.series import TimeSeries
from bayesmap.data.whitening import FILTER_CYCLES, Whitener, design_frequencies, filter_length
from bayesmap.errors import InputError
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.tdi import TDI

NULL_DEPTH = 0.02
"""Frequencies so near a TDI null that less than this share of the power is left are not analysed."""


@dataclass(frozen=True, eq=False)
class Tiling:
    """How a series is cut up. The segments share all usable samples equally, and are padded with zeros to `length`."""

    detector: Detector
    tdi: TDI  # the A, E and T combinations of the series' channels
    times: np.ndarray  # (time,), the middle of each segment [s]
    freqs: np.ndarray  # (freq,) [Hz]
    fs: float  # [Hz]
    length: int  # samples in a Fourier transform
    filled: int  # samples of data in a segment
    taps: int  # of the whitening filter, which uses up half as many samples at each end

    @property
    def span(self) -> float:
        """The time that a segment's data cover [s]."""
        return self.filled / self.fs

    @property
    def weight(self) -> float:
        """The independent measurements that one time and frequency are worth: just under 1."""
        return self.filled / self.length


@dataclass(frozen=True, eq=False)
class Segments:
    """Fourier amplitudes `spectra` (time, freq, channel) [Hz^-1/2], whose mean d d† is the one-sided covariance."""

    tiling: Tiling
    spectra: np.ndarray


def plan_tiling(
    detector: Detector, tdi: TDI, start: float, duration: float, fs: float, seglen: float, fmin: float, fmax: float
) -> Tiling:
    """The tiling of `duration` [s] of data from `start` [s], sampled at `fs` [Hz], for `fmin` to `fmax` [Hz]."""
    if fmin >= fmax:
        raise InputError(f"fmin = {fmin:g} Hz is not below fmax = {fmax:g} Hz. Lower fmin or raise fmax")
    if fmax > fs / 2 * (1 + 1e-9):
        raise InputError(f"fmax = {fmax:g} Hz is above the Nyquist frequency, {fs / 2:g} Hz. Lower fmax or raise fs")
    if duration < seglen * (1 - 1e-9):
        raise InputError(
            f"duration = {duration:g} s is shorter than one segment, seglen = {seglen:g} s. "
            "Raise duration or lower seglen"
        )
    if fmin * seglen < 1 - 1e-9:
        raise InputError(f"fmin = {fmin:g} Hz is below 1/seglen = {1 / seglen:g} Hz. Raise fmin or seglen")
    if fmin * duration < 2 * FILTER_CYCLES:
        raise InputError(
            f"duration = {duration:g} s holds fewer than {2 * FILTER_CYCLES} periods of fmin = {fmin:g} Hz. "
            "Raise duration or fmin"
        )
    length, margin = round(seglen * fs), filter_length(duration, fs, seglen, fmin) // 2
    freqs = fft.rfftfreq(length, 1 / fs)[: (length + 1) // 2]  # the Nyquist bin is real
    freqs = freqs[(freqs >= fmin * (1 - 1e-9)) & (freqs <= fmax * (1 + 1e-9))]
    freqs = freqs[tdi.null_depth(detector.arm_phase(freqs)).min(axis=0) > NULL_DEPTH]
    if not freqs.size:
        raise InputError(
            f"no frequency bin from fmin = {fmin:g} to fmax = {fmax:g} Hz lies away from the TDI nulls. "
            "Widen the band or raise seglen"
        )
    usable = round(duration * fs) - 2 * margin
    count = -(-usable // length)
    filled = usable // count
    times = start + (margin + filled * np.arange(count) + (filled - 1) / 2) / fs
    return Tiling(detector, tdi.as_aet(), times, freqs, fs, length, filled, 2 * margin + 1)


def _nominal_spectra(tiling: Tiling) -> tuple[np.ndarray, np.ndarray]:
    """The detector's noise as a smooth envelope and the depth of its nulls, each (channel, freq), for `Whitener`."""
    detector, freqs = tiling.detector, design_frequencies(tiling.taps) * tiling.fs
    knots = np.geomspace(freqs[0], freqs[-1], 2000)
    noise = np.einsum("fcc->cf", detector.noise_covariance(knots, tiling.tdi)).real
    log_envelopes = np.log(noise / tiling.tdi.null_depth(detector.arm_phase(knots)))
    envelopes = np.exp([np.interp(np.log(freqs), np.log(knots), values) for values in log_envelopes])
    return envelopes, tiling.tdi.null_depth(detector.arm_phase(freqs))


def segment(series: TimeSeries, seglen: float, fmin: float, fmax: float) -> Segments:
    """The spectra of `series` in segments of up to `seglen` [s], from `fmin` to `fmax` [Hz] inclusive.

    The series is whitened, cut with a rectangular window, and given its colour back.
    """
    tiling = plan_tiling(series.detector, series.tdi, series.start, series.duration, series.fs, seglen, fmin, fmax)
    bins = np.rint(tiling.freqs * tiling.length / series.fs).astype(int)
    spectra = []
    for channel, *nominal in zip(series.as_aet().values, *_nominal_spectra(tiling), strict=True):
        whitener = Whitener.design(channel, tiling.taps, *nominal)
        white = whitener(channel)[: len(tiling.times) * tiling.filled].reshape(-1, tiling.filled)
        spectra.append(fft.rfft(white, tiling.length)[:, bins] / whitener.response(bins, tiling.length, tiling.filled))
    return Segments(tiling, np.stack(spectra, axis=-1) * np.sqrt(2 / (series.fs * tiling.filled)))
