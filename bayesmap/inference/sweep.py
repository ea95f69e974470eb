"""The Whittle sum for the larger matrices of a network, with its gradient.

`bayesmap.instrument.hermitian` spells out every element, which compiles to the fastest code for three channels and
takes minutes to compile for nine. Here whole matrices are inverted by Gauss-Jordan sweeps in a loop, and the gradient
is C⁻¹(wC - D)C⁻¹. A Hermitian matrix is held as one real one, its real plus its imaginary part.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesmap.arrays import Array, jax, jnp
from bayesmap.instrument.hermitian import PIVOT_FLOOR

_AT_ONCE = 128  # matrices, which then stay in the cache


def _summed(packed: Array) -> Array:
    """Real plus imaginary parts (channel, channel, matrix) of packed matrices."""
    below = np.tri(len(packed), k=-1)[..., None]
    return packed + (below - below.swapaxes(0, 1)) * packed.swapaxes(0, 1)


def _inverse(matrix: Array) -> tuple[Array, Array]:
    """The inverse and the determinant of matrices with ones on their diagonal.

    A pivot that rounding has made negative counts by its size, so the inverse is that of a true covariance.
    """
    unit = jnp.eye(len(matrix))[..., None]

    def pivot_of(matrix: Array, k: Array) -> tuple[Array, ...]:
        column, row = matrix[:, k], matrix[k]
        pivot = jnp.maximum(jnp.abs(column[k]), PIVOT_FLOOR)
        column, row = (line + (pivot - line[k] - 1) * unit[k] for line in (column, row))
        return (
            (column + row) / 2,
            (column - row) / 2,
            column / pivot,
            row / pivot,
            pivot,
            (pivot - matrix[k, k]) * unit[k],
        )

    def sweep(k: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        matrix, (real, imaginary, column, row, pivot, raised), determinant, diagonal = state
        matrix = matrix - column[:, None] * real + row[:, None] * imaginary
        return matrix, pivot_of(matrix, (k + 1) % len(matrix)), determinant * pivot, diagonal + raised

    # The next pivot's row and column travel in the loop's state. Sliced in place, they would keep XLA from vectorising.
    start = matrix, pivot_of(matrix, 0), jnp.ones(matrix.shape[2]), jnp.zeros(matrix.shape[1:])
    matrix, _, determinant, raised = jax.lax.fori_loop(0, len(matrix), sweep, start)
    return (2 - raised) * unit - matrix, determinant


def _products(left: tuple[Array, Array], rights: list[tuple[Array, Array]]) -> list[Array]:
    """For each pair of matrices in `rights`, ``left[0] @ right[0] + left[1] @ right[1]``."""

    def add(k: Array, totals: list[Array]) -> list[Array]:
        return [
            total + left[0][:, k, None] * right[0][k] + left[1][:, k, None] * right[1][k]
            for total, right in zip(totals, rights, strict=True)
        ]

    return jax.lax.fori_loop(0, len(left[0]), add, [jnp.zeros_like(left[0])] * len(rights))


def _block(covariance: Array, power: Array, weights: Array) -> tuple[Array, Array]:
    """The sum of the terms, and its gradient with respect to the packed `covariance`."""
    diagonal = jnp.abs(jnp.stack([covariance[k, k] for k in range(len(covariance))])) + 1e-100
    scale = (root := jax.lax.rsqrt(diagonal))[:, None] * root
    inverse, determinant = _inverse(scale * _summed(covariance))
    data = scale * _summed(power)
    total = jnp.vdot(inverse, data) + weights @ (jnp.log(determinant) + jnp.log(diagonal).sum(axis=0))

    transposed, data_t = inverse.swapaxes(0, 1), data.swapaxes(0, 1)
    parts = (data + data_t) / 2, (data - data_t) / 2
    plus, minus = _products((inverse, transposed), [parts, (-parts[1], parts[0])])  # of C⁻¹D: real ± imaginary
    (sandwich,) = _products((plus, minus), [((inverse + transposed) / 2, (inverse - transposed) / 2)])
    gradient, below = scale * (weights * inverse - sandwich), np.tri(len(power), k=-1)[..., None]
    return total, gradient - (below - below.swapaxes(0, 1)) * gradient.swapaxes(0, 1)


def _with_gradient(covariance: Array, power: Array, weights: Array) -> tuple[Array, Array]:
    if (size := weights.size) <= _AT_ONCE:
        return _block(covariance, power, weights)

    def add(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        start = jnp.minimum(index * _AT_ONCE, size - _AT_ONCE)  # the last block overlaps, and counts only what is new
        c, d, w = (jax.lax.dynamic_slice_in_dim(x, start, _AT_ONCE, x.ndim - 1) for x in (covariance, power, weights))
        new = start + jnp.arange(_AT_ONCE) >= index * _AT_ONCE
        total, gradient = _block(c, new * d, new * w)
        gradient += jax.lax.dynamic_slice_in_dim(state[1], start, _AT_ONCE, 2)
        return state[0] + total, jax.lax.dynamic_update_slice_in_dim(state[1], gradient, start, 2)

    return jax.lax.fori_loop(0, -(-size // _AT_ONCE), add, (0.0, jnp.zeros_like(covariance)))


@cache
def _differentiable() -> Callable[..., Array]:
    function = jax.custom_vjp(lambda *arguments: _with_gradient(*arguments)[0])
    function.defvjp(_with_gradient, lambda gradient, factor: (factor * gradient, None, None))
    return function


def swept_terms(covariance: Array, power: Array, weights: Array) -> Array:
    """Σ [tr(C⁻¹ D) + w ln det C] of packed C and D (channel, channel, matrix), differentiable in C."""
    return _differentiable()(covariance, power, weights)
