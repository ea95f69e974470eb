"""Damaged ini files for ``bayesmap check``, which must answer each with its settings or with one line of error.

python -m tests.study_fuzz [EXAMPLES] [SEED]
"""

import copy
import io
import re
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from bayesmap.cli import execute
from bayesmap.config.ini import parse_ini
from bayesmap.config.options import SECTIONS
from bayesmap.config.parts import SKY_NAMES, SPECTRUM_NAMES
from bayesmap.config.sweep import ini_text

NOISE, LAW = {"Np": 9e-42, "Na": 3.6e-49}, {"alpha": 0.6, "omega0": 5e-11}


def _job(model, name, values, **more):
    sections = {
        "params": {"fmin": 1e-3, "fmax": 2e-3, "duration": 2e5, "seglen": 2e4, "fs": 0.01, "model": model},
        "inj": {"injection": f"noise+{name}", "truevals": {"noise": NOISE, name: values}},
        "run_params": {"seed": 1, "out_dir": "out"},
    }
    for section, keys in more.items():
        sections[section] = sections.get(section, {}) | keys
    return sections


_CATALOGUE = {"popfile": "dwd.txt", "snr_cut": 7, "t_obs": 4, "smoothing": 0.03, "coldict": {"f": "f"}, "columns": []}
_TABLE = {"table": "omega.txt", "columns": ["f", "omega"], "scale": 1}
_TRIANGLE = {"like": "lisa", "lead": 40, "arm_length": 2e9, "phase": 0, "position_noise": 1e-11}
JOBS = [
    _job("noise+powerlaw_isgwb", "powerlaw_isgwb", LAW, inj={"snr": 20}, priors={"powerlaw_isgwb.alpha": "0, 1"}),
    _job("linknoise", "powerlaw_isgwb", LAW, inj={"gaps": {"length": 2e3, "every": [5e4, 6e4]}}),
    _job("noise+powerlaw_sph", "powerlaw_sph", LAW | {"blms": [1, 0.2, 0.3j]}, params={"lmax": 1}),
    _job("noise", "powerlaw_pointsources", LAW | {"thetaphi_list": [[1, 2]]}, run_params={"sampler": "nuts"}),
    _job("noise", "powerlaw_isgwb", LAW, params={"orbits": "orbit.h5"}, run_params={"trust_noise": 0}),
    _job("noise+freeform_isgwb", "tabulated_isgwb", _TABLE, params={"fixedvals": {"freeform_isgwb": {"knots": 3}}}),
    _job("noise+population", "population", {"scale": 1}, inj={"population_params": {"population": _CATALOGUE}}),
    _job("noise+powerlaw_2parametermw", "robson19foreground_galaxy", {"A": 9e-45, "T_obs": 4, "rh": 2.9, "zh": 0.3}),
    _job("noise", "powerlaw_dwarfgalaxy", LAW | {"sdg_RA": 80, "sdg_DEC": -69, "sdg_dist": 50, "sdg_rad": 2}),
    _job("noise", "brokenpowerlaw_isgwb", {"alpha1": 1, "alpha2": 0, "omega0": 1e-10, "fbreak": 1e-3, "delta": 0.1}),
    _job(
        None,
        "powerlaw_randommap",
        LAW | {"lmax": 1, "seed": 1},
        params={"detectors": "lisa+mine", "triangles": {"mine": _TRIANGLE}},
        map={"lmax": 1},
    ),
    _job("noise", "powerlaw_isgwb", LAW, grid={"fmax": [2e-3, 3e-3], "seed": "range(2)"}),
    {
        "params": _job("noise", "", {})["params"],
        "run_params": {"out_dir": "out"},
        "priors": {"noise.log_Np": "-42, -40"},
    },
]

_NUMBERS = [0, -1, 1, 2, 0.5, 3, 60, -60, 1e-3, 1e-9, 1e-30, 1e-300, 5e-324, 1e5, 1e9, 1e30, 1e300, -1e300, 10**400]
_OTHERS = [
    None,
    True,
    1j,
    "",
    " ",
    "x",
    "''",
    "' '",
    "~nobody-here/x",
    ".",
    "a" * 5000,
    "\0",
    "\udcff",
    "é",
    "1,5",
    "inf",
]
_OTHERS += [[], [[]], [0, 0], [1, None], ["x"], [1e300, 1e300, 1e300], {}, {"": 1}, {"noise": 1}, {"noise": {}}]
_WORDS = ["dwd.txt", "omega.txt", "orbit.h5", "keplerian", "stationary", "sph", "pixel", "tianqin", "michelson", "aet"]
_WORDS += ["lisa+tianqin", "nuts", "normal(0, 1e300)", "loguniform(1e-300, 1)", "-1e308, 1e308", "range(10**30)"]
_VALUES = st.sampled_from(_NUMBERS) | st.sampled_from(_OTHERS) | st.sampled_from(_WORDS)
_KEYS = [(name, info.alias or key) for name, kind in SECTIONS.items() for key, info in kind.model_fields.items()]


