"""Which columns of a table are the time and the three channels, by the words that name them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bayesmap.errors import InputError
from bayesmap.instrument import AET, MICHELSON, TDI, XYZ

_CHANNEL = re.compile(r"(?:tdi_?)?([xyzaet])_?([12])?|(m[123])")
_TIME = re.compile(r"t|t_\w+|time\w*|sec\w*")
_FLAG = re.compile(r"(?:is_?|tdi_|quality_|gap_)?(?:(flags?|flagged|gaps?|bad|invalid)|(valid|good|ok)|(mask|quality))")


class Columns(NamedTuple):
    """What the names say."""

    positions: list[int]  # of the time and the three channels
    kind: TDI | None = None  # None if no names tell
    generation: int | None = None  # from names such as X2
    flags: Sequence[tuple[int, bool]] = ()  # their positions, and whether it is a gap where they are not zero


def _flags(names: Sequence[str]) -> list[tuple[int, bool]]:
    matches = [(i, match) for i, name in enumerate(names) if (match := _FLAG.fullmatch(name))]
    for _, match in matches:
        if match[3]:
            raise InputError(f"the column {match[0]} is ambiguous. Name it flag if 1 marks a gap, or valid if 0 does")
    return [(i, bool(match[1])) for i, match in matches]


def _named(words: Sequence[str], count: int, needs_time: bool) -> Columns | None:
    matches = [(i, match) for i, word in enumerate(words) if (match := _CHANNEL.fullmatch(word))]
    found = {match[1] or match[3]: (i, match[2]) for i, match in matches}  # the channel T comes after the time t
    for kind in (XYZ, AET, MICHELSON):
        if all(name.lower() in found for name in kind.names):
            places, digits = zip(*(found[name.lower()] for name in kind.names), strict=True)
            generation, before = int(digits[0]) if digits[0] else None, len(words) - count
            times = [i for i, word in enumerate(words) if _TIME.fullmatch(word) and i not in places and i >= before]
            if times and min(places) >= before:  # the last words name the columns one by one
                flags = _flags([""] * -before + list(words[max(before, 0) :]))
                return Columns([i - before for i in (times[0], *places)], kind, generation, flags)
            if count == 4 and not needs_time:
                return Columns([0, *(1 + sorted(places).index(i) for i in places)], kind, generation)
    return None


def find_columns(lines: Sequence[Sequence[str]], count: int, needs_names: bool = False) -> Columns:
    """The layout of `count` columns under `lines` of lower-case words. Without names, it is the time and then three.

    If a table `needs_names`, even for its time, a lack of them shows in the `kind`, and is no error.
    """
    for words in reversed(lines):
        if named := _named(words, count, needs_names):
            return named
    if count != 4 and not needs_names:
        raise InputError(f"it has {count} columns. Keep four, t, X, Y and Z, or give them those names")
    return Columns([0, 1, 2, 3])
