"""Whole runs: their files, their verdicts, and the care of their folder."""

import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path

import healpy
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmap.cli import execute
from bayesmap.io.folder import RunFolder
from bayesmap.io.result import read_result
from bayesmap.io.series import read_recipe
from bayesmap.sphere.frames import separation, unit_vector
from tests.conftest import small_run

RUN_BLIP = Path(__file__).parents[1] / "run_blip.py"
SOURCE = {"alpha": 2 / 3, "omega0": 2e-10, "theta": 1.1, "phi": 2.3}
NOISE_ONLY = {"params__model": "noise", "inj__injection": "noise"}


def summary_of(folder="out"):
    return json.loads((Path(folder) / "summary.json").read_text())


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture(scope="module")
def sky_run(tmp_path_factory):
    changes = {"params__model": "noise+powerlaw_sph", "params__lmax": 2, "params__duration": 1.2e7, "params__nside": 4}
    changes |= {"inj__injection": "noise+powerlaw_pointsource", "inj__inj_lmax": 2}
    changes |= {"inj__truevals": {"noise": {"Np": 9e-42, "Na": 3.6e-49}, "powerlaw_pointsource": SOURCE}}
    with chdir(tmp_path_factory.mktemp("sky")):
        Path("sky.ini").write_text(small_run(**changes))
        assert execute(["run", "sky.ini"]) == 0
        return Path("out").resolve()


def test_summary_recovers_the_injection(sky_run):
    summary = summary_of(sky_run)
    assert summary["format"] == 1 and len(summary["parameters"]) == 12
    for name, entry in summary["parameters"].items():
        assert entry["q025"] < entry["median"] < entry["q975"]
        assert "phase" in name or abs(entry["mean"] - entry["truth"]) < 4 * entry["std"]
    sky = summary["skies"]["powerlaw_sph"]
    assert separation(unit_vector(**sky["peak"]), unit_vector(1.1, 2.3)) < 0.1 and sky["antipode_probability"] < 0.01
    assert_allclose(sky["sp"]["mean"], 0.0783, rtol=0.1, atol=0)  # of the injected spot
    assert summary["diagnostics"]["converged"] and summary["diagnostics"]["warnings"] == []
    assert_allclose(summary["snr"]["recovered"], summary["snr"]["total"], rtol=0.05, atol=0)


