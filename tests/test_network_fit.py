"""The simulation and the likelihood of a network, and its samplers."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from bayesmap.arrays import jax
from bayesmap.data import TimeSeries, ideal_tiling, segment
from bayesmap.errors import InputError
from bayesmap.inference import Likelihood, NestedSettings, NutsSettings, SkyPosterior, fit
from bayesmap.inference.goodness import Residuals
from bayesmap.inference.sweep import swept_terms
from bayesmap.instrument import LISA, TAIJI, TAIJI_C, TDI, TIANQIN, YEAR, Network
from bayesmap.instrument.hermitian import pack, trace_and_logdet, unpack
from bayesmap.models import Background, HarmonicSky, Isotropic, Model, PowerLaw, SqrtHarmonicSky, noise_of
from bayesmap.simulation import draw_segments, simulate
from bayesmap.sphere.frames import separation
from tests.builders import network_injection, point
from tests.known_evidence import SHARE, known_problem, run_nuts

NOTHING = np.empty(0)


def _chi_squared(exact, theta):
    boxes = Residuals(exact, theta).scales()["boxes"]
    return boxes.chi_squared, boxes.degrees_of_freedom


def fitted(sky, detectors, fixed=None):
    return Model(detectors, [*noise_of(detectors), Background("gw", PowerLaw(), sky)], fixed)


def test_the_sweep_gives_the_terms_and_their_gradient():
    rng = np.random.default_rng(0)
    roots = (rng.normal(size=(2, 300, 9, 12, 2)) @ [1, 1j]) * np.geomspace(1e-24, 1e-18, 9)[:, None]
    (covariance, power), weights = (pack(root @ root.conj().mT) for root in roots), rng.random(300)

    def expected(packed):
        trace, logdet = trace_and_logdet(packed, power)
        return np.sum(trace + weights * logdet)

    value, gradient = jax.jit(jax.value_and_grad(swept_terms))(covariance, power, weights)
    step = 1e-5 * covariance * rng.normal(size=covariance.shape)
    assert_allclose(value, expected(covariance), rtol=1e-12, atol=0)
    assert_allclose(
        np.vdot(gradient, step), (expected(covariance + step) - expected(covariance - step)) / 2, rtol=1e-5, atol=0
    )


def test_the_likelihood_is_the_density_of_the_detectors_that_are_on():
    injection = network_injection(point(), 1e-9, detectors=(TIANQIN, LISA))
    tiling = ideal_tiling(Network.of(injection.detectors), 4.5e6, 7e5, 1e5, 3e-3, 3.1e-3)
    (data,), expected = draw_segments(injection, tiling, 0), 0
    assert 0 < tiling.on[:, 0].sum() < len(tiling.times)
    covariances = unpack(injection.covariance(tiling.grid)(NOTHING))
    nominal = tiling.network.noise_covariance(tiling.freqs)
    for on, d, covariance in zip(np.repeat(tiling.on, 3, axis=1), data.spectra, covariances, strict=True):
        d, c, unit = d[:, on], covariance[:, on][:, :, on], nominal[:, on][:, :, on]
        expected -= (
            np.vdot(d, np.linalg.solve(c, d[..., None])).real
            + np.log(np.linalg.det(np.pi * np.linalg.solve(unit, c))).real.sum()
        )
    model = fitted(point(), injection.detectors)
    assert_allclose(
        Likelihood.exact(model, data)([injection.fixed[name] for name in model.names]), expected, rtol=1e-10, atol=0
    )


@pytest.mark.parametrize(
    ("detectors", "sky", "omega", "seglen"),
    [
        ((LISA, TAIJI, TIANQIN), point(1.4, 3.4), 3e-10, 3600),
        ((TIANQIN, TAIJI), point().cut(2), 3e-9, 1e5),
        ((TIANQIN,), point(), 3e-9, 1e5),
        ((TAIJI_C, LISA), HarmonicSky.truncated(point(), 8), 1e-10, 2e4),
    ],
)
def test_time_series_have_the_covariance_of_the_model(detectors, sky, omega, seglen):
    injection = network_injection(sky, omega, detectors=detectors)
    series = simulate(injection, 4e6, 0.025, 1, start=4e6, tdi=TDI(2, units="doppler"))
    for each in series:
        assert np.array_equal(np.isnan(each.values[0]), ~each.detector.orbit.observes(each.times))
    exact = Likelihood.exact(injection, segment(series, seglen, 1e-3, 1e-2))
    chi_squared, freedom = _chi_squared(exact, NOTHING)
    wrong = Likelihood.exact(
        network_injection(sky, 1.15 * omega, detectors=detectors), segment(series, seglen, 1e-3, 1e-2)
    )
    assert abs(chi_squared - freedom) < 4 * np.sqrt(2 * freedom) < _chi_squared(wrong, NOTHING)[0] - freedom


def test_other_rates_starts_and_gaps_give_the_same_spectra():
    injection = network_injection(point(), 1e-9, detectors=(LISA, TAIJI))
    first, second = simulate(injection, 1e6, 0.1, 1)
    spectrum = np.fft.rfft(second.values)
    finer = TimeSeries(TAIJI, second.tdi, 2.5 * np.fft.irfft(spectrum, 250_000)[:, 1001:], 0.25, 1001 / 0.25)
    finer.values[:, 100_000:100_100] = np.nan
    same, other = (segment([first, each], 3600, 2e-3, 2e-2) for each in (second, finer))
    on = other.tiling.on[:, 1]
    assert np.array_equal(same.tiling.times, other.tiling.times) and 0.9 < on.mean() < 0.99
    crosses = [np.sum(each.spectra[on, :, 0] * each.spectra[on, :, 3].conj(), axis=0) for each in (same, other)]
    assert np.linalg.norm(np.subtract(*crosses)) < 0.03 * np.linalg.norm(crosses[0])


def test_negative_power_that_outweighs_the_noise_is_refused():
    injection = network_injection(HarmonicSky.truncated(point(), 2), 1e-5, detectors=(LISA, TAIJI))
    with pytest.raises(InputError, match="negative lobes"):
        next(draw_segments(injection, ideal_tiling(Network.of(injection.detectors), 0, 1e5, 1e4, 1e-3, 1e-2), 0))


def test_a_signal_that_drowns_the_noise_far_below_the_band_is_simulated():
    injection = network_injection(Isotropic(), 1e-11, alpha=-5, detectors=(LISA, TIANQIN))
    data = segment(simulate(injection, 1e6, 0.025, 1, start=6e6), 1e5, 1e-3, 1e-2)
    chi_squared, freedom = _chi_squared(Likelihood.exact(injection, data), NOTHING)
    assert abs(chi_squared - freedom) < 4 * np.sqrt(2 * freedom)


def _wrong_guide(exact, z):
    return exact(z) - _guide_error(z)


def _guide_error(z):
    return 1.5 + 0.7 * jax.numpy.tanh(5 * z[-1]) + 0.5 * jax.numpy.sin(3 * z[0])


def test_nuts_corrects_for_a_wrong_guide():
    target, truth = known_problem(12)
    partial = jax.tree_util.Partial
    guided = replace(
        target, log_likelihood=partial(_wrong_guide, target.log_likelihood), correction=partial(_guide_error)
    )
    mixture, plain = run_nuts(guided, 0, 1500), run_nuts(target, 0, 1500)
    value, error = mixture.evidences.total
    assert abs(value - truth) < 4 * error < 0.5
    assert abs(np.mean(mixture.z[..., -1] > 0) - SHARE) < 4 * mixture.evidences.weight_errors.max() < 0.11
    means = [np.sin(3 * each.z[..., 0]).mean() for each in (mixture, plain)]
    assert abs(np.subtract(*means)) < 0.25 * np.sin(3 * plain.z[..., 0]).var()  # half of the guide's own bias


@pytest.mark.parametrize("settings", [NestedSettings(nlive=200), NutsSettings(ess=200)], ids=["dynesty", "nuts"])
def test_evidence_and_moments_match_quadrature_of_the_exact_likelihood(settings):
    injection = network_injection(Isotropic(), 2e-10, detectors=(LISA, TAIJI))
    (data,) = draw_segments(injection, ideal_tiling(Network.of(injection.detectors), 0, 2e5, 1e4, 5e-4, 4e-3), 1)
    model = fitted(Isotropic(), injection.detectors, {k: v for k, v in injection.fixed.items() if "noise" in k})
    posterior = fit(exact := Likelihood.exact(model, data), 0, settings)
    root = 0.5 * np.linalg.cholesky(np.cov(posterior.samples.T))
    grid = posterior.samples.mean(axis=0) + np.mgrid[-12:13, -12:13].reshape(2, -1).T @ root.T
    densities = exact(grid) + model.log_prior(grid)
    error = posterior.log_evidence_error[-1]
    assert (
        abs(posterior.log_evidence[-1] - special.logsumexp(densities) - np.log(np.linalg.det(root))) < 3 * error + 0.1
    )
    assert np.all(
        np.abs(special.softmax(densities) @ grid - posterior.samples.mean(axis=0))
        < 0.25 * posterior.samples.std(axis=0)
    )
    assert_allclose(posterior.log_likelihood[:20], exact(posterior.samples[:20]), rtol=0, atol=0.1)


def test_the_joint_fit_recovers_a_source_without_its_ghost():
    source = point().cut(2)
    injection = network_injection(source, 3e-11)
    tiling = ideal_tiling(Network.of(injection.detectors), 0, YEAR, 3600, 1e-3, 5e-3)
    (data,) = draw_segments(
        injection, replace(tiling, times=tiling.times[::8], on=tiling.on[::8], spans=tiling.spans[::8]), 1
    )
    model = fitted(SqrtHarmonicSky(2, "isotropic"), injection.detectors)
    posterior = fit(Likelihood.exact(model, data), 1, NutsSettings(ess=100))
    sky = SkyPosterior.of(model, posterior, "gw")
    assert posterior.converged and posterior.likelihood_error < 0.1
    assert separation(sky.peak, source.sources[0]) < 0.05 and sky.antipode_probability == 0
    for name, value in injection.fixed.items():
        assert abs(posterior[name].mean() - value) < 3.5 * posterior[name].std() < 0.2
