"""What a sampler sees: a log-likelihood of standard normal numbers, and no physics."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesmap.arrays import Array, pytree


@pytree
@dataclass(frozen=True, eq=False)
class Target:
    """A posterior whose prior is the standard normal distribution of z, (dimension,)."""

    log_likelihood: Callable[[Array], Array]  # of one z; a JAX pytree, such as a ``jax.tree_util.Partial``
    mirrors: np.ndarray  # (mirror, dimension): a group of sign changes that may link modes, the identity first

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self.mirrors.shape[1]
