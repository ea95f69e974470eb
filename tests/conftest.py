import os
import tempfile
import textwrap

import pytest
from hypothesis import settings

from bayesmap.cli import execute

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

SMALL_RUN = """
    [params]
    fmin = 5e-4
    fmax = 1e-2
    duration = 1e6
    fs = 0.05
    model = noise+powerlaw_isgwb

    [inj]
    doInj = 1
    injection = noise+powerlaw_isgwb
    truevals = {'noise': {'Np': 9e-42, 'Na': 3.6e-49},
                'powerlaw_isgwb': {'alpha': 2/3, 'omega0': 5e-11}}

    [run_params]
    nlive = 100
    seed = 1
    show_progress = 0
    out_dir = out
"""


def small_run(**changes):
    """The text of a small ini. `changes` are values by ``section__key``, and None removes a key."""
    text = textwrap.dedent(SMALL_RUN).replace(",\n            ", ", ")
    for name, value in changes.items():
        section, key = name.split("__")
        text = "".join(line for line in text.splitlines(True) if not line.startswith(f"{key} ="))
        if value is not None:
            text += "" if f"[{section}]" in text else f"[{section}]\n"
            text = text.replace(f"[{section}]\n", f"[{section}]\n{key} = {value}\n")
    return text


def pytest_configure(config):
    """Tests and their processes share compiled code, in a folder of their own. JAX is not imported yet."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ.update(JAX_COMPILATION_CACHE_DIR=cache.name, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0.1")
        os.environ.update(JAX_COMPILATION_CACHE_MAX_SIZE="500000000")  # with a limit, entries are written under a lock


@pytest.fixture
def ini(tmp_path, monkeypatch):
    """Writes `small_run` with some changes into an empty working directory, and returns the file's name."""
    monkeypatch.chdir(tmp_path)

    def write(name="run.ini", **changes):
        (tmp_path / name).write_text(small_run(**changes))
        return name

    return write


@pytest.fixture
def cli(capsys):
    """Runs a command, and returns its exit status, standard output and standard error."""

    def run(*arguments):
        status = execute([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
