"""Columns of numbers in a text file, as people and spreadsheets save them."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from bayesmap.errors import InputError

_HEAD, _LONGEST_LINE = 1000, 10_000  # the numbers must start within this many lines
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*|,\d+)?|[.,]\d+)([eE][-+]?\d+)?|nan", re.IGNORECASE)


def _cells(line: str, separator: str | None) -> list[str]:
    return [cell.strip().strip("\"'") for cell in line.split(separator)]


def _first_row(lines: list[str]) -> tuple[int, str | None]:
    """The index of the first line that is mostly numbers, at least three, and its separator (None: white space)."""
    for index, line in enumerate(lines):
        for separator in (";", "|", None, ","):
            numeric = [bool(_NUMBER.fullmatch(cell)) for cell in _cells(line.partition("#")[0], separator) if cell]
            if sum(numeric) >= 3 and 2 * sum(numeric) > len(numeric):
                return index, separator
    raise InputError("no line near its start is a row of numbers. It must be HDF5, or UTF-8 text with t, X, Y, Z")


def _words(line: str) -> list[str]:
    """The lower-case words of a line, without units in brackets."""
    return re.findall(r"\w+", re.sub(r"\[.*?\]|\(.*?\)", "", line.lower()))


def _numbers(column: Any) -> np.ndarray:
    """A pandas column as floats. One that holds only labels becomes NaN."""
    if column.dtype.kind in "fiu":
        return column.to_numpy(float)
    wrong = column[column.notna() & ~column.astype(str).str.strip().str.fullmatch(_NUMBER)]
    if len(wrong) < column.count():
        row, value = next(iter(wrong.items() if len(wrong) else column.items()))
        raise InputError(
            f"'{value}' in row {row + 1} of the data is not a number like the others. "
            "The file is truncated or damaged, or mixes decimal points and commas"
        )
    return np.full(len(column), np.nan)


def read_table(path: Path) -> tuple[np.ndarray, list[list[str]]]:
    """The numbers (column, row) of a table, and the words of each line above them."""
    import pandas

    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _HEAD))
        skipped, separator = _first_row(head)
        has_commas = any(re.search(r"\d,\d", line.partition("#")[0]) for line in head[skipped:])
        file.seek(0)
        for _ in range(skipped):
            file.readline(_LONGEST_LINE)
        style = {"sep": separator or r"\s+", "decimal": "," if has_commas and separator != "," else "."}
        try:
            table = pandas.read_csv(file, header=None, comment="#", skipinitialspace=True, low_memory=False, **style)
        except ValueError as error:
            raise InputError(f"its rows differ in length ({str(error).strip()})") from None

    table = table.dropna(how="all").dropna(how="all", axis=1)
    columns = np.array([_numbers(column) for _, column in table.items()])
    if (numeric := np.flatnonzero(~np.isnan(columns).all(axis=-1))).size:
        with path.open("rb") as file:
            file.seek(-1, 2)
            unfinished = not file.read().isspace()
        *others, last = np.abs(columns[numeric[-1], -1000:])
        if np.isnan(last) or (unfinished and last > 100 * max(others, default=np.inf)):  # it may have lost its exponent
            raise InputError(
                "its last line is incomplete, so the file is truncated. Copy it again, or remove that line"
            )
    return columns, [_words(line) for line in head[:skipped]]
