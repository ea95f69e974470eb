"""The text files of a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from bayesmap.inference.narrowing import Narrowing
from bayesmap.io.atomic import atomically
from bayesmap.sphere.frames import angles
from bayesmap.sphere.harmonics import lmax_of, to_complex
from bayesmap.sphere.metrics import Resolution


def write_table(path: Path, rows: np.ndarray, names: Sequence[str] = (), style: str = "%.18e") -> None:
    """Write `rows` (row, column), separated by spaces, under a ``#`` line with the columns' `names`."""
    with atomically(path) as temporary:
        np.savetxt(temporary, rows, fmt=style, header=" ".join(names))


def write_columns(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    """Write named `columns` (row,)."""
    write_table(path, np.column_stack(list(columns.values())), list(columns), "%.8g")


def write_metrics(path: Path, resolution: Resolution) -> None:
    """One row for each draw, in the order of the samples."""
    columns = [resolution.sp, resolution.tp, resolution.second_peak, *angles(resolution.peak)]
    write_table(path, np.column_stack(columns), ["sp", "tp", "second_peak", "peak_theta", "peak_phi"], "%.8g")


def write_narrowing(path: Path, narrowing: Narrowing) -> None:
    """One row for each degree l from 1."""
    write_table(path, np.column_stack(narrowing), narrowing._fields, "%.6g")


def write_multipoles(path: Path, multipoles: np.ndarray) -> None:
    """One row for each complex a_lm with m >= 0, with statistics of the real `multipoles` (draw, mode)."""
    m, l = np.triu_indices(lmax_of(multipoles.shape[1]) + 1)
    alm, columns = to_complex(multipoles), {"l": l, "m": m}
    for part, draws in (("re", alm.real), ("im", alm.imag)):
        columns |= {f"{part}_mean": draws.mean(axis=0), f"{part}_std": draws.std(axis=0)}
        columns |= {f"{part}_q{level:03}": np.quantile(draws, level / 1000, axis=0) for level in (25, 975)}
    order = np.lexsort([m, l])
    write_columns(path, {name: column[order] for name, column in columns.items()})
