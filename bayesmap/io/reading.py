"""The errors of an input file that is absent or damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayesmap.errors import InputError


@contextmanager
def reading(path: Path, named: bool = False) -> Iterator[None]:
    """A context in which a file that cannot be read raises an `InputError`. If `named`, all begin with the `path`."""
    prefix = f"{path}: " * named
    try:
        if not path.is_file():
            raise InputError(f"the file does not exist. A relative path starts from {Path.cwd()}")
        yield
    except OSError as error:
        raise InputError(f"{prefix}it is truncated, damaged or not readable ({error}). Copy it again") from None
    except InputError as error:
        raise InputError(f"{prefix}{error}") from None
