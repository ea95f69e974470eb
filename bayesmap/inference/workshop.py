"""Where the stages of the gradient sampler do their heavy work: on all cores, from one seed, and on record."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from bayesmap.arrays import on_accelerator
from bayesmap.errors import InputError
from bayesmap.inference.chains import Chain, Steering, Stretch, advance, advance_together
from bayesmap.inference.journal import Journal
from bayesmap.inference.modes import Cells, Mode
from bayesmap.inference.target import Target
from bayesmap.parallel import slices

_GPU_BATCH = 16  # the chains that advance in step. On a CPU each has a thread instead


class Workshop:
    """Runs `chains` chains in each mode, and other jobs, on the `pool`. Their results go through the `journal`."""

    def __init__(self, chains: int, seed: Any, pool: Executor, journal: Journal) -> None:
        self.chains, self.pool, self._journal, self._seeds = chains, pool, journal, np.random.SeedSequence(seed)
        self.calls = 0  # of the gradient, in the chains and the annealing

    def rng(self) -> np.random.Generator:
        """A new, independent stream of random numbers."""
        return np.random.default_rng(self._seeds.spawn(1)[0])

    def map(self, work: Callable[[Any, np.random.Generator], np.ndarray], jobs: Sequence[Any], size: int) -> np.ndarray:
        """The arrays that `work` makes of the `jobs`, each with random numbers of its own, joined: (`size`,)."""
        rngs = [self.rng() for _ in jobs]
        joined = self._journal.step(lambda: np.concatenate(list(self.pool.map(work, jobs, rngs)), None)[:, None])
        if joined.size != size:  # rounding on another machine can tip a decision
            raise InputError("the run departs from its checkpoint. Delete checkpoint.npz and resume: it starts over")
        return joined[:, 0]

    def advance(
        self, target: Target, cells: Cells, modes: list[Mode], lengths: np.ndarray, steering: Steering
    ) -> list[Stretch]:
        """For each of the `modes`, a stretch (chain, draw) of its length in `lengths` (mode,), which may be 0."""

        def some(jobs: list[tuple[int, np.ndarray]], rng: np.random.Generator) -> np.ndarray:
            k, z = (np.array(column) for column in zip(*(jobs * batch)[:batch], strict=True))  # filled up with repeats
            metrics, steps = np.array([modes[own].metric for own in k]), np.array([modes[own].step for own in k], float)
            chains, seeds = Chain(z, *target.with_gradient(z), metrics, steps, k), rng.integers(2**31, size=batch)
            if batch == 1:
                rows = [advance(target, cells, Chain(*(own[0] for own in chains)), steering, lengths[k[0]], seeds[0])]
            else:
                rows = advance_together(target, cells, chains, steering, lengths[k], seeds)
            return np.concatenate([np.asarray(rows[index])[: lengths[k[index]]] for index in range(len(jobs))])

        batch = _GPU_BATCH if on_accelerator() else 1
        shapes = [(len(mode.walkers), n, target.ndim + 3) for mode, n in zip(modes, lengths, strict=True)]
        *cuts, size = np.cumsum(np.prod(shapes, axis=1))
        jobs = [(k, z) for k, mode in enumerate(modes) for z in mode.walkers if lengths[k]]
        parts = np.split(self.map(some, [jobs[own] for own in slices(len(jobs), batch)], size), cuts)
        stretches = [Stretch.of(part.reshape(shape)) for part, shape in zip(parts, shapes, strict=True)]
        self.calls += int(sum(own.calls.sum() for own in stretches))
        return stretches
