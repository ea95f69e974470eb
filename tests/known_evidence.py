"""A posterior with two unequal, narrow and curved modes, whose evidence is known exactly."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from bayesmap.arrays import jax, jnp
from bayesmap.inference.convergence import wanted_errors
from bayesmap.inference.journal import Journal
from bayesmap.inference.nuts import sample
from bayesmap.inference.target import Target
from bayesmap.inference.warmup import scout, search, warm_up
from bayesmap.inference.workshop import Workshop

SHARE = 0.75  # of the first mode


def _log_likelihood(centres, precision_root, z):
    # A turn by an angle that depends on the radius keeps the prior, and so the evidence, but bends the modes.
    angle, (x, y) = z[2:] @ z[2:] / jnp.sqrt(z.size), z[:2]
    bent = jnp.concatenate(
        [jnp.stack([x * jnp.cos(angle) - y * jnp.sin(angle), x * jnp.sin(angle) + y * jnp.cos(angle)]), z[2:]]
    )
    return jax.nn.logsumexp(np.log([SHARE, 1 - SHARE]) - 0.5 * (((bent - centres) @ precision_root) ** 2).sum(axis=1))


def known_problem(ndim):
    """The target and its ln Z. The first mode has z[-1] > 0, and the second is nearly its mirror image."""
    rng = np.random.default_rng(ndim)
    widths, axes = np.geomspace(0.02, 1, ndim - 1), stats.ortho_group.rvs(ndim - 1, random_state=rng)
    precision_root = np.pad(axes / widths, (0, 1))
    precision_root[-1, -1] = 1 / 0.05
    centres = np.tile(0.7 * rng.standard_normal(ndim), (2, 1))
    centres[:, -1] = 1, -1
    mirrors = np.ones((2, ndim))
    mirrors[1, -1] = -1

    covariance = np.linalg.inv(precision_root @ precision_root.T)
    log_volume = 0.5 * np.linalg.slogdet(2 * np.pi * covariance)[1]
    log_evidence = log_volume + stats.multivariate_normal(cov=covariance + np.eye(ndim)).logpdf(centres[0])
    return Target(jax.tree_util.Partial(_log_likelihood, centres, precision_root), mirrors, mirrors[:1]), log_evidence


def run_nuts(target, seed, draws=200):
    """The first `Mixture` with that many draws in each chain."""
    with ThreadPoolExecutor(2) as pool, threadpool_limits(1):
        shop = Workshop(4, seed, pool, Journal())
        modes, _ = warm_up(shop, target, search(shop, target, scout(shop, target)))
        return next(m for m in sample(shop, target, modes, *wanted_errors(400)) if len(m) >= draws)
