"""A compiled slice walk within a likelihood contour, for a batch of walkers.

Each slice runs along the difference of two other live points, so the walk takes on the shape of the contour. Where the
target has mirrors, the live points are first folded into one mode, and some steps jump to a mirror image.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayesmap.arrays import Array, jax, jnp
from bayesmap.inference.target import Target

JUMP_EVERY = 12
"""One move in this many is a jump to a mirror image."""

_MOST_CALLS_PER_MOVE = 200  # on average; reached only if rounding has put a walker outside the contour


class _Move(NamedTuple):
    """A line through a walker, and the part of it that is still to be tried."""

    direction: Array  # (dimension,)
    low: Array
    high: Array
    is_jump: Array


class Walker(NamedTuple):
    """A point within the contour."""

    z: Array  # (dimension,)
    log_likelihood: Array
    moves: Array  # finished so far
    calls: Array  # of the likelihood


def fold(points: np.ndarray, mirrors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The images of `points` (point, dimension) that lie nearest to each other, and their centre (dimension,)."""
    centre = points[0]
    for _ in range(3):
        folded = points * mirrors[(points @ (mirrors * centre).T).argmax(axis=1)]
        centre = folded.mean(axis=0)
    return folded, centre


def random_numbers(rng: np.random.Generator, walkers: int, moves: int) -> np.ndarray:
    """The uniform numbers that `walk` consumes, (step, walker, 5). A walk that outlasts them starts over on them."""
    return rng.random((4 * moves + 21, walkers, 5))


@partial(jax.jit, static_argnames="moves")
def walk(
    target: Target, starts: Array, contour: Array, ensemble: Array, centre: Array, width: Array, numbers: Array, moves: int
) -> Walker:
    """Walkers after `moves` moves from `starts` (walker, dimension), which keep the prior within ln L > `contour`.

    `ensemble` and `centre` come from `fold`, of live points other than the starts. The first bracket of a slice is
    `width` times the difference of two of them. All walkers evaluate the likelihood together, whichever move each is at.
    """
    mirrors, size = target.mirrors, len(ensemble)

    def sheet(z: Array) -> Array:
        """The mirror that folds z."""
        return (mirrors * centre @ z).argmax()

    def begin(walker: Walker, uniform: Array) -> _Move:
        z, first = walker.z, (uniform[0] * size).astype(int)
        second = (first + 1 + (uniform[1] * (size - 1)).astype(int)) % size
        direction = mirrors[sheet(z)] * (ensemble[first] - ensemble[second])
        # The slice under the normal prior is an interval that is known in closed form.
        length = direction @ direction + 1e-300
        middle = -(z @ direction) / length
        half = jnp.sqrt(middle**2 - 2 * jnp.log1p(-uniform[2]) / length)
        low, high = jnp.maximum(-width * uniform[3], middle - half), jnp.minimum(width * (1 - uniform[3]), middle + half)
        if len(mirrors) == 1:
            return _Move(direction, low, high, jnp.array(False))
        is_jump = walker.moves % JUMP_EVERY == JUMP_EVERY // 2
        jump = mirrors[1 + (uniform[0] * (len(mirrors) - 1)).astype(int)] * z - z
        return _Move(jnp.where(is_jump, jump, direction), jnp.where(is_jump, 1, low), jnp.where(is_jump, 1, high), is_jump)

    def advance(walker: Walker, move: _Move, uniform: Array) -> tuple[Walker, _Move]:
        step = move.low + (move.high - move.low) * uniform[4]
        trial, active = walker.z + step * move.direction, walker.moves < moves
        value = target.log_likelihood(trial)
        accept = active & (value > contour) & (move.is_jump | (sheet(trial) == sheet(walker.z)))
        finished = accept | (active & move.is_jump)
        z, value = jnp.where(accept, trial, walker.z), jnp.where(accept, value, walker.log_likelihood)
        walker = Walker(z, value, walker.moves + finished, walker.calls + active)
        shrunk = move._replace(low=jnp.where(step < 0, step, move.low), high=jnp.where(step < 0, move.high, step))
        return walker, jax.tree.map(partial(jnp.where, finished), begin(walker, uniform), shrunk)

    def unfinished(state: tuple[Array, Walker, _Move]) -> Array:
        return (state[1].moves < moves).any() & (state[0] < _MOST_CALLS_PER_MOVE * moves)

    def step_all(state: tuple[Array, Walker, _Move]) -> tuple[Array, Walker, _Move]:
        count, walkers, lines = state
        return count + 1, *jax.vmap(advance)(walkers, lines, numbers[count % len(numbers)])

    zeros = jnp.zeros(len(starts), int)
    walkers = Walker(starts, jnp.full(len(starts), -np.inf), zeros, zeros)
    return jax.lax.while_loop(unfinished, step_all, (1, walkers, jax.vmap(begin)(walkers, numbers[0])))[1]
