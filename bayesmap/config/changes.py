"""Changes to the settings of an ini file, by dotted keys that can reach inside its dictionaries."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from bayesmap.config.ini import RunConfig
from bayesmap.config.options import FIT_SECTIONS
from bayesmap.config.values import parse_value
from bayesmap.errors import InputError, unknown

Typed = dict[str, dict[str, str]]
"""Values as they were typed, by section and key in lower case."""

FILE_ENTRIES = ("file", "table", "popfile")
"""The entries of a component that are paths."""

_DEPTHS = {"truevals": 2, "fixedvals": 2, "population_params": 2, "alias": 1}  # how many names lead to a value
_SHARED = ("out_dir", "fixseed")


class Key(NamedTuple):
    """A setting, in lower case. `inner` leads to an entry of a dictionary."""

    section: str
    name: str
    inner: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join([self.section, self.name, *self.inner])


def _names(section: str) -> list[str]:
    return [(info.alias or name).lower() for name, info in FIT_SECTIONS[section].model_fields.items()]


def _dictionary(text: str) -> dict[str, Any]:
    value = parse_value(text or "none")
    if not isinstance(value, dict | None):
        raise InputError("the base's value must be a dictionary, as in {'noise': {'Np': 9e-42, 'Na': 3.6e-49}}")
    return value or {}


def _entries(base: Typed) -> Iterator[Key]:
    """The parameters that have a true or a fixed value in `base`."""
    for section, name in (("inj", "truevals"), ("params", "fixedvals")):
        for component, values in _dictionary(base.get(section, {}).get(name, "")).items():
            for parameter in values if isinstance(values, dict) else ():
                yield Key(section, name, (component.lower(), parameter.lower()))


def resolve_key(typed: str, base: Typed) -> Key:
    """The setting that `typed` means: ``section.key.entry``, of which any unambiguous ending will do."""
    words = [word.strip() for word in typed.lower().split(".")]
    if words[0] == "priors" and len(words) > 1:
        return Key("priors", ".".join(words[1:]))
    sections = [words.pop(0)] if words[0] in FIT_SECTIONS and len(words) > 1 else list(FIT_SECTIONS)
    keys = [Key(section, words[0], tuple(words[1:])) for section in sections if words[0] in _names(section)]
    keys = keys or [key for key in _entries(base) if key.section in sections and key.inner[-len(words) :] == (*words,)]
    if not keys:
        choices = [name for section in sections for name in _names(section)]
        raise unknown("key", typed, [*choices, *(str(key).partition(".")[2] for key in _entries(base))])
    if len(keys) > 1:
        raise InputError(f"'{typed}' is ambiguous. Write {' or '.join(map(str, keys))}")
    (key,) = keys
    if len(key.inner) > _DEPTHS.get(key.name, 0) or "" in key.inner:
        raise InputError(f"'{typed}' names no setting. Write a key, or an entry such as truevals.noise.Np")
    if key.name in _SHARED:
        raise InputError(f"{key.name} is the same for all runs. Set it under [run_params]")
    return key


def _spelt(table: Mapping[str, Any], name: str) -> str:
    return next((own for own in table if own.lower() == name), name)


def _with_entry(table: Any, inner: tuple[str, ...], value: Any) -> dict[str, Any]:
    table = dict(table) if isinstance(table, dict) else {}
    name = _spelt(table, inner[0])
    table[name] = _with_entry(table.get(name), inner[1:], value) if inner[1:] else value
    return {name: entry for name, entry in table.items() if entry is not None}


def changed(base: Typed, key: Key, text: str) -> Typed:
    """`base` with the value `text` for `key`. The value ``none`` removes it."""
    section = dict(base.get(key.section, {}))
    if key.inner:
        is_text = key.name == "alias" or key.inner[-1] in FILE_ENTRIES
        value = text.strip("'\"") if is_text and text.lower() != "none" else parse_value(text)
        text = repr(_with_entry(_dictionary(section.get(key.name, "")), key.inner, value))
    section[key.name] = text
    if text.lower() == "none":
        del section[key.name]
    return base | {key.section: section}


def value_in(config: RunConfig, key: Key) -> Any:
    """The value of `key` in a run, or None if it has none or the run does not use it."""
    settings = config.settings()[key.section]
    value = settings.get(_spelt(settings, key.name))
    if key.name in map(str.lower, config.inert):
        return None
    if key.inner:
        if key.name == "truevals" and key.inner[0] not in (config.inj.injection or "").split("+"):
            return None
        value = getattr(getattr(config, key.section), key.name)
        for name in key.inner:
            value = value.get(_spelt(value, name)) if isinstance(value, dict) else None
    return value
