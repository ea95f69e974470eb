"""``loadInj`` and ``inj_only``."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from bayesmap.config.ini import read_ini
from bayesmap.errors import InputError
from bayesmap.pipeline.claim import claimed
from bayesmap.pipeline.inputs import resolve_problem

REUSING = {"inj__loadInj": 1, "inj__injdir": "out", "run_params__out_dir": "again", "run_params__seed": 2}
BARE = dict.fromkeys(["inj__injection", "inj__truevals", "inj__doInj", "params__duration", "params__fs"])


def problem(name):
    return resolve_problem(read_ini(name))


def begin_run(name, resume=False):
    """Leave the folder as a run does that is stopped early."""
    with claimed(problem(name).data, resume, False):
        pass


@pytest.mark.parametrize("kept", ["simulation", "recipe alone", "run"])
def test_the_data_and_the_truth_are_those_of_the_folder(ini, cli, kept):
    making = {"params__tstart": 4e6, "params__tdi_gen": 2}
    making |= {} if kept == "recipe alone" else {"inj__snr": 30, "inj__gaps": {"length": 2e4, "every": (2e5, 4e5)}}
    made = problem(ini(**making))
    if kept == "run":
        begin_run("run.ini")
    else:
        assert cli("run", ini(**making, inj__inj_only=1))[0] == 0 and not Path("out/result.h5").exists()
    if kept == "recipe alone":
        with h5py.File("out/data.h5", "a") as file:
            del file.attrs["bayesmap_settings"]
    for changes in (BARE, {"inj__injection": "noise", "params__fmax": 5e-3}):
        again = problem(ini(**REUSING, **changes))
        assert again.truths == pytest.approx(made.truths, abs=1e-9) and len(made.truths) == 4  # a recipe rounds them
        (ours,), (theirs,) = again.data.series(), made.data.series()
        assert (ours.tdi, ours.start) == (theirs.tdi, 4e6) and np.array_equal(ours.values, theirs.values, True)
    assert "injection was noise and is now noise+powerlaw_isgwb" in " ".join(again.data.notes)


def test_a_run_beside_its_simulation_keeps_it_and_never_resumes_on_another(ini, cli):
    for seed, folder in ((1, "out"), (5, "other")):
        cli("run", ini(inj__inj_only=1, run_params__seed=seed, run_params__out_dir=folder))
    begin_run(ini(**(changes := REUSING | BARE | {"run_params__out_dir": "out"})))
    begin_run("run.ini", resume=True)
    with pytest.raises(InputError, match="contents of its input files"):
        begin_run(ini("other.ini", **changes | {"inj__injdir": "other"}), resume=True)
    Path("resolved.ini").write_text(cli("check", "run.ini")[1])
    assert cli("check", "resolved.ini")[0] == 0


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"params__fs": 0.25}, "Set fs = 0.05"),
        ({"params__duration": 5e5}, "Set duration = 1000000"),
        ({"params__lisa_config": "stationary"}, "Set lisa_config = orbiting"),
        ({"params__fref": 25}, "Set fref = 0.001"),
        ({"params__datatype": "doppler"}, "Set datatype = strain"),
        ({"params__load_data": 1}, "contradicts load_data"),
        ({"inj__inj_only": 1}, "contradicts inj_only"),
        ({"inj__injdir": "absent"}, "holds no simulation"),
        ({"inj__injdir": None}, "injdir is missing"),
        ({"run_params__out_dir": "out"}, "would replace"),
    ],
)
def test_what_does_not_match_is_refused(ini, cli, changes, words):
    begin_run(ini())
    status, _, error = cli("run", ini(**REUSING | changes), "--overwrite")
    assert status == 2 and words in error and Path("out/run.json").exists()


def test_a_folder_of_blip(ini):
    (series,) = problem(ini()).data.series()
    Path("out").mkdir()
    np.savez("out/simulated_data.npz", timearray=series.times, **{f"h{k + 1}": series.values[k] for k in range(3)})
    Path("out/params.ini").write_text("[params]\ntstart=2e6\nmodel=other\n[run_params]\nsampler=emcee\n")
    again = problem(ini(**REUSING))
    assert not again.truths and again.data.loaded[0].start == 2e6
    assert np.array_equal(again.data.loaded[0].values, series.values)
    with pytest.raises(InputError, match="Set tdi_lev = xyz"):
        problem(ini(**REUSING, params__tdi_lev="aet"))


def test_injdir_has_no_effect_without_loadinj(ini):
    assert read_ini(ini(inj__loadInj=0, inj__injdir="absent")).settings() == read_ini(ini()).settings()