def _places(tree):
    """Every dictionary or list within `tree`, with each of its keys."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _places(tree[key])


@st.composite
def damaged_inis(draw):
    """One of the `JOBS` with a few values, keys, names or characters changed."""
    job = copy.deepcopy(draw(st.sampled_from(JOBS)))
    for _ in range(draw(st.integers(1, 2))):
        if draw(st.booleans()):
            section, key = draw(st.sampled_from(_KEYS))
            tree = job.setdefault(section, {})
        else:
            tree, key = draw(st.sampled_from([place for keys in job.values() for place in _places(keys)]))
        tree[key] = copy.deepcopy(draw(_VALUES))
    text = ini_text(job)
    match draw(st.integers(0, 7)):
        case 5:
            return text.replace("powerlaw_", draw(st.sampled_from(SPECTRUM_NAMES)) + "_", draw(st.sampled_from([1, 9])))
        case 6:
            return text.replace("_isgwb", "_" + draw(st.sampled_from(SKY_NAMES)), draw(st.sampled_from([1, 9])))
        case 7:
            at, removed = draw(st.integers(0, len(text))), draw(st.integers(0, 8))
            return text[:at] + draw(st.text("[]{}():=,'#;+-*/.e019j \n_") | st.text(max_size=3)) + text[at + removed :]
    return text


def write_inputs():
    """The files that the `JOBS` name, in the working directory."""
    import h5py

    from bayesmap.instrument import LISA_KEPLERIAN
    from bayesmap.io.orbits import write_orbit

    Path("omega.txt").write_text("f omega\n1e-4 1e-11\n1e-3 5e-11\n1e-1 1e-10\n")
    rows = np.random.default_rng(0).uniform([1e-3, 1e-24, -1, 0], [2e-3, 1e-23, 1, 6], (50, 4))
    np.savetxt("dwd.txt", rows, header="f h lat long")
    with h5py.File("orbit.h5", "w") as file:
        write_orbit(file, times := np.arange(-5, 15) * 5e4, LISA_KEPLERIAN.orbit.positions(times))


def answer(text):
    """The exit status of ``check`` for this ini, once its output has proved sound."""
    Path("fuzz.ini").write_text(text, encoding="utf-8", errors="surrogateescape")
    with (
        redirect_stdout(io.StringIO()) as output,
        redirect_stderr(io.StringIO()) as error,
        warnings.catch_warnings(action="error", category=RuntimeWarning),
    ):
        status = execute(["check", "fuzz.ini"])
    output, error = output.getvalue(), error.getvalue()
    assert status in (0, 2), error[:99]
    if status:
        assert not output and error.count("\n") == 1 and "fuzz.ini" in error, error[:99]
    elif "[grid]" not in text:
        assert not re.search(r"^# (expected|cost|snr).*\b(nan|inf)\b", output, re.MULTILINE)
        parse_ini(output)
    return status


def main(examples=3000, start=0):
    outcomes = Counter()

    @seed(start)
    @settings(max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(damaged_inis())
    def attempt(text):
        began = time.process_time()
        try:
            outcome = answer(text)
        except Exception as error:
            ours = [f for f in traceback.extract_tb(error.__traceback__) if "site-packages" not in f.filename][-1]
            outcome = f"{ours.filename}:{ours.lineno} {repr(error)[:150]}"
        if (seconds := time.process_time() - began) > 5:
            outcome = f"{outcome} after {seconds:.0f} s"
        if isinstance(outcome, str) and outcome not in outcomes:
            nearest = min((set(text.splitlines()) - set(ini_text(job).splitlines()) for job in JOBS), key=len)
            print(outcome, *(f"    {line[:220]!r}" for line in nearest), sep="\n", flush=True)
        outcomes[outcome] += 1

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_inputs()
        assert [answer(ini_text(job)) for job in JOBS] == [0] * len(JOBS)
        attempt()
    print(f"{outcomes.pop(0, 0)} accepted, {outcomes.pop(2, 0)} refused, {outcomes.total()} faults")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
