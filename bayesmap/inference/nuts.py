"""Gradient sampling: find the modes, warm up, weigh the modes, and draw from each in proportion.

The sampler never stops by itself. Its caller takes ever longer chains, so a longer run continues a shorter one.
"""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from bayesmap.arrays import jax
from bayesmap.inference.bridge import Bridge, bennett
from bayesmap.inference.chains import LONGEST, Chain, Steering, Stretch, advance
from bayesmap.inference.journal import Journal
from bayesmap.inference.mixture import Evidences, Mixture, interleaved
from bayesmap.inference.modes import MOST_MODES, Cells, Group, Mode, halved, heavy, outline, regrouped, spread
from bayesmap.inference.optima import climb, common_shape, distinct, plateaus, starts_near
from bayesmap.inference.target import BATCH, Target

log = logging.getLogger(__name__)

_SCOUTING, _JOINING, _SETTLING = (8, 16), (30, 30), 50  # the draws of each window of the warm-up
_FRESH = 24  # the draws of each chain that an annealing starts from
_ACCEPTANCE, _CAREFUL_ACCEPTANCE = 0.8, 0.95
_MOST_DIVERGED = 0.02  # a larger share makes the steps careful
_MOST_RESTARTS = 4


class Seeds(NamedTuple):
    """Where the modes may be."""

    maxima: np.ndarray  # (maximum, dimension), the highest first
    plateaus: list[np.ndarray]  # points (point, dimension) on each


