"""The kinds of value that ini keys take. Each reads the text of an ini, and passes on a value that is already read."""

import re
from collections.abc import Callable
from configparser import ConfigParser
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

from bayesmap.config.values import parse_value
from bayesmap.errors import InputError, unknown
from bayesmap.io.reading import expanded

_QUOTES = dict(zip("'\"‘“", "'\"’”", strict=True))


def _from_text(read: Callable[[str], Any]) -> BeforeValidator:
    return BeforeValidator(lambda value: read(value) if isinstance(value, str) else value)


def _text(text: str) -> str:
    if "\n" in text:
        raise InputError("an indented line continues the value above it. Remove the indentation")
    if closing := _QUOTES.get(text[0]):
        if len(text) < 3 or text[-1] != closing:
            raise InputError("the closing quote is missing. A # or ; after a space starts a comment")
        return text[1:-1]
    return text


def _number(text: str) -> float:
    value = parse_value(_text(text))
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError("this must be one real number, with a decimal point and no separator of thousands")
    return value


def _switch(text: str) -> bool:
    if (word := _text(text).lower()) not in ConfigParser.BOOLEAN_STATES:
        raise InputError("this must be 1 or 0, true or false, yes or no, or on or off")
    return ConfigParser.BOOLEAN_STATES[word]


def _path(text: str) -> str:
    return str(expanded(_text(text)))


def _files(text: str) -> str:
    """One path, or several as they were typed."""
    several = text[0] in "[({" or re.search(r"""['"]\s*,|,\s*\n""", text)
    return text if several else _path(text)


def _table(text: str) -> dict[str, Any]:
    value = parse_value(text)
    if not isinstance(value, dict):
        raise InputError("this must be a dictionary, in braces: {'name': value, ...}")
    return value


def one_of(*names: str) -> BeforeValidator:
    """A name among `names`, in any letter case."""
    spelling = {name.lower(): name for name in names}

    def read(text: str) -> str:
        if (word := _text(text).lower()) not in spelling:
            raise unknown("choice", text, names)
        return spelling[word]

    return _from_text(read)


Number = Annotated[float, _from_text(_number)]
Count = Annotated[int, _from_text(_number)]
Switch = Annotated[bool, _from_text(_switch)]
Text = Annotated[str, _from_text(_text)]
File = Annotated[str, _from_text(_path)]
Files = Annotated[str, _from_text(_files)]
Names = Annotated[str, _from_text(lambda text: "".join(_text(text.replace("\n", " ")).lower().split()))]
Table = Annotated[dict[str, Any], _from_text(_table), PlainSerializer(repr)]
