"""A fit by an optimiser, which stands in for a sampler where many fits are checked."""

import numpy as np

from bayesmap.data import segment
from bayesmap.inference import Likelihood
from bayesmap.inference.checks import check_fit
from bayesmap.inference.compression import rough_likelihood
from bayesmap.inference.glitches import glitches
from bayesmap.inference.refit import Variants


def _climb(rough, theta, bounds):
    """The maximum above `theta` and the Fisher matrix there, by damped Fisher scoring."""
    covariance, shape, damping = rough.function.covariance, rough.power.shape, 1.0
    for _ in range(100):
        changes = [1e6 * (covariance(theta + step) - covariance(theta)) for step in 1e-6 * np.eye(len(theta))]
        changes = [np.broadcast_to(x, shape) for x in (*changes, rough.power / rough.weights - covariance(theta))]
        rows = np.moveaxis(Variants(rough, theta).rows(np.stack(changes, axis=2)), 1, 0).reshape(len(changes), -1)
        fisher, gradient, height = (
            rows[:-1] @ rows[:-1].T + np.eye(len(theta)),
            rows[:-1] @ rows[-1],
            rough.function(theta),
        )
        for _ in range(30):
            step = np.linalg.solve(fisher + damping * np.eye(len(theta)), gradient)
            trial = np.clip(theta + step / max(1, np.abs(step).max()), *bounds)
            gain = rough.function(trial) - height
            damping *= 0.1 if gain > 0 else 10
            if gain > 0:
                theta = trial
                break
        if gain < 0.01:
            break
    return theta, fisher


def checked(model, series, start, band=(3e-4, 1e-2), seglen=1e5):
    """The checks of the best fit above the parameters `start`, with samples from its Laplace approximation."""
    exact, theta = Likelihood.exact(model, data := segment(series, seglen, *band)), np.array(start, float)
    bounds = np.transpose([(-9, 9) if name in model.sky_names else model.prior_of(name).bounds for name in model.names])
    theta, _ = _climb(rough_likelihood(exact), theta, bounds)
    theta, fisher = _climb(rough_likelihood(exact, theta, 1), theta, bounds)
    samples = np.random.default_rng(0).multivariate_normal(theta, np.linalg.inv(fisher), 30, check_valid="ignore")
    return check_fit(exact, theta, np.clip(samples, *bounds), glitches(data))
