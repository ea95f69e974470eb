"""The files of a calibration's injections: one small NumPy archive for each."""

from dataclasses import asdict, dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from bayesmap.io.atomic import atomically


@dataclass(frozen=True, eq=False)
class Injection:
    """What a calibration keeps of one fit."""

    names: list[str]  # of the quantities
    values: np.ndarray  # (point, quantity): the truth, and then the posterior draws
    ranks: np.ndarray  # (point, quantity): how many of the other points lie below
    ess: float
    converged: bool
    seconds: float


def write_injection(path: Path, injection: Injection) -> None:
    """Store an `injection`."""
    path.parent.mkdir(exist_ok=True)
    with atomically(path) as temporary:
        np.savez_compressed(temporary, **asdict(injection))


def read_injection(path: Path) -> Injection | None:
    """The injection at `path`, or None if it is absent or damaged, and has to be made again."""
    try:
        with np.load(path) as stored:
            return Injection(**{name: array if array.ndim == 2 else array.tolist() for name, array in stored.items()})
    except (OSError, ValueError, TypeError, EOFError, BadZipFile):
        return None
