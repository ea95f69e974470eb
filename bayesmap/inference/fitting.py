"""From a likelihood to a posterior: compress it, sample it, and verify the compression on the samples."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from bayesmap.arrays import Array, in_batches, jax, jit
from bayesmap.errors import InputError
from bayesmap.inference.compression import compress, compression_error, rough_likelihood
from bayesmap.inference.fitting_nuts import NutsSettings, fit_nuts
from bayesmap.inference.journal import Journal
from bayesmap.inference.ladder import Ladder
from bayesmap.inference.likelihood import Likelihood
from bayesmap.inference.nested import NestedRun, NestedSettings, run_nested
from bayesmap.inference.posterior import LIKELIHOOD_TOLERANCE, Posterior
from bayesmap.inference.target import Target
from bayesmap.models.model import Model
from bayesmap.parallel import in_parallel

log = logging.getLogger(__name__)

_CHECKED_DRAWS = 48
_ATTEMPTS = 3
_MOST_REWEIGHTED = 2.0  # an error in ln L up to this costs a reweighted run few of its samples


def _of_normal(model: Model, function: Callable[[Array], Array], z: Array) -> Array:
    return function(model.from_normal(z))


def target_of(likelihood: Likelihood | Ladder) -> Target:
    """The posterior as samplers see it."""
    model, function = likelihood.model, likelihood.to_follow if isinstance(likelihood, Ladder) else likelihood.on_device
    return Target(jax.tree_util.Partial(_of_normal, model, function), model.mirrors(), np.ones((1, model.ndim)))


@jit
def _from_normal(model: Model, z: Array) -> Array:
    return jax.vmap(model.from_normal)(z)


def _parameters(model: Model, z: np.ndarray) -> np.ndarray:
    return in_batches(lambda rows: (_from_normal(model, rows),), z, 512)[0]


def _refuse_if_fixed(model: Model) -> None:
    if not model.ndim:
        raise InputError("the model has no free parameter, so there is nothing to fit")


def least_live_points(model: Model) -> int:
    """The fewest live points that span the model's dimensions well."""
    return max(20, 2 * model.ndim + 2)


def _pilot(
    target: Target, model: Model, seed: int, attempt: int, settings: NestedSettings | None, journal: Journal | None
) -> np.ndarray:
    """A few draws (draw, parameter) from a short run."""
    quick = replace(settings or NestedSettings(), nlive=48 + 2 * model.ndim, rounds=2)
    pilot = run_nested(target, quick, [seed, 0, attempt], journal, "pilot run")
    return _parameters(model, pilot.z[pilot.draws[:_CHECKED_DRAWS]])


def _piloted_ladder(exact: Likelihood, seed: int, settings: NestedSettings | None, journal: Journal | None) -> Ladder:
    """For a network, whose likelihood takes too long to search for the fewest nodes."""
    ladder = Ladder(exact)
    for attempt in range(_ATTEMPTS):
        ladder.check(_pilot(target_of(ladder), exact.model, seed, attempt, settings, journal), LIKELIHOOD_TOLERANCE / 2)
        if ladder.drift < _MOST_REWEIGHTED:
            break
    return ladder


def fast_likelihood(
    exact: Likelihood, seed: int = 0, settings: NestedSettings | None = None, journal: Journal | None = None
) -> Likelihood:
    """A compressed likelihood that agrees with `exact` across the posterior, which a short pilot run locates."""
    model = exact.model
    _refuse_if_fixed(model)
    if exact.grid.network.pairs:
        return _piloted_ladder(exact, seed, settings, journal).likelihood
    best = None
    for attempt in range(_ATTEMPTS):  # a loud source can mislead the first pilot by many standard deviations
        rough = rough_likelihood(exact, best)
        draws = _pilot(target_of(rough), model, seed, attempt, settings, journal)
        exact_values = exact(draws)
        if np.std([rough.function(theta) for theta in draws] - exact_values) < 1:
            break
        best = draws[exact_values.argmax()]
    return compress(exact, draws, exact_values)


def _reweighted(run: NestedRun, likelihood: Likelihood) -> NestedRun:
    """The `run` as if it had sampled this, slightly different, `likelihood`."""
    matters, correction = run.weights > 1e-8, np.zeros(len(run.z))
    thetas = _parameters(likelihood.model, run.z[matters])
    pieces = np.resize(thetas, (-(-len(thetas) // 64), 64, thetas.shape[1]))  # of one size, to share a compilation
    values = np.concatenate(list(in_parallel(likelihood, pieces)))[: len(thetas)]
    correction[matters] = values - run.log_likelihood[matters]
    return replace(run, correction=correction)


def fit(
    exact: Likelihood, seed: int, settings: NestedSettings | NutsSettings | None = None, journal: Journal | None = None
) -> Posterior:
    """The posterior of the model of the `exact` likelihood, by the sampler that the `settings` are for."""
    _refuse_if_fixed(exact.model)
    if isinstance(settings, NutsSettings):
        return fit_nuts(exact, seed, settings, journal)
    return _fit_nested(exact, seed, settings or NestedSettings(), journal)


def _fit_nested(exact: Likelihood, seed: int, settings: NestedSettings, journal: Journal | None) -> Posterior:
    """If the compression turns out too coarse where the posterior lies, it is refined there.

    The samples are then reweighted, or drawn again if they were far off. A lone detector searches for the fewest
    nodes, which makes each call cheaper than on the `Ladder` that a network has to climb.
    """
    model = exact.model
    if settings.nlive < least_live_points(model):
        raise InputError(f"{model.ndim} parameters need nlive of at least {least_live_points(model)}")

    ladder = _piloted_ladder(exact, seed, settings, journal) if exact.grid.network.pairs else None
    compressed = ladder.likelihood if ladder else fast_likelihood(exact, seed, settings, journal)

    def sample(attempt: int) -> NestedRun:
        log.info("likelihood: %d x %d nodes in place of %d x %d", *compressed.weights.shape, *exact.weights.shape)
        began = time.perf_counter()
        run = run_nested(target_of(ladder or compressed), settings, [seed, attempt], journal)
        log.info("sampling: %d likelihood calls in %.1f s", run.calls, time.perf_counter() - began)
        return _reweighted(run, compressed) if ladder and ladder.guide else run

    run = sample(1)
    for attempt in count(1):
        samples = _parameters(model, run.z[run.draws])
        draws = np.roll(samples, attempt * _CHECKED_DRAWS, axis=0)[:_CHECKED_DRAWS]  # not those that set the nodes
        if ladder:
            error = ladder.check(draws, LIKELIHOOD_TOLERANCE)
        else:
            error = compression_error(compressed, draws, exact_values := exact(draws))
        log.info("checked: compressed ln L is within %.3f of the exact one", error)
        if error <= LIKELIHOOD_TOLERANCE or attempt == _ATTEMPTS:
            break
        tolerance = LIKELIHOOD_TOLERANCE / 5**attempt
        compressed = ladder.likelihood if ladder else compress(exact, draws, exact_values, tolerance)
        run = _reweighted(run, compressed) if error < _MOST_REWEIGHTED else sample(attempt + 1)
    log_likelihood = (run.log_likelihood + run.correction)[run.draws]
    evidence = run.log_evidence, run.log_evidence_error
    return Posterior(model.names, samples, log_likelihood, *evidence, run.ess, run.calls, error)
