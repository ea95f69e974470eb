"""The columns of a table that hold given quantities, found by their names and converted from their units."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayesmap.errors import InputError, unknown
from bayesmap.io.text_table import TextTable

HERTZ = {"hz": 1.0, "1/s": 1.0, "mhz": 1e-3}
RADIANS = dict.fromkeys(("rad", "radian", "radians"), 1.0) | dict.fromkeys(("deg", "degree", "degrees"), np.pi / 180)
NO_UNIT = dict.fromkeys(("-", "1", "strain", "dimensionless"), 1.0)

_UNIT = re.compile(r"[\[(]([^\])]*)[\])]\W*$")
_HEADING = re.compile(r"""(?:"[^"]*"|[^\s,;|\[(]+)(?:\s*[\[(][^\])]*[\])])*""")


class Quantity(NamedTuple):
    """What a column may hold."""

    names: tuple[str, ...]  # in lower case, without punctuation
    units: Mapping[str, float]  # factors to our own, which is meant where a heading has no unit
    low: float
    high: float
    advice: str  # for a value outside those bounds


FREQUENCY = Quantity(
    ("f", "f0", "fgw", "freq", "frequency", "gw22frequencyssbframe"),
    HERTZ,
    0,
    np.inf,
    "Frequencies are in Hz, unless the name ends in [mHz]",
)


class Column(NamedTuple):
    """Where a quantity is, and in which unit."""

    place: int
    unit: str


def _split(heading: str) -> tuple[str, str]:
    """The plain name and the unit of a heading such as ``Frequency [mHz]``, ``lat_deg`` or ``cos(i)``."""
    heading = re.sub(r"^(cos|omega\w*|s_?h)\s*\((\w+)\)", r"\1_\2", heading.lower().strip(" \t\n#\"'"))
    match = _UNIT.search(heading) or re.search(r"[_/\s]+(m?hz|rad|deg)$", heading)
    return re.sub(r"[\W_]", "", heading[: match.start()] if match else heading), match[1].strip() if match else ""


def locate(
    headings: Mapping[int, str], quantities: Mapping[str, Quantity], renamed: Mapping[str, str]
) -> dict[str, Column]:
    """The columns of those `quantities` that the `headings` name, by their usual names or as they are `renamed`."""
    split, found = {place: _split(heading) for place, heading in headings.items()}, {}
    chosen = {key: _split(name) for key, name in renamed.items()}
    for key, quantity in quantities.items():
        names = {chosen[key][0]} if key in chosen else set(quantity.names) - {name for name, _ in chosen.values()}
        places = [place for place, (name, _) in split.items() if name in names]
        if len(places) > 1:
            raise InputError(f"{' and '.join(repr(headings[p]) for p in places)} could each be {key}. Rename one")
        if places:
            found[key] = Column(places[0], chosen.get(key, ("", ""))[1] or split[places[0]][1])
    return found


def converted(key: str, quantity: Quantity, column: Column, values: np.ndarray, rows_before: int = 0) -> np.ndarray:
    """The `values` (row,) of a `column` in our unit and in double precision, unless one is missing or out of range."""
    if column.unit and column.unit not in quantity.units:
        raise InputError(f"{key}: {unknown('unit', column.unit, quantity.units)}")
    ours = np.multiply(values, quantity.units.get(column.unit, 1.0), dtype=float)
    if not (valid := np.isfinite(ours) & (ours >= quantity.low) & (ours <= quantity.high)).all():
        value, row = values[valid.argmin()], rows_before + valid.argmin() + 1
        if np.isnan(value):
            raise InputError(f"row {row} of the data has no number for {key}. Mend or remove it, or check the columns")
        raise InputError(f"{key} = {value:g} in row {row} of the data is out of range. {quantity.advice}")
    return ours


def _headings(line: str, separator: str | None, filled: np.ndarray) -> dict[int, str]:
    """The headings by their places, if the `line` has one for each column that is `filled`."""
    line, places = re.sub(r"^[# ]*(columns?\s*[:=])?", "", line, flags=re.I), np.flatnonzero(filled).tolist()
    if separator and len(cells := line.split(separator)) == filled.size:
        return {place: cells[place].strip() for place in places}
    words = _HEADING.findall(line)
    return dict(zip(places, words, strict=True)) if len(words) == len(places) else {}


def _layout(
    table: TextTable,
    filled: np.ndarray,
    quantities: Mapping[str, Quantity],
    columns: Sequence[str],
    renamed: Mapping[str, str],
    usual: Sequence[str],
) -> dict[str, Column]:
    table.refuse_damaged_start(filled.size)
    headers = (locate(_headings(line, table.separator, filled), quantities, renamed) for line in table.above[::-1])
    header, places = max(headers, key=len, default={}), np.flatnonzero(filled).tolist()
    if not columns and header:
        return header
    if len(names := columns or usual) != len(places):
        given = f"but columns names {len(columns)}" if columns else "and no header that names them one by one"
        raise InputError(f"it has {len(places)} columns, {given}. Give each a name in columns")
    found = locate(dict(zip(places, names, strict=True)), quantities, renamed)
    for key in found.keys() & header.keys():
        if found[key].place != header[key].place:
            raise InputError(f"its header has {key} in another place than columns has. Remove columns, or mend it")
        found[key] = found[key] if found[key].unit else header[key]
    return found


def read_quantities(
    table: TextTable,
    quantities: Mapping[str, Quantity],
    columns: Sequence[str] = (),
    renamed: Mapping[str, str] | None = None,
    usual: Sequence[str] = (),
) -> Iterator[dict[str, np.ndarray]]:
    """In chunks, those of the `quantities` that a `table` holds, each (row,).

    `columns` names all its columns. Without that its header does, and without either they are the `usual` ones.
    """
    found, rows, whole = None, 0, False
    for numbers, filled in table.chunks():
        found = found or _layout(table, filled, quantities, columns, renamed or {}, usual)
        if not whole and 0 < np.isnan(numbers[-1]).mean() < 1:  # missing values, or rows that lost a cell
            table.refuse_short_rows(len(numbers))
            whole = True
        yield {key: converted(key, quantities[key], at, numbers[at.place], rows) for key, at in found.items()}
        rows += numbers.shape[1]
