"""JAX in double precision, and the type of an array that may be NumPy's or JAX's."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)  # strain powers near 1e-40 are subnormal in single precision

Array: TypeAlias = Any
"""A NumPy array, a JAX array or a JAX tracer. Functions that take one can be compiled and differentiated."""

__all__ = ["Array", "jax", "jnp"]
