"""Nested sampling: dynesty keeps the live points and the evidence, and `walk` supplies its new points."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from dynesty import NestedSampler
from dynesty.bounding import Bound
from dynesty.internal_samplers import InternalSampler, SamplerReturn
from dynesty.utils import compute_integrals
from scipy.special import softmax
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from bayesmap.inference.journal import Journal
from bayesmap.inference.target import Target
from bayesmap.inference.walk import HOPS, Stride, draw_noise, shape_of, walk
from bayesmap.stopping import thread_pool

_GLIDE_SUCCESS, _HOP_SUCCESS = 0.6, 0.3  # the stride is steered towards these
_GLIDE_LENGTH, _MOST_STEPS = 1.5, 40  # the length is in standard deviations of the live points
_REMAINING_EVIDENCE = 0.1  # the run ends when the live points can add no more than this to ln Z


@dataclass(frozen=True)
class NestedSettings:
    """How thoroughly to sample. Only `nlive` and `rounds` change the samples."""

    nlive: int = 800
    rounds: int | None = None  # of each walk; by default `default_rounds`
    threads: int | None = None  # by default, one for each core
    progress: bool = False


@dataclass(frozen=True, eq=False)
class NestedRun:
    """The points of a run in the order of their likelihood, each standing for a shell of the prior."""

    z: np.ndarray  # (point, dimension)
    log_likelihood: np.ndarray  # (point,)
    log_volume: np.ndarray  # (point,): of the prior within the point's contour
    calls: int  # of the likelihood or its gradient
    correction: np.ndarray  # (point,): to be added to ln L, by importance weighting

    @cached_property
    def _integrals(self) -> tuple[np.ndarray, ...]:
        return compute_integrals(logl=self.log_likelihood, logvol=self.log_volume, reweight=self.correction)

    @property
    def weights(self) -> np.ndarray:
        """The posterior probability of each point, (point,)."""
        return softmax(self._integrals[0])

    @property
    def log_evidence(self) -> np.ndarray:
        """The running ln Z, (point,), whose last value is the answer."""
        return self._integrals[1]

    @property
    def log_evidence_error(self) -> np.ndarray:
        """Its standard deviation, (point,)."""
        return np.sqrt(self._integrals[2])

    @property
    def ess(self) -> float:
        """The effective sample size of the weights."""
        return float(1 / np.sum(self.weights**2))

    @cached_property
    def draws(self) -> np.ndarray:
        """The indices of `ess` equally weighted points, shuffled."""
        count, rng = max(1, int(self.ess)), np.random.default_rng(len(self.z))
        return rng.permutation(np.searchsorted(np.cumsum(self.weights), (np.arange(count) + 0.5) / count))


def default_rounds(ndim: int) -> int:
    """The length of a walk that forgets its start. ``docs/validation.md`` shows the evidence against the length."""
    return 5 + ndim // 10


class _Proposer:
    """Makes batches of new points within a contour, and adapts the stride of the walks to it."""

    def __init__(self, target: Target, settings: NestedSettings, seed: Any, pool: ThreadPoolExecutor, journal: Journal):
        self._target, self._pool, self._journal = target, pool, journal
        self._rounds = settings.rounds or default_rounds(target.ndim)
        self._seeds, self._stride = np.random.SeedSequence(seed), Stride(0.5, 3, target.ndim**-0.5)
        # A batch is split alike on every machine, so that a seed gives the same samples with any number of threads.
        self._parts = 2 * max(1, settings.nlive // 400)
        self.size = self._parts * min(32, max(2, settings.nlive // 8))

    def _walk(self, live: np.ndarray, inside: np.ndarray, contour: float, seed: np.random.SeedSequence) -> np.ndarray:
        rng = np.random.default_rng(seed)
        starts = np.resize(rng.permutation(np.flatnonzero(inside)), self.size)
        shape = shape_of(np.delete(live, starts, axis=0), self._target.mirrors)

        def one_part(rows: np.ndarray, own: np.random.Generator) -> np.ndarray:
            noise = draw_noise(own, self._target, len(rows), self._rounds)
            return np.asarray(walk(self._target, float(contour), shape, self._stride, live[rows], noise))

        return np.concatenate(list(self._pool.map(one_part, np.split(starts, self._parts), rng.spawn(self._parts))))

    def __call__(self, live: np.ndarray, inside: np.ndarray, contour: float) -> tuple[np.ndarray, np.ndarray, int]:
        """New points (point, dimension), their ln L, and the likelihood calls for each.

        The walks start from those of the `live` points (point, dimension) that are `inside` (point,) the `contour`.
        """
        (seed,), stride = self._seeds.spawn(1), self._stride
        batch = self._journal.step(lambda: self._walk(live, inside, contour, seed))
        glided, hopped = batch[:, -2:].mean(axis=0)
        glide = min(0.8, stride.glide * np.exp(glided - _GLIDE_SUCCESS))
        steps = int(np.clip(np.ceil(_GLIDE_LENGTH / glide), 2, _MOST_STEPS))
        self._stride = Stride(float(glide), steps, float(stride.hop * np.exp(hopped - _HOP_SUCCESS)))
        if self._stride.hop < 1e-12:
            raise FloatingPointError(f"no walker finds a point with ln L above {contour}: the likelihood is not usable")
        return batch[:, :-3], batch[:, -3], self._rounds * (stride.steps + HOPS + 2)


class _Walks(InternalSampler):
    """dynesty's view of a `_Proposer`. dynesty copies this object, so it holds only a function."""

    def prepare_sampler(self, *, loglstar: float, nested_sampler: Any, **_: Any) -> list[SamplerReturn]:
        live, inside = nested_sampler.live_u, nested_sampler.live_logl > loglstar
        points, values, calls = self.input_kwargs["propose"](live, inside, loglstar)
        return [SamplerReturn(z, z, value, calls, [], None, None) for z, value in zip(points, values, strict=True)]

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
    # BLAS threads would spin between batches, on the cores that the walks need.
    with thread_pool(settings.threads or os.cpu_count()) as pool, threadpool_limits(1):
        propose = _Proposer(target, settings, seed, pool, journal or Journal())
        batches = [  # without a contour, a walk takes one draw from the prior to another
            propose(rng.standard_normal((nlive, target.ndim)), np.ones(nlive, bool), -np.inf)[:2]
            for _ in range(0, nlive, propose.size)
        ]
        live, values = (np.concatenate(parts)[:nlive] for parts in zip(*batches, strict=True))
        sampler = NestedSampler(
            None,
            None,
            target.ndim,
            nlive,
            bound=_Everywhere(target.ndim),
            sample=_Walks(propose=lambda *arguments: propose(*arguments)),
            live_points=[live, live.copy(), values],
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
    return NestedRun(results.samples, results.logl, results.logvol, sampler.ncall, np.zeros(len(results.logl)))
