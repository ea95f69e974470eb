"""From a likelihood to a posterior by NUTS: compress it, sample until convergence, and verify.

The nodes come from a short ladder, not from a search, so that runs of one shape share their compiled code.
"""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, compress

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from bayesmap.arrays import Array, in_batches, jax, jit
from bayesmap.inference.convergence import Chains, quantities, rhat_and_ess, wanted_errors
from bayesmap.inference.journal import Journal
from bayesmap.inference.ladder import Ladder
from bayesmap.inference.likelihood import Likelihood
from bayesmap.inference.mixture import Mixture
from bayesmap.inference.modes import heavy
from bayesmap.inference.nuts import sample
from bayesmap.inference.posterior import LIKELIHOOD_TOLERANCE, Posterior
from bayesmap.inference.target import Target
from bayesmap.inference.warmup import scout, search, warm_up
from bayesmap.inference.workshop import Workshop
from bayesmap.models.model import Model
from bayesmap.stopping import thread_pool

log = logging.getLogger(__name__)

_ATTEMPTS = 3


def default_chains(threads: int | None) -> int:
    """One for each thread, but enough for R-hat, and not so many that their warm-ups outweigh the sampling."""
    return min(16, max(4, threads or os.cpu_count() or 1))


@dataclass(frozen=True)
class NutsSettings:
    """How thoroughly to sample. Other `draws` and `max_draws` only stop the same chains at another place."""

    ess: int = 400  # the effective sample size to reach
    chains: int | None = None  # by default `default_chains`
    warmup: int = 0  # the least draws of each chain's warm-up
    draws: int = 0  # the least draws of each chain
    max_draws: int | None = None  # give up there; by default at 25 times `ess`
    threads: int | None = None  # by default, one for each core
    progress: bool = False

    @property
    def most_draws(self) -> int:
        """Of each chain."""
        return self.max_draws or max(25 * self.ess, self.draws)


def _of_seamless(model: Model, function: Callable[[Array], Array], z: Array) -> Array:
    theta, log_weight = model.seamless(z)
    return function(theta) + log_weight


def _correction(model: Model, function: Callable[[Array], Array], guide: Callable[[Array], Array], z: Array) -> Array:
    theta, _ = model.seamless(z)
    return function(theta) - guide(theta)


def seamless_target(ladder: Ladder, corrected: bool = False) -> Target:
    """The posterior in the coordinates of `Model.seamless`, which gradients can follow everywhere.

    It follows any guide, and has that guide's correction only if `corrected`.
    """
    model, followed, partial = ladder.model, ladder.to_follow, jax.tree_util.Partial
    symmetries = model.symmetries()
    mirrors = np.pad(model.mirrors(), [(0, 0), (0, symmetries.shape[1] - model.ndim)], constant_values=1)
    target = Target(partial(_of_seamless, model, followed), mirrors, symmetries)
    if corrected and ladder.guide:
        return replace(target, correction=partial(_correction, model, ladder.likelihood.on_device, followed))
    return target


@jit
def _from_seamless(model: Model, z: Array) -> Array:
    return jax.vmap(model.seamless)(z)


