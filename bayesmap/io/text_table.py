"""Columns of numbers in a text file, as people and spreadsheets save them."""

import re
from itertools import islice
from pathlib import Path

import numpy as np

from bayesmap.errors import InputError

_HEAD = 1000  # lines within which the numbers must start
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|nan", re.IGNORECASE)


def _cells(line: str, separator: str | None) -> list[str]:
    return [cell.strip().strip("\"'") for cell in line.split(separator)]


def _first_row(lines: list[str], least: int) -> tuple[int, str | None]:
    """The index of the first line with `least` numbers and nothing else, and its separator (None: white space)."""
    for index, line in enumerate(lines):
        for separator in (";", "|", None, ","):
            cells = [cell for cell in _cells(line.partition("#")[0], separator) if cell]
            if len(cells) >= least and all(map(_NUMBER.fullmatch, cells)):
                return index, separator
    raise InputError(f"no line near its start holds {least} numbers. It must be HDF5, or UTF-8 text with t, X, Y, Z")


def _header(lines: list[str], separator: str | None) -> list[str]:
    """The lower-case cells of the last line that has any, without units in brackets."""
    for line in reversed(lines):
        line = re.sub(r"\[.*?\]|\(.*?\)", "", line.lower()).lstrip("#% ")
        if any(names := _cells(line, separator if separator and separator in line else None)):
            return [name.strip(",") for name in names]
    return []


def read_table(path: Path, least: int) -> tuple[np.ndarray, list[str]]:
    """The numbers (column, row) of a table with at least `least` columns, and the words of the line above them."""
    import pandas

    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = list(islice(iter(lambda: file.readline(10_000), ""), _HEAD))
    skipped, separator = _first_row(head, least)
    decimal = "," if separator != "," and any("," in line.partition("#")[0] for line in head[skipped:]) else "."
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for _ in range(skipped):
                file.readline(10_000)
            table = pandas.read_csv(
                file,
                sep=separator or r"\s+",
                header=None,
                comment="#",
                decimal=decimal,
                dtype=float,
                skipinitialspace=True,
            )
    except ValueError as error:
        raise InputError(
            f"it is truncated, or not a table of numbers from line {skipped + 1} on ({str(error).strip()})"
        ) from None
    used, names = table.dropna(how="all").dropna(how="all", axis=1), _header(head[:skipped], separator)
    columns = used.to_numpy().T
    with path.open("rb") as file:
        file.seek(-1, 2)
        unfinished = not file.read().isspace()
    # A number that lost its exponent still reads as a number.
    if np.isnan(columns[-1, -1]) or (
        unfinished and abs(columns[-1, -1]) > 100 * np.abs(columns[-1, :-1]).max(initial=0)
    ):
        raise InputError("its last line is incomplete, so the file is truncated. Copy it again, or remove that line")
    return columns, [names[i] for i in used.columns] if len(names) == table.shape[1] else names
