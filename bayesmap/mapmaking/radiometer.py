"""The radiometer: for each direction, the best fit of a lone point source there.

Its dirty map is that of all the harmonics that the baselines see. Its Fisher matrix is needed only on the diagonal,
where the fringes cancel and a coarse grid suffices.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bayesmap.instrument.bases import Harmonics, Points
from bayesmap.instrument.grid import Pair
from bayesmap.instrument.interpolation import chebyshev_nodes
from bayesmap.mapmaking.equations import Equations
from bayesmap.parallel import in_parallel
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import angles, tangents
from bayesmap.sphere.harmonics import lmax_of, real_harmonics
from bayesmap.sphere.quadrature import GaussGrid

TOLERANCE = 1e-3
"""Of the response."""

_LEFT_OUT = 0.01  # the share of the information, at the highest frequencies, that is not worth its fine fringes
_MOST_FRINGES = 256  # [rad] across a baseline; higher frequencies are left out
_SMOOTH, _STEP = 16, 1e-5  # the degree of the Fisher matrix's diagonal, and the step [rad] of its derivatives


class Peak(NamedTuple):
    """The highest point of a radiometer map."""

    direction: np.ndarray  # (xyz,)
    omega: float  # of the whole source, at the reference frequency
    sigma: float  # its error under noise alone
    log_p_value: float  # ln of the chance that noise makes a peak as high anywhere on the sky

    @property
    def significance(self) -> float:
        """The one-sided number of standard deviations with that chance."""
        return max(0.0, -float(ndtri_exp(self.log_p_value)))


@dataclass(frozen=True, eq=False)
class Radiometer:
    """Real multipoles (mode,) of the `dirty` map X(n) and of its variance under noise, the `fisher` element F(n, n)."""

    dirty: np.ndarray
    fisher: np.ndarray
    area: float  # of the sky, in units of the squared length over which the noise in the map is correlated

    @property
    def nside(self) -> int:
        """A resolution that resolves the fringes."""
        return max(32, 1 << (lmax_of(self.dirty.size) // 2).bit_length())

    @cached_property
    def maps(self) -> tuple[np.ndarray, np.ndarray]:
        """Ω of a source in each pixel, and its error, each (pixel,)."""
        dirty, fisher = (healpix.synthesise(field[None], self.nside)[0] for field in (self.dirty, self.fisher))
        fisher = np.maximum(fisher, TOLERANCE * fisher.max())
        return dirty / fisher, fisher**-0.5

    def log_p_value(self, height: float) -> float:
        """ln of the chance of a peak of this `height` in σ, from the mean Euler characteristic of a Gaussian field."""
        height = max(height, 1.0)
        expected = np.logaddexp(
            np.log(2) + log_ndtr(-height), np.log(self.area * height / (2 * np.pi) ** 1.5) - height**2 / 2
        )
        return float(expected if expected < -20 else np.log(-np.expm1(-np.exp(expected))))

    @cached_property
    def peak(self) -> Peak:
        """The most significant source."""
        around = healpix.around(self.nside, int(np.argmax(self.maps[0] / self.maps[1])), 11)
        dirty, fisher = (real_harmonics(lmax_of(x.size), *angles(around)) @ x for x in (self.dirty, self.fisher))
        sigma = np.maximum(fisher, self.maps[1].max() ** -2) ** -0.5
        best = np.argmax(dirty * sigma)
        return Peak(
            around[best], dirty[best] * sigma[best] ** 2, sigma[best], self.log_p_value(dirty[best] * sigma[best])
        )


def for_all_harmonics(equations: Equations, pairs: list[Pair]) -> Equations:
    """The `equations` for every harmonic that the `pairs` see, at the frequencies that matter."""
    grid, cutoffs = replace(equations.grid, tolerance=TOLERANCE), {}
    negligible = _LEFT_OUT * np.sum([equations.importance(pair) for pair in pairs]) / len(pairs)
    for pair in pairs:
        needed = np.cumsum(equations.importance(pair)[::-1])[::-1] > negligible
        needed &= 2 * np.pi * grid.freqs * grid.baseline(pair).delay < _MOST_FRINGES
        cutoffs[pair] = grid.freqs[max(0, needed.sum() - 1)]
    used = grid.freqs <= max(cutoffs.values())
    basis = Harmonics(max(grid.baseline(pair).degree(cutoff) for pair, cutoff in cutoffs.items()))
    grid = replace(grid, freqs=grid.freqs[used])
    return Equations(grid, basis, equations.shape[used], equations.power[used], equations.share, cutoffs)


def noise_of(equations: Equations, pairs: list[Pair]) -> tuple[np.ndarray, float]:
    """`Radiometer.fisher` and `Radiometer.area`."""
    fine, coarse = GaussGrid(2 * _SMOOTH), GaussGrid(12)
    centres = coarse.directions.reshape(-1, 3)
    stencil = np.concatenate([centres, *(centres + _STEP * tangent for tangent in tangents(centres))])
    points = Points(np.concatenate([fine.directions.reshape(-1, 3), stencil]))
    (grid, in_time), split = equations.grid.few_times(36, TOLERANCE), fine.directions[..., 0].size
    count = 10 + int(4 * max(detector.arm_phase(np.ptp(grid.freqs)) for detector in grid.network.detectors))
    freqs, to_freqs = chebyshev_nodes(grid.freqs, count)

    def of_moments(job: tuple[Pair, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        pair, rows = job
        weights = ((equations.information(pair) @ to_freqs.T)[:, :, None] * in_time[rows, None]).ravel()
        gamma = replace(grid.at(rows), freqs=freqs).bare_responses(pair, points).reshape(points.size, -1)
        here, *beside = gamma[split:].reshape(3, len(centres), -1)
        slopes = np.stack([here, *((there - here) / _STEP for there in beside)], axis=1)
        return np.abs(gamma[:split]) ** 2 @ weights, (slopes * weights @ slopes.conj().mT).real

    jobs = [(pair, rows) for pair in pairs for rows in np.array_split(np.arange(len(in_time)), 1 + len(in_time) // 6)]
    fisher, gram = (np.sum(parts, axis=0) for parts in zip(*in_parallel(of_moments, jobs), strict=True))
    roughness = np.sqrt(np.abs(np.linalg.det(gram / gram[:, :1, :1])))  # of the gradient of the normalised map
    area = coarse.weights @ roughness.reshape(len(coarse.theta), -1).sum(axis=1)
    return fine.analyse(fisher.reshape(len(fine.theta), -1), _SMOOTH), float(area)