def _parameters(model: Model, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return in_batches(lambda rows: _from_seamless(model, rows), z, 256)


def _posterior(model: Model, mixture: Mixture, wanted_ess: int) -> Posterior:
    """The draws in a random order, with their diagnostics, but without anything that needs the likelihood."""
    evidences, shape = mixture.evidences, mixture.z.shape[:2]
    samples, _ = _parameters(model, np.concatenate(mixture.z))
    rhat, ess = rhat_and_ess(np.column_stack([*quantities(model, samples).values()]).reshape(*shape, -1), mixture.mode)
    shuffle = np.random.default_rng(len(samples)).permutation(len(samples))
    weights, diverged = (evidences.weights, evidences.weight_errors), float(mixture.diverged.mean())
    chains = Chains(np.argsort(shuffle).reshape(shape), mixture.mode, *weights, rhat, diverged, wanted_ess)
    evidence, error = (np.array([value]) for value in evidences.total)
    return Posterior(model.names, samples[shuffle], np.empty(0), evidence, error, ess, 0, 0.0, chains)


def _converged(
    model: Model, mixtures: Iterator[Mixture], settings: NutsSettings, least: int
) -> tuple[Posterior, Mixture]:
    """The first posterior with `least` draws in each chain that has converged, or that has the most draws.

    It comes with the mixture of whose draws it has the first.
    """
    interval, previous = 0.2 if sys.stderr.isatty() else 10, 0
    with tqdm(desc="sampling", unit=" draws", disable=not settings.progress, mininterval=interval) as bar:
        while True:
            bar.update(len(mixture := next(mixtures)) - bar.n)
            length = min(settings.most_draws, least if previous < least <= len(mixture) else len(mixture))
            if (previous := len(mixture)) >= least:
                posterior = _posterior(model, mixture.first(length), settings.ess)
                bar.set_postfix_str(f"{posterior.ess:.0f} effective, R-hat {posterior.rhat:.3f}", refresh=False)
                if posterior.converged or length == settings.most_draws:
                    return posterior, mixture


def _fit(shop: Workshop, ladder: Ladder, settings: NutsSettings) -> Posterior:
    model = ladder.model
    log.info("searching for the modes")
    seeds = scout(shop, seamless_target(ladder))
    ladder.centre_on(_parameters(model, seeds.maxima)[0][0])
    seeds = search(shop, seamless_target(ladder), seeds)
    for attempt in range(1, _ATTEMPTS + 1):
        log.info("warming up")
        modes, crowded = warm_up(shop, seamless_target(ladder), seeds, settings.warmup)
        draws, _ = _parameters(model, np.concatenate([mode.draws for mode in compress(modes, heavy(modes))]))
        ladder.check(draws, LIKELIHOOD_TOLERANCE * 0.7**attempt)
        if ladder.drift > 2 and attempt < _ATTEMPTS:
            seeds = search(shop, seamless_target(ladder), seeds)  # the modes themselves may have moved
            continue
        target, nodes = seamless_target(ladder, corrected=True), ladder.likelihood.weights.shape
        log.info("likelihood: %d x %d nodes in place of %d x %d", *nodes, *ladder.exact.weights.shape)
        mixtures = sample(shop, target, modes, *wanted_errors(settings.ess))
        posterior, mixture = _converged(model, mixtures, settings, 0)
        error = ladder.check(posterior.samples, LIKELIHOOD_TOLERANCE)
        log.info("checked: compressed ln L is within %.3f of the exact one", error)
        if error <= LIKELIHOOD_TOLERANCE or not posterior.converged:
            break
    # More draws come only now, so that asking for them changes nothing of the above.
    if (least := min(settings.draws, settings.most_draws)) > len(posterior.samples) // shop.chains:
        posterior, mixture = _converged(model, chain([mixture], mixtures), settings, least)

    assert posterior.chains
    z, values = np.concatenate(mixture.z[:, : len(posterior.chains.mode)]), np.empty(len(posterior.samples))
    corrections = np.concatenate(list(shop.pool.map(target.corrections, np.split(z, shop.chains))))
    densities = target.with_gradient(z)[0] + corrections
    values[posterior.chains.order.ravel()] = densities + np.vecdot(z, z) / 2 - _parameters(model, z)[1]
    log.info("sampling: %d gradients for %d draws", shop.calls, len(z))
    chains = replace(posterior.chains, crowded=int(crowded))
    return replace(posterior, log_likelihood=values, calls=shop.calls, likelihood_error=error, chains=chains)


def fit_nuts(exact: Likelihood, seed: int, settings: NutsSettings, journal: Journal | None = None) -> Posterior:
    """The posterior of the model of the `exact` likelihood."""
    threads, journal = settings.threads or os.cpu_count() or 1, journal or Journal()
    chains = journal.step(lambda: np.full((1, 1), settings.chains or default_chains(threads)))  # resumable anywhere
    with thread_pool(threads) as pool, threadpool_limits(1):  # BLAS threads would spin on the chains' cores
        ladder = Ladder(exact)
        posterior = _fit(Workshop(int(chains.item()), [seed, 2], pool, journal), ladder, settings)
    return replace(posterior, compression_seconds=ladder.seconds)
