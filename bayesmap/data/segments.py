"""Spectra of consecutive stretches of a series, as independent complex Gaussian numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from bayesmap.data.balancing import recombined
from bayesmap.data.series import TimeSeries
from bayesmap.data.tiling import Tiling, plan_tiling
from bayesmap.data.whitening import Whitener, design_frequencies
from bayesmap.errors import InputError
from bayesmap.instrument.network import Network, channels
from bayesmap.instrument.response import phasor
from bayesmap.instrument.tdi import spun
from bayesmap.parallel import in_parallel

_SAMPLES_AT_ONCE = 1 << 19


@dataclass(frozen=True, eq=False)
class Segments:
    """Fourier amplitudes `spectra` (time, freq, channel) [Hz^-1/2], whose mean d d† is the one-sided covariance.

    The channels are those of the tiling's network, and zero where their detector is off.
    """

    tiling: Tiling
    spectra: np.ndarray


def _nominal_spectra(series: TimeSeries, taps: int) -> tuple[np.ndarray, np.ndarray]:
    """The detector's noise as a smooth envelope and the depth of its nulls, each (channel, freq), for `Whitener`."""
    detector, freqs = series.detector, design_frequencies(taps) * series.fs
    knots = np.geomspace(freqs[0], freqs[-1], 2000)
    noise = np.einsum("fcc->cf", detector.noise_covariance(knots, series.tdi)).real
    log_envelopes = np.log(noise / series.tdi.null_depth(detector.arm_phase(knots)))
    envelopes = np.exp([np.interp(np.log(freqs), np.log(knots), values) for values in log_envelopes])
    return envelopes, series.tdi.null_depth(detector.arm_phase(freqs))


def _gains(whitener: Whitener, bins: np.ndarray, length: int, filled: np.ndarray) -> np.ndarray:
    """`Whitener.response` for each segment, (time, freq). Those within 10% in size can share it."""
    _, first, which = np.unique(np.rint(10 * np.log(filled)), return_index=True, return_inverse=True)
    return np.array([whitener.response(bins, length, size) for size in filled[first]])[which]


def _spectra(series: TimeSeries, tiling: Tiling, rows: np.ndarray) -> np.ndarray:
    """The amplitudes (time, freq, channel) of one detector's A, E and T, in the segments that `rows` (time,) marks."""
    fs, rate = series.fs, series.detector.orbit.spin_rate
    length, margin = round(tiling.seglen * fs), round(tiling.margin * fs)
    filled, taps = np.rint(tiling.spans[rows] * fs).astype(int), 2 * margin + 1
    whiteners = [
        Whitener.design([channel[first:end] for first, end in series.runs], taps, *nominal)
        for channel, *nominal in zip(series.values, *_nominal_spectra(series, taps), strict=True)
    ]
    if rate:  # A and E are about to be mixed, so they need one filter
        whiteners[1] = whiteners[0]

    exact = (tiling.times[rows] - series.start) * fs - (filled - 1) / 2 - margin
    firsts = np.clip(np.rint(exact), 0, series.values.shape[1] - 2 * margin - filled).astype(int)
    bins = np.rint(tiling.freqs * tiling.seglen).astype(int)

    def transformed(own: np.ndarray) -> np.ndarray:
        """Of a few segments, whose samples are filtered together."""
        starts, sizes, white = firsts[own], filled[own], np.zeros((3, len(own), filled[own].max()))
        near = np.nan_to_num(series.values[:, starts[0] : starts[-1] + sizes[-1] + 2 * margin])
        for whitener, channel, segments in zip(whiteners, near, white, strict=True):
            filtered = whitener(channel)
            for segment, first, size in zip(segments, starts - starts[0], sizes, strict=True):
                segment[:size] = filtered[first : first + size]
        if rate:
            white = spun(white, -rate * (series.start + (starts[:, None] + margin + np.arange(sizes.max())) / fs))
        return np.moveaxis(fft.rfft(white, length)[..., bins], 0, -1)

    batches = np.split(np.arange(len(firsts)), 1 + np.flatnonzero(np.diff(firsts // max(_SAMPLES_AT_ONCE, 15 * taps))))
    spectra = np.concatenate(list(in_parallel(transformed, batches)))
    spectra /= np.stack([_gains(whitener, bins, length, filled) for whitener in whiteners], axis=-1)
    # Detectors that sample at other instants must still count the phase from the same one: the segment's middle.
    phases = np.outer(exact - firsts + (filled - 1) / 2, 2 * np.pi * tiling.freqs / fs)
    return spectra * phasor(phases, np.sqrt(2 / (fs * filled))[:, None])[..., None]


def tiling_of(series: Sequence[TimeSeries], seglen: float, fmin: float, fmax: float) -> Tiling:
    """The tiling for all data of one or more detectors, which must overlap in time, at the lowest of their rates."""
    network = Network.of([each.detector for each in series], [each.tdi for each in series])
    start, fs = min(each.start for each in series), min(each.fs for each in series)
    duration = max(each.start + each.duration for each in series) - start
    stretches = [each.stretches for each in series]
    for each in series:
        samples = round(seglen * fs) * each.fs / fs
        if abs(samples - round(samples)) > 1e-3:
            rates = ", ".join(f"{each.detector.name} {1 / each.fs:g} s" for each in series)
            raise InputError(f"seglen = {seglen:g} s must be a multiple of every sampling step ({rates}). Change it")

    def refuse_apart(together: np.ndarray) -> None:
        for each, others in zip(series, together.sum(axis=1) - 1, strict=True):
            if len(series) > 1 and not others:
                spans = "; ".join(
                    f"{s.detector.name} {s.stretches.min():.9g} to {s.stretches.max():.9g} s" for s in series
                )
                raise InputError(
                    f"the data of {each.detector.name} overlap in time with no other detector's, for a whole segment "
                    f"({spans}). Give files of the same period, whose times count from one epoch"
                )

    firsts, lasts = np.transpose([(own.min(), own.max()) for own in stretches])
    refuse_apart(np.maximum.outer(firsts, firsts) <= np.minimum.outer(lasts, lasts))
    tiling = plan_tiling(network, start, duration, fs, seglen, fmin, fmax, stretches)
    refuse_apart(tiling.on.T @ tiling.on)
    return tiling


def cut(series: Sequence[TimeSeries], tiling: Tiling) -> Segments:
    """The spectra of each detector's `series` in a `tiling`: whitened, cut into rectangles, and recoloured."""
    spectra = np.zeros((len(tiling.times), len(tiling.freqs), tiling.network.size), complex)
    for k, (own, tdi, rows) in enumerate(zip(series, tiling.network.tdis, tiling.on.T, strict=True)):
        spectra[rows, :, channels(k)] = _spectra(recombined(own, tdi), tiling, rows)
    return Segments(tiling, spectra)


def segment(series: TimeSeries | Sequence[TimeSeries], seglen: float, fmin: float, fmax: float) -> Segments:
    """The spectra of one `series`, or of one for each detector, in segments of up to `seglen` [s].

    They reach from `fmin` to `fmax` [Hz] inclusive. For a network, mind `segments_to_join`.
    """
    series = [series] if isinstance(series, TimeSeries) else series
    return cut(series, tiling_of(series, seglen, fmin, fmax))
