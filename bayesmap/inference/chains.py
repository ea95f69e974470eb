"""A compiled stretch of BlackJAX's No-U-Turn sampler, within one mode."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesmap.arrays import Array, jax, jit, jnp
from bayesmap.inference.modes import Cells
from bayesmap.inference.target import Target

LONGEST = 50
"""The most draws of one stretch."""

_MOST_DOUBLINGS = 9


class Chain(NamedTuple):
    """Where a chain stands, and how it moves."""

    z: Array  # (dimension,)
    value: Array  # the log-posterior there
    gradient: Array  # (dimension,)
    metric: Array  # (dimension, dimension): its axes
    step: Array
    mode: Array  # the index of the cell to stay in


class Steering(NamedTuple):
    """What a chain is made to do."""

    gain: float  # how fast the step adapts; 0 once the warm-up is over
    acceptance: float  # the rate that it adapts to
    confined: bool  # whether a move out of the chain's cell is rejected


class Stretch(NamedTuple):
    """Consecutive draws. Any leading axes come before those named here."""

    z: np.ndarray  # (draw, dimension)
    step: np.ndarray  # (draw,)
    calls: np.ndarray  # (draw,): of the gradient
    diverged: np.ndarray  # (draw,)

    @classmethod
    def of(cls, rows: np.ndarray) -> "Stretch":
        """From the rows that `advance` returns."""
        return cls(rows[..., :-3], *np.moveaxis(rows[..., -3:], -1, 0))

    @classmethod
    def joined(cls, stretches: Sequence["Stretch"]) -> "Stretch":
        """Stretches (chain, draw), one after the other."""
        return cls(*(np.concatenate(parts, axis=1) for parts in zip(*stretches, strict=True)))


@jit
def advance(target: Target, cells: Cells, chain: Chain, steering: Steering, draws: int, seed: int) -> Array:
    """The rows of a `Stretch`, (`LONGEST`, column), of which the first `draws` are filled."""
    from blackjax import nuts
    from blackjax.mcmc.hmc import HMCState

    kernel, origin = nuts.build_kernel(), jnp.zeros(target.ndim)

    def log_density(x: Array) -> Array:
        return target.log_posterior(chain.z + chain.metric @ x)

    def corrected(z: Array) -> Array:
        return target.correction(z) if target.correction else jnp.zeros(())

    def holds(z: Array) -> Array:
        def compare(mode: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            scores = cells.scores(target, mode, z)
            return jnp.maximum(best[0], scores.max()), jnp.where(mode == chain.mode, scores[0], best[1])

        highest, own = jax.lax.fori_loop(0, cells.size * steering.confined, compare, (-np.inf, -np.inf))
        return own >= highest

    def draw(index: Array, carry: tuple[HMCState, Array, Array, Array]) -> tuple[HMCState, Array, Array, Array]:
        state, correction, step, rows = carry
        key = jax.random.fold_in(jax.random.key(seed, impl="rbg"), index)  # the default generator is slow on a CPU
        proposal, info = kernel(key, state, log_density, step, origin + 1, _MOST_DOUBLINGS)
        z = chain.z + chain.metric @ proposal.position
        accepted, proposed = holds(z), corrected(z)
        if target.correction:  # delayed acceptance: the trajectory followed a guide, and its error decides the rest
            accepted &= jnp.log(jax.random.uniform(jax.random.fold_in(key, 1))) < proposed - correction
        state, correction, z = jax.lax.cond(
            accepted, lambda: (proposal, proposed, z), lambda: (state, correction, rows[index - 1, :-3])
        )
        miss = jnp.nan_to_num(info.acceptance_rate) - steering.acceptance
        step = jnp.minimum(2.0, step * jnp.exp(steering.gain * miss / jnp.sqrt(1 + index / 4)))
        return (
            state,
            correction,
            step,
            rows.at[index].set(jnp.hstack([z, step, info.num_integration_steps, info.is_divergent])),
        )

    start = HMCState(origin, chain.value, chain.gradient @ chain.metric)
    rows = jnp.tile(jnp.hstack([chain.z, 0, 0, 0]), (LONGEST, 1))
    return jax.lax.fori_loop(0, draws, draw, (start, corrected(chain.z), chain.step, rows))[3]


@jit
def advance_together(
    target: Target, cells: Cells, chains: Chain, steering: Steering, draws: Array, seeds: Array
) -> Array:
    """`advance` for a batch of `chains` with their `draws` and `seeds`, in step, as suits a GPU."""
    return jax.vmap(advance, (None, None, 0, None, 0, 0))(target, cells, chains, steering, draws, seeds)