def test_nuts_agrees_with_dynesty(sky_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sky.ini").write_text((sky_run / "sky.ini").read_text() + "sampler = nuts\nfigures = 0\n")
    assert execute(["run", "sky.ini"]) == 0
    ours, theirs = summary_of(), summary_of(sky_run)
    for name in list(ours["parameters"])[:4]:
        first, second = ours["parameters"][name], theirs["parameters"][name]
        assert abs(first["mean"] - second["mean"]) < 0.3 * first["std"] and 0.8 < first["std"] / second["std"] < 1.25
    first, second = ours["log_evidence"], theirs["log_evidence"]
    assert abs(first["value"] - second["value"]) < 3 * np.hypot(first["error"], second["error"])
    first, second = (healpy.read_map(Path(folder) / "skymap_powerlaw_sph.fits") for folder in ("out", sky_run))
    assert np.abs(first - second).max() < 0.02 * first.max()
    at_source = [m["weight"] for m in ours["modes"] if abs(m["peaks"]["powerlaw_sph"]["theta"] - 1.1) < 0.1]
    assert ours["diagnostics"]["rhat"] < 1.01 and sum(at_source) > 0.99  # one mode may have been cut in two


def test_files_agree_with_each_other(sky_run):
    import arviz

    summary, samples = summary_of(sky_run), np.loadtxt(sky_run / "post_samples.txt")
    names = (sky_run / "post_samples.txt").read_text().splitlines()[0].split()[1:]
    assert names == list(summary["parameters"])
    posterior = arviz.from_netcdf(sky_run / "result.h5").posterior
    assert np.array_equal(np.column_stack([posterior[name].values[0] for name in names]), samples)
    assert np.loadtxt(sky_run / "logz.txt")[-1] == summary["log_evidence"]["value"]
    assert np.loadtxt(sky_run / "logzerr.txt")[-1] == summary["log_evidence"]["error"]
    metrics = np.loadtxt(sky_run / "metrics_powerlaw_sph.txt")
    assert len(metrics) == len(samples)
    assert_allclose(metrics[:, 1].mean(), summary["skies"]["powerlaw_sph"]["tp"]["mean"], rtol=1e-6, atol=0)
    assert {path.name for path in RunFolder(sky_run).outputs()} == set(contents(sky_run)) - {".lock"}
    assert sum(name.endswith(".png") for name in contents(sky_run)) == 6


def test_fits_maps_follow_from_the_samples_by_healpy(sky_run):
    maps, header = healpy.read_map(sky_run / "skymap_powerlaw_sph.fits", field=None, h=True)
    assert dict(header)["COORDSYS"] == "E" and maps.dtype.itemsize == 8
    draws = []
    for row in np.loadtxt(sky_run / "post_samples.txt"):
        blm = [1, row[4], row[7], *(row[i] * np.exp(1j * row[i + 1]) for i in (5, 8, 10))]
        power = healpy.ud_grade(healpy.alm2map(np.array(blm), 32) ** 2, 4)
        draws.append(10 ** row[3] * power / (4 * np.pi * power.mean()))
    assert_allclose(maps, [np.mean(draws, 0), np.median(draws, 0), np.std(draws, 0)], rtol=5e-3, atol=0)


def test_post_and_metrics_work_on_a_moved_result(sky_run, tmp_path, cli):
    shutil.copy(sky_run / "result.h5", tmp_path)
    assert cli("post", tmp_path)[0] == 0
    assert summary_of(tmp_path) | {"seconds": 0} == summary_of(sky_run) | {"seconds": 0}
    assert contents(tmp_path)["skymap_powerlaw_sph.fits"] == contents(sky_run)["skymap_powerlaw_sph.fits"]
    status, output, _ = cli("metrics", tmp_path, "--json")
    assert status == 0 and json.loads(output)["sp"] == summary_of(sky_run)["skies"]["powerlaw_sph"]["sp"]
    assert "SP = 0.0" in cli("metrics", tmp_path)[1]


def test_a_result_of_format_1_opens(tmp_path, cli):
    shutil.copy(Path(__file__).parent / "data" / "result_format1.h5", tmp_path / "result.h5")
    assert cli("post", tmp_path)[0] == 0
    assert read_result(tmp_path / "result.h5").posterior.names[-1] == "powerlaw_sph.phase_b_1_1"
    assert "sp" in summary_of(tmp_path)["skies"]["powerlaw_sph"]


def test_a_result_of_format_2_opens(tmp_path):
    result = read_result(shutil.copy(Path(__file__).parent / "data" / "result_format2.h5", tmp_path / "result.h5"))
    assert result.posterior.chains.order.shape == (4, 50) and result.posterior.converged
    assert abs(result.posterior["powerlaw_isgwb.alpha"].mean() - 0.69) < 0.01


def test_a_folder_is_never_overwritten_or_mixed_unasked(ini, cli):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    Path("out/first.ini").write_text("mine too")
    assert cli("run", ini("first.ini"))[0] == 0
    before = contents()
    for arguments in (["run", "first.ini"], ["simulate", "first.ini"], ["run", ini(**NOISE_ONLY)]):
        status, _, error = cli(*arguments)
        assert status == 2 and "already holds a run" in error and "--overwrite" in error
    status, _, error = cli("run", ini(params__fmax=9e-3), "--resume")
    assert status == 2 and "[params] fmax was 0.01 and is now 0.009" in error
    assert cli("run", ini(params__fmax=9), "--overwrite")[0] == 2
    with RunFolder(Path("out")).locked():
        assert "still going" in cli("run", "first.ini", "--overwrite")[2]
    assert contents() == before

    assert cli("run", ini(**NOISE_ONLY), "--overwrite")[0] == 0
    assert list(summary_of()["parameters"]) == ["noise.log_Np", "noise.log_Na"]
    assert not any("powerlaw" in name or "copy" in name for name in contents())
    assert (contents()["notes.txt"], contents()["first.ini"]) == (b"mine", b"mine too")


def test_a_fit_keeps_the_data_that_it_reads_and_notices_their_change(ini, cli):
    reading = NOISE_ONLY | {"params__load_data": 1, "params__datafile": "out/data.h5", "run_params__seed": None}
    assert cli("simulate", ini(**reading))[0] == 0
    assert "other data" in cli("run", ini("other.ini", **NOISE_ONLY))[2]
    data = contents()["data.h5"]
    assert (
        cli("run", "run.ini")[0] == cli("run", "run.ini", "--overwrite")[0] == cli("run", "run.ini", "resume")[0] == 0
    )
    assert contents()["data.h5"] == data
    assert f"seed: {summary_of()['seed']}" in contents()["run.log"].decode()

    cli("simulate", ini("other.ini", **NOISE_ONLY, run_params__out_dir="other"))
    shutil.copy("other/data.h5", "out")
    assert "contents of its input files" in cli("run", "run.ini", "--resume")[2]


def test_only_a_simulation_of_other_data_is_ever_removed(ini, cli):
    assert cli("simulate", ini(**NOISE_ONLY, run_params__seed=None))[0] == 0
    data, seed = contents()["data.h5"], read_recipe("out/data.h5")["run_params"]["seed"]
    assert cli("run", ini(**NOISE_ONLY, run_params__seed=None, run_params__nlive=60))[0] == 0
    assert (contents()["data.h5"], summary_of()["seed"]) == (data, seed)
    assert cli("simulate", ini(), "--overwrite")[0] == 0
    assert set(contents()) == {".lock", "data.h5"} and contents()["data.h5"] != data

    Path("out/data.h5").write_text("the user's")
    assert "did not write" in cli("simulate", "run.ini", "--overwrite")[2]
    assert cli("run", ini(**NOISE_ONLY), "--overwrite")[0] == 0
    assert cli("run", ini(**NOISE_ONLY, params__nside=4), "--resume")[0] == 0
    assert read_result("out/result.h5").settings["params"]["nside"] == 4 and b"nside = 4" in contents()["run.ini"]
    assert contents()["data.h5"] == b"the user's"


def test_piling_on_an_edge_and_a_poor_fit_are_reported(ini, cli):
    status, output, _ = cli("run", ini(params__model="noise", **{"priors__noise.log_Na": "-49, -48.4"}))
    assert status == 0 and "noise.log_Na piles up on the edge of its prior, -48.4" in output and "fits poorly" in output
    assert summary_of()["diagnostics"]["prior_edges"] == {"noise.log_Na": -48.4}


def test_too_few_samples_exit_with_3_and_keep_the_files(ini, cli):
    status, output, _ = cli("run", ini(**NOISE_ONLY, run_params__nlive=20, params__fixedvals={"noise": {"Np": 9e-42}}))
    assert status == 3 and "NOT CONVERGED" in output and not summary_of()["diagnostics"]["converged"]


def test_a_run_that_is_killed_again_and_again_ends_with_the_same_samples(ini, cli):
    ini(run_params__seed=None, run_params__checkpoint_interval=0.05, run_params__nlive=400)

    def logged(words):
        return lambda: Path("out/run.log").exists() and words in Path("out/run.log").read_text()

    def far_into_sampling():
        return Path("out/checkpoint.npz").stat().st_size > 500_000

    moments = [
        (Path("out").exists, signal.SIGKILL),
        (Path("out/checkpoint.npz").exists, signal.SIGKILL),
        (logged("nodes in place of"), signal.SIGTERM),
        (far_into_sampling, signal.SIGKILL),
        (Path("out/post_samples.txt").exists, signal.SIGKILL),
    ]
    for reached, how in moments:
        with subprocess.Popen(
            [sys.executable, RUN_BLIP, "run.ini", "resume"], stderr=subprocess.PIPE, text=True
        ) as process:
            while not reached():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            process.send_signal(how)
            assert how == signal.SIGKILL or "--resume" in process.stderr.read()
        assert not Path("out/summary.json").exists()
    assert cli("run", "out/run.ini", "resume")[0] == 0
    assert "resuming from" in contents()["run.log"].decode()
    assert not any(name.startswith((".partial", "checkpoint")) for name in contents())

    whole = {"run_params__seed": summary_of()["seed"], "run_params__out_dir": "whole", "run_params__nlive": 400}
    assert cli("run", ini(**whole))[0] == 0
    for name in ("post_samples.txt", "logz.txt"):
        assert contents()[name] == contents("whole")[name]
