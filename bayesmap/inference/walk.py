"""A compiled walk that keeps the prior within a likelihood contour, for a batch of walkers.

A round of the walk has three kinds of Metropolis move:

- A *glide* follows the contour, by reflecting its velocity off the likelihood's gradient at every step (Ludkin and
  Sherlock's "Hug" kernel). It crosses a many-dimensional region in a few steps, where random steps need hundreds.
- *Hops* are random steps, which change the likelihood as a glide does not.
- A *jump* goes to a mirror image, which evens out the modes.

Glides and hops take their shape from the other live points, after those are folded by the mirrors into one mode.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayesmap.arrays import Array, jax, jit, jnp
from bayesmap.inference.target import Target

HOPS = 4
"""In each round."""


class Shape(NamedTuple):
    """The live points, folded into one mode."""

    centre: Array  # (dimension,)
    root: Array  # (dimension, dimension): a square root of their covariance


class Stride(NamedTuple):
    """The sizes of the moves, in units of the `Shape`."""

    glide: float  # of one step
    steps: int  # of one glide
    hop: float


class Noise(NamedTuple):
    """The random numbers of a walk. NumPy draws them faster than JAX does."""

    normal: Array  # (round, 1 + HOPS, dimension): the velocity of the glide, and the hops
    uniform: Array  # (round, 2 + HOPS, 2): for each move, its size or its mirror, and its acceptance
    gumbel: Array  # (round, mirror): picks the mode whose shape is used


def shape_of(points: np.ndarray, mirrors: np.ndarray) -> Shape:
    """The shape of the images of `points` (point, dimension) that lie nearest to each other."""
    centre = points[0]
    for _ in range(3):
        folded = points * mirrors[(points @ (mirrors * centre).T).argmax(axis=1)]
        centre = folded.mean(axis=0)
    covariance = (folded - centre).T @ (folded - centre) / len(points)
    return Shape(centre, np.linalg.cholesky(covariance + np.diag(1e-12 * covariance.diagonal() + 1e-30)))


def draw_noise(rng: np.random.Generator, target: Target, walkers: int, rounds: int) -> Noise:
    """The `Noise` of several walkers, with a leading axis for them."""
    return Noise(
        rng.standard_normal((walkers, rounds, 1 + HOPS, target.ndim)),
        rng.random((walkers, rounds, 2 + HOPS, 2)),
        rng.gumbel(size=(walkers, rounds, len(target.mirrors))),
    )


def _glide(
    target: Target, z: Array, momentum: Array, signs: Array, root: Array, size: Array, steps: int
) -> tuple[Array, Array]:
    """The end of a glide, and the kinetic energy that it gained. Its steps are reversible and keep volume."""

    def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        z, momentum = state
        z = z + size / 2 * signs * (root @ momentum)
        normal, pull = (signs * jnp.stack([jax.grad(target.log_likelihood)(z), -z])) @ root
        normal = normal / jnp.sqrt(normal @ normal + 1e-200)
        momentum = momentum + size / 2 * pull
        momentum = momentum - 2 * (momentum @ normal) * normal + size / 2 * pull
        return z + size / 2 * signs * (root @ momentum), momentum

    end, final = jax.lax.fori_loop(0, steps, step, (z, momentum))
    return end, (final @ final - momentum @ momentum) / 2


def _walk_one(target: Target, contour: Array, shape: Shape, stride: Stride, start: Array, noise: Noise) -> Array:
    mirrors = target.mirrors

    def nearness(z: Array) -> Array:
        """For each mirror, the log-probability that a round at z takes the shape of that image of the mode."""
        return jax.nn.log_softmax(mirrors * shape.centre @ z)

    def one_round(state: tuple[Array, Array], noise: Noise) -> tuple[tuple[Array, Array], Array]:
        z, image = state[0], (nearness(state[0]) + noise.gumbel).argmax()
        sizes = jnp.exp(1 - 2 * noise.uniform[:, 0])  # varied, since no one size suits the whole contour
        end, energy = _glide(
            target, z, noise.normal[0], mirrors[image], shape.root, stride.glide * sizes[0] ** 0.5, stride.steps
        )
        hops = stride.hop * sizes[1:-1, None] * mirrors[image] * (noise.normal[1:] @ shape.root.T)
        mirror = mirrors[-1 - (noise.uniform[-1, 0] * (len(mirrors) - 1)).astype(int)]

        def move(state: tuple[Array, Array], proposal: tuple[Array, ...]) -> tuple[tuple[Array, Array], Array]:
            (z, value), (shift, is_jump, cost, uniform) = state, proposal
            trial = jnp.where(is_jump, mirror * z, z + shift)
            trial_value = target.log_likelihood(trial)
            prior_odds = (z @ z - trial @ trial) / 2 - cost
            image_odds = jnp.where(is_jump, 0, nearness(trial)[image] - nearness(z)[image])
            inside, threshold = trial_value > contour, jnp.log1p(-uniform)
            accept = inside & (prior_odds + image_odds >= threshold)
            state = jnp.where(accept, trial, z), jnp.where(accept, trial_value, value)
            return state, inside & (prior_odds >= threshold)

        order = np.arange(2 + HOPS)
        shifts = jnp.concatenate([(end - z)[None], hops, jnp.zeros_like(hops[:1])])
        return jax.lax.scan(
            move, state, (shifts, order == 1 + HOPS, jnp.where(order == 0, energy, 0), noise.uniform[:, 1])
        )

    (z, value), passed = jax.lax.scan(one_round, (start, -np.inf), noise)
    return jnp.concatenate([z, jnp.stack([value, passed[:, 0].mean(), passed[:, 1:-1].mean()])])


@jit
def walk(target: Target, contour: float, shape: Shape, stride: Stride, starts: Array, noise: Noise) -> Array:
    """Move `starts` (walker, dimension) within ln L > `contour`. The `shape` must come from other points than these.

    Returns a row for each walker: z, ln L, and the shares of its glides and of its hops that were not too long. A
    walker whose every move failed has ln L = -inf.
    """
    return jax.vmap(partial(_walk_one, target, contour, shape, stride))(starts, noise)
