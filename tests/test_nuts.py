"""The gradient sampler: against exact answers, and as users run it."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

from bayesmap.arrays import jax, jnp, on_cpu
from bayesmap.config.components import build_model
from bayesmap.config.ini import parse_ini
from bayesmap.inference import NutsSettings, fit
from bayesmap.inference.bridge import bennett
from bayesmap.inference.convergence import rhat_and_ess
from bayesmap.inference.journal import Journal
from bayesmap.inference.mixture import Evidences, interleaved
from bayesmap.inference.modes import Group, halved
from bayesmap.inference.target import Target
from bayesmap.inference.warmup import scout, search, warm_up
from bayesmap.inference.workshop import Workshop
from bayesmap.io.result import read_result
from bayesmap.models import SqrtHarmonicSky
from bayesmap.pipeline.inputs import resolve_problem
from tests.builders import model_of
from tests.conftest import small_run
from tests.known_evidence import SHARE, known_problem, run_nuts

NUTS = {"run_params__sampler": "nuts", "run_params__figures": 0, "run_params__ess": 100}


@pytest.mark.parametrize(("seed", "in_step"), [(0, False), (1, False), (2, False), (0, True)])
def test_two_curved_modes_get_their_weights_and_evidence(seed, in_step, monkeypatch):
    monkeypatch.setattr("bayesmap.inference.workshop.on_accelerator", lambda: in_step)  # as on a GPU
    target, truth = known_problem(12)
    mixture = run_nuts(target, seed, 300)
    value, error = mixture.evidences.total
    assert abs(value - truth) < 4 * error < 0.5
    assert abs(np.mean(mixture.z[..., -1] > 0) - SHARE) < 4 * mixture.evidences.weight_errors.max() < 0.11


def test_keeping_off_the_gpu_holds_in_every_thread():
    with ThreadPoolExecutor(1) as pool:
        with on_cpu(True):
            assert pool.submit(lambda: jax.default_device.value).result() == "cpu"
        assert pool.submit(lambda: jax.default_device.value).result() is None


def _marginal_detection(z):
    amplitude = jnp.exp(jnp.minimum(12 * (z[1] - 0.3), 30))  # measured as 3 ± 1, under a prior that is wide in its log
    return -(((z[0] - 1) / 0.01) ** 2) / 2 + 3 * amplitude - amplitude**2 / 2


def test_a_plateau_without_a_maximum_keeps_its_share():
    def density(x):
        return np.exp(_marginal_detection(np.array([1.0, x]))) * stats.norm.pdf(x)

    faint, loud = integrate.quad(density, -8, 0.2)[0], integrate.quad(density, 0.2, 0.6)[0]
    mixture = run_nuts(Target(jax.tree_util.Partial(_marginal_detection), np.ones((1, 2)), np.ones((1, 2))), 0, 800)
    value, error = mixture.evidences.total
    assert abs(value - np.log((faint + loud) * 0.01 * np.exp(-1 / 2))) < 4 * error < 1
    assert abs(np.mean(mixture.z[..., 1] < 0.2) - faint / (faint + loud)) < 0.08


def test_the_error_of_an_evidence_matches_its_scatter():
    """Gaussian works of variance s² have the means ln Z ∓ s²/2, by Crooks's theorem."""
    rng = np.random.default_rng(0)
    values, errors = np.transpose([bennett(rng.normal(3, 2, 96), rng.normal(7, 2, 96)) for _ in range(300)])
    assert abs(values.mean() - 5) < 0.03 and 0.8 < values.std() / errors.mean() < 1.1
    assert bennett(rng.normal(0, 1, 96), rng.normal(30, 1, 96))[1] > 10  # no overlap


def test_chains_on_two_sides_of_a_barrier_are_cut_apart():
    z = np.random.default_rng(0).standard_normal((4, 60, 30))
    assert len(halved([Group(z, np.zeros(30, bool), 0.1)], np.ones(1))) == 1
    z[0, :, 7] += 12
    halves = halved([Group(z, np.zeros(30, bool), 0.1)], np.ones(1))
    assert sorted(len(half.draws) for half in halves) == [60, 180]


@given(st.lists(st.floats(-30, 0), min_size=1, max_size=12), st.integers(50, 3000))
def test_modes_are_drawn_in_proportion(log_evidences, length):
    weights = Evidences(np.array(log_evidences), np.zeros(len(log_evidences))).weights
    counts = np.cumsum(interleaved(weights, length)[:, None] == np.arange(len(weights)), axis=0)
    assert (
        np.abs(counts - np.arange(1, length + 1)[:, None] * weights).max() <= 0.501 + weights.max() * len(weights) / 2
    )


def test_the_steps_between_modes_do_not_hide_chains_that_disagree():
    mode, noise = interleaved(np.full(4, 0.25), 400), np.random.default_rng(0).standard_normal((4, 400, 1))
    assert rhat_and_ess(noise + 20 * mode[:, None], mode)[0] < 1.01
    assert rhat_and_ess(noise + 20 * mode[:, None] + np.arange(4)[:, None, None] / 3, mode)[0] > 1.05


def _wells(centres, z):
    return jax.nn.logsumexp(-(((z - centres) / 0.004) ** 2).sum(axis=1) / 2)