class Sampler:
    """The stages of one run, with `chains` chains in each mode. Their results go through the `journal`."""

    def __init__(self, chains: int, seed: Any, pool: Executor, journal: Journal) -> None:
        self.chains, self._pool, self._journal, self._seeds = chains, pool, journal, np.random.SeedSequence(seed)
        self.calls, self._acceptance = 0, _ACCEPTANCE

    def _map(self, work: Callable[[Any, np.random.Generator], Any], jobs: list[Any]) -> np.ndarray:
        """The arrays that `work` makes of the `jobs`, each with random numbers of its own, joined and flat."""
        rngs = map(np.random.default_rng, self._seeds.spawn(len(jobs)))
        return self._journal.step(
            lambda: np.concatenate([np.ravel(part) for part in self._pool.map(work, jobs, rngs)])[:, None]
        )[:, 0]

    def _climb(self, target: Target, z: np.ndarray, shape: np.ndarray, steps: int, anchors: np.ndarray) -> np.ndarray:
        halves = np.split(np.arange(len(z)), 2)
        return self._map(lambda own, _: climb(target, z[own], shape, steps, anchors[own]), halves).reshape(z.shape)

    def scout(self, target: Target) -> Seeds:
        """A first look at the posterior, from draws of the prior."""
        anchors = np.random.default_rng(self._seeds.spawn(1)[0]).standard_normal((2 * BATCH, target.ndim))
        target.with_gradient(anchors)  # compiles once, not in each thread
        z = self._climb(target, anchors, np.eye(target.ndim), 60, anchors)
        z = self._climb(target, z, common_shape(target, distinct(target, z, 1)[0]), 100, anchors)
        return Seeds(distinct(target, z, MOST_MODES), plateaus(target, z, anchors))

    def search(self, target: Target, seeds: Seeds) -> Seeds:
        """The maxima near those of `seeds`, near their mirror images, and wherever fresh starts lead."""
        starts = starts_near(target, seeds.maxima, np.random.default_rng(self._seeds.spawn(1)[0]))
        z = self._climb(target, starts, common_shape(target, seeds.maxima[0]), 400, 0 * starts)
        return seeds._replace(maxima=distinct(target, z, 2 * MOST_MODES))

    def _outlines(self, target: Target, groups: list[Group], least_walkers: int) -> list[Mode]:
        """The modes of those `groups` that could matter, the heaviest first."""
        outlines = self._pool.map(lambda group: outline(target, group, least_walkers), groups)
        modes = sorted(outlines, key=lambda mode: -mode.log_mass)[:MOST_MODES]
        log.debug(
            "%d calls, %s",
            self.calls,
            [
                f"{m.log_mass - modes[0].log_mass:.1f} {m.step:.2f} {m.widths.max():.0f} {len(m.walkers)}{'s' * int(m.symmetric.any())}"
                for m in modes
            ],
        )
        # The mass is known roughly at a maximum, hardly at all while the chains leave it, and better once they have.
        draws = max(group.chains.shape[1] for group in groups)
        margin = 8 + (target.ndim / 2 if 1 < draws <= max(_SCOUTING) else (1 + (draws == 1)) * np.sqrt(target.ndim))
        return [mode for mode in modes if mode.log_mass >= modes[0].log_mass - margin]

    def _advance(
        self, target: Target, cells: Cells, modes: list[Mode], lengths: np.ndarray, steering: Steering
    ) -> list[Stretch]:
        """For each of the `modes`, a stretch (chain, draw) of its length in `lengths`, which may be 0."""

        def one(job: tuple[int, np.ndarray], rng: np.random.Generator) -> np.ndarray:
            (k, z), seed = job, int(rng.integers(2**31))
            (value,), (gradient,) = target.with_gradient(z[None])
            chain = Chain(z, value, gradient, modes[k].metric, float(modes[k].step), k)
            return np.asarray(advance(target, cells, chain, steering, int(lengths[k]), seed))[: lengths[k]]

        rows = self._map(one, [(k, z) for k, mode in enumerate(modes) for z in mode.walkers if lengths[k]])
        shapes = [(len(mode.walkers), n, target.ndim + 3) for mode, n in zip(modes, lengths, strict=True)]
        parts = np.split(rows, np.cumsum(np.prod(shapes, axis=1))[:-1])
        stretches = [Stretch.of(part.reshape(shape)) for part, shape in zip(parts, shapes, strict=True)]
        self.calls += int(sum(own.calls.sum() for own in stretches))
        return stretches

    def _adapt(self, target: Target, modes: list[Mode], draws: int, confined: bool) -> list[Mode]:
        """The `modes` after a window of the warm-up: `draws` more of each chain, with steps that adapt."""
        cells, stretches = jax.device_put(Cells.of(target, modes)), []
        for done in range(0, draws, LONGEST):
            length = min(LONGEST, draws - done)
            steering = Steering(float(1.5 / np.sqrt(1 + done / 4)), self._acceptance, confined)
            stretches.append(self._advance(target, cells, modes, np.full(len(modes), length), steering))
            modes = [
                replace(mode, walkers=own.z[:, -1], step=np.exp(np.log(own.step[:, length // 2 :]).mean()))
                for mode, own in zip(modes, stretches[-1], strict=True)
            ]
        return [
            replace(mode, chains=Stretch.joined(own).z[:, draws // 5 :])
            for mode, own in zip(modes, zip(*stretches, strict=True), strict=True)
        ]

    def _confined(self, target: Target, groups: list[Group], draws: int) -> list[Mode]:
        """The modes of the `groups`, each after a window of `chains` chains that keep to its cell."""
        outlines, modes = self._outlines(target, groups, 1), []
        cells = Cells.of(target, outlines)
        for k, mode in enumerate(outlines):
            if len(own := mode.draws[cells.holds(target, k, mode.draws)]):  # an empty cell goes to the others
                modes.append(replace(mode, walkers=spread(own, self.chains)))
        return self._adapt(target, modes, draws, True)

    def _settled(self, target: Target, groups: list[Group], draws: int) -> list[Mode]:
        """The last windows of a warm-up. Where the chains of a mode disagree, it is cut in two."""
        for _ in range(_MOST_RESTARTS):
            modes = self._confined(target, groups, draws)
            groups = halved([mode.group for mode in modes], heavy(modes))
            if len(groups) == len(modes):
                break
        return self._confined(target, groups, _FRESH + _FRESH // 4)

    def warm_up(self, target: Target, seeds: Seeds, least: int = 0) -> list[Mode]:
        """The modes that grow from the `seeds`, after `least` draws of each chain or as many as needed."""
        step, flipped = 0.3 * target.ndim**-0.25, target.symmetries.min(axis=0) < 0
        groups = [Group(z[None, None], np.zeros_like(flipped), step) for z in seeds.maxima]
        groups += [Group(z[None], flipped, step) for z in seeds.plateaus]
        for draws in _SCOUTING:
            modes = self._outlines(target, groups, 1 + (len(groups) < 3))
            groups = [mode.group for mode in self._adapt(target, modes, draws, False)]
        for draws in _JOINING:
            modes = self._outlines(target, groups, -(-self.chains // len(groups)))
            groups = regrouped(target, self._adapt(target, modes, draws, False))
        return self._settled(
            target, halved(groups, np.ones(len(groups), bool)), max(_SETTLING, least - sum(_SCOUTING + _JOINING))
        )

    def _weigh(self, target: Target, modes: list[Mode], stages: np.ndarray) -> Evidences:
        """The evidences, by annealing in `stages` (mode,). A mode with none gets an infinite error."""
        cells, which = Cells.of(target, modes), np.flatnonzero(stages).tolist()
        bridges = [Bridge(target, cells, k, modes[k], stages[k]) for k in which]
        jobs = [side for bridge in bridges for side in (bridge.forward, bridge.backward)]
        works = self._map(lambda side, rng: side(rng), jobs).reshape(len(bridges), 2, -1)
        measured = np.tile([[0.0], [np.inf]], len(modes))
        measured[:, which] = np.transpose([bennett(*pair) for pair in works])
        self.calls += sum(bridge.calls for bridge in bridges)
        log.debug(
            "weigh %s: %s %s", stages, (measured[0, which] - measured[0, which].max()).round(2), measured[1].round(2)
        )
        return Evidences(*measured)

    def _mixtures(
        self, target: Target, modes: list[Mode], errors: tuple[float, float]
    ) -> Iterator[tuple[Mixture, list[Group]]]:
        """Ever longer chains in fixed `modes`, each time with the draws of each mode."""
        cells, steering = jax.device_put(Cells.of(target, modes)), Steering(0.0, self._acceptance, True)
        drawn = [Stretch.of(np.empty((self.chains, 0, target.ndim + 3)))] * len(modes)

        def draw_up_to(lengths: np.ndarray) -> None:
            while (missing := np.clip(lengths - [own.z.shape[1] for own in drawn], 0, LONGEST)).any():
                for k, more in enumerate(self._advance(target, cells, modes, missing, steering)):
                    if missing[k]:
                        drawn[k], modes[k] = Stretch.joined([drawn[k], more]), replace(modes[k], walkers=more.z[:, -1])

        modes, stages, weighed, length = list(modes), np.full(len(modes), 6), np.zeros(len(modes), int), 0
        evidences = self._weigh(target, modes, stages)
        while True:
            length += max(LONGEST, length // 6)
            order = interleaved(evidences.weights, length)
            draw_up_to(np.bincount(order, minlength=len(modes)))
            modes = [replace(m, chains=s.z) if s.z.shape[1] >= _FRESH else m for m, s in zip(modes, drawn, strict=True)]
            yield Mixture.of(drawn, order, evidences), [mode.group for mode in modes]

            if (coarse := evidences.excess(*errors) > 1).any():
                # Once the two directions overlap, repeats from fresh draws serve as well as more stages.
                growth = np.clip((evidences.errors / 0.15) ** 2, 1.4, 5)
                stages = np.where(coarse, np.minimum(stages * growth, max(64, length)).astype(int), stages)
                draw_up_to(coarse * (weighed + _FRESH))
                fresh = [replace(m, chains=own.z[:, n:]) for m, own, n in zip(modes, drawn, weighed, strict=True)]
                evidences = evidences.updated(self._weigh(target, fresh, stages * coarse))
                weighed = np.where(coarse, [own.z.shape[1] for own in drawn], weighed)

    def sample(
        self, target: Target, modes: list[Mode], weight_error: float, evidence_error: float
    ) -> Iterator[Mixture]:
        """Ever longer chains, while the weights and ln Z are refined towards the given errors.

        Chains that cross a mode slowly, or diverge often, start again: with the mode cut in two, or with shorter steps.
        """
        for restarts in count():
            for mixture, groups in self._mixtures(target, modes, (weight_error, evidence_error)):
                yield mixture
                if len(mixture) >= 2 * LONGEST and restarts < _MOST_RESTARTS:
                    halves = halved(groups, mixture.evidences.weights > 0.02)
                    hasty = mixture.diverged.mean() > _MOST_DIVERGED and self._acceptance < _CAREFUL_ACCEPTANCE
                    if hasty or len(halves) > len(groups):
                        break
            self._acceptance = _CAREFUL_ACCEPTANCE if hasty else self._acceptance
            log.info(
                "the chains mix badly, and start again with %d modes at an acceptance of %g",
                len(halves),
                self._acceptance,
            )
            modes = self._settled(target, halves, _SETTLING)
