"""``report.html``: one page that needs no network, no script and no other file."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from bayesmap import __version__
from bayesmap.errors import InputError
from bayesmap.io.atomic import write_text

if TYPE_CHECKING:
    from jinja2 import Template

REPORT = "report.html"

Kind = Literal["run", "sweep", "compare"]
"""Whose page it is. A folder holds a fit or a map, never both, so either is a run."""

Tone = Literal["good", "plain", "doubt", "bad"]


class Finding(NamedTuple):
    """One statement of the verdict, with the `lines` that support it."""

    tone: Tone
    title: str
    lines: Sequence[str] = ()


class Link(NamedTuple):
    """A cell that leads to the file at a `path` relative to the page."""

    text: str
    path: str


class Table(NamedTuple):
    """The first cell of each row names it. The columns `prose` hold words, which wrap, and the others numbers."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Link]]
    note: str = ""
    prose: Sequence[int] = ()


class Picture(NamedTuple):
    """The bytes of a PNG file, and what they show."""

    png: bytes
    caption: str


@dataclass(frozen=True)
class Page:
    """The contents of a report, in its order. All of it is plain text, which is escaped."""

    kind: Kind
    title: str
    subject: str
    verdict: Sequence[Finding]
    tables: Sequence[Table]
    pictures: Sequence[Picture]
    settings: Sequence[Table]
    without_pictures: str = ""  # what to say if there are none


def _opening(kind: Kind) -> str:
    """The first lines of a page, by which it is told from a user's file."""
    return f'<!DOCTYPE html>\n<html lang="en">\n<meta name="generator" content="bayesmap {kind}">\n'


def is_report(path: Path, kind: Kind) -> bool:
    """Whether `path` is a page of that `kind`."""
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            return file.read(len(_opening(kind))) == _opening(kind)
    except OSError:
        return False


def _places(folder: Path, kind: Kind) -> Iterable[Path]:
    return folder / REPORT, folder / f"{kind}-{REPORT}"


def reports_in(folder: Path, kind: Kind) -> list[Path]:
    """The pages of that `kind` in the `folder`, under the names that we give them."""
    return [path for path in _places(folder, kind) if is_report(path, kind)]


def report_path(folder: Path, kind: Kind) -> Path:
    """Where a page goes: ``report.html``, or ``KIND-report.html`` if something else has that name."""
    for path in (*reports_in(folder, kind), *(path for path in _places(folder, kind) if not path.exists())):
        return path
    raise InputError(f"{folder} holds other files called {REPORT} and {kind}-{REPORT}. Rename one, to make room")


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("bayesmap.io", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    return environment.get_template("report.html.jinja")


def write_report(path: Path, page: Page) -> None:
    """Write the `page`. Bytes of a name that are not UTF-8 become question marks."""
    html = _opening(page.kind) + _template().render(page=page, version=__version__)
    write_text(path, html.encode(errors="replace").decode())
