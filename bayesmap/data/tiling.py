"""How the data of a network are divided into segments and frequency bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesmap.data.whitening import FILTER_CYCLES, filter_length
from bayesmap.errors import InputError
from bayesmap.instrument.constants import YEAR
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


def segments_to_join(seglen: float, fmin: float, unbroken: float) -> int:
    """How many segments of `seglen` [s] to join, so that a network's series from `fmin` [Hz] hardly leak.

    Whitening flattens each detector's power, but not their cross-spectra, which a segment of length T smooths over
    1/T. That moves them by 8% in an hour, and by 0.5% in 5e4 s. A run of `unbroken` [s] keeps at least 16 segments.
    """
    return max(1, min(int(np.ceil(min(5e4, 50 / fmin) / seglen - 1e-9)), int(unbroken / (16 * seglen))))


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


def never_on(detector: Detector, start: float) -> InputError:
    """The error for a `detector` that takes no useful data in a period that begins at `start` [s]."""
    later = 1e4 * np.round(start / 1e4 + np.arange(1.1 * YEAR / 1e4))
    switched_on = later[1:][np.diff(detector.orbit.observes(later).astype(int)) > 0]
    return InputError(
        f"{detector.name} is off throughout, or on for less than a segment. It is next switched on at "
        f"t = {switched_on[0]:.6g} s. Set tstart to that, raise duration or lower seglen"
    )


def refuse_unknown_orbit(detector: Detector, start: float, duration: float) -> None:
    """Raise an error unless the orbit is known for `duration` [s] from `start` [s]."""
    first, last = detector.orbit.known
    if start < first - 1 or start + duration > last + 1:
        raise InputError(
            f"the orbit is known from t = {first:.12g} to {last:.12g} s, but the data last from {start:.12g} to "
            f"{start + duration:.12g} s. Give an orbit on the data's clock, or change tstart or duration"
        )


def _observing(network: Network, times: np.ndarray, reach: float) -> np.ndarray:
    """Whether each orbit lets its detector observe from `reach` [s] before the `times` to as long after them."""
    moments = times + reach * np.linspace(-1, 1, 2 + int(50 * reach / YEAR))[:, None]
    on = np.transpose([np.all([d.orbit.observes(each) for each in moments], axis=0) for d in network.detectors])
    for detector in (network.detectors[k] for k in np.flatnonzero(~on.any(axis=0))):
        raise never_on(detector, times[0] - reach)
    return on


def _too_broken(detector: Detector, longest: float, needed: float) -> InputError:
    return InputError(
        f"the longest unbroken data of {detector.name} last {longest:.3g} s, and hold no segment "
        f"with the margins of its filter, {needed:.3g} s in all. Lower seglen or raise fmin"
    )


def _covered(network: Network, times: np.ndarray, reach: np.ndarray, stretches: Sequence[np.ndarray]) -> np.ndarray:
    """Whether one of each detector's `stretches` holds everything within the `reach` [s] of each of the `times`."""
    on = np.empty((len(times), len(stretches)), bool)
    for k, (detector, (starts, ends)) in enumerate(zip(network.detectors, map(np.transpose, stretches), strict=True)):
        latest = np.searchsorted(starts, times - reach, "right") - 1
        on[:, k] = (latest >= 0) & (times + reach <= ends[latest])
        if not on[:, k].any():
            raise _too_broken(detector, np.max(ends - starts), 2 * reach.min())
    return on


def _shared_out(runs: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The first sample and the size of segments, of up to `length`, that share each of the `runs` (run, 2) equally."""
    counts = -(-(sizes := np.diff(runs)[:, 0]) // length)
    filled, within = np.repeat(sizes // counts, counts), np.concatenate([np.arange(count) for count in counts])
    return np.repeat(runs[:, 0], counts) + filled * within, filled


def _usable(detector: Detector, runs: np.ndarray, margin: int, least: float, fs: float) -> np.ndarray:
    """The `runs` (run, 2) of samples without the filter's `margin`, as far as the `least` number is left."""
    if not (enough := np.diff(runs)[:, 0] - 2 * margin >= least).any():
        raise _too_broken(detector, np.diff(runs).max() / fs, (least + 2 * margin) / fs)
    return runs[enough] + [margin, -margin]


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
    equally. Any others share the whole period, and a detector is off in those that touch one of its gaps.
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
    first, length, runs = network.detectors[0], round(seglen * fs), np.array([[0, round(duration * fs)]])
    if stretches and len(stretches) == 1 and not first.orbit.spin_rate:
        runs = np.rint((stretches[0] - start) * fs).astype(int) + np.array([0, 1])
    unbroken = np.average(np.diff(runs), weights=np.diff(runs)) / fs  # the run in which a typical sample lies
    margin = filter_length(duration, fs, seglen, fmin, unbroken) // 2
    least = min(length / 2, 2 * fs / fmin)
    runs = _usable(first, runs, margin, least, fs)
    if len(runs) > 1:  # or short runs would be mostly padding
        length = min(length, int(max(2 * least, np.average(np.diff(runs), weights=np.diff(runs)))))
    freqs = _bins(network, np.fft.rfftfreq(length, 1 / fs)[: (length + 1) // 2], fmin, fmax)  # the Nyquist bin is real
    firsts, filled = _shared_out(runs, length)
    times, reach = start + (firsts + (filled - 1) / 2) / fs, (margin + filled / 2 - 1) / fs
    on = _observing(network, times, reach[0]) if stretches is None else _covered(network, times, reach, stretches)
    used = on.any(axis=1)
    return Tiling(network, times[used], on[used], freqs, length / fs, filled[used] / fs, margin / fs)


def ideal_tiling(network: Network, start: float, duration: float, seglen: float, fmin: float, fmax: float) -> Tiling:
    """The tiling of spectra that are drawn directly: whole segments of `seglen` [s], with nothing lost to a filter."""
    _check_band(duration, seglen, fmin, fmax)
    if network.flexes:
        raise InputError("maps and forecasts need equal arms. Remove orbits, and set lisa_config = orbiting")
    freqs = _bins(network, np.arange(1, int(fmax * seglen) + 2) / seglen, fmin, fmax)
    times = start + (np.arange(int(duration / seglen + 1e-9)) + 0.5) * seglen
    used = (on := _observing(network, times, seglen / 2)).any(axis=1)
    return Tiling(network, times[used], on[used], freqs, seglen, np.full(used.sum(), seglen))
