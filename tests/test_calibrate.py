"""The statistics of a calibration. One with real fits is in ``test_sweep.py``, which has the cluster."""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from bayesmap.config.components import build_model
from bayesmap.config.ini import parse_ini
from bayesmap.inference.calibration import DRAWS, rank, uniformity
from bayesmap.inference.convergence import quantities
from bayesmap.io.injections import Injection
from bayesmap.pipeline.cluster import Cluster, Outcome
from bayesmap.sphere.harmonics import real_harmonics
from tests.conftest import small_run

NAMES = ["noise.log_Np", "noise.log_Na", "powerlaw_isgwb.alpha", "powerlaw_isgwb.log_omega0"]


def toy_values(rng, count, width=4, correlation=0.0, overconfidence=1.0, bias=0.0):
    """Truths and draws (injection, point, quantity) of Gaussian posteriors."""
    own, common = rng.normal(size=(count, DRAWS + 1, width)), rng.normal(size=(count, DRAWS + 1, 1))
    values = np.sqrt(1 - correlation) * own + np.sqrt(correlation) * common
    values[:, 1:] = values[:, 1:] / np.sqrt(overconfidence) + bias
    return values


def test_the_combined_p_value_is_uniform_although_the_quantities_are_correlated():
    rng = np.random.default_rng(1)
    tests = [uniformity(rank(toy_values(rng, 20, 6, correlation=0.95), rng), rng, 99) for _ in range(200)]
    assert stats.kstest([test.p_value for test in tests], "uniform").pvalue > 0.01
    fisher = [stats.combine_pvalues(test.p_values).pvalue for test in tests]
    assert stats.kstest(fisher, "uniform").pvalue < 1e-3  # so these correlations do matter


@pytest.mark.parametrize("flaw", [{}, {"overconfidence": 2}, {"overconfidence": 0.5}, {"bias": 0.3}], ids=str)
def test_only_right_posteriors_pass(flaw):
    rng = np.random.default_rng(2)
    assert uniformity(rank(toy_values(rng, 200, correlation=0.5, **flaw), rng), rng, 999).passed == (not flaw)


def test_a_quantity_that_cannot_vary_ranks_uniformly():
    rng = np.random.default_rng(3)
    assert uniformity(rank(np.zeros((200, DRAWS + 1, 1)), rng), rng, 199).passed


def test_a_sky_is_ranked_by_the_multipoles_of_its_power():
    model = build_model(parse_ini(small_run(params__model="noise+powerlaw_sph", params__lmax=3)))
    theta = np.random.default_rng(4).random((2, model.ndim))
    ranked = quantities(model, theta)
    assert len(ranked) == 4 + 24 and np.array_equal(ranked["powerlaw_sph.alpha"], theta[:, 2])
    (z, weights), phi = np.polynomial.legendre.leggauss(8), np.linspace(0, 2 * np.pi, 16, endpoint=False)
    harmonics = real_harmonics(4, np.repeat(np.arccos(z), 16), np.tile(phi, 8))
    power = (model.backgrounds[0].sky.coefficients(theta[:, 4:]) @ harmonics[:, :16].T) ** 2 * np.repeat(weights, 16)
    np.testing.assert_allclose(ranked["powerlaw_sph.a_2_-1"], power @ harmonics[:, 5] / power.sum(axis=1))


@pytest.mark.parametrize(
    ("overconfidence", "trouble", "status", "words"),
    [(1, "not converged", 3, "NOT CONVERGED: 1 of the 60"), (9, "", 4, "FAILED: the ranks"), (1, "failed", 1, "broke")],
)
def test_the_verdict_sets_the_exit_status(ini, cli, monkeypatch, overconfidence, trouble, status, words):
    rng = np.random.default_rng(5)
    values = toy_values(rng, 60, overconfidence=overconfidence)
    outcomes = [
        Outcome(Injection(NAMES, own, rank(own, rng), 100.0, index > 0 or not trouble, 1.0))
        for index, own in enumerate(values)
    ]
    outcomes[0] = Outcome(error="it broke") if trouble == "failed" else outcomes[0]
    monkeypatch.setattr(Cluster, "running", lambda _, jobs: nullcontext(zip(jobs, outcomes, strict=True)))
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path, dpi: path.touch())
    result = cli("calibrate", ini(), "--runs", 60)
    assert result[0] == status and words in result[1]
    summary, ranked = json.loads(Path("out/calibration.json").read_text()), values[trouble == "failed" :, :, 0]
    below = np.sum(ranked[:, 1:] < ranked[:, :1], axis=1)
    assert summary["injections"] == len(ranked)
    assert summary["quantities"][NAMES[0]]["coverage_90"] == np.mean((below >= 5) & (below < 95))


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({"params__load_data": 1}, [], "simulates its own data"),
        ({"priors__noise.log_Nq": "-42, -41"}, [], "Did you mean"),
        ({"params__duration": None}, [], "duration is missing"),
        ({}, ["--runs", 0], "from 1 to 10000"),
        ({}, ["--overconfidence", "nan"], "positive factor"),
        ({}, ["--workers", 0], "--workers 0"),
    ],
)
def test_a_mistake_stops_the_calibration_before_anything_starts(ini, cli, changes, options, words):
    status, _, err = cli("calibrate", ini(**changes), "--runs", 2, *options)
    assert status == 2 and words in err and not Path("out").exists()
