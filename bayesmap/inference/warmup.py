"""From a posterior to its modes, each with a preconditioner, a step and chains that are ready to sample."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesmap.arrays import jax
from bayesmap.inference.chains import LONGEST, Steering, Stretch
from bayesmap.inference.modes import MOST_MODES, Cells, Group, Mode, halved, heavy, outline, regrouped, spread
from bayesmap.inference.optima import climb, common_shape, distinct, plateaus, starts_near
from bayesmap.inference.target import BATCH, Target
from bayesmap.inference.workshop import Workshop

_ACCEPTANCE = 0.8  # the rate to which steps adapt
_SCOUTING, _JOINING, _SETTLING, _LAST = (8, 16), (30, 30), 50, 30  # the draws of each window
_MOST_CUTS = 4


class Seeds(NamedTuple):
    """Where the modes may be."""

    maxima: np.ndarray  # (maximum, dimension), the highest first
    plateaus: list[np.ndarray]  # points (point, dimension) on each


def _climbed(
    shop: Workshop, target: Target, z: np.ndarray, shape: np.ndarray, steps: int, anchors: np.ndarray
) -> np.ndarray:
    halves = np.split(np.arange(len(z)), 2)
    return shop.map(lambda own, _: climb(target, z[own], shape, steps, anchors[own]), halves, z.size).reshape(z.shape)


def scout(shop: Workshop, target: Target) -> Seeds:
    """A first look at the posterior, from draws of the prior."""
    anchors = shop.rng().standard_normal((2 * BATCH, target.ndim))
    target.with_gradient(anchors)  # compiles once, not in each thread
    z = _climbed(shop, target, anchors, np.eye(target.ndim), 60, anchors)
    z = _climbed(shop, target, z, common_shape(target, distinct(target, z, 1)[0]), 100, anchors)
    return Seeds(distinct(target, z, MOST_MODES), plateaus(target, z, anchors))


def search(shop: Workshop, target: Target, seeds: Seeds) -> Seeds:
    """The maxima near those of `seeds`, near their mirror images, and wherever fresh starts lead."""
    starts = starts_near(target, seeds.maxima, shop.rng())
    z = _climbed(shop, target, starts, common_shape(target, seeds.maxima[0]), 400, 0 * starts)
    return seeds._replace(maxima=distinct(target, z, 2 * MOST_MODES))


def _outlines(shop: Workshop, target: Target, groups: list[Group], least_walkers: int) -> list[Mode]:
    """The modes of those `groups` that could matter, the heaviest first."""
    outlines = shop.pool.map(lambda group: outline(target, group, least_walkers), groups)
    modes = sorted(outlines, key=lambda mode: -mode.log_mass)[:MOST_MODES]
    # The mass is known roughly at a maximum, hardly at all while the chains leave it, and better once they have.
    draws = max(group.chains.shape[1] for group in groups)
    margin = 8 + (target.ndim / 2 if 1 < draws <= max(_SCOUTING) else (1 + (draws == 1)) * np.sqrt(target.ndim))
    return [mode for mode in modes if mode.log_mass >= modes[0].log_mass - margin]


def _window(shop: Workshop, target: Target, modes: list[Mode], draws: int, confined: bool) -> list[Mode]:
    """The `modes` after `draws` more of each chain, with steps that adapt."""
    cells, stretches = jax.device_put(Cells.of(target, modes)), []
    for done in range(0, draws, LONGEST):
        length, steering = min(LONGEST, draws - done), Steering(1.5 / (1 + done / 4) ** 0.5, _ACCEPTANCE, confined)
        stretches.append(shop.advance(target, cells, modes, np.full(len(modes), length), steering))
        modes = [
            replace(mode, walkers=own.z[:, -1], step=np.exp(np.log(own.step[:, length // 2 :]).mean()))
            for mode, own in zip(modes, stretches[-1], strict=True)
        ]
    return [
        replace(mode, chains=Stretch.joined(own).z[:, draws // 5 :])
        for mode, own in zip(modes, zip(*stretches, strict=True), strict=True)
    ]


def settle(shop: Workshop, target: Target, groups: list[Group], least: int = 0) -> list[Mode]:
    """The last windows, of `least` draws or more, in which the chains of the `groups` keep to their cells.

    Where the chains of a mode disagree, it is cut in two.
    """

    def confined(groups: list[Group], draws: int) -> list[Mode]:
        outlines, modes = _outlines(shop, target, groups, 1), []
        cells = Cells.of(target, outlines)
        for k, mode in enumerate(outlines):
            if len(own := mode.draws[cells.holds(target, k, mode.draws)]):  # an empty cell goes to the others
                modes.append(replace(mode, walkers=spread(own, shop.chains)))
        return _window(shop, target, modes, draws, True)

    for cuts in range(_MOST_CUTS):
        modes = confined(groups, _SETTLING if cuts else max(_SETTLING, least - _LAST))
        groups = halved([mode.group for mode in modes], heavy(modes))
        if len(groups) == len(modes):
            break
    return confined(groups, _LAST)


def warm_up(shop: Workshop, target: Target, seeds: Seeds, least: int = 0) -> tuple[list[Mode], bool]:
    """The modes that grow from the `seeds`, after `least` draws of each chain or as many as needed.

    Also says whether separate modes took all `MOST_MODES` places, so that others may have been left out.
    """
    step, flipped = 0.3 * target.ndim**-0.25, target.symmetries.min(axis=0) < 0
    groups = [Group(z[None, None], np.zeros_like(flipped), step) for z in seeds.maxima]
    groups += [Group(z[None], flipped, step) for z in seeds.plateaus]
    for draws in _SCOUTING:
        modes = _outlines(shop, target, groups, 1 + (len(groups) < 3))
        groups = [mode.group for mode in _window(shop, target, modes, draws, False)]
    for draws in _JOINING:
        modes = _outlines(shop, target, groups, -(-shop.chains // len(groups)))
        groups = regrouped(target, _window(shop, target, modes, draws, False))
    return settle(shop, target, halved(groups, np.ones(len(groups))), least), len(groups) == MOST_MODES
