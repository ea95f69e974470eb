"""The modes of a posterior: a Gaussian outline of each, and the division of space among them.

A point belongs to the mode whose outline is densest there. Chains and evidences keep to these *cells*, so any
division gives the right result if the chains can reach all the mass in their cell.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesmap.arrays import Array
from bayesmap.inference.target import Target

MOST_MODES = 12

_CROSSING = 0.1  # the share of one mode's draws that must lie within another, for the two to be one
_SLOW = 30  # draws: a longer autocorrelation time, times the mode's weight, is not put up with


def spread(rows: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spaced `rows`, ending with the last. Too few rows are repeated."""
    return rows[(np.arange(1, count + 1) * len(rows) - 1) // count]


class Group(NamedTuple):
    """Chains that are taken to sample one mode."""

    chains: np.ndarray  # (chain, draw, dimension)
    symmetric: np.ndarray  # (dimension,): whether the mode is joined to its image in this coordinate
    step: float

    @property
    def draws(self) -> np.ndarray:
        """Of all chains, (draw, dimension)."""
        return self.chains.reshape(-1, self.chains.shape[-1])


@dataclass(frozen=True, eq=False)
class Mode:
    """A mode's outline is the Gaussian z = `centre` + `axes` @ (`widths` * y), for standard normal y."""

    centre: np.ndarray  # (dimension,)
    axes: np.ndarray  # (dimension, dimension): along them the mean curvature is 1
    widths: np.ndarray  # (dimension,): 1 for a Gaussian mode, and larger where it bends
    symmetric: np.ndarray  # as in `Group`
    walkers: np.ndarray  # (chain, dimension): where its chains stand
    step: float  # of the chains, along `metric`
    chains: np.ndarray  # (chain, draw, dimension): their latest draws
    log_mass: float  # a rough ln Z

    @property
    def group(self) -> Group:
        """The latest draws, from which to outline the mode anew."""
        return Group(self.chains, self.symmetric, self.step)

    @property
    def draws(self) -> np.ndarray:
        """The latest draws of all chains, (draw, dimension)."""
        return self.group.draws

    @cached_property
    def metric(self) -> np.ndarray:
        """The chains' axes (dimension, dimension), whose lengths lie between the local and the whole width."""
        return self.axes * np.sqrt(self.widths)

    @cached_property
    def whitener(self) -> np.ndarray:
        """The matrix (dimension, dimension) from z - `centre` to y."""
        return np.linalg.inv(self.axes * self.widths)

    @cached_property
    def log_volume(self) -> float:
        """ln det of the map from y to z."""
        return float(np.linalg.slogdet(self.axes * self.widths)[1])

    def images(self, target: Target) -> np.ndarray:
        """The symmetries (image, dimension) that give separate copies of the mode, starting with the identity."""
        return target.symmetries[target.sparing(self.symmetric)]


def heavy(modes: list[Mode]) -> np.ndarray:
    """Which of the `modes` may hold a fair share of the posterior, (mode,)."""
    masses = np.array([mode.log_mass for mode in modes])
    return masses > masses.max() - 8


def _principal_widths(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axes (dimension, dimension) and the widths, at least 1, of `rows` (draw, dimension) about zero.

    Widths that chance explains, up to the Marchenko-Pastur edge, share their mean.
    """
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    ratio, bulk = 2 * rows.shape[1] / len(rows), 1.0  # a chain's draws are worth about half their number
    for _ in range(3):
        real = variances > bulk * (1 + np.sqrt(ratio)) ** 2
        bulk = max(1.0, variances[~real].sum() / max(1, np.count_nonzero(~real)))
    return axes, np.sqrt(np.where(real, np.maximum(variances - bulk * ratio, bulk), bulk))


def outline(target: Target, group: Group, least_walkers: int) -> Mode:
    """The mode of a `group`, with a walker at the end of each chain, or more. A lone draw is taken as its maximum."""
    draws, symmetric = spread(group.draws, min(len(group.draws), 2000)), group.symmetric
    own = target.symmetries[target.sparing(~symmetric)]
    centre = draws.mean(axis=0) * own.mean(axis=0)
    values, gradients = target.with_gradient(draws)
    stride = -(-len(draws) // int(np.clip(len(draws) // 8, 2, 24)))
    curvatures, axes = np.linalg.eigh(target.curvature(draws[::-stride]) * (own.T @ own / len(own)))
    axes, widths = axes / np.sqrt(np.maximum(np.abs(curvatures), 0.5)), np.ones(target.ndim)
    if len(draws) > 1:
        # The gradients' covariance is the mean curvature too, and finds what a few Hessians miss along a bend.
        turn, stiffness = _principal_widths(np.concatenate(own[:, None] * gradients) @ axes)
        axes = axes @ turn / stiffness
        centre = centre + axes @ (gradients.mean(axis=0) * own.mean(axis=0) @ axes)  # cancels the mean's scatter
        turn, widths = _principal_widths(np.linalg.solve(axes, (np.concatenate(own[:, None] * draws) - centre).T).T)
        axes = axes @ turn
    walkers = spread(group.draws, max(least_walkers, len(group.chains)))
    mode = Mode(centre, axes, widths, symmetric, walkers, group.step, group.chains, 0.0)
    height = values.mean() + (target.ndim / 2 if len(draws) > 1 else 0)
    return replace(mode, log_mass=height + mode.log_volume + np.log(len(mode.images(target))))


class Cells(NamedTuple):
    """The outlines of several modes, padded to `MOST_MODES` so that any number of them shares one compilation."""

    centres: Array  # (mode, dimension)
    whiteners: Array  # (mode, dimension, dimension)
    log_volumes: Array  # (mode,)
    separate: Array  # (mode, symmetry): whether this image counts
    size: int

    @classmethod
    def of(cls, target: Target, modes: list[Mode]) -> Self:
        """The cells of `modes` and of their images."""
        rows = [(mode.centre, mode.whitener, mode.log_volume, target.sparing(mode.symmetric)) for mode in modes]
        padded = rows + rows[:1] * (MOST_MODES - len(rows))
        return cls._make([*map(np.array, zip(*padded, strict=True)), len(modes)])

    def scores(self, target: Target, mode: Array, z: Array) -> Array:
        """ln of the outline of each image of one `mode`, (..., symmetry), at `z` (..., dimension)."""
        y = (z[..., None, :] * target.symmetries - self.centres[mode]) @ self.whiteners[mode].T
        scores = -(y**2).sum(axis=-1) / 2 - self.log_volumes[mode]
        return z.__array_namespace__().where(self.separate[mode], scores, -np.inf)

    def all_scores(self, target: Target, z: np.ndarray) -> np.ndarray:
        """`scores` of all modes, (point, mode, symmetry)."""
        return np.stack([self.scores(target, mode, z) for mode in range(self.size)], axis=1)

    def holds(self, target: Target, mode: int, z: np.ndarray) -> np.ndarray:
        """Whether each of `z` (point, dimension) lies in the cell of `mode`."""
        scores = self.all_scores(target, z)
        return scores[:, mode, 0] >= scores.max(axis=(1, 2))


def regrouped(target: Target, modes: list[Mode]) -> list[Group]:
    """The chains of the `modes`, joined where they passed from one into another since they were outlined."""
    cells = Cells.of(target, modes)
    scores = [cells.all_scores(target, mode.draws) for mode in modes]
    typical = np.array([np.quantile(own[:, k].max(axis=1), 0.1) for k, own in enumerate(scores)])
    leader, signs = np.arange(len(modes)), np.ones((len(modes), target.ndim))
    symmetric = np.array([mode.symmetric for mode in modes])
    for k, own in enumerate(scores):
        within = (own >= own.max(axis=(1, 2), keepdims=True)) & (own >= typical[:, None])
        for other, image in np.argwhere(within.mean(axis=0) >= _CROSSING):
            turn, (first, second) = signs[k] * target.symmetries[image] * signs[other], sorted(leader[[k, other]])
            if first == second:
                symmetric[first] |= turn < 0
            else:
                signs[leader == second] *= turn
                leader[leader == second] = first
    return [
        Group(
            np.concatenate([modes[k].chains * signs[k] for k in np.flatnonzero(leader == first)]),
            symmetric[leader == first].any(axis=0),
            modes[first].step,
        )
        for first in np.unique(leader)
    ]


def _halves(group: Group, weight: float) -> list[Group]:
    """The `group` cut across the direction along which its chains move most slowly, if that is too slowly."""
    z, free = group.chains, ~group.symmetric
    if not free.any():
        return [group]
    offsets = z[..., free] - group.draws[:, free].mean(axis=0)
    _, _, axes = np.linalg.svd(spread(np.concatenate(offsets), 400), full_matrices=False)
    along = np.concatenate([offsets @ axes[:4].T, offsets], axis=-1)
    batch = min(z.shape[1], max(50, z.shape[1] // 4))
    means = along[:, : z.shape[1] // batch * batch].reshape(-1, batch, along.shape[-1]).mean(axis=1)
    shares = (means**2).mean(axis=0) / ((along**2).mean(axis=(0, 1)) + 1e-30)  # of the variance, between batches
    if shares.max() < min(0.65, _SLOW / (weight * batch)):
        return [group]
    slowest, cut = along[..., shares.argmax()], 0.0
    for _ in range(5):  # 2-means
        cut = (slowest[slowest < cut].mean() + slowest[slowest >= cut].mean()) / 2
    return [group._replace(chains=z[side][None]) for side in (slowest < cut, slowest >= cut)]


def halved(groups: list[Group], weights: np.ndarray) -> list[Group]:
    """The `groups`, with those that hide a barrier or a long valley cut in two. Low `weights` (group,) excuse more."""
    result: list[Group] = []
    for k, group in enumerate(groups):
        room = len(result) + len(groups) - k < MOST_MODES
        result += _halves(group, weights[k]) if room and weights[k] > 0.02 else [group]
    return result
