"""Several detectors as one instrument, and the moments at which it is looked at."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from bayesmap.errors import InputError
from bayesmap.instrument.constants import YEAR
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.interpolation import circle_nodes, gauss_nodes
from bayesmap.instrument.tdi import AET, TDI

_PAUSE = YEAR / 12  # times further apart than this get nodes of their own


def channels(index: int) -> slice:
    """Those of one detector among the network's."""
    return slice(3 * index, 3 * index + 3)


def pairwise(values: np.ndarray, pair: tuple[int, int]) -> np.ndarray:
    """From `values` (freq, channel) of a network, v_I conj(v_J) between a `pair`, (channel, channel, freq)."""
    return values.T[channels(pair[0]), None] * values.T[channels(pair[1])].conj()


@dataclass(frozen=True)
class Network:
    """One or more `detectors`, whose channels follow each other: A, E and T, of the kinds that `tdis` state.

    Those of a detector that spins are steady, as `bayesmap.instrument.tdi.spun` defines it. Those of one that flexes
    are balanced, and it stands alone.
    """

    detectors: tuple[Detector, ...]
    tdis: tuple[TDI, ...]

    def __post_init__(self) -> None:
        if len({detector.name for detector in self.detectors}) < len(self.detectors):
            raise InputError("a detector is named twice")
        if self.flexes and len(self.detectors) > 1:
            raise InputError("only a lone detector can have unequal arms. Analyse it alone, or on its rigid orbit")

    @classmethod
    def of(cls, detectors: Sequence[Detector], tdis: TDI | Sequence[TDI] = AET) -> Self:
        """The network of `detectors`, with one kind of channels for each or for all."""
        kinds = [tdis] * len(detectors) if isinstance(tdis, TDI) else tdis
        own = (replace(kind.as_aet(), balanced=d.orbit.flexes) for d, kind in zip(detectors, kinds, strict=True))
        return cls(tuple(detectors), tuple(own))

    def __iter__(self) -> Iterator[tuple[Detector, TDI]]:
        return zip(self.detectors, self.tdis, strict=True)

    @property
    def flexes(self) -> bool:
        """Whether any arms differ."""
        return any(detector.orbit.flexes for detector in self.detectors)

    @property
    def size(self) -> int:
        """The number of channels."""
        return 3 * len(self.detectors)

    @property
    def pairs(self) -> dict[str, tuple[int, int]]:
        """The indices of each two detectors, under their names in alphabetical order, as in ``lisa+taiji``."""
        pairs = combinations(range(len(self.detectors)), 2)
        return dict(sorted(("+".join(sorted(self.detectors[k].name for k in pair)), pair) for pair in pairs))

    def noise_covariance(self, freqs: np.ndarray) -> np.ndarray:
        """The nominal noise [1/Hz], (freq, channel, channel), which is independent between detectors."""
        covariance = np.zeros((len(freqs), self.size, self.size), complex)
        for k, (detector, tdi) in enumerate(self):
            covariance[:, channels(k), channels(k)] = detector.noise_covariance(freqs, tdi)
        return covariance

    def noise_spectra(self, freqs: np.ndarray) -> np.ndarray:
        """The diagonal of `noise_covariance`, (freq, channel)."""
        return np.einsum("fcc->fc", self.noise_covariance(freqs)).real

    def gains(self, freqs: np.ndarray) -> np.ndarray:
        """`TDI.gains`, (freq, channel)."""
        return np.concatenate([tdi.gains(detector.arm_phase(freqs)) for detector, tdi in self], axis=1)


def folded(detectors: Sequence[Detector], times: np.ndarray) -> np.ndarray:
    """Times [s], within a year from the first, at which the `detectors` stand as at `times`, but for their spins."""
    orbits = [detector.orbit for detector in detectors]
    if all(orbit.period == np.inf for orbit in orbits) or (len(set(orbits)) == 1 and orbits[0].spin_rate):
        return np.full(len(times), times[0])
    return orbits[0].fold(times) if len(orbits) == 1 else times[0] + (times - times[0]) % YEAR


