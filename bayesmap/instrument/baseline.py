"""The correlation of two detectors: γ is a smooth *envelope*, the product of their antenna patterns, times a *fringe*.

The fringe is the plane wave exp(ik n·b) along the baseline b. Both factors are band-limited in time and frequency, so
a `Patch` of the data needs them at a few nodes only.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from bayesmap.errors import InputError
from bayesmap.instrument.constants import SPEED_OF_LIGHT, YEAR
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.interpolation import chebyshev_nodes, wave_degree
from bayesmap.instrument.network import Epochs, folded, stretches, with_spin_nodes
from bayesmap.instrument.response import antenna_patterns, phasor
from bayesmap.instrument.tdi import bare_mixing, spun
from bayesmap.parallel import slices

_BAND_PHASE, _PANEL_PHASE = 37, 60  # [rad] from the middle of a patch to its edge, at most
_ECHO = 1 + 3**-0.5  # the longest delay in a pattern, in arms: half a round trip, and a spoke
_VALUES_AT_ONCE = 4000


@dataclass(frozen=True)
class Baseline:
    """Two `detectors`, or one of them twice, whose data come in segments of `span` [s].

    It describes their steady A, E and T without the `TDI.gains`, to a relative error of about `tolerance`.
    """

    detectors: tuple[Detector, Detector]
    span: float
    tolerance: float

    def __post_init__(self) -> None:
        vectors = self.vectors(np.linspace(0, YEAR, 7))
        if max(np.ptp(np.linalg.norm(vectors, axis=1)), np.abs(vectors[:, 2]).max()) > 1:
            raise InputError("the centres of two detectors must keep their distance, within the ecliptic")

    def vectors(self, times: np.ndarray) -> np.ndarray:
        """From the second centre to the first [m], (time, xyz)."""
        return self.detectors[0].orbit.centres(times) - self.detectors[1].orbit.centres(times)

    @cached_property
    def delay(self) -> float:
        """The time that light takes along the baseline [s]."""
        return round(float(np.linalg.norm(self.vectors(np.zeros(1)))) / SPEED_OF_LIGHT, 9)

    def headings(self, times: np.ndarray) -> np.ndarray:
        """The ecliptic longitudes [rad] of the baseline, (time,), or zeros if it has no length."""
        x, y, _ = self.vectors(times).T
        return np.arctan2(y, x) * (self.delay > 0)

    @property
    def _arms(self) -> float:
        """The light time [s] of one arm of each detector together."""
        return sum(detector.arm_length for detector in self.detectors) / SPEED_OF_LIGHT

    def envelope_degree(self, fmax: float) -> int:
        """The envelope's band limit on the sky: a polynomial of degree 4, times waves across two spokes."""
        return 3 + max(2, wave_degree(2 * np.pi * fmax * self._arms / np.sqrt(3), self.tolerance))

    def degree(self, fmax: float) -> int:
        """The highest multipole of the sky that γ sees, up to `fmax` [Hz]."""
        return self.envelope_degree(fmax) + wave_degree(2 * np.pi * fmax * self.delay, self.tolerance) - 1

    def fringes(self, cosines: np.ndarray, freqs: np.ndarray) -> np.ndarray:
        """The fringe (..., freq) of sources with the `cosines` (...) to the baseline.

        A wave that reaches one detector τ before the other lies in both of their segments for the share 1 - τ / span.
        """
        lags = self.delay * cosines[..., None]
        shared = np.maximum(0, 1 - np.abs(lags) / self.span) if self.span else 1
        return phasor(2 * np.pi * lags * freqs, shared)

    def patterns(
        self, nodes: Epochs, freqs: np.ndarray, directions: np.ndarray, axes: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """F of the first detector, and conj(F) / 2 of the second, (channel, polarisation, node, freq, direction).

        The `directions` (direction, xyz) are ecliptic, or in the `axes` (node, xyz, 3).
        """
        for k, detector in enumerate(self.detectors):
            rate = detector.orbit.spin_rate
            clock = nodes.clocks[:, k] if rate else nodes.times
            spokes = detector.orbit.spokes(clock) @ (np.eye(3) if axes is None else axes)
            spokes, first, which = np.unique(spokes, axis=0, return_index=True, return_inverse=True)
            few, to_freqs = self._nodes_for(freqs, _ECHO * detector.arm_length / SPEED_OF_LIGHT)
            mixing = bare_mixing(detector.arm_phase(few))
            patterns = np.empty((3, 2, len(spokes), len(freqs), len(directions)), complex)
            step = 1 + _VALUES_AT_ONCE // (len(few) * len(directions))
            for own in slices(len(spokes), step):
                part = antenna_patterns(mixing, spokes[own], few, directions).transpose(2, 3, 0, 1, 4)
                part = spun(part, -rate * clock[first[own], None, None]) if rate else part
                np.matmul(to_freqs.T, (part.conj() / 2 if k else part).view(float), out=patterns[:, :, own].view(float))
            yield patterns.take(which, axis=2)

    def _nodes_for(self, freqs: np.ndarray, longest: float) -> tuple[np.ndarray, np.ndarray]:
        """Nodes [Hz] for a sum of delays up to ±`longest` [s], and the matrix (node, freq) that interpolates."""
        count = wave_degree(np.pi * np.ptp(freqs) * longest, self.tolerance) + 1
        return (freqs, np.eye(len(freqs))) if len(freqs) <= count else chebyshev_nodes(freqs, count)

    def frequency_nodes(self, freqs: np.ndarray, fringed: bool) -> tuple[np.ndarray, np.ndarray]:
        """Nodes [Hz] for the envelope or, if `fringed`, for γ, and the matrix (node, freq) that interpolates."""
        return self._nodes_for(freqs, _ECHO * self._arms + fringed * self.delay)

    def _spins(self, fmax: float) -> Iterator[tuple[int, float, int]]:
        """For each detector that spins: its index, its rate [rad/s], and its harmonics of a third of a turn."""
        copies = self.detectors.count(self.detectors[0])
        for k, detector in enumerate(self.detectors[: 3 - copies]):
            if rate := detector.orbit.spin_rate:
                # Each power of the phase across a spoke adds one harmonic of the whole turn to a pattern's two.
                phase = copies * float(detector.arm_phase(np.asarray(fmax))) / np.sqrt(3)
                power = wave_degree(phase, self.tolerance) - 1
                yield k, rate, min(power, (power + 4 * copies) // 3)

    def _yearly_phase(self, duration: float, fmax: float, degree: float) -> float:
        """How far [rad] the response to skies up to `degree` turns in half of `duration` [s], spins apart."""
        # The sky and the fringe turn against each other. The envelope's highest multipoles are too weak to count fully.
        harmonics = min(degree, 2 * np.pi * fmax * self.delay + 2) + (2 + self.envelope_degree(fmax)) / 2 + 2
        return np.pi * duration / YEAR * harmonics

    def time_nodes(self, epochs: Epochs, fmax: float, degree: float) -> tuple[Epochs, np.ndarray]:
        """Nodes for the response to skies up to `degree`, and the matrix (node, time) to its mean in each segment.

        The `epochs` are one of the `panels`.
        """
        slow, spins = epochs.times, list(self._spins(fmax))
        moving = bool(np.ptp(folded(self.detectors, np.array([0.0, 1.0]))))
        terms = [wave_degree(moving * self._yearly_phase(self.span, fmax, degree), self.tolerance)]
        for k, rate, harmonics in spins:
            ripple = min(1.0, float(self.detectors[k].arm_phase(np.asarray(fmax))) / 3)  # each harmonic over the last
            terms += [
                wave_degree(1.5 * h * rate * self.span, self.tolerance / ripple**h) for h in range(1, harmonics + 1)
            ]
        offsets, shares = legendre.leggauss((max(terms) + 1) // 2)
        offsets, shares = offsets[:, None] * self.span / 2, shares / 2

        times = slow + moving * offsets
        count = wave_degree(self._yearly_phase(np.ptp(times), fmax, degree), self.tolerance) + 1 if np.ptp(times) else 1
        if count * np.prod([2 * harmonics + 1 for *_, harmonics in spins]) >= times.size:
            clocks = (epochs.clocks + offsets[..., None]).reshape(-1, 2)
            nodes = Epochs(times.ravel(), clocks, np.ones(clocks.shape, bool))  # the moments themselves are fewer
            return nodes, np.kron(shares[:, None], np.eye(len(slow)))
        node_times, weights = chebyshev_nodes(times, count)
        nodes = Epochs.at(node_times, np.ones((len(node_times), 2), bool))
        for k, rate, harmonics in spins:
            nodes, weights = with_spin_nodes(nodes, weights, epochs.clocks[:, k] + offsets, k, rate, harmonics)
        if self.detectors[0] == self.detectors[1]:
            nodes = replace(nodes, clocks=nodes.clocks[:, [0, 0]])
        return nodes, shares @ weights

    def panels(self, epochs: Epochs, fmax: float, degree: float) -> Iterator[tuple[np.ndarray, Epochs]]:
        """Groups of the `epochs` with both detectors on, which each need few nodes: their indices, and them folded."""
        if not (shared := np.flatnonzero(epochs.on.all(axis=1))).size:
            return
        slow = folded(self.detectors, epochs.times[shared])
        widest = _PANEL_PHASE / np.sqrt(np.prod([2 * harmonics + 1 for *_, harmonics in self._spins(fmax)]))
        for stretch in stretches(slow):
            times = slow[stretch]
            count = 1 + int(self._yearly_phase(np.ptp(times), fmax, degree) / widest)
            panel = np.digitize(times, np.linspace(times.min(), times.max(), count + 1)[1:-1])
            for own in (stretch[panel == index] for index in np.unique(panel)):
                yield shared[own], replace(epochs[shared[own]], times=slow[own])

    def patches(self, epochs: Epochs, freqs: np.ndarray, degree: float) -> Iterator["Patch"]:
        """Patches that cover the `epochs` at which both detectors are on, and the rising `freqs` [Hz]."""
        # Arms count more than the fringe: they set the nodes of the envelope, which is the costly part.
        count = 1 + int(np.pi * np.ptp(freqs) * (self.delay + 4 * self._arms) / _BAND_PHASE)
        edges = np.unique([0, *np.searchsorted(freqs, np.linspace(freqs[0], freqs[-1], count + 1)[1:-1]), len(freqs)])
        for band in map(slice, edges[:-1], edges[1:]):
            fmax, in_freq = freqs[band][-1], self.frequency_nodes(freqs[band], fringed=True)
            for rows, panel in self.panels(epochs, fmax, degree):
                yield Patch(self, rows, band, *self.time_nodes(panel, fmax, degree), *in_freq)


@dataclass(frozen=True, eq=False)
class Patch:
    """Some `rows` of a baseline's times and a `band` of its frequencies, with the nodes that fix the response there."""

    baseline: Baseline
    rows: np.ndarray  # rising indices
    band: slice
    nodes: Epochs
    to_times: np.ndarray  # (node, row)
    freqs: np.ndarray  # (freq node,) [Hz]
    to_freqs: np.ndarray  # (freq node, freq of the band)
