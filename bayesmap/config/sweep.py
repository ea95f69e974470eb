"""From a sweep file, a base ini with a grid or a table of changes, to the settings of its runs."""

import hashlib
import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from bayesmap.config.changes import FILE_ENTRIES, Key, Typed, changed, resolve_key, value_in
from bayesmap.config.detectors import data_files
from bayesmap.config.ini import RunConfig, Settings, config_from, parse_ini, read_text, typed_sections
from bayesmap.config.values import parse_call, parse_value
from bayesmap.errors import InputError, located, unknown
from bayesmap.io.reading import expanded
from bayesmap.io.rows import read_rows

MOST_RUNS = 10_000
"""Of one sweep or calibration."""

_OWN = ("sweep", "grid")
_NAME = re.compile(r"(?!(sweep|batch)\.)\w([\w.+=-]{0,98}[\w+=-])?", re.ASCII | re.IGNORECASE)
_LABELS = ("name", "notes", "remarks", "comment", "comments")  # the columns that are no settings
_SEED = Key("run_params", "seed")


def derived_seed(seed: int, identity: str) -> int:
    """A seed that depends only on `seed` and `identity`. It is short enough to pass through a spreadsheet."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{identity}".encode(errors="surrogatepass")).digest()[:6])


@dataclass(frozen=True)
class Member:
    """One run of a sweep."""

    name: str
    changes: dict[Key, str]
    origin: str = ""  # its line of the table, for messages


@dataclass(frozen=True)
class Sweep:
    """The contents of a sweep file."""

    base: RunConfig
    typed: Typed  # the base
    headings: dict[Key, str]  # the changed keys, as they were typed
    members: list[Member]

    def config(self, member: Member, seed: int) -> RunConfig:
        """The settings of one run, with absolute paths and a text that stands alone. `seed` is the sweep's."""
        source = Path(f"{self.base.source} (run {member.name}{member.origin})")
        folder = Path(self.base.require("run_params", "out_dir", "it is the folder for the results")) / member.name
        typed = changed(self.typed, Key("run_params", "fixseed"), "none")
        own = {_SEED: str(derived_seed(seed, member.name)), Key("run_params", "out_dir"): str(folder.absolute())}
        for key, text in sorted((own | member.changes).items()):  # a whole dictionary comes before its entries
            with located(f"{source}: {self.headings.get(key, key)} = {text[:70]}"):
                typed = changed(typed, key, text)
        for key, path in _files(config_from(typed, source)).items():
            typed = changed(typed, key, path)
        config = config_from(typed, source, ini_text(typed))
        config.require("run_params", "seed", "or leave the cell empty")
        return config

    def configs(self, seed: int) -> dict[str, RunConfig]:
        """The `config` of every run, by its name. A change that no run would feel is an error."""
        configs = {member.name: self.config(member, seed) for member in self.members}
        for key, heading in self.headings.items():
            setters = [configs[m.name] for m in self.members if m.changes.get(key, "none").lower() != "none"]
            if setters and all(value_in(config, key) is None for config in setters):
                raise InputError(
                    f"{setters[0].source}: {heading} has no effect, as it belongs to a component that is not injected "
                    "or to another sampler. Correct or remove it"
                )
        return configs


def _files(config: RunConfig) -> dict[Key, str]:
    """The absolute paths of the files that a run reads, as they would be typed."""
    files = {}
    if config.params.datafile:
        paths = [str(path.absolute()) for path in data_files(config)]
        files[Key("params", "datafile")] = paths[0] if len(set(paths)) == 1 else repr(paths)
    keys = [Key("params", "orbits"), Key("inj", "injdir"), Key("inj", "popfile")]
    for section, name in (("inj", "truevals"), ("params", "fixedvals"), ("inj", "population_params")):
        components = getattr(getattr(config, section), name) or {}
        keys += [Key(section, name, (component.lower(), entry)) for component in components for entry in FILE_ENTRIES]
    for key in keys:
        if isinstance(path := value_in(config, key), str):
            with config.blame(key.section, key.name):
                files[key] = str(expanded(path).absolute())
    return files


def ini_text(typed: Settings) -> str:
    """The text of an ini file with these values."""
    lines = []
    for section, values in typed.items():
        lines += [f"[{section}]", *(f"{key} = {text}".replace("\n", "\n    ") for key, text in values.items()), ""]
    return "\n".join(lines)


def _sections(path: Path) -> Typed:
    typed = typed_sections(read_text(path), path)
    sections = {name.strip().lower(): values for name, values in typed.items()}
    if len(sections) < len(typed):
        raise InputError(f"{path}: a section appears twice. Merge the two")
    return sections


def is_sweep(path: str | Path) -> bool:
    """Whether the ini file at `path` describes a sweep."""
    return any(name in _OWN for name in _sections(Path(path)))


def _items(text: str) -> list[str]:
    """`text` cut at the commas and line ends that lie outside all brackets and quotes."""
    items, depth = [""], 0
    for token in re.findall(r"'[^']*'|\"[^\"]*\"|.", text, re.DOTALL):
        depth += (token in "([{") - (token in ")]}")
        if token in ",\n" and not depth:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items if item.strip()]