def stretches(times: np.ndarray) -> list[np.ndarray]:
    """The indices of `times` [s], in groups that long pauses separate."""
    order = np.argsort(times, kind="stable")
    return [np.sort(group) for group in np.split(order, 1 + np.flatnonzero(np.diff(times[order]) > _PAUSE))]


@dataclass(frozen=True, eq=False)
class Epochs:
    """Moments of a network. Spins run on clocks of their own, so that a few nodes can stand for all combinations."""

    times: np.ndarray  # (time,) [s]
    clocks: np.ndarray  # (time, detector) [s]: the times that set the spins
    on: np.ndarray  # (time, detector): which detectors take data

    @classmethod
    def at(cls, times: np.ndarray, on: np.ndarray) -> Self:
        """Real `times` [s], (time,), at which the detectors are `on` (time, detector)."""
        return cls(times, np.broadcast_to(times[:, None], on.shape), on)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: np.ndarray | slice) -> "Epochs":
        return Epochs(self.times[rows], self.clocks[rows], self.on[rows])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """All `parts` in a row."""
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("times", "clocks", "on")))


def with_spin_nodes(
    nodes: Epochs, weights: np.ndarray, clocks: np.ndarray, column: int, rate: float, harmonics: int
) -> tuple[Epochs, np.ndarray]:
    """Each of the `nodes` at enough spins of one detector for so many `harmonics` of a third of its turn.

    The `weights` (node, ...) interpolate to moments with the `clocks` (...) of that detector, and so do the new ones.
    """
    angles, around = circle_nodes(3 * rate * clocks, harmonics)
    nodes = nodes[np.repeat(np.arange(len(nodes)), len(angles))]
    nodes.clocks[:, column] = np.resize(angles, len(nodes)) / (3 * rate)
    return nodes, (weights[:, None] * around).reshape(len(nodes), *clocks.shape)


@dataclass(frozen=True, eq=False)
class Quadrature:
    """`nodes` that stand for many moments, and the functions that interpolate from them."""

    nodes: Epochs
    stretches: list[tuple[np.ndarray, np.ndarray | None]]  # moments, and functions (node, moment) unless they are nodes

    def project(self, values: np.ndarray) -> np.ndarray:
        """The sums (..., node, column) of `values` (..., moment, column) times each node's function."""
        parts = [values[..., rows, :] if own is None else own @ values[..., rows, :] for rows, own in self.stretches]
        return np.concatenate(parts, axis=-2)


def gauss_epochs(
    detectors: Sequence[Detector], epochs: Epochs, shares: np.ndarray, least: float, yearly: float, harmonics: int
) -> Quadrature:
    """Gaussian quadrature for a sum over `epochs` with these `shares` (time,). Its weights are positive.

    Each stretch with the same detectors gets the `least` number of nodes, and `yearly` more for a year of its length.
    Each node is repeated for so many `harmonics` of any spin.
    """
    slow, parts, functions = folded(detectors, epochs.times), [], []
    patterns, which = np.unique(epochs.on, axis=0, return_inverse=True)
    for index, on in enumerate(patterns):
        alike = np.flatnonzero(which == index)
        for rows in (alike[stretch] for stretch in stretches(slow[alike])):
            times, weights = gauss_nodes(slow[rows], int(least + yearly * np.ptp(slow[rows]) / YEAR), shares[rows])
            nodes = Epochs.at(times, np.tile(on, (len(times), 1)))
            for k, rate in enumerate(detector.orbit.spin_rate for detector in detectors):
                if rate and on[k] and harmonics and weights is not None:
                    nodes, weights = with_spin_nodes(nodes, weights, epochs.clocks[rows, k], k, rate, harmonics)
            if weights is None or len(nodes) >= len(rows) or (weights @ shares[rows]).min() <= 0:
                nodes, weights = epochs[rows], None
            parts.append(nodes)
            functions.append((rows, weights))
    return Quadrature(Epochs.joined(parts), functions)
