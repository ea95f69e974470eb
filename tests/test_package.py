"""What a new user meets first, and the layers of the code."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import pytest

from bayesmap import __version__
from bayesmap.config.ini import read_ini

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())

BASICS = {"arrays", "errors", "parallel", "stopping"}
PHYSICS = {"sphere", "instrument", "data", "models"}
RESULTS = PHYSICS | {"inference", "mapmaking"}
MAY_IMPORT = {
    **{name: set() for name in (*BASICS, "__init__", "process", "sphere")},
    "instrument": {"sphere"},
    "data": {"instrument"},
    "models": {"sphere", "instrument"},
    "simulation": PHYSICS,
    "inference": PHYSICS,
    "mapmaking": {"sphere", "instrument", "data"},
    "io": RESULTS,
    "plotting": RESULTS,
    "config": PHYSICS | {"simulation", "io"},
}
DRIVERS = {"pipeline", "cli", "__main__"}  # which may import everything

DOORS = {
    "arviz_stats": ("inference/convergence.py",),
    "astropy": ("sphere/frames.py", "io/"),
    "blackjax": ("inference/chains.py",),
    "corner": ("plotting/",),
    "dask": ("pipeline/cluster.py",),
    "distributed": ("pipeline/cluster.py",),
    "dynesty": ("inference/nested.py",),
    "h5netcdf": ("io/",),
    "h5py": ("io/",),
    "healpy": ("sphere/healpix.py", "io/skymaps.py"),
    "matplotlib": ("plotting/", "io/atomic.py", "config/options.py"),  # the last two for a type and the colour maps
    "pandas": ("io/",),
    "pydantic": ("config/",),
    "sympy": ("sphere/coupling.py",),
}


def imported(text):
    """The full names of all that some source imports, also within its functions."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


def is_allowed(file, name):
    """Whether the `file` of the package may import this `name`."""
    part, (library, *within) = file.split("/")[0].removesuffix(".py"), name.split(".")
    if library == "bayesmap":
        return part in DRIVERS or within[0] in {part, "__version__", *BASICS, *MAY_IMPORT[part]}
    declared = [re.match(r"[\w-]+", line)[0].replace("-", "_") for line in PROJECT["project"]["dependencies"]]
    return library in (*sys.stdlib_module_names, *declared) and file.startswith(DOORS.get(library, ""))


def test_imports_keep_to_the_layers_and_to_declared_libraries():
    files = {path.relative_to(ROOT / "bayesmap").as_posix(): path for path in ROOT.glob("bayesmap/**/*.py")}
    imports = [(file, name) for file, path in files.items() for name in imported(path.read_text(encoding="utf-8"))]
    assert imports and [pair for pair in imports if not is_allowed(*pair)] == []


@pytest.mark.parametrize(
    "file, text",
    [
        ("inference/fitting.py", "def late():\n    from bayesmap.simulation import simulate"),
        ("mapmaking/maker.py", "from bayesmap import models"),
        ("io/result.py", "from bayesmap.config.ini import RunConfig"),
        ("sphere/frames.py", "from ..instrument import LISA"),
        ("models/skies.py", "import healpy"),
        ("pipeline/run.py", "import lisaorbits"),
    ],
)
def test_a_stray_import_is_caught(file, text):
    assert [is_allowed(file, name) for name in imported(text)] == [False]


def test_init_writes_the_quick_start_and_never_overwrites(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, output, _ = cli("init")
    assert status == 0 and "bayesmap run params.ini" in output
    assert Path("params.ini").read_text() == (ROOT / "params.ini").read_text(), "copy it to bayesmap/example.ini"
    assert "bayesmap run 'my run.ini'" in cli("init", "my run.ini")[1]
    assert read_ini("my run.ini").settings() == read_ini("params.ini").settings()

    Path("params.ini").write_text("mine")
    for name, cause in (("params.ini", "already exists"), (".", "already exists"), ("no/a.ini", "does not exist")):
        status, _, error = cli("init", name)
        assert status == 2 and cause in error
    assert Path("params.ini").read_text() == "mine"


def test_a_wheel_holds_every_file_that_is_not_python():
    package = ROOT / "bayesmap"
    shipped = {
        path for pattern in PROJECT["tool"]["setuptools"]["package-data"]["bayesmap"] for path in package.glob(pattern)
    }
    assert shipped == {path for path in package.rglob("[!.]*.*") if path.suffix not in (".py", ".pyc")}


def test_the_citation_is_of_this_version():
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text()
