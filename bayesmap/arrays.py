"""The one door to JAX. It sets double precision, and opens only when something is computed.

JAX takes a second to import, which a mistake in an ini file, ``post`` and ``metrics`` need not wait for.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

Array: TypeAlias = Any
"""A NumPy array, a JAX array or a JAX tracer. Functions that take one can be compiled and differentiated."""

_Class = TypeVar("_Class", bound=type)
_waiting: list[Callable[[Any], Any]] = []
_lock = threading.RLock()


@cache
def _started() -> Any:
    import jax

    jax.config.update("jax_enable_x64", True)  # strain powers near 1e-40 are subnormal in single precision
    return jax


def _jax() -> Any:
    with _lock:
        while _waiting:
            _waiting.pop()(_started().tree_util)
        return _started()


class _OnFirstUse:
    def __init__(self, module: Callable[[], Any]) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module(), name)


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
else:
    jax, jnp = _OnFirstUse(_jax), _OnFirstUse(lambda: _jax().numpy)
if "jax" in sys.modules:
    _jax()


def pytree(cls: _Class) -> _Class:
    """Let compiled functions take this dataclass of arrays."""
    _waiting.append(lambda registry: registry.register_dataclass(cls))
    return cls


def static(cls: _Class) -> _Class:
    """Let compiled functions take an object of this class, as a constant."""
    _waiting.append(lambda registry: registry.register_static(cls))
    return cls


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """``jax.jit``."""
    compiled = cache(lambda: _started().jit(function))

    @wraps(function)
    def call(*arguments: Any) -> Any:
        _jax()
        return compiled()(*arguments)

    return call


def on_accelerator() -> bool:
    """Whether compiled code runs on a GPU, as it does where JAX finds one."""
    return jax.device_put(0.0).device.platform != "cpu"


@contextmanager
def on_cpu(wanted: bool) -> Iterator[None]:
    """A context in which, if `wanted`, all threads leave any GPU alone. JAX's own holds for one thread only."""
    with ExitStack() as stack:
        if wanted:
            stack.callback(jax.config.update, "jax_default_device", jax.default_device.value)
            jax.config.update("jax_default_device", "cpu")
        yield


def stored(array: Array) -> Array:
    """The same array, which compiled code then computes once in place of inside each expression that uses it."""
    return array if isinstance(array, np.ndarray) else jax.lax.optimization_barrier(array)


def in_batches(function: Callable[[np.ndarray], tuple[Array, ...]], rows: np.ndarray, size: int) -> tuple[Any, ...]:
    """The outputs of `function` for all `rows`, taken in batches of one `size` so that they share a compilation."""
    outputs = [function(batch) for batch in np.resize(rows, (-(-len(rows) // size), size, *rows.shape[1:]))]
    return tuple(np.concatenate(parts)[: len(rows)] for parts in zip(*outputs, strict=True))


__all__ = ["Array", "in_batches", "jax", "jit", "jnp", "on_accelerator", "on_cpu", "pytree", "static", "stored"]
