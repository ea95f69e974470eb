"""Settings for a process that does our work: the command line's, or a worker's of a cluster."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def tuned() -> Iterator[None]:
    """A context with JAX's cache of compilations and quicker imports. A user's environment takes precedence."""
    from platformdirs import user_cache_path

    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(user_cache_path("bayesmap") / "jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", "500000000")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # so that workers can share a GPU
    sys.modules.setdefault("arviz", None)  # type: ignore[arg-type]  # corner would spend seconds importing it
    try:
        yield
    finally:
        if sys.modules.get("arviz") is None:  # a cluster's worker may have other users
            sys.modules.pop("arviz", None)
