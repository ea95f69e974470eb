"""Each command is killed at random moments, meets a full disk and races a twin. A restart must give the same files.

python -m tests.study_failures [TRIALS] [COMMAND...]

A limit on the size of files stands for the full disk.
"""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path

from bayesmap.io.series import read_series
from tests.conftest import small_run

DATA = Path(__file__).parent / "data"
SMALL = {"params__duration": 4e5, "params__fmax": 4e-3, "run_params__figures": 0}
NOISE = SMALL | {"params__model": "noise", "inj__injection": "noise"}
NETWORK = SMALL | {"params__detectors": "lisa+taiji", "params__model": None, "params__seglen": 3600, "map__lmax": 1}
CASES = {  # the command, what a restart adds to it, and the ini
    "dynesty": ("run a.ini", "--resume", NOISE),
    "nuts": ("run a.ini", "--resume", NOISE | {"run_params__sampler": "nuts", "run_params__ess": 100}),
    "simulate": ("simulate a.ini", "", SMALL),
    "map": ("map a.ini", "", NETWORK),
    "forecast": ("forecast a.ini", "", NETWORK),
    "post": ("post out", "", {}),
    "compare": ("compare out other", "", {}),
    "sweep": ("sweep a.ini --workers 1", "", NOISE | {"grid__seed": "1, 2"}),
    "calibrate": (
        "calibrate a.ini --runs 2 --workers 1",
        "",
        NOISE | {"priors__noise.log_Np": "-41.3, -40.7", "priors__noise.log_Na": "-48.7, -48.1"},
    ),
}


def start(command, most_bytes=None):
    def limit():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if most_bytes is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    arguments = [sys.executable, *["-B"] * bool(most_bytes), "-m", "bayesmap", *command.split()]  # no cut-off bytecode
    return subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, process_group=0, preexec_fn=limit
    )


def ending(process):
    """The exit status of a `process`, and what it said, which is never a traceback."""
    said = process.communicate()[1]
    assert "Traceback" not in said and "resource_tracker" not in said, said
    return process.returncode, said


def results():
    """The contents of the files that hold no times."""
    assert not list(Path().rglob(".partial-*"))
    paths = [path for path in Path().rglob("*") if path.suffix in (".txt", ".fits", ".png")]
    series = {path: read_series(path).values.tobytes() for path in Path().rglob("data.h5")}
    return {path: path.read_bytes() for path in paths} | series


def reset(command, changes):
    for path in Path().iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    Path("a.ini").write_text(small_run(**changes))
    for folder in command.split()[1:] if not changes else []:
        Path(folder).mkdir()
        shutil.copy(DATA / "result_with_checks.h5", Path(folder, "result.h5"))


def killed(command, seconds):
    process, how = start(command), random.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
    time.sleep(delay := random.uniform(0.2, 0.8) * seconds)  # the first run was slower: it filled the caches
    with suppress(ProcessLookupError):
        (os.kill if how == signal.SIGTERM else os.killpg)(process.pid, how)  # a terminal's Ctrl-C reaches all workers
    began, (status, said) = time.monotonic(), ending(process)
    assert status in (0, 3, 130, -how), (status, said)
    return f"{how.name} at {delay:.1f} s: status {status} after {time.monotonic() - began:.1f} s"


def on_a_full_disk(command, seconds):
    status, said = ending(start(command, most := int(2 ** random.uniform(7, 16))))
    assert status in (0, 3) or (status == 1 and "error:" in said) or "failed" in said, (status, said)
    return f"files of at most {most} bytes: status {status}, {said.splitlines()[-1:]}"


def twice_at_once(command, seconds):
    statuses = sorted(ending(process)[0] for process in [start(command), start(command)])
    assert set(statuses) <= {0, 2, 3} and statuses != [2, 2], statuses
    return f"twice at once: statuses {statuses}"


def main(trials, names):
    for name in names:
        command, again, changes = CASES[name]
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            reset(command, changes)
            began, (status, said) = time.monotonic(), ending(start(command))
            seconds, expected = time.monotonic() - began, results()
            assert status in (0, 3) and expected, said
            for mishap in [on_a_full_disk, twice_at_once, *[killed] * trials]:
                reset(command, changes)
                try:
                    print(f"{name}: {mishap(command, seconds)}", flush=True)
                    if "bayesmap post out" in ending(start(f"{command} {again}"))[1]:
                        ending(start("post out"))
                    found = results()
                    assert not (differing := [p for p in expected if found.get(p) != expected[p]]), differing
                except AssertionError as error:
                    print(f"{name}: FAULT {error}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
        main(int(sys.argv[1]) if sys.argv[1:] else 3, sys.argv[2:] or CASES)
