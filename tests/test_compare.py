"""Bayes factors between runs, and what counts as the same data."""

import json
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp

from bayesmap.cli import execute
from bayesmap.config.ini import parse_ini
from bayesmap.data import segment
from bayesmap.data.balancing import recombined
from bayesmap.errors import InputError
from bayesmap.inference import Likelihood
from bayesmap.inference.fingerprint import Fingerprint
from bayesmap.io.result import read_result, write_result
from bayesmap.models import Isotropic
from bayesmap.pipeline.compare import compare
from bayesmap.pipeline.inputs import resolve_problem
from bayesmap.simulation import simulate
from tests.builders import model_of, truth
from tests.conftest import small_run

NOISE = {"Np": 9e-42, "Na": 3.6e-49}
BASE = {"params__duration": 3e5, "params__fs": 0.025, "run_params__figures": 0}
BASE |= {"inj__truevals": {"noise": NOISE, "powerlaw_isgwb": {"alpha": 2 / 3, "omega0": 3e-12}}}
MODELS = {
    "signal": {"params__fixedvals": {"noise": {"Na": 3.6e-49}, "powerlaw_isgwb": {"alpha": 2 / 3}}},
    "noise": {"params__model": "noise", "params__fixedvals": {"noise": {"Na": 3.6e-49}}, "params__tdi_lev": "aet"},
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("compare")):
        for name, changes in MODELS.items():
            Path("run.ini").write_text(small_run(**BASE, **changes, run_params__out_dir=name, run_params__nlive=200))
            assert execute(["run", "run.ini"]) == 0
        return Path.cwd()


def altered(source, folder, **changes):
    folder.mkdir()
    write_result(folder / "result.h5", replace(read_result(source / "result.h5"), **changes))
    return folder


def test_the_bayes_factor_is_that_of_a_direct_integral(runs, cli, tmp_path):
    position, amplitude = np.log10(9e-42) + np.linspace(-0.05, 0.05, 21), np.linspace(-21, -11, 251)
    integrals = {}
    for name, axes in (("signal", [position, amplitude]), ("noise", [position])):
        exact = resolve_problem(parse_ini(small_run(**BASE, **MODELS[name]))).likelihood()
        theta = np.stack(np.meshgrid(*axes), axis=-1)
        cell = np.prod([axis[1] - axis[0] for axis in axes])
        integrals[name] = logsumexp(exact(theta) + exact.model.log_prior(theta), b=cell)

    status, output, _ = cli("compare", runs / "noise", runs / "signal", "--json", "--figure", tmp_path / "both.pdf")
    best, other = json.loads(output)["runs"]
    factor = other["log_bayes_factor"]
    assert status == 0 and best["model"] == "noise+powerlaw_isgwb" and other["evidence_against"] == "very strong"
    assert abs(factor["value"] - (integrals["noise"] - integrals["signal"])) < 3 * factor["error"] < 1.5
    assert (tmp_path / "both.pdf").read_bytes().startswith(b"%PDF")


def test_the_verdict_follows_trust_noise_without_new_samples(runs, ini, cli):
    shutil.copytree(runs / "signal", "out")
    for trust, verdict in ((None, "detected"), (0, "not trustworthy")):
        name = ini(**BASE, **MODELS["signal"], run_params__nlive=200, run_params__trust_noise=trust)
        status, output, log = cli("run", name, "--resume")
        assert status == 0 and "already finished" in log and f"powerlaw_isgwb: {verdict} (" in output


def test_the_fingerprint_survives_rounding_and_nothing_else():
    (series,) = simulate(model_of(Isotropic(), truth(1e-8)), 5e5, 0.025, 0)

    def of(series, seglen=1e5, fmax=1e-2):
        return Fingerprint.of(Likelihood.exact(model_of(Isotropic()), segment(series, seglen, 5e-4, fmax)))

    own, touched = of(series), series.values.copy()
    touched[0, 7000] += 0.1 * np.diff(touched[0]).std()
    assert own.matches(of(recombined(series, series.tdi.as_aet())))
    assert own.matches(of(replace(series, values=series.values * (1 + 1e-12))))
    others = [replace(series, values=values) for values in (touched, series.values[::-1], 1.0001 * series.values)]
    assert not any(map(own.matches, [*map(of, others), of(series, 5e4), of(series, fmax=9e-3)]))


@pytest.mark.parametrize("has_fingerprint", [True, False])
def test_other_data_are_refused_with_the_setting_that_differs(runs, tmp_path, has_fingerprint):
    result = read_result(runs / "noise/result.h5")
    marks = result.fingerprint if has_fingerprint else None
    same = altered(runs / "noise", tmp_path / "same", fingerprint=marks)
    assert compare([runs / "signal", same])["best"] == str(runs / "signal")

    other = altered(
        same,
        tmp_path / "other",
        fingerprint=marks and replace(marks, sums=[value + 1 for value in marks.sums]),
        spectra=replace(result.spectra, data=result.spectra.data * (1 + 1e-6)),
        settings=result.settings | {"run_params": result.settings["run_params"] | {"seed": 2}},
    )
    with pytest.raises(InputError, match=r"different data.*\(seed is 1 and 2\)"):
        compare([runs / "signal", same, other])


def test_released_results_are_compared_and_unfinished_runs_flagged(runs, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old").mkdir()
    shutil.copy(Path(__file__).parent / "data/result_format1.h5", "old/result.h5")
    altered(Path("old"), Path("short"), posterior=replace(read_result("old/result.h5").posterior, ess=50.0))
    status, output, _ = cli("compare", "old", "short")
    assert status == 3 and "short has not converged" in output and "inconclusive" in output
    assert Path("compare.png").exists()
    for words, message in (
        (["old", runs / "noise"], "different data"),
        (["old", "old/"], "two different runs"),
        (["old", "absent"], "holds no result.h5"),
        (["old", "short", "--figure", "absent/both.png"], "cannot be written"),
    ):
        status, _, error = cli("compare", *words)
        assert status == 2 and message in error
