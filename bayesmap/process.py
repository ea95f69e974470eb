"""Settings for a process that does our work: the command line's, or a worker's of a cluster."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def _mend(cache: Path) -> None:
    """Remove the entries that a kill or a full disk cut short. With one of them, JAX never stores another."""
    with suppress(OSError):
        names = {path.name for path in cache.iterdir()}
        for name in names:
            if name.endswith("-cache") and name.removesuffix("cache") + "atime" not in names:
                (cache / name).unlink()


@contextmanager
def tuned() -> Iterator[None]:
    """A context with JAX's cache of compilations and quicker imports. A user's environment takes precedence."""
    from platformdirs import user_cache_path

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        _mend(cache := user_cache_path("bayesmap") / "jax")
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", "500000000")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # so that workers can share a GPU
    sys.modules.setdefault("arviz", None)  # type: ignore[arg-type]  # corner would spend seconds importing it
    try:
        yield
    finally:
        if sys.modules.get("arviz") is None:  # a cluster's worker may have other users
            sys.modules.pop("arviz", None)
