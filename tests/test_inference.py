from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special

from bayesmap.arrays import jax
from bayesmap.data import segment
from bayesmap.inference import Likelihood, NestedSettings, fast_likelihood, fit, fitting
from bayesmap.inference.compression import rough_likelihood
from bayesmap.inference.journal import Journal
from bayesmap.inference.nested import run_nested
from bayesmap.instrument import AET, LISA, point_response
from bayesmap.instrument.interpolation import gauss_nodes
from bayesmap.models import InstrumentNoise, Model, SqrtHarmonicSky
from bayesmap.simulation import simulate
from tests.builders import NOISE, likelihood_of, model_of, point, strain_psd, truth
from tests.known_evidence import SHARE, known_problem


def test_exact_likelihood_is_the_complex_gaussian_density():
    data = segment(simulate(model_of(point(), truth(4e-8)), 4e5, 0.025, seed=0)[0], 2e4, 1e-3, 1e-2)
    tiling = data.tiling
    noise = LISA.noise_covariance(tiling.freqs, AET)
    response = point_response(LISA, tiling.times, tiling.freqs, 1.1, 2.3, AET)[:, :, 0]
    covariance = noise + strain_psd(tiling.freqs, 4e-8)[:, None, None] * response
    quadratic = np.einsum("tfi,tfij,tfj", data.spectra.conj(), np.linalg.inv(covariance), data.spectra).real
    logdet = np.sum(np.linalg.slogdet(np.pi * covariance)[1] - np.linalg.slogdet(noise)[1])
    ours = Likelihood.exact(model_of(point()), data)(list(truth(4e-8).values()))
    assert_allclose(ours, -tiling.weight * (quadratic + logdet), rtol=1e-6, atol=0)


@given(st.integers(0, 2**32), st.integers(1, 25))
def test_gauss_nodes_interpolate_and_sum_polynomials(seed, count):
    points = np.random.default_rng(seed).uniform(-1, 1, 200)
    nodes, polynomials = gauss_nodes(points, count)
    low, high = special.chebyt(count - 1), special.chebyt(2 * count - 1)
    assert polynomials.sum(axis=1).min() > 0
    assert_allclose(low(nodes) @ polynomials, low(points), rtol=0, atol=1e-8)
    assert_allclose(polynomials.sum(axis=1) @ high(nodes), high(points).sum(), rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    ("fitted", "injected", "omega"),
    [
        (SqrtHarmonicSky(2), point(np.pi / 2, np.pi / 2).cut(8), 1.6e-9),
        (SqrtHarmonicSky(3, "isotropic"), point().cut(8), 4e-8),
        (SqrtHarmonicSky(2), point(np.pi / 2, np.pi / 2).cut(8), 4e-7),
        (point(), point(), 4e-7),
    ],
)
def test_compression_is_accurate_and_has_no_false_maximum(fitted, injected, omega):
    exact = likelihood_of(fitted, injected, omega, seed=1)
    model, settings = exact.model, NestedSettings(nlive=100, rounds=3)
    compressed = fast_likelihood(exact, 0)
    assert compressed.weights.size < exact.weights.size / 100
    run = run_nested(fitting.target_of(compressed), settings, 5)  # which played no part in choosing the nodes
    draws = model.prior_transform(special.ndtr(run.z[run.draws[:200]]))
    values = exact(draws)
    assert np.abs(compressed(draws) - values).max() < 0.1

    prior = model.prior_transform(np.random.default_rng(2).random((10_000, model.ndim)))
    on_prior = compressed(prior)
    assert np.isfinite(on_prior).all() and on_prior.max() < values.max()
    extremes = exact(prior[np.argsort(prior[:, 2] * -4 + prior[:, 3])[-50:]])  # the loudest, where C is singular
    assert np.isfinite(extremes).all() and extremes.max() < values.max()
    climb = jax.jit(jax.value_and_grad(lambda z: -fitting.target_of(compressed).log_likelihood(z)))
    for start in np.random.default_rng(3).standard_normal((5, model.ndim)):  # nor does any slope lead to one
        assert -optimize.minimize(climb, start, jac=True, method="L-BFGS-B").fun < values.max() + 3 * model.ndim


def test_a_compression_that_proves_too_coarse_is_refined(monkeypatch):
    exact = likelihood_of(point(), point(), 4e-7, seed=1)
    monkeypatch.setattr(fitting, "fast_likelihood", lambda exact, *_: rough_likelihood(exact))
    calls, compress = [], fitting.compress
    monkeypatch.setattr(fitting, "compress", lambda *arguments: calls.append(1) or compress(*arguments))
    posterior = fit(exact, 0, NestedSettings(nlive=60))
    assert calls and posterior.converged
    assert np.abs(exact(posterior.samples[-50:]) - posterior.log_likelihood[-50:]).max() < 0.1
    assert not replace(posterior, likelihood_error=0.11).converged


def test_evidence_and_mode_weights_in_twelve_dimensions():
    target, log_evidence = known_problem(12)
    runs = [run_nested(target, NestedSettings(nlive=300), seed) for seed in range(4)]
    pulls = np.array([(run.log_evidence[-1] - log_evidence) / run.log_evidence_error[-1] for run in runs])
    assert np.abs(pulls).max() < 3 and abs(pulls.mean()) < 3 / np.sqrt(len(runs))
    assert all(run.log_evidence_error[-1] < 0.35 for run in runs)
    assert_allclose([np.mean(run.z[run.draws, -1] > 0) for run in runs], SHARE, rtol=0, atol=0.05)


def test_evidence_of_the_noise_model_matches_quadrature():
    (series,) = simulate(Model([LISA], [InstrumentNoise()], NOISE), 1e6, 0.025, seed=3)
    exact = Likelihood.exact(Model([LISA], [InstrumentNoise()]), segment(series, 1e5, 5e-4, 1e-2))
    posterior = fit(exact, 0, NestedSettings(nlive=300))
    steps = 0.4 * posterior.samples.std(axis=0)
    grid = posterior.samples.mean(axis=0) + steps * np.moveaxis(np.mgrid[-15:16, -15:16], 0, -1)
    expected = special.logsumexp(exact(grid) + exact.model.log_prior(grid)) + np.log(steps.prod())
    assert abs(posterior.log_evidence[-1] - expected) < 3 * posterior.log_evidence_error[-1]


def test_samples_depend_neither_on_threads_nor_on_where_a_run_was_cut_off():
    (target, _), stored = known_problem(4), []
    settings = NestedSettings(nlive=40, threads=1)
    whole = run_nested(target, settings, 0, Journal(store=lambda entries: stored.append(entries.copy())))
    assert len(stored) > 20
    for entries in (stored[0], stored[3], stored[len(stored) // 2], stored[-1]):
        resumed = run_nested(target, replace(settings, threads=3), 0, Journal(entries))
        assert np.array_equal(resumed.z, whole.z) and np.array_equal(resumed.log_evidence, whole.log_evidence)
    assert not np.array_equal(run_nested(target, settings, 1).z[:10], whole.z[:10])