def test_narrow_modes_side_by_side_are_told_apart():
    centres, mirrors = np.array([[0.5, 0.06], [0.5, -0.06]]), np.array([[1.0, 1], [1, -1]])
    value, _ = run_nuts(Target(jax.tree_util.Partial(_wells, centres), mirrors, mirrors[:1]), 0).evidences.total
    one = 2 * np.pi * 0.004**2 * stats.multivariate_normal(centres[0], 1 + 0.004**2).pdf([0, 0])
    assert abs(value - np.log(2 * one)) < 1e-3


def test_too_many_modes_are_noticed():
    mirrors = np.array(list(product([1.0, -1], repeat=4)))
    target = Target(jax.tree_util.Partial(_wells, mirrors / 2), mirrors, mirrors[:1])
    with ThreadPoolExecutor(2) as pool:
        shop = Workshop(4, 0, pool, Journal())
        assert warm_up(shop, target, search(shop, target, scout(shop, target)))[1]


def test_the_seamless_coordinates_hold_the_same_prior():
    model, rng = model_of(SqrtHarmonicSky(2, "isotropic")), np.random.default_rng(0)
    z = rng.standard_normal((4000, model.ndim + 1))
    seamless = jax.jit(jax.vmap(model.seamless))
    theta, square = np.asarray(seamless(z)[0]), model.prior_transform(rng.random((4000, model.ndim)))
    assert stats.ks_2samp(theta, square).pvalue.min() > 1e-3
    assert_allclose(seamless(z * model.symmetries()[1])[0], theta, rtol=1e-12, atol=0)
    radii = np.linspace(1e-3, 20, 4000)
    log_weights = seamless(np.pad(radii[:, None], [(0, 0), (model.ndim, 0)]))[1]
    assert_allclose(np.trapezoid(np.exp(log_weights) * stats.chi.pdf(radii, 9), radii), 1, rtol=1e-6, atol=0)


def test_the_keys_of_the_other_sampler_have_no_effect():
    config = parse_ini(small_run(run_params__sampler="NumPyro", run_params__Nburn=7, run_params__nlive=3))
    assert (config.run_params.sampler, config.run_params.warmup, config.inert) == ("nuts", 7, ("nlive",))
    with pytest.raises(ValueError, match="sampler = dynesty or sampler = nuts"):
        parse_ini(small_run(run_params__sampler="emcee"))


def test_runs_of_one_shape_share_their_model_and_so_their_compilation():
    first, second, other = (
        build_model(parse_ini(small_run(**changes)))
        for changes in ({}, {"run_params__seed": 2}, {"priors__noise.log_Np": "-42, -40"})
    )
    assert first is second and first is not other


def chains_of(folder="out"):
    posterior = read_result(Path(folder) / "result.h5").posterior
    return posterior.samples[posterior.chains.order]


def test_a_run_that_gives_up_says_so_and_can_be_continued_and_extended(ini, cli):
    import arviz

    status, out, _ = cli("run", ini(**NUTS, run_params__max_samples=10))
    assert status == 3 and "NOT CONVERGED" in out and "max_samples" in out and chains_of().shape == (4, 10, 4)
    status, out, _ = cli("run", ini(**NUTS), "--resume")
    assert status == 0 and "Converged" in out
    before = chains_of()
    Path("out/corner.png").touch()
    assert cli("run", ini(**NUTS), "--resume")[0] == 0 and Path("out/corner.png").exists()
    assert cli("run", ini(**NUTS, run_params__additional_samples=123), "--resume")[0] == 0
    assert chains_of().shape[1] == before.shape[1] + 123 and np.array_equal(chains_of()[:, :-123], before)
    assert not Path("out/corner.png").exists()  # it showed other samples

    diagnostics, stored = (
        json.loads(Path("out/summary.json").read_text())["diagnostics"],
        arviz.from_netcdf("out/result.h5"),
    )
    assert_allclose(diagnostics["rhat"], arviz.rhat(stored).to_array().max(), rtol=1e-3, atol=0)  # ties in the ranks
    assert_allclose(diagnostics["ess"], arviz.ess(stored).to_array().min(), rtol=0.02, atol=0)
    assert len(np.loadtxt("out/post_samples.txt")) == 4 * chains_of().shape[1]


def test_an_interrupted_run_ends_with_the_same_samples_on_any_number_of_threads(ini, cli, monkeypatch):
    asked = NUTS | {"run_params__Nsamples": 333, "run_params__Nburn": 200}
    assert cli("run", ini(**asked, run_params__out_dir="whole"))[0] == 0
    assert chains_of("whole").shape[1] == 333

    advance, stops, draws = Workshop.advance, [3, 9, 13], []

    def interrupted(shop, target, cells, modes, lengths, steering):
        draws.append(lengths.max() * (steering.gain > 0))
        if stops and len(draws) == stops[0]:
            stops.pop(0), draws.clear()
            raise KeyboardInterrupt
        return advance(shop, target, cells, modes, lengths, steering)

    monkeypatch.setattr(Workshop, "advance", interrupted)
    statuses = [cli("run", ini(**asked, run_params__Nthreads=threads), "--resume")[0] for threads in (2, 1, 8, 1)]
    assert statuses == [130, 130, 130, 0] and np.array_equal(chains_of(), chains_of("whole"))
    assert sum(draws) >= 200  # of the warm-up


def test_the_samples_carry_their_likelihood():
    exact = resolve_problem(parse_ini(small_run())).likelihood()
    posterior = fit(exact, 0, NutsSettings(ess=100))
    assert np.abs(exact(posterior.samples[:24]) - posterior.log_likelihood[:24]).max() < 0.1
