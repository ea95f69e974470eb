"""Files that appear whole or not at all."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PARTIAL = ".partial-"
"""The start of the name of a file that is still being written."""


def is_full(error: Exception) -> bool:
    """Whether a full disk or a quota caused the `error`, which is then no mistake in the input."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A temporary path with the same ending, which replaces `path` once the context ends without an error."""
    temporary = path.with_name(PARTIAL + path.name)
    temporary.unlink(missing_ok=True)
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.errno and not is_full(error):  # NumPy and Astropy report a short write without a number
            raise
        advice = "Free some space and start again: what had finished is kept"
        raise OSError(
            error.errno or errno.ENOSPC, f"{path} could not be written ({error.strerror or error}). {advice}"
        ) from error
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def buffered(path: Path) -> Iterator[io.BytesIO]:
    """A file in memory, which is then written to `path`. HDF5 needs it: after a failed write it crashes the process."""
    yield (buffer := io.BytesIO())
    with atomically(path) as temporary:
        temporary.write_bytes(buffer.getbuffer())


def write_text(path: Path, text: str) -> None:
    """Write `text` as UTF-8."""
    with atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="surrogateescape")


def write_figure(path: Path, figure: "Figure", dpi: int = 130) -> None:
    """Write a Matplotlib figure in the format of the path's ending."""
    with atomically(path) as temporary:
        figure.savefig(temporary, dpi=dpi)
