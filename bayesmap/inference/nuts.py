"""Gradient sampling of modes that are warmed up: weigh them, and draw from each in proportion.

The sampler never stops by itself. Its caller takes ever longer chains, so a longer run passes through a shorter one.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from bayesmap.arrays import jax
from bayesmap.inference.bridge import WALKERS, Bridge, bennett
from bayesmap.inference.chains import LONGEST, Steering, Stretch
from bayesmap.inference.mixture import Evidences, Mixture, interleaved
from bayesmap.inference.modes import Cells, Mode, halved, outline
from bayesmap.inference.target import Target
from bayesmap.inference.warmup import settle
from bayesmap.inference.workshop import Workshop

log = logging.getLogger(__name__)

_FRESH = 50  # the least draws of each chain that a repeated annealing starts from
_OVERLAP = 0.2  # the error of one annealing's ln Z that counts as a good overlap
_MOST_DIVERGED, _SHORTER = 0.02, 0.55  # a larger share of the trajectories brings steps that are so much shorter
_MOST_SHORTENINGS = 2
_MOST_RESTARTS = 4


class _Sampling:
    """Chains in fixed `modes`, and the modes' `evidences`."""

    def __init__(self, shop: Workshop, target: Target, modes: list[Mode]) -> None:
        self._shop, self._target, self.modes = shop, target, list(modes)
        self._cells = Cells.of(target, modes)
        self._on_device = jax.device_put(self._cells)
        self._stages = np.full(len(modes), 6)
        self._forget()
        self.evidences = self._weigh(self.modes, np.ones(len(modes), bool))
        self._latest_errors = self.evidences.errors

    def _forget(self) -> None:
        self._drawn = [Stretch.of(np.empty((self._shop.chains, 0, self._target.ndim + 3)))] * len(self.modes)
        self._weighed = np.zeros(len(self.modes), int)

    def shorten_steps(self) -> None:
        """Start the chains again where they stand. The cells stay, and so do their evidences."""
        self.modes = [replace(mode, step=_SHORTER * mode.step) for mode in self.modes]
        self._forget()

    @property
    def _lengths(self) -> np.ndarray:
        return np.array([own.z.shape[1] for own in self._drawn])

    def _draw_up_to(self, lengths: np.ndarray) -> None:
        while (missing := np.clip(lengths - self._lengths, 0, LONGEST)).any():
            more = self._shop.advance(self._target, self._on_device, self.modes, missing, Steering(0.0, 0.0, True))
            for k in np.flatnonzero(missing):
                self._drawn[k] = own = Stretch.joined([self._drawn[k], more[k]])
                chains = own.z if own.z.shape[1] >= LONGEST // 2 else self.modes[k].chains
                self.modes[k] = replace(self.modes[k], walkers=own.z[:, -1], chains=chains)

    def _weigh(self, modes: list[Mode], wanted: np.ndarray) -> Evidences:
        """New evidences of the `wanted` (mode,) among the `modes`. The others get an infinite error."""
        bridges = [Bridge(self._target, self._cells, k, modes[k], self._stages[k]) for k in map(int, *wanted.nonzero())]
        sides = [side for bridge in bridges for side in (bridge.forward, bridge.backward)]
        works = self._shop.map(lambda side, rng: side(rng), sides, len(sides) * WALKERS).reshape(-1, 2, WALKERS)
        self._shop.calls += int(sum(bridge.calls for bridge in bridges))
        measured = np.tile([[0.0], [np.inf]], len(modes))
        measured[:, wanted] = np.transpose([bennett(*pair) for pair in works])
        return Evidences(*measured)

    def mixture(self, length: int) -> Mixture:
        """Chains of this `length` through all modes."""
        order = interleaved(self.evidences.weights, length)
        self._draw_up_to(np.bincount(order, minlength=len(self.modes)))
        return Mixture.of(self._drawn, order, self.evidences)

    def refine(self, weight_error: float, evidence_error: float, most_stages: int) -> None:
        """Weigh again, from fresh draws, the modes that keep the weights or ln Z from having these errors."""
        if not (coarse := self.evidences.excess(weight_error, evidence_error) > 1).any():
            return
        # Earlier draws give a better outline, and later ones, which are independent of it, start the way back.
        known = np.maximum(self._weighed, LONGEST)
        self._draw_up_to(coarse * (known + _FRESH))

        def renewed(mode: Mode, count: int, wanted: bool) -> Mode:
            if wanted:
                better = outline(self._target, mode.group._replace(chains=mode.chains[:, :count]), 1)
                return replace(better, chains=mode.chains[:, count:])
            return mode

        # Once the two directions overlap, repeats serve better than more stages.
        growth = np.clip((self._latest_errors / _OVERLAP) ** 2, 1, 4)
        self._stages = np.where(coarse, np.minimum(self._stages * growth, most_stages).astype(int), self._stages)
        latest = self._weigh(list(self._shop.pool.map(renewed, self.modes, known, coarse)), coarse)
        self.evidences, self._weighed = self.evidences.updated(latest), np.where(coarse, self._lengths, self._weighed)
        self._latest_errors = np.where(coarse, latest.errors, self._latest_errors)


def sample(
    shop: Workshop, target: Target, modes: list[Mode], weight_error: float, evidence_error: float
) -> Iterator[Mixture]:
    """Ever longer chains, while the weights of the `modes` and ln Z are refined towards the given errors.

    Chains that cross a mode slowly, or diverge often, start again: with the mode cut in two, or with shorter steps.
    """
    for restarts in count():
        sampling, length, shortenings = _Sampling(shop, target, modes), 0, 0
        while True:
            length += max(LONGEST, length // 6)
            mixture = sampling.mixture(length)
            if mixture.diverged.mean() > _MOST_DIVERGED and shortenings < _MOST_SHORTENINGS:
                log.info("trajectories diverge, so the chains start again with shorter steps")
                sampling.shorten_steps()
                length, shortenings = 0, shortenings + 1
                continue
            if restarts < _MOST_RESTARTS:
                groups = halved([mode.group for mode in sampling.modes], mixture.evidences.weights)
                if len(groups) > len(modes):
                    break
            yield mixture
            sampling.refine(weight_error, evidence_error, max(64, length))
        log.info("the chains mix badly, and start again with %d modes", len(groups))
        modes = settle(shop, target, groups)
