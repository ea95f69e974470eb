"""The covariance of the dirty map, where it is not the Fisher matrix.

Equation 28 holds while all channels are uncorrelated and their power is steady. A strong signal breaks both, and so
does noise that changes. For Gaussian data of any covariance C, ⟨δc_IJ conj(δc_KL)⟩ = C_IK C_LJ and
⟨δc_IJ δc_KL⟩ = C_IL C_KJ. Here C is measured in small boxes of time and frequency, twice in each from alternate
segments, so that its products have no bias.
"""

from dataclasses import replace

import numpy as np

from bayesmap.data.segments import Segments
from bayesmap.instrument.grid import Pair
from bayesmap.mapmaking.equations import Equations
from bayesmap.mapmaking.levels import Levels
from bayesmap.parallel import in_parallel

_TIMES, _FREQS = 128, 48  # boxes along each axis, at most
_DURATION, _HALF_WIDTH = 1e5, 1.7e-4  # of a box [s, Hz], within which the fringes barely move
_SIGNIFICANT = 3  # standard deviations
_VALUES_AT_ONCE = 8_000_000


def _spaced(count: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` groups of `count` indices, which grow in size: the first and the middle of each."""
    edges = np.unique(np.geomspace(1, count + 1, most + 1).round().astype(int)) - 1
    return edges[:-1], (edges[:-1] + edges[1:]) // 2


def _local_covariances(
    data: Segments, levels: Levels, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Two independent estimates (2, row, column, channel, channel) of C over the `levels`, less the identity.

    They are zero where a box holds too little. They come with the inverse product of their counts, (row, column).
    """
    tiling, freqs = data.tiling, data.tiling.freqs
    reach, times = max(_DURATION / 2, 1.01 * tiling.seglen), tiling.times
    widths = np.minimum(_HALF_WIDTH, 0.1 * freqs[columns])
    bins = list(map(slice, *np.searchsorted(freqs, [freqs[columns] - widths, freqs[columns] + widths])))
    excess = np.zeros((2, len(rows), len(columns), *[tiling.network.size] * 2), complex)
    variances = np.zeros(excess.shape[1:3])
    for index, row in enumerate(rows):
        near = np.flatnonzero((np.abs(times - times[row]) <= reach) & (tiling.on == tiling.on[row]).all(axis=1))
        if len(near) > 1:
            white = data.spectra[near] * (levels.boost / np.sqrt(levels.power))
            on = np.diag(np.repeat(tiling.on[row], 3))
            for column, own in enumerate(bins):
                halves = [white[half::2, own].reshape(-1, len(on)) for half in (0, 1)]
                excess[:, index, column] = [half.T @ half.conj() / len(half) - on for half in halves]
                variances[index, column] = on.sum() ** 2 / (len(halves[0]) * len(halves[1]))
    return excess, variances


def _excess_moments(excess: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The covariance (..., 2·pair, 2·pair) of √2 times the cross-spectra's real and imaginary parts, less 1.

    They are those of the channels `first` and `second` (pair,), and `excess` is from `_local_covariances`.
    """
    one, two = excess + np.eye(excess.shape[-1])
    i, j, k, l = first[:, None], second[:, None], first, second
    with_conjugate, without = one[..., i, k] * two[..., l, j], one[..., i, l] * two[..., k, j]
    total, difference = with_conjugate + without, with_conjugate - without
    moments = np.block([[total.real, -difference.imag], [total.imag, difference.real]])
    return (moments + moments.mT) / 2 - np.eye(2 * len(first))


def excess_covariance(
    equations: Equations, data: Segments, levels: Levels, pairs: list[Pair]
) -> list[np.ndarray | None]:
    """What to add to the Fisher matrix of each of the `pairs`, and lastly to their sum, for the dirty map's covariance.

    Each is None if the data show no sign of a need for it.
    """
    grid, size = equations.grid, equations.basis.size
    shared = np.flatnonzero(grid.epochs.on.sum(axis=1) > 1)
    count = min(_TIMES, max(1, int(len(shared) / max(3, 1 + _DURATION / data.tiling.span))))  # so that none overlap
    rows = shared[(2 * np.arange(count) + 1) * len(shared) // (2 * count)]
    starts, columns = _spaced(len(grid.freqs), _FREQS)
    excess, variances = _local_covariances(data, levels, rows, columns)
    information = np.array([np.add.reduceat(equations.information(pair), starts, axis=-1) for pair in pairs])
    importance = np.add.reduceat(np.sum([equations.importance(pair) for pair in pairs], axis=0), starts)
    departure = np.einsum("f,tfij,tfji->", importance, *excess).real
    if departure <= _SIGNIFICANT * np.sqrt(np.sum(variances * importance**2)):
        return [None] * (len(pairs) + 1)

    first, second = (np.ravel([3 * pair[end] + np.indices((3, 3))[end] for pair in pairs]) for end in (0, 1))
    amplitudes = np.sqrt(information * len(shared) / count)
    phases = np.exp(1j * np.angle([equations.signal(pair)[..., columns] for pair in pairs]))
    owner = np.tile(np.repeat(np.arange(len(pairs)), 9), 2)  # the pair of each real or imaginary part
    groups = [*(np.flatnonzero(owner == k) for k in range(len(pairs))), np.arange(owner.size)]

    def of_boxes(boxes: np.ndarray) -> np.ndarray:
        few = replace(grid.at(rows[boxes]), freqs=grid.freqs[columns], tolerance=1e-5)
        gamma = np.stack([few.bare_responses(pair, equations.basis) for pair in pairs], axis=1)
        gamma = (gamma * (amplitudes * phases)[..., None, :]).reshape(size, len(first), -1).T
        parts = np.concatenate([gamma.real, gamma.imag], axis=1)
        moments = _excess_moments(excess[:, boxes], first, second)
        moments, results = moments.reshape(-1, *moments.shape[2:]), []
        for own in groups:
            seen = parts[:, own]
            results.append(seen.reshape(-1, size).T @ (moments[:, own[:, None], own] @ seen).reshape(-1, size))
        return np.array(results)

    values = count * len(columns) * len(first) * size
    batches = np.array_split(np.arange(count), min(count, 1 + values // _VALUES_AT_ONCE))
    return list(sum(in_parallel(of_boxes, batches), np.zeros((len(pairs) + 1, size, size))))
