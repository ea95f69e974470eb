"""From a likelihood to a posterior: compress it, sample it, and verify the compression on the samples."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from bayesmap.arrays import Array, jax, jit
from bayesmap.errors import InputError
from bayesmap.inference.compression import compress, compression_error, rough_likelihood
from bayesmap.inference.journal import Journal
from bayesmap.inference.likelihood import Likelihood
from bayesmap.inference.nested import NestedSettings, run_nested
from bayesmap.inference.posterior import LIKELIHOOD_TOLERANCE, Posterior
from bayesmap.inference.target import Target
from bayesmap.models.model import Model

log = logging.getLogger(__name__)

_CHECKED_DRAWS = 48
_ATTEMPTS = 3


def _of_normal(model: Model, function: Callable[[Array], Array], z: Array) -> Array:
    return function(model.from_normal(z))


def target_of(likelihood: Likelihood) -> Target:
    """The posterior as samplers see it."""
    model = likelihood.model
    return Target(jax.tree_util.Partial(_of_normal, model, likelihood.on_device), model.mirrors())


@jit
def _from_normal(model: Model, z: Array) -> Array:
    return jax.vmap(model.from_normal)(z)


def _parameters(model: Model, z: np.ndarray, batch: int = 512) -> np.ndarray:
    """θ for each row of `z`, in batches of one size so that they share a compilation."""
    padded = np.resize(z, (-(-len(z) // batch), batch, model.ndim))
    return np.concatenate([_from_normal(model, rows) for rows in padded])[: len(z)]


def least_live_points(model: Model) -> int:
    """The fewest live points that span the model's dimensions well."""
    return max(20, 2 * model.ndim + 2)


def fast_likelihood(
    exact: Likelihood, seed: int = 0, settings: NestedSettings | None = None, journal: Journal | None = None
) -> Likelihood:
    """A compressed likelihood that agrees with `exact` across the posterior, which a short pilot run locates."""
    model = exact.model
    if not model.ndim:
        raise InputError("the model has no free parameter, so there is nothing to fit")
    quick = replace(settings or NestedSettings(), nlive=48 + 2 * model.ndim, rounds=2)
    pilot = run_nested(target_of(rough_likelihood(exact)), quick, [seed, 0], journal, "pilot run")
    return compress(exact, _parameters(model, pilot.z[:_CHECKED_DRAWS]))


def fit(
    exact: Likelihood, seed: int, settings: NestedSettings | None = None, journal: Journal | None = None
) -> Posterior:
    """The posterior of the model of the `exact` likelihood, by nested sampling.

    If the compression turns out too coarse where the posterior lies, it is refined there and the sampling repeated.
    """
    model, settings = exact.model, settings or NestedSettings()
    if settings.nlive < least_live_points(model):
        raise InputError(f"{model.ndim} parameters need nlive of at least {least_live_points(model)}")
    compressed = fast_likelihood(exact, seed, settings, journal)
    for attempt in count(1):
        log.info("likelihood: %d x %d nodes in place of %d x %d", *compressed.weights.shape, *exact.weights.shape)
        began = time.perf_counter()
        run = run_nested(target_of(compressed), settings, [seed, attempt], journal)
        log.info("sampling: %d likelihood calls in %.1f s", run.calls, time.perf_counter() - began)
        samples = _parameters(model, run.z)
        draws = samples[:_CHECKED_DRAWS]
        error = compression_error(compressed, draws, exact(draws))
        log.info("verified: compressed ln L is within %.3f of the exact one", error)
        if error <= LIKELIHOOD_TOLERANCE or attempt == _ATTEMPTS:
            break
        compressed = compress(exact, draws, LIKELIHOOD_TOLERANCE / 4**attempt)
    evidence = run.log_evidence, run.log_evidence_error
    return Posterior(model.names, samples, run.log_likelihood, *evidence, run.ess, run.calls, error)