def _axis(key: Key, text: str) -> list[str]:
    """The values of one line of the grid."""
    if text.lower().startswith("range("):
        _, limits = parse_call(text, "")
        if not (1 <= len(limits) <= 3 and all(isinstance(x, int) for x in limits) and limits[2:] != [0]):
            raise InputError("range takes whole numbers, as in range(1, 11)")
        items = [str(value) for value in range(*limits)[: MOST_RUNS + 1]]
    else:
        items, lists = _items(text), ("[]",) if key.section == "priors" else ("[]", "()")
        if len(items) == 1 and items[0][0] + items[0][-1] in lists:
            items = _items(items[0][1:-1])
    if not items:
        raise InputError("there are no values. List them with commas, as in lmax = 2, 3, 4")
    return items


def _name_of(changes: dict[Key, str]) -> str:
    """A folder name that depends on nothing but these `changes`. A digest stands in for what it cannot spell."""
    words = []
    for key, text in sorted(changes.items()):
        with suppress(InputError):
            if isinstance(value := parse_value(text), int | float):
                text = repr(value).removesuffix(".0")
        words.append(f"{(key.name, *key.inner)[-1]}={text}")
    if len(name := "_".join(words)) <= 60 and _NAME.fullmatch(name):
        return name
    return re.sub(r"[^\w.+=-]+", "-", name, flags=re.ASCII)[:52] + "_" + f"{derived_seed(0, name):012x}"[:7]


def _heading(typed: str, base: Typed, headings: dict[Key, str]) -> Key:
    if (key := resolve_key(typed, base)) in headings:
        raise InputError(f"{typed} is already changed, as {headings[key]}. Remove one of the two")
    headings[key] = typed
    return key


def _table(path: Path, base: Typed, headings: dict[Key, str]) -> list[Member]:
    rows, members = read_rows(path), []
    with located(f"{path}: the header"):
        keys = {typed: _heading(typed, base, headings) for typed in rows[min(rows)] if typed.lower() not in _LABELS}
    for number, row in rows.items():
        changes = {key: row[typed] for typed, key in keys.items() if row[typed]}
        name = next((cell for typed, cell in row.items() if typed.lower() == "name"), "") or _name_of(changes)
        if not _NAME.fullmatch(name):
            raise InputError(
                f"{path}: line {number}: name = {name[:70]!r} cannot name a folder. Use up to 100 ASCII letters, "
                "digits and _ . + = -, starting with a letter or a digit, and not with 'sweep.' or 'batch.'"
            )
        members.append(Member(name, changes, f", line {number} of {path.name}"))
    return members


def _members(source: Path, rows: list[Member], axes: dict[Key, list[str]]) -> list[Member]:
    """Every row at every point of the grid."""
    if (count := len(rows) * math.prod(map(len, axes.values()))) > MOST_RUNS:
        raise InputError(f"{source}: there would be at least {count} runs, and the limit is {MOST_RUNS}. Split it up")
    members: dict[str, Member] = {}
    for row, values in product(rows, product(*axes.values())):
        point = dict(zip(axes, values, strict=True))
        name = "_".join(filter(None, [row.name, _name_of(point) if point else ""]))
        if name.lower() in members:
            raise InputError(f"{source}: two runs are called {name}{row.origin}. Remove one, or give each a name")
        members[name.lower()] = replace(row, name=name, changes=row.changes | point)
    return list(members.values())


def read_sweep(path: str | Path) -> Sweep:
    """The sweep in the file at `path`. Its ``base`` and ``table`` are found from that file's folder."""
    typed = _sections(source := Path(path))
    own, grid = (typed.pop(name, {}) for name in _OWN)
    with located(f"{source}: [sweep]"):
        if others := [key for key in own if key not in ("base", "table")]:
            raise unknown("key", others[0], ("base", "table"))
        files = {key: source.parent / expanded(text.strip("'\"")) for key, text in own.items() if text}
    if "base" in files:
        with located(f"{source}: [sweep] base"):
            if is_sweep(files["base"]):
                raise InputError(f"{files['base']} is itself a sweep. Name the ini file of one run")
            parse_ini(ini_text(below := _sections(files["base"])), files["base"])
        typed = {name: below.get(name, {}) | typed.get(name, {}) for name in below | typed}
    base, axes, headings = config_from(typed, source), {}, dict[Key, str]()
    if not (grid or "table" in files):
        raise InputError(f"{source}: nothing changes from run to run. Add a [grid], or table = FILE.csv under [sweep]")
    rows = _table(files["table"], typed, headings) if "table" in files else [Member("", {})]
    for name, text in grid.items():
        with located(f"{source}: [grid] {name} = {' '.join(text.split())[:70]}"):
            key = _heading(name, typed, headings)
            axes[key] = _axis(key, text)
    return Sweep(base, typed, headings, _members(source, rows, axes))
