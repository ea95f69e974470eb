"""What a sampler sees: a log-likelihood of standard normal numbers, and no physics."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesmap.arrays import Array, in_batches, jax, jit, pytree

BATCH = 32
"""The points of one compiled call, whatever their total, so that all uses share one compilation."""


@pytree
@dataclass(frozen=True, eq=False)
class Target:
    """A posterior whose prior is the standard normal distribution of z, (dimension,).

    Both groups of sign changes start with the identity.
    """

    log_likelihood: Callable[[Array], Array]  # of one z; a JAX pytree, such as a ``jax.tree_util.Partial``
    mirrors: np.ndarray  # (mirror, dimension): a group of sign changes that may link modes
    symmetries: np.ndarray  # (symmetry, dimension): a group of sign changes that change nothing at all
    correction: Callable[[Array], Array] | None = None  # to be added to `log_likelihood`, where that only guides

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self.mirrors.shape[1]

    @property
    def mirrored(self) -> np.ndarray:
        """Whether a mirror or a symmetry acts on each coordinate, (dimension,)."""
        return np.concatenate([self.mirrors, self.symmetries]).min(axis=0) < 0

    def sparing(self, coordinates: np.ndarray) -> np.ndarray:
        """Whether each symmetry, (symmetry,), leaves alone all that are marked in `coordinates` (dimension,)."""
        return self.symmetries[:, coordinates].min(axis=1, initial=1) > 0

    def log_posterior(self, z: Array) -> Array:
        """Of one z, up to ln Z + (ndim / 2) ln 2π."""
        return self.log_likelihood(z) - z @ z / 2

    def with_gradient(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`log_posterior` (point,) and its gradient at `z` (point, dimension): -inf and 0 where not finite."""
        values, gradients = in_batches(lambda rows: _with_gradient(replace(self, correction=None), rows), z, BATCH)
        finite = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        return np.where(finite, values, -np.inf), np.where(finite[:, None], gradients, 0)

    def corrections(self, z: np.ndarray) -> np.ndarray:
        """The `correction` (point,) at `z` (point, dimension), or zeros."""
        return in_batches(lambda rows: (_corrections(self, rows),), z, 4)[0] if self.correction else np.zeros(len(z))

    def curvature(self, z: np.ndarray, step: float = 1e-5) -> np.ndarray:
        """Minus the Hessian of `log_posterior`, (dimension, dimension), averaged over `z` (point, dimension).

        Central differences are exact enough for a preconditioner, and need no compilation of their own.
        """
        shifts = step * np.eye(self.ndim)
        change = np.zeros_like(shifts)
        for points in np.array_split(z, min(len(z), 1 + z.size // 500)):
            shifted = points[:, None, None] + np.stack([-shifts, shifts])
            before, after = self.with_gradient(shifted.reshape(-1, self.ndim))[1].reshape(shifted.shape).sum(axis=0)
            change += before - after
        return (change + change.T) / (4 * step * len(z))


@jit
def _with_gradient(target: Target, z: Array) -> tuple[Array, Array]:
    return jax.vmap(jax.value_and_grad(target.log_posterior))(z)


@jit
def _corrections(target: Target, z: Array) -> Array:
    assert target.correction
    return jax.lax.map(target.correction, z)
