"""The full-width-at-half-maximum metrics of angular resolution, SP and TP, for many maps at once.

They are defined in section II.3 of "Angular Resolution of a Bayesian Search for Anisotropic Stochastic Gravitational
Wave Backgrounds with LISA", and in ``docs/method.md``.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from bayesmap.sphere.healpix import neighbours, nside_of, pixel_directions, pixel_of

METRIC_NSIDE = 32
"""The coarsest resolution at which the metrics are taken."""


class Spots(NamedTuple):
    """The two highest separate peaks of each map, and the regions above half their heights."""

    peaks: np.ndarray  # (2, map), pixels
    regions: np.ndarray  # (2, map, pixel), boolean; the second is empty where there is no second peak
    ratio: np.ndarray  # (map,), the second peak's height over the first's, or 0


class Resolution(NamedTuple):
    """The metrics of each map."""

    sp: np.ndarray  # (map,), sky fraction of the first region
    tp: np.ndarray  # (map,), gap between the regions [rad] over the sum of their sky fractions
    second_peak: np.ndarray  # (map,), the second peak's height over the first's
    peak: np.ndarray  # (map, xyz), direction of the highest pixel
    separated: np.ndarray  # (map,), whether each true source lies in a region of its own


def _grow(maps: np.ndarray, peaks: np.ndarray, active: np.ndarray) -> np.ndarray:
    """The regions (map, pixel) joined to `peaks` (map,) by pixels above half their height, in the `active` maps."""
    count, size = maps.shape
    around = neighbours(nside_of(size))
    above = maps > maps[np.arange(count), peaks][:, None] / 2
    unvisited = above.ravel().copy()
    front = (np.arange(count) * size + peaks)[active]
    unvisited[front] = False
    while front.size:  # one ring of neighbours a step, in all maps together
        pixel = front % size
        reached = []
        for candidates in (around[pixel] + (front - pixel)[:, None]).T:
            reached.append(candidates[unvisited[candidates]])
            unvisited[reached[-1]] = False
        front = np.concatenate(reached)
    return above & ~unvisited.reshape(maps.shape)


@cache
def _joined(nside: int) -> np.ndarray:
    """Whether each pixel but the last is a neighbour of the next, (pixel - 1,), as it is along a ring."""
    around = neighbours(nside)[:-1]
    return (around == np.arange(1, len(around) + 1)[:, None]).any(axis=1)


def _local_maxima(maps: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The maps and the pixels, each (maximum,), of the positive values that are `allowed` and below no neighbour."""
    size, values = maps.shape[1], maps.ravel()
    candidates, apart = allowed & (maps > 0), ~_joined(nside_of(size))
    candidates[:, :-1] &= (maps[:, :-1] >= maps[:, 1:]) | apart  # few pixels pass these two, which need no look-up
    candidates[:, 1:] &= (maps[:, 1:] >= maps[:, :-1]) | apart
    found = np.flatnonzero(candidates)
    pixels = found % size
    for neighbour in neighbours(nside_of(size)).T[[3, 7, 1, 5, 0, 4, 2, 6]]:  # north and south rule out the most
        highest = np.flatnonzero(values[found] >= values[found - pixels + neighbour[pixels]])
        found, pixels = found[highest], pixels[highest]
    return found // size, pixels


def find_spots(maps: np.ndarray) -> Spots:
    """The spots of HEALPix `maps` (map, pixel). The second peak is the highest local maximum outside the first spot."""
    first_peak = maps.argmax(axis=1)
    first = _grow(maps, first_peak, np.ones(len(maps), bool))

    rows, pixels = _local_maxima(maps, ~first)
    descending = np.argsort(-maps[rows, pixels], kind="stable")
    rows, highest = np.unique(rows[descending], return_index=True)
    second_peak, ratio = np.zeros_like(first_peak), np.zeros(len(maps))
    second_peak[rows] = pixels[descending[highest]]
    ratio[rows] = maps[rows, second_peak[rows]] / maps[rows, first_peak[rows]]
    second = _grow(maps, second_peak, ratio > 0)
    return Spots(np.stack([first_peak, second_peak]), np.stack([first, second]), ratio)


def widen(region: np.ndarray) -> np.ndarray:
    """A region (pixel,) with its neighbouring pixels."""
    return region | region[neighbours(nside_of(region.size))].any(axis=1)


def _edge(region: np.ndarray) -> np.ndarray:
    """The pixels of a region (pixel,) that have a neighbour outside it."""
    inside = np.flatnonzero(region)
    return inside[~region[neighbours(nside_of(region.size))[inside]].all(axis=1)]


def _measure(maps: np.ndarray, directions: np.ndarray, sources: np.ndarray) -> Resolution:
    spots = find_spots(maps)
    first, second = spots.regions
    # The second spot has the lower threshold, so where the two touch it floods the first.
    apart = (spots.ratio > 0) & ~second[np.arange(len(maps)), spots.peaks[0]]
    gap = np.zeros(len(maps))
    for row in np.flatnonzero(apart):
        gap[row] = np.arccos((directions[_edge(first[row])] @ directions[_edge(second[row])].T).max())
    fractions = np.apply_along_axis(np.count_nonzero, 2, spots.regions) / maps.shape[1]

    holds = spots.regions[:, :, pixel_of(nside_of(maps.shape[1]), sources)]  # (spot, map, source)
    holds[1] &= apart[:, None]
    separated = np.all(holds.any(axis=0), axis=1) & (holds.sum(axis=2) <= 1).all(axis=0)
    return Resolution(fractions[0], gap / fractions.sum(axis=0), spots.ratio, directions[spots.peaks[0]], separated)


def resolution(batches: Iterable[np.ndarray], sources: np.ndarray | None = None) -> Resolution:
    """SP and TP of HEALPix maps of power, given in `batches` (map, pixel), and the true `sources` (source, xyz)."""
    parts, directions = [], np.empty(0)
    for maps in batches:
        if not directions.size:
            directions = pixel_directions(nside_of(maps.shape[1]))
        parts.append(_measure(maps, directions, np.empty((0, 3)) if sources is None else sources))
    return Resolution(*map(np.concatenate, zip(*parts, strict=True)))


def sp_heuristic(l_a: int) -> float:
    """The rough smallest SP of a power map cut at degree `l_a` (the paper's Eq. 7)."""
    return float(np.sin(1.1809 / 4 * np.pi / l_a) ** 2)


def tp_heuristic(l_a: int, separation: float) -> float:
    """The rough largest TP of two sources `separation` [rad] apart (the paper's Eq. 8)."""
    return max(separation - 1.1809 * np.pi / l_a, 0) / (2 * sp_heuristic(l_a))
