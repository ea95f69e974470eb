"""The evidence of one mode, by annealing between its Gaussian outline and the posterior, in both directions.

Walkers that start from the outline bound ln Z from below, and those that start from posterior draws bound it from
above. Bennett's acceptance ratio joins the two, and its error grows as they disagree.
"""

from itertools import pairwise

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import iqr

from bayesmap.inference.modes import Cells, Mode, spread
from bayesmap.inference.target import Target

WALKERS = 96
"""In each direction."""


class Bridge:
    """The densities outline^(1 - β) posterior^β in `stages` steps, within the cell of the `mode` with this `index`."""

    def __init__(self, target: Target, cells: Cells, index: int, mode: Mode, stages: int) -> None:
        self._target, self._cells, self._index, self._mode = target, cells, index, mode
        self._root, self._leaps = mode.axes * mode.widths, min(3, round(target.ndim**0.25))
        self._log_volume = mode.log_volume + np.log(len(mode.images(target)))
        self._draws = (spread(mode.draws, WALKERS) - mode.centre) @ mode.whitener.T
        self.calls = 2 * WALKERS * stages * self._leaps
        # The stages are even in the logarithm of the stiffness, which grows by about this factor.
        ends = np.random.default_rng(0).standard_normal(self._draws.shape), self._draws
        wide, narrow = (iqr(np.maximum(self._log_ratio(y)[0], -1e30)) + 1e-9 for y in ends)
        growth = np.clip(wide / narrow, 1.01, 1e12)
        self._betas = (growth ** np.linspace(0, 1, stages + 1) - 1) / (growth - 1)

    def _z(self, y: np.ndarray) -> np.ndarray:
        return self._mode.centre + y @ self._root.T

    def _log_ratio(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """ln(posterior / outline), whose exponential has the mean Z under the outline, and its gradient."""
        values, gradients = self._target.with_gradient(self._z(y))
        return values + np.vecdot(y, y) / 2 + self._log_volume, gradients @ self._root + y

    def _inside(self, y: np.ndarray) -> np.ndarray:
        return self._cells.holds(self._target, self._index, self._z(y))

    @np.errstate(all="ignore")  # a walker that flies off has no finite density, and is rejected
    def _anneal(self, y: np.ndarray, betas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The sum of ln(posterior / outline) dβ along Hamiltonian moves from `y` (walker, dimension), (walker,)."""
        (ratio, slope), work = self._log_ratio(y), np.where(self._inside(y), 0, -np.inf)
        if betas[0]:  # the stages follow the target's guide, whose correction is a step of its own at the posterior
            work -= self._target.corrections(self._z(y))
        for last, beta in pairwise(betas[:-1]):
            work += (beta - last) * ratio
            stiffness = (1 - beta) * self._target.ndim**0.5 + beta * self._mode.widths / self._mode.step**2
            step, first = rng.uniform(0.6, 1.1, (len(y), 1)) / np.sqrt(stiffness), rng.standard_normal(y.shape)
            trial, momentum, trial_slope = y, first, slope
            for _ in range(self._leaps):
                momentum = momentum + step / 2 * (beta * trial_slope - trial)
                trial = np.clip(trial + step * momentum, -1e6, 1e6)
                trial_ratio, trial_slope = self._log_ratio(trial)
                momentum = momentum + step / 2 * (beta * trial_slope - trial)
            gain = beta * (trial_ratio - ratio) + (y**2 + first**2 - trial**2 - momentum**2).sum(axis=1) / 2
            accept = (gain > np.log(rng.random(len(y)))) & self._inside(trial)
            y, slope = np.where(accept[:, None], trial, y), np.where(accept[:, None], trial_slope, slope)
            ratio = np.where(accept, trial_ratio, ratio)
        return work + (betas[-1] - betas[-2]) * ratio + (self._target.corrections(self._z(y)) if betas[-1] else 0)

    def forward(self, rng: np.random.Generator) -> np.ndarray:
        """Works (walker,) from the outline to the posterior, with ⟨exp(work)⟩ = Z of the mode and its images."""
        return self._anneal(rng.standard_normal(self._draws.shape), self._betas, rng)

    def backward(self, rng: np.random.Generator) -> np.ndarray:
        """Works (walker,) on the way back, with the sign of `forward`."""
        return -self._anneal(self._draws, self._betas[::-1], rng)


def bennett(forward: np.ndarray, backward: np.ndarray) -> tuple[float, float]:
    """ln Z and its error, from the works (walker,) of a `Bridge`."""
    if not (backward := backward[np.isfinite(backward)]).size or not np.isfinite(forward).any():
        return float(np.max([*forward, *backward, -1e30])), 100.0

    def terms(value: float) -> tuple[np.ndarray, np.ndarray]:
        return expit(forward - value), expit(value - backward)

    def balance(value: float) -> float:
        return np.subtract(*(np.log(side.mean() + 1e-300) for side in terms(value)))

    ends = forward.max(), backward.min()
    value = brentq(balance, min(ends) - 50, max(ends) + 50)
    sides = terms(value)
    # Neighbouring walkers of the way back start from neighbouring draws, so their scatter is taken in batches too.
    variance = 0.0
    for side in (side / (side.mean() + 1e-300) for side in sides):
        batches = np.array([part.mean() for part in np.array_split(side, min(side.size, 12))])
        variance += max(side.var() / side.size, batches.var() / max(1, batches.size - 1))
    # Works that do not overlap leave ln Z anywhere in the gap between them.
    return value, float(np.hypot(np.sqrt(variance), max(0, ends[1] - ends[0]) / 2))
