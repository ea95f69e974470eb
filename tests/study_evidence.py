"""A long study of the evidence in 84 dimensions: ``python -m tests.study_evidence [known] [sky]``.

``known`` samples a problem whose answer is exact. ``sky`` samples the l_a = 16 case with walks of several lengths, and
compares ln Z with annealed importance sampling, which shares only the likelihood with nested sampling.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.special import logsumexp

from bayesmap.arrays import jax, jnp
from bayesmap.config.ini import read_ini
from bayesmap.inference import NestedSettings, fast_likelihood
from bayesmap.inference.fitting import target_of
from bayesmap.inference.nested import default_rounds, run_nested
from bayesmap.inference.walk import shape_of
from bayesmap.pipeline.inputs import resolve_problem
from tests.known_evidence import SHARE, known_problem


def known(ndim=84, seeds=6):
    target, truth = known_problem(ndim)
    pulls = []
    for seed in range(seeds):
        run = run_nested(target, NestedSettings(nlive=500), seed)
        miss, error, share = run.log_evidence[-1] - truth, run.log_evidence_error[-1], np.mean(run.z[run.draws, -1] > 0)
        pulls.append(miss / error)
        print(f"seed {seed}: ln Z - truth = {miss:+.2f} +- {error:.2f}, first mode {share:.3f} of {SHARE}", flush=True)
    print(
        f"in units of the error: mean {np.mean(pulls):+.2f}, root mean square {np.sqrt(np.mean(np.square(pulls))):.2f}"
    )


def annealed(target, shape, signs, chains=64, stages=300):
    """Log-weights of chains that move, by Hamiltonian steps, from a Gaussian of this `shape` to one mirror image."""

    def log_ratio(x):
        folded = shape.centre + shape.root @ x
        own_share = jax.nn.log_softmax(target.mirrors * shape.centre @ folded)[0]  # the images' shares add up to 1
        log_posterior = target.log_likelihood(signs * folded) - folded @ folded / 2 + own_share
        return log_posterior + x @ x / 2 + np.log(shape.root.diagonal()).sum()

    def stage(x, inputs):
        beta, key = inputs
        first, second = jax.random.split(key)

        def energy(x):
            return x @ x / 2 - beta * log_ratio(x)

        def leap(_, state):
            momentum = state[1] - 0.2 * jax.grad(energy)(middle := state[0] + 0.1 * state[1])
            return middle + 0.1 * momentum, momentum

        momentum = jax.random.normal(first, x.shape)
        end, final = jax.lax.fori_loop(0, 6, leap, (x, momentum))
        gain = energy(x) - energy(end) + (momentum @ momentum - final @ final) / 2
        return jnp.where(jnp.log(jax.random.uniform(second)) < gain, end, x), log_ratio(x)

    def chain(key):
        start, *keys = jax.random.split(key, stages + 1)
        inputs = np.arange(1, stages + 1) / stages, jnp.stack(keys)
        return jax.lax.scan(stage, jax.random.normal(start, (target.ndim,)), inputs)[1].mean()

    return np.asarray(jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), chains)))


def sky():
    problem = resolve_problem(read_ini(Path(__file__).parents[1] / "params/paper_la16.ini"))
    target = target_of(fast_likelihood(problem.likelihood()))
    for rounds in (2, 6, default_rounds(target.ndim)):
        run = run_nested(target, NestedSettings(nlive=500, rounds=rounds), rounds)
        print(f"{rounds} rounds: ln Z = {run.log_evidence[-1]:.2f} +- {run.log_evidence_error[-1]:.2f}", flush=True)
    shape = shape_of(run.z[run.draws], target.mirrors)
    log_weights = logsumexp([annealed(target, shape, signs) for signs in target.mirrors], axis=0)
    weights = np.exp(log_weights - log_weights.max())
    error = weights.std() / weights.mean() / np.sqrt(weights.size)
    print(f"annealed importance sampling: ln Z = {log_weights.max() + np.log(weights.mean()):.2f} +- {error:.2f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["known", "sky"]:
        {"known": known, "sky": sky}[part]()
