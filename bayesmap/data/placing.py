"""Where segments lie among the gaps of the data. Places and sizes are in samples, from the start of the period."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesmap.errors import InputError
from bayesmap.instrument.constants import YEAR
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.network import Network

_SHORTEST = 0.4  # the least share of their length to which gaps may shorten the segments of a network


class Places(NamedTuple):
    """Segments."""

    firsts: np.ndarray  # (segment,)
    sizes: np.ndarray  # (segment,)

    def within(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """Whether each lies in one of the `runs` (run, 2) of each detector, to half a sample: (segment, detector)."""
        latest = [np.searchsorted(own[:, 0], self.firsts + 0.5, "right") for own in runs]
        ends = [np.append(-np.inf, own[:, 1])[index] for own, index in zip(runs, latest, strict=True)]
        return np.transpose(self.firsts + self.sizes - 0.5 <= np.array(ends))


def never_on(detector: Detector, start: float) -> InputError:
    """The error for a `detector` that takes no useful data in a period that begins at `start` [s]."""
    later = 1e4 * np.round(start / 1e4 + np.arange(1.1 * YEAR / 1e4))
    switched_on = later[1:][np.diff(detector.orbit.observes(later).astype(int)) > 0]
    return InputError(
        f"{detector.name} is off throughout, or on for less than a segment. It is next switched on at "
        f"t = {switched_on[0]:.6g} s. Set tstart to that, raise duration or lower seglen"
    )


def observing_throughout(network: Network, times: np.ndarray, reach: float) -> np.ndarray:
    """Whether each orbit lets its detector observe from `reach` [s] before the `times` to as long after them."""
    moments = times + reach * np.linspace(-1, 1, 2 + int(50 * reach / YEAR))[:, None]
    on = np.transpose([np.all([d.orbit.observes(each) for each in moments], axis=0) for d in network.detectors])
    for detector in (network.detectors[k] for k in np.flatnonzero(~on.any(axis=0))):
        raise never_on(detector, times[0] - reach)
    return on


def typical_size(runs: np.ndarray) -> float:
    """The mean size, over all their samples, of the one among the `runs` (run, 2) in which a sample lies."""
    return float(np.average(np.diff(runs), weights=np.diff(runs)))


def shared_out(runs: np.ndarray, length: int) -> Places:
    """Segments of up to `length` that share each of the `runs` (run, 2) equally."""
    counts = -(-(sizes := np.diff(runs)[:, 0]) // length)
    return _in_a_row(runs[:, 0], counts, sizes // counts)


def _in_a_row(starts: np.ndarray, counts: np.ndarray, sizes: np.ndarray) -> Places:
    within, sizes = np.concatenate([np.arange(count) for count in counts]), np.repeat(sizes, counts)
    return Places(np.repeat(starts, counts) + sizes * within, sizes)


def of_one_size(whole: np.ndarray, runs: Sequence[np.ndarray], length: int) -> Places:
    """Segments of one size, up to `length`, for detectors with these `runs` (run, 2) in the `whole` period (1, 2).

    They share that period, unless they hold clearly more if they begin anew wherever a run begins or ends.
    """
    even, edges = shared_out(whole, length), np.unique(np.rint(np.concatenate(runs)).astype(int))
    detectors = Places(edges[:-1], np.diff(edges)).within(runs).sum(axis=1)
    sizes = np.unique(np.linspace(_SHORTEST * length, length, 120).astype(int))
    held = np.array([detectors @ (np.diff(edges) // size) * size for size in sizes])
    size = sizes[held >= 0.98 * held.max()][-1]
    if held.max() <= 1.05 * even.within(runs).sum() * even.sizes[0]:
        return even
    return _in_a_row(edges[:-1], np.diff(edges) // size, np.full(len(detectors), size))
