"""CSV tables with a header."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bayesmap.errors import InputError
from bayesmap.io.atomic import write_text

_REMARK = re.compile(r'[ "]*(#+(\s|$)|sep=)')  # not a spreadsheet's #REF!, which must not hide its row


def read_rows(path: Path) -> dict[int, dict[str, str]]:
    """The cells of each row by their headings, under its line number. Empty rows and ``# remarks`` are left out.

    Cells are separated by commas, semicolons or tabs, as the header's are.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a CSV file") from None
    if any("\0" in line for line in lines):
        raise InputError(f"{path}: this is not UTF-8 text. Save it as CSV in UTF-8")
    lines = ["\n" if _REMARK.match(line) else line + "\n" for line in lines]
    separator = max(",;\t", key=next((line for line in lines if line.strip()), "").count)
    reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True), {}
    try:
        for row in reader:
            if "".join(row).strip():
                rows[reader.line_num] = [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"{path}: line {reader.line_num} cannot be read ({error}). Check its quotes") from None
    if len(rows) < 2:
        raise InputError(f"{path}: there are no rows. Give a header, and below it one row for each run")
    header = rows.pop(min(rows))
    named = [heading.lower() for heading in header if heading]
    if twice := [heading for heading in named if named.count(heading) > 1]:
        raise InputError(f"{path}: the column {twice[0]} appears twice. Remove one of the two")
    for number, row in rows.items():
        cells = [cell for heading, cell in zip(header + [""] * len(row), row, strict=False) if heading or cell]
        if len(cells) != len(named) or any(header[len(row) :]):
            raise InputError(
                f"{path}: line {number} has {len(cells)} cells under {len(named)} headings. Start with the header, "
                f"give each row a cell for each heading, and put double quotes around a cell that holds {separator!r}"
            )
    return {n: {name: cell for name, cell in zip(header, row, strict=False) if name} for n, row in rows.items()}


def format_rows(rows: Sequence[Mapping[str, Any]], last: Sequence[str] = ()) -> str:
    """CSV with every column that any row has, and those named `last` at the end."""
    columns = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in last]
    writer = csv.DictWriter(text := io.StringIO(), [*columns, *last], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], last: Sequence[str] = ()) -> None:
    """Write `format_rows`."""
    write_text(path, format_rows(rows, last))
