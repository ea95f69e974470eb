"""From the text of an ini file to a `RunConfig`."""

import configparser
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import ValidationError

from bayesmap.config.options import SECTIONS, Inj, Map, Params, RunParams, Section
from bayesmap.errors import InputError, located, unknown

if TYPE_CHECKING:
    import numpy as np

Settings = dict[str, dict[str, Any]]
"""Values by section and key, as JSON can hold them."""

_PATHS = ("out_dir", "datafile", "orbits", "injdir", "popfile")  # the system's names need not be UTF-8

Arrays = tuple["np.ndarray", ...]

_MOST_CHARACTERS = 2_000_000


def _blame(source: Path, section: str, key: str = "", value: Any = None) -> AbstractContextManager[None]:
    shown = " ".join(str(value).split())
    place = f"[{section}]" + (f" {key}" if key else "") + ("" if value is None else f" = {shown[:70]}")
    return located(f"{source}: {place}{'...' * (len(shown) > 70)}", ValueError)


@dataclass(frozen=True)
class RunConfig:
    """The validated contents of an ini file."""

    source: Path
    params: Params
    inj: Inj
    run_params: RunParams
    map: Map
    priors: dict[str, str] = field(default_factory=dict)  # as typed, by ``component.parameter``
    inert: tuple[str, ...] = ()  # the keys that were given but change nothing
    text: str = ""
    tables: dict[str, Arrays] = field(default_factory=dict, compare=False)  # see `table`

    def table(self, name: str, read: Callable[[], Arrays]) -> Arrays:
        """The numbers that `read` takes from an input file, such as an orbit or a template.

        They are read once for all copies of the configuration, and stored with its result, which then needs no file.
        """
        if name not in self.tables:
            self.tables[name] = read()
        return self.tables[name]

    def settings(self) -> Settings:
        """Every key that is set or has a default. `config_from` reads this back."""
        sections = {name: getattr(self, name).model_dump(exclude_none=True) for name in SECTIONS}
        return sections | {"priors": self.priors}

    def updated(self, section: str, **values: Any) -> Self:
        """A copy with some `values` of one section replaced."""
        return replace(self, **{section: getattr(self, section).model_copy(update=values)})

    def blame(self, section: str, key: str = "") -> Any:
        """A context that turns a `ValueError` into an `InputError` naming the file, section, key and value."""
        value = self.settings()[section].get(key)
        return _blame(self.source, section, key, None if str(value).startswith("{") else value)

    def require(self, section: str, key: str, reason: str = "") -> Any:
        """The value of a key that the caller cannot do without."""
        value = getattr(getattr(self, section), key)
        if value is None:
            raise InputError(f"{self.source}: [{section}] {key} is missing. Add it{reason and ': ' + reason}")
        return value


def _spelling(kind: type[Section]) -> dict[str, str]:
    keys = [info.alias or name for name, info in kind.model_fields.items()]
    return {key.lower(): key for key in (*keys, *kind.inert)}


def _read_section(source: Path, name: str, typed: Mapping[str, Any], inert: list[str]) -> Any:
    kind, values = SECTIONS[name], {}
    spelling, idle = _spelling(kind), kind.without_effect({key.lower(): value for key, value in typed.items()})
    for typed_key, value in typed.items():
        with _blame(source, name, spelling.get(typed_key.lower(), typed_key), value):
            if (key := spelling.get(typed_key.lower())) is None:
                homes = [other for other in SECTIONS if typed_key.lower() in _spelling(SECTIONS[other])]
                if homes:
                    raise InputError(f"this key belongs in [{homes[0]}]. Move it there")
                raise unknown("key", typed_key, spelling.values())
            if key not in (*idle, *_PATHS) and re.search("[\ud800-\udfff]", str(value)):
                raise InputError("this is not UTF-8 text. Save the file as UTF-8")
            if key in idle and "\n" in str(value) and not value.startswith("{"):
                raise InputError("an indented line continues the value above it. Remove the indentation")
            if str(value).lower() in ("", "none"):
                continue
        if key in idle:
            inert.append(key)
        else:
            values[key] = value
    try:
        return kind.model_validate(values)
    except ValidationError as errors:
        error = errors.errors()[0]
        key = str(error["loc"][0])
        with _blame(source, name, key, values[key]):
            raise ValueError(error["msg"].removeprefix("Value error, ").replace("Input", "this")) from None


def config_from(settings: Mapping[str, Mapping[str, Any]], source: Path, text: str = "") -> RunConfig:
    """Validate `settings`, given by section and key, which came from the file `source`."""
    sections: dict[str, Mapping[str, Any]] = {}
    for typed, values in settings.items():
        with _blame(source, typed):
            if (name := typed.strip().lower()) not in (*SECTIONS, "priors"):
                raise unknown("section", typed, (*SECTIONS, "priors"))
            if name in sections:
                raise InputError("this section appears twice. Merge the two")
        sections[name] = values
    inert: list[str] = []
    read = {name: _read_section(source, name, sections.get(name, {}), inert) for name in SECTIONS}
    return RunConfig(source, **read, priors=dict(sections.get("priors", {})), inert=tuple(inert), text=text)


def typed_sections(text: str, source: Path) -> dict[str, dict[str, str]]:
    """The values in the `text` of an ini file as typed, by section and key."""
    if "\0" in text:
        raise InputError(f"{source}: this is not UTF-8 text. Save it as UTF-8")
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"{source}: an ini file has at most {_MOST_CHARACTERS} characters. Is this a file of data?")
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"), default_section="\0")
    try:
        parser.read_string(text, str(source))
    except configparser.MissingSectionHeaderError as error:
        raise InputError(f"{source}: line {error.lineno} comes before any section. Start with [params]") from None
    except configparser.ParsingError as error:
        number, line = error.errors[0]
        advice = "Write key = value, indent a line that continues a value, and start a comment with #"
        raise InputError(f"{source}: line {number}, {line[:70]}, cannot be read. {advice}") from None
    except configparser.Error as error:
        raise InputError(f"{str(error).removeprefix('While reading from ')}. Remove one of the two") from None
    return {name: dict(parser[name]) for name in parser.sections()}


def parse_ini(text: str, source: Path = Path("<text>")) -> RunConfig:
    """The configuration that `text` spells."""
    return config_from(typed_sections(text, source), source, text)


def read_text(path: str | Path) -> str:
    """The text of the ini file at `path`, or as much of it as shows that it is too long."""
    try:
        with Path(path).open(encoding="utf-8-sig", errors="surrogateescape") as file:
            return file.read(_MOST_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of an ini file") from None


def read_ini(path: str | Path) -> RunConfig:
    """The configuration in the file at `path`."""
    return parse_ini(read_text(path), Path(path))


def differences(old: Settings, new: Settings) -> list[str]:
    """The changes from `old` to `new` that would change the samples, in words."""
    changes = []
    for section, values in new.items():
        cosmetic = SECTIONS[section].cosmetic if section in SECTIONS else ()
        for key in {**old.get(section, {}), **values}:
            was, now = old.get(section, {}).get(key, "not set"), values.get(key, "not set")
            if was != now and key not in cosmetic:
                changes.append(f"[{section}] {key} was {was} and is now {now}")
    return changes
