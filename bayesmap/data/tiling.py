"""How the data of a network are divided into segments and frequency bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesmap.data.placing import observing_throughout, of_one_size, shared_out, typical_size
from bayesmap.data.whitening import FILTER_CYCLES, filter_length
from bayesmap.errors import InputError
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.grid import Grid
from bayesmap.instrument.interpolation import gauss_nodes
from bayesmap.instrument.network import Epochs, Network
from bayesmap.instrument.tdi import EQUAL_ARMS

NULL_DEPTH = 0.02
"""Frequencies so near a TDI null that less than this share of the power is left are not analysed."""


@dataclass(frozen=True, eq=False)
class Tiling:
    """Segments that hold `spans` [s] of data, and are padded with zeros to `seglen` [s]."""

    network: Network
    times: np.ndarray  # (time,), the middle of each segment [s]
    on: np.ndarray  # (time, detector): who has data there. Someone always has
    freqs: np.ndarray  # (freq,) [Hz]
    seglen: float
    spans: np.ndarray  # (time,). They differ only around the gaps of a lone detector that does not spin
    margin: float = 0.0  # the data [s] that the whitening filter uses up on each side

    @property
    def span(self) -> float:
        """That of all segments [s] or, where they differ, its root mean square over the data."""
        return float(np.sqrt(np.average(self.spans**2, weights=self.spans)) if np.ptp(self.spans) else self.spans[0])

    @property
    def weights(self) -> np.ndarray:
        """The independent measurements that one bin of each segment is worth, (time,): 1 at most."""
        return self.spans / self.seglen

    @property
    def weight(self) -> float:
        """The same for a segment of `span`."""
        return self.span / self.seglen

    @property
    def grid(self) -> Grid:
        """All segments and frequency bins."""
        spans = self.spans if np.ptp(self.spans) else None
        return Grid(self.network, Epochs.at(self.times, self.on), self.freqs, self.span, spans=spans)

    def few_nodes(self, times: int = 24, freqs: int = 100) -> tuple[Grid, np.ndarray]:
        """A grid of about so many `times` and `freqs`, and weights (time, freq) that stand for a sum over all data."""
        (grid, in_time), (log_freqs, polynomials) = self.grid.few_times(times), gauss_nodes(np.log(self.freqs), freqs)
        in_freq = np.ones(len(log_freqs)) if polynomials is None else polynomials.sum(axis=1)
        return replace(grid, freqs=np.exp(log_freqs)), self.weight * np.outer(in_time, in_freq)


def segments_to_join(seglen: float, fmin: float, duration: float) -> int:
    """How many segments of `seglen` [s] to join, so that a network's series from `fmin` [Hz] hardly leak.

    Whitening flattens each detector's power, but not their cross-spectra, which a segment of length T smooths over
    1/T. That moves them by 8% in an hour, and by 0.5% in 5e4 s. A `duration` [s] keeps at least 16 segments.
    """
    return max(1, min(int(np.ceil(min(5e4, 50 / fmin) / seglen - 1e-9)), int(duration / (16 * seglen))))


def _check_band(duration: float, seglen: float, fmin: float, fmax: float) -> None:
    if fmin >= fmax:
        raise InputError(f"fmin = {fmin:g} Hz is not below fmax = {fmax:g} Hz. Lower fmin or raise fmax")
    if duration < seglen * (1 - 1e-9):
        raise InputError(
            f"duration = {duration:g} s is shorter than one segment, seglen = {seglen:g} s. "
            "Raise duration or lower seglen"
        )


def _bins(network: Network, freqs: np.ndarray, fmin: float, fmax: float) -> np.ndarray:
    """Those of the `freqs` [Hz] that lie in the band, and away from the TDI nulls of all detectors."""
    freqs = freqs[(freqs >= fmin * (1 - 1e-9)) & (freqs <= fmax * (1 + 1e-9))]
    for detector, tdi in network:
        arms = detector.arms(detector.orbit.survey()) if detector.orbit.flexes else EQUAL_ARMS
        for arm in np.unique(np.linspace(arms.min(), arms.max(), 9)):  # the nulls move with them
            freqs = freqs[tdi.null_depth(arm * detector.arm_phase(freqs)).min(axis=0) > NULL_DEPTH]
    if not freqs.size:
        raise InputError(
            f"no frequency bin from fmin = {fmin:g} to fmax = {fmax:g} Hz lies away from the TDI nulls. "
            "Widen the band or raise seglen"
        )
    return freqs


def refuse_unknown_orbit(detector: Detector, start: float, duration: float) -> None:
    """Raise an error unless the orbit is known for `duration` [s] from `start` [s]."""
    first, last = detector.orbit.known
    if start < first - 1 or start + duration > last + 1:
        raise InputError(
            f"the orbit is known from t = {first:.12g} to {last:.12g} s, but the data last from {start:.12g} to "
            f"{start + duration:.12g} s. Give an orbit on the data's clock, or change tstart or duration"
        )


def plan_tiling(
    network: Network,
    start: float,
    duration: float,
    fs: float,
    seglen: float,
    fmin: float,
    fmax: float,
    stretches: Sequence[np.ndarray] | None = None,
) -> Tiling:
    """The tiling of `duration` [s] of data from `start` [s], sampled at `fs` [Hz], for `fmin` to `fmax` [Hz].

    Each detector has data in its `stretches` (stretch, 2), from a first to a last time [s], or else whenever its orbit
    lets it observe. The segments of a lone detector that does not spin share the usable samples of each stretch
    equally. Any others have one size, since the response of a baseline or a spin depends on it.
    """
    if fmin < fmax > fs / 2 * (1 + 1e-9):
        raise InputError(f"fmax = {fmax:g} Hz is above the Nyquist frequency, {fs / 2:g} Hz. Lower fmax or raise fs")
    _check_band(duration, seglen, fmin, fmax)
    for detector in network.detectors:
        refuse_unknown_orbit(detector, start, duration)
    if fmin * seglen < 1 - 1e-9:
        raise InputError(f"fmin = {fmin:g} Hz is below 1/seglen = {1 / seglen:g} Hz. Raise fmin or seglen")
    if fmin * duration < 2 * FILTER_CYCLES:
        raise InputError(
            f"duration = {duration:g} s holds fewer than {2 * FILTER_CYCLES} periods of fmin = {fmin:g} Hz. "
            "Raise duration or fmin"
        )
    length, whole = round(seglen * fs), np.array([[0, round(duration * fs)]])
    runs = [(own - start) * fs + [0, 1] for own in stretches] if stretches else [whole] * len(network.detectors)
    margin = filter_length(duration, fs, seglen, fmin, min(map(typical_size, runs)) / fs) // 2
    lone, inwards = len(runs) == 1 and not network.detectors[0].orbit.spin_rate, np.array([margin, -margin])
    least = min(length / 2, 2 * fs / fmin)
    usable = [own[np.diff(own)[:, 0] >= least + 2 * margin] + inwards for own in runs]
    if lone and len(usable[0]) > 1:  # or short runs would be mostly padding
        length = min(length, int(max(2 * least, typical_size(usable[0]))))
    if lone and len(usable[0]):
        places = shared_out(np.rint(usable[0]).astype(int), length)
    else:
        places = of_one_size(whole + inwards, usable, length) if all(map(len, usable)) else shared_out(whole, length)

    freqs = _bins(network, np.fft.rfftfreq(length, 1 / fs)[: (length + 1) // 2], fmin, fmax)  # the Nyquist bin is real
    times, spans = start + (places.firsts + (places.sizes - 1) / 2) / fs, places.sizes / fs
    reach = (margin - 1) / fs + spans[0] / 2
    on = places.within(usable) if stretches else observing_throughout(network, times, reach)
    for k in sorted(np.flatnonzero(~on.any(axis=0)), key=lambda k: len(usable[k])):
        raise InputError(
            f"the longest unbroken data of {network.detectors[k].name} last {np.diff(runs[k]).max() / fs:.3g} s, and "
            f"hold no segment of up to {length / fs:.3g} s beside the {2 * margin / fs:.3g} s that its filter needs. "
            "Raise fmin, which shortens both the filter and the least segment" + ", or lower seglen" * (not lone)
        )
    used = on.any(axis=1)
    return Tiling(network, times[used], on[used], freqs, length / fs, spans[used], margin / fs)


def ideal_tiling(network: Network, start: float, duration: float, seglen: float, fmin: float, fmax: float) -> Tiling:
    """The tiling of spectra that are drawn directly: whole segments of `seglen` [s], with nothing lost to a filter."""
    _check_band(duration, seglen, fmin, fmax)
    if network.flexes:
        raise InputError("maps and forecasts need equal arms. Remove orbits, and set lisa_config = orbiting")
    freqs = _bins(network, np.arange(1, int(fmax * seglen) + 2) / seglen, fmin, fmax)
    times = start + (np.arange(int(duration / seglen + 1e-9)) + 0.5) * seglen
    used = (on := observing_throughout(network, times, seglen / 2)).any(axis=1)
    return Tiling(network, times[used], on[used], freqs, seglen, np.full(used.sum(), seglen))
