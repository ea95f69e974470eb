"""Columns of numbers in a text file, as people and spreadsheets save them."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from bayesmap.errors import InputError

_HEAD, _LONGEST_LINE = 1000, 10_000  # the numbers must start within this many lines
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*|,\d+)?|[.,]\d+)([eE][-+]?\d+)?|nan", re.IGNORECASE)
_CELL_ERROR = re.compile(r"#(REF!|DIV/0!|VALUE!|NUM!|NULL!|NAME\?|N/A\b)")


def _plain(text: str) -> str:
    return _CELL_ERROR.sub("nan", text).replace("−", "-")  # the minus sign of a PDF


class _Text(io.TextIOWrapper):
    """A file in which a spreadsheet's errors read as missing numbers, and not as comments that hide their rows."""

    def __init__(self, path: Path) -> None:
        super().__init__(path.open("rb"), encoding="utf-8-sig", errors="replace")

    def line(self) -> str:
        return _plain(self.readline(_LONGEST_LINE))

    def read(self, size: int | None = -1) -> str:
        return _plain(super().read(size) + self.readline(_LONGEST_LINE))


def _cells(line: str, separator: str | None) -> list[str]:
    return [cell.strip().strip("\"'") for cell in line.split(separator)]


def _first_row(lines: list[str], least: int, separators: tuple[str | None, ...]) -> tuple[int, str | None]:
    """The index of the first line that is mostly numbers, at `least` so many, and its separator (None: white space)."""
    for index, line in enumerate(lines):
        for separator in separators:
            numeric = [bool(_NUMBER.fullmatch(cell)) for cell in _cells(line.partition("#")[0], separator) if cell]
            if sum(numeric) >= least and 2 * sum(numeric) > len(numeric):
                return index, separator
    between = f", separated by {separators[0] or ' '!r}" if len(separators) == 1 else ""
    raise InputError(
        f"no line near its start is a row of numbers. Text needs UTF-8, and {least} columns or more{between}"
    )


def _has_tabs(rows: list[str]) -> bool:
    """Whether single tabs separate all cells, which may then be empty or hold labels with spaces."""
    cells = [_cells(row.rstrip("\n"), "\t") for row in rows if row.strip()]
    crowded = (len(words := cell.split()) > 1 and all(map(_NUMBER.fullmatch, words)) for row in cells for cell in row)
    return len({len(row) for row in cells}) == 1 and len(cells[0]) > 1 and not any(crowded)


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


@dataclass(frozen=True)
class TextTable:
    """A file of numbers, and how they are written."""

    path: Path
    above: list[str]  # the lines before the numbers
    separator: str | None  # None: white space
    decimal: str

    @classmethod
    def at(cls, path: Path, least: int = 3, separator: str | None = None) -> Self:
        """The table of at `least` so many columns in a file. Its `separator` is recognised unless it is given."""
        with _Text(path) as file:
            head = list(islice(iter(file.line, ""), _HEAD))
        choices = (";", "|", None, ",", "\t") if separator is None else (separator.strip() or None,)
        skipped, separator = _first_row(head, least, choices)
        rows = [line.partition("#")[0] for line in head[skipped:]]
        has_commas = separator != "," and any(re.search(r"\d,\d", row) for row in rows)
        separator = "\t" if separator is None and _has_tabs(rows) else separator
        return cls(path, head[:skipped], separator, "," if has_commas else ".")

    def refuse_damaged_start(self, width: int) -> None:
        """Raise an error if a line above the numbers may be one of their rows, of which each has `width` cells."""
        for number, line in enumerate(self.above, 1):
            cells = _cells(line.partition("#")[0], self.separator)
            reals = [cell for cell in cells if _NUMBER.fullmatch(cell) and not cell.isdigit()]
            if len(cells) == width and 2 * len(reals) >= width:
                raise InputError(
                    f"line {number}, {line.strip()[:70]!r}, is a damaged row. If it is a title, start it with #"
                )

    def refuse_short_rows(self, width: int) -> None:
        """Raise an error for a row of fewer than `width` cells, whose later ones may stand in the wrong columns."""
        with _Text(self.path) as file:
            for number, line in islice(enumerate(iter(file.line, ""), 1), len(self.above), None):
                if (row := line.partition("#")[0]).strip() and (count := len(row.split(self.separator))) < width:
                    raise InputError(
                        f"line {number} has {count} cells, and the others {width}. It is truncated or damaged"
                    )

    def _frames(self, rows: int) -> Iterator[Any]:
        import pandas

        style = {"sep": self.separator or r"\s+", "decimal": self.decimal, "comment": "#", "skipinitialspace": True}
        with _Text(self.path) as file:
            for _ in self.above:
                file.line()
            try:
                yield from pandas.read_csv(file, header=None, low_memory=False, chunksize=rows, **style)
            except ValueError as error:
                raise InputError(f"its rows differ in length ({str(error).strip()})") from None

    def chunks(self, rows: int = 2**18) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some `rows` at a time: the numbers (column, row), and whether each column holds anything, if only labels."""
        last: list[np.ndarray] = []
        for frame in self._frames(rows):
            if not (frame := frame.dropna(how="all")).empty:
                columns = np.array([_numbers(column) for _, column in frame.items()])
                last = [*last[-1:], columns[:, -1000:]]
                yield columns, frame.count().to_numpy() > 0
        self._refuse_truncated(np.hstack(last))

    def _refuse_truncated(self, tail: np.ndarray) -> None:
        if (numeric := np.flatnonzero(~np.isnan(tail).all(axis=-1))).size:
            with self.path.open("rb") as file:
                file.seek(-min(self.path.stat().st_size, _LONGEST_LINE), 2)
                end = file.read().decode(errors="replace")
            unfinished, cells = not end[-1].isspace(), _cells(end.rstrip("\r\n").rpartition("\n")[2], self.separator)
            is_gap = len(cells) > numeric[-1] and (not unfinished or cells[numeric[-1]].lower() == "nan")
            *others, last = np.abs(tail[numeric[-1]])
            lost_exponent = unfinished and last > 100 * max(np.nan_to_num(others), default=np.inf)
            if lost_exponent or (np.isnan(last) and not is_gap):
                raise InputError(
                    "its last line is incomplete, so the file is truncated. Copy it again, or remove that line"
                )


def read_table(path: Path) -> tuple[np.ndarray, list[list[str]]]:
    """The numbers (column, row) of a table, and the words of each line above them."""
    table = TextTable.at(path)
    chunks, filled = zip(*table.chunks(), strict=True)
    return np.hstack(chunks)[np.any(filled, axis=0)], [_words(line) for line in table.above]
