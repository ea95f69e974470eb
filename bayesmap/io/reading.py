"""The errors of an input file that is absent or damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayesmap.errors import InputError


def expanded(path: str | Path) -> Path:
    """A `path` as it was typed, with the home folder in place of ``~``."""
    if any(len(name.encode(errors="replace")) > 255 for name in Path(path).parts):
        raise InputError("no file or folder can have so long a name. Shorten it")
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise InputError(f"{Path(path).parts[0]} is nobody's home folder. For your own, start with ~/") from None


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
