"""Nested sampling: dynesty keeps the live points and the evidence, and `walk` supplies its new points."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from dynesty import NestedSampler
from dynesty.bounding import Bound
from dynesty.internal_samplers import InternalSampler, SamplerReturn
from dynesty.utils import get_neff_from_logwt, resample_equal
from tqdm import tqdm

from bayesmap.inference.journal import Journal
from bayesmap.inference.target import Target
from bayesmap.inference.walk import fold, random_numbers, walk

_CALLS_PER_MOVE = 2.2  # the bracket's width is steered towards this
_REMAINING_EVIDENCE = 0.1  # the run ends when the live points can add no more than this to ln Z


@dataclass(frozen=True)
class NestedSettings:
    """How thoroughly to sample. Only `nlive` and `moves` change the samples."""

    nlive: int = 800
    moves: int | None = None  # of each walk; by default it grows with the dimension
    threads: int | None = None  # by default, one for each core
    progress: bool = False


@dataclass(frozen=True, eq=False)
class NestedRun:
    """Equally weighted draws from a target, and its evidence."""

    z: np.ndarray  # (draw, dimension), in random order
    log_likelihood: np.ndarray  # (draw,)
    log_evidence: np.ndarray  # (iteration,): the running ln Z, whose last value is the answer
    log_evidence_error: np.ndarray  # (iteration,)
    ess: float  # effective sample size of the weights
    calls: int  # of the likelihood


def default_moves(ndim: int) -> int:
    """The length of a walk that forgets its start. ``docs/validation.md`` shows the evidence against it."""
    return 12 + 3 * ndim


class _Proposer:
    """Makes batches of new points within a contour, as rows of z, ln L and the number of calls."""

    def __init__(self, target: Target, settings: NestedSettings, seed: Any, pool: ThreadPoolExecutor, journal: Journal):
        self._target, self._pool, self._journal = target, pool, journal
        self._moves, self._width = settings.moves or default_moves(target.ndim), 2.0
        self._seeds = np.random.SeedSequence(seed)
        # A batch is split alike on every machine, so that a seed gives the same samples with any number of threads.
        self._parts = 2 * max(1, settings.nlive // 400)
        self.size = self._parts * min(32, max(2, settings.nlive // 8))

    def _walk(self, live: np.ndarray, inside: np.ndarray, contour: float, seed: np.random.SeedSequence) -> np.ndarray:
        rng = np.random.default_rng(seed)
        starts = np.resize(rng.permutation(np.flatnonzero(inside)), self.size)
        others = rng.permutation(np.setdiff1d(np.arange(len(live)), starts))[: len(live) - self.size]
        ensemble, centre = fold(live[others], np.asarray(self._target.mirrors))

        def one_part(rows: np.ndarray, own: np.random.Generator) -> np.ndarray:
            numbers = random_numbers(own, len(rows), self._moves)
            end = walk(self._target, live[rows], contour, ensemble, centre, self._width, numbers, self._moves)
            return np.column_stack([end.z, end.log_likelihood, end.calls])

        return np.concatenate(list(self._pool.map(one_part, np.split(starts, self._parts), rng.spawn(self._parts))))

    def __call__(self, live: np.ndarray, inside: np.ndarray, contour: float) -> np.ndarray:
        (seed,) = self._seeds.spawn(1)
        batch = self._journal.step(lambda: self._walk(live, inside, contour, seed))
        if not (batch[:, -2] > contour).any():
            raise FloatingPointError(f"no walker found a point with ln L above {contour}: the likelihood is not usable")
        self._width = min(8.0, self._width * _CALLS_PER_MOVE * self._moves / batch[:, -1].mean())
        return batch


class _Walks(InternalSampler):
    """dynesty's view of a `_Proposer`. dynesty copies this object, so it holds only a function."""

    def prepare_sampler(self, *, loglstar: float, nested_sampler: Any, **_: Any) -> list[SamplerReturn]:
        batch = self.input_kwargs["propose"](nested_sampler.live_u, nested_sampler.live_logl > loglstar, loglstar)
        return [SamplerReturn(row[:-2], row[:-2], row[-2], int(row[-1]), [], None, None) for row in batch]

    @staticmethod
    def sample(args: SamplerReturn) -> SamplerReturn:
        return args


class _Everywhere(Bound):
    """No bound: the points that dynesty keeps are normal numbers, and the walks need no ellipsoids."""

    def contains(self, x: np.ndarray) -> bool:
        return True


def run_nested(
    target: Target, settings: NestedSettings, seed: Any, journal: Journal | None = None, title: str = "sampling"
) -> NestedRun:
    """Sample `target`. `seed` is an integer or a list of them, and `title` labels the progress bar."""
    nlive, rng = settings.nlive, np.random.default_rng(seed)
    with ThreadPoolExecutor(settings.threads or os.cpu_count()) as pool:
        propose = _Proposer(target, settings, seed, pool, journal or Journal())
        draws, everywhere = rng.standard_normal((nlive, target.ndim)), np.ones(nlive, bool)
        batches = []
        while len(batches) * propose.size < nlive:  # without a contour, a walk takes one prior draw to another
            batches.append(propose(draws, everywhere, -np.inf))
            draws = rng.standard_normal(draws.shape)
        live = np.concatenate(batches)[:nlive]
        sampler = NestedSampler(
            None,
            None,
            target.ndim,
            nlive,
            bound=_Everywhere(target.ndim),
            sample=_Walks(propose=lambda *arguments: propose(*arguments)),
            live_points=[live[:, :-2].copy(), live[:, :-2].copy(), live[:, -2].copy()],
            pool=SimpleNamespace(map=map),
            queue_size=propose.size,
            update_interval=1e9,
            rstate=rng,
        )
        sampler.update_bound_if_needed(-np.inf, force=True)  # leave dynesty's first phase, which draws from a cube
        interval = 0.2 if sys.stderr.isatty() else 10
        with tqdm(desc=title, unit=" points", disable=not settings.progress, mininterval=interval) as bar:
            for state in sampler.sample(dlogz=_REMAINING_EVIDENCE, save_bounds=False):
                if sampler.it % 64 == 0:
                    bar.set_postfix_str(f"ln Z may still rise by {state.delta_logz:.3g}", refresh=False)
                bar.update()
        sampler.add_final_live(print_progress=False)

    results = sampler.results
    ess = float(get_neff_from_logwt(results.logwt))
    chosen = resample_equal(np.arange(len(results.logwt)), results.importance_weights(), rng)[: max(1, int(ess))]
    return NestedRun(results.samples[chosen], results.logl[chosen], results.logz, results.logzerr, ess, sampler.ncall)
