"""The maximum-likelihood map: against the sums that define it, and over many realisations."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesmap.data import Segments, ideal_tiling
from bayesmap.instrument import LISA, TAIJI, TAIJI_C, TIANQIN, YEAR, Harmonics, Network, cross_response
from bayesmap.instrument.tdi import spun
from bayesmap.mapmaking import TOTAL, MapEstimate, cross_ratios, make_maps, pixel_basis, segment_error
from bayesmap.mapmaking.equations import Equations
from bayesmap.mapmaking.forecast import spectral_shape
from bayesmap.mapmaking.levels import Levels
from bayesmap.mapmaking.radiometer import Radiometer, for_all_harmonics, noise_of
from bayesmap.mapmaking.scatter import excess_covariance
from bayesmap.models import HarmonicSky, Isotropic
from bayesmap.simulation import draw_segments
from bayesmap.simulation.joint import sky_tables, strain_psds
from bayesmap.sphere.frames import separation
from bayesmap.sphere.harmonics import angular_power, complex_harmonics
from tests.builders import network_injection, point

TILING = ideal_tiling(Network.of([LISA, TAIJI, TIANQIN]), 0, YEAR, 3600, 5e-4, 6e-3)
SPARSE = replace(TILING, times=TILING.times[::8], on=TILING.on[::8])  # a year, at an eighth of the cost
SMOOTH = HarmonicSky.random(3, np.random.default_rng(0))


def mapped(sky, omega, count=1, lmax=3, tiling=SPARSE, seed=1):
    realisations = draw_segments(network_injection(sky, omega), tiling, seed, count=count)
    return make_maps(next(realisations), Harmonics(lmax), 2 / 3, further=realisations)


@pytest.mark.parametrize("basis", [Harmonics(2), pixel_basis(1)], ids=["harmonic", "pixel"])
def test_dirty_map_and_fisher_matrix_are_the_sums_of_equations_26_and_27(basis):
    tiling = ideal_tiling(Network.of([TIANQIN, TAIJI]), 5e6, 1.5e6, 3600, 1e-4, 0.02)
    (data,) = draw_segments(network_injection(None, 0, detectors=(TIANQIN, TAIJI)), tiling, 1)
    levels, shape = Levels.of(data), spectral_shape(tiling.freqs, 3, 1e-3)
    estimate = make_maps(data, basis, 3, instantaneous=True).estimates[TOTAL]

    gamma = np.concatenate(
        [cross_response(TIANQIN, TAIJI, time, tiling.freqs, basis) for time in tiling.times[:1]]
        + [cross_response(TIANQIN, TAIJI, tiling.times[1:], tiling.freqs, basis)]
    )
    gamma = gamma @ complex_harmonics(2).conj().T if isinstance(basis, Harmonics) else gamma
    gamma = np.moveaxis(
        spun(np.moveaxis(gamma, 2, 0), -TIANQIN.orbit.spin_rate * tiling.times[:, None, None, None]), 0, 2
    )
    d, power = data.spectra * levels.boost, levels.power
    cross, variance = d[..., :3, None] * d[..., None, 3:].conj(), power[:, :3, None] * power[:, None, 3:]
    dirty = 2 * np.einsum("tfija,tfij->a", gamma.conj(), shape[:, None, None] / variance * cross).real
    rows = (gamma * (shape[:, None, None] / np.sqrt(variance))[..., None]).reshape(-1, basis.size)
    fisher = 2 * (rows.conj().T @ rows).real
    bound = 1e-6 if isinstance(basis, Harmonics) else 1e-4
    assert_allclose(estimate.dirty[0], dirty, rtol=0, atol=bound * np.abs(dirty).max())
    assert_allclose(estimate.fisher, fisher, rtol=0, atol=bound * fisher.max())


@pytest.mark.parametrize(
    ("sky", "omega", "is_strong"), [(SMOOTH, 2e-11, False), (SMOOTH, 1e-6, True), (point().cut(2), 1e-7, True)]
)
def test_the_map_is_unbiased_and_scatters_by_its_sigma(sky, omega, is_strong):
    count, lmax = 300, int(sky.degree)
    maps = mapped(sky, omega, count, lmax)
    truth = omega * sky.multipoles(None, lmax)
    for name in (TOTAL, "lisa+taiji"):
        estimate = maps.estimates[name]
        assert estimate.kept == truth.size and (estimate.excess is not None) == is_strong
        pulls = estimate.pixels(estimate.clean() - truth, 2) / estimate.sigma(2)
        assert np.abs(pulls.mean(axis=0)).max() < 4 / np.sqrt(count)
        assert abs(np.sqrt(np.mean(pulls**2)) - 1) < 0.1 and np.abs(pulls.std(axis=0) - 1).max() < 0.2
        power, _, error = estimate.angular_power(lmax)
        assert np.all(np.abs(power.mean(axis=0) - angular_power(truth)) < 4 * power.std(axis=0) / np.sqrt(count))
        assert_allclose(error, power.std(axis=0), rtol=0.35, atol=0)
    assert maps.misfit.p_value > 1e-3
    if is_strong:  # Eq. 40 alone would be wrong
        assert maps.estimates[TOTAL].inflation > 1.3


def test_noise_alone_gives_no_power_and_the_radiometers_false_alarm_rate():
    count = 200
    realisations = list(
        draw_segments(
            network_injection(None, 0), replace(SPARSE, times=SPARSE.times[::3], on=SPARSE.on[::3]), 2, count=count
        )
    )
    first, tiling = realisations[0], realisations[0].tiling
    estimate = make_maps(first, Harmonics(4), 3, further=realisations[1:]).estimates[TOTAL]
    power, _, _ = replace(estimate, keep=1.0).angular_power(4)
    assert np.all(np.abs(power.mean(axis=0)) < 3.5 * power.std(axis=0) / np.sqrt(count))

    pairs, noise = list(tiling.network.pairs.values()), tiling.network.noise_spectra(tiling.freqs)
    fine = for_all_harmonics(
        Equations(tiling.grid, Harmonics(0), spectral_shape(tiling.freqs, 3, 1e-3), noise, 1), pairs
    )
    dirty, _ = fine.solve([fine.project(each.spectra) for each in realisations], with_fisher=False)
    variance = noise_of(fine, pairs)
    radiometers = [Radiometer(each, *variance) for each in sum(dirty.values())]
    assert abs(np.std([np.divide(*each.maps) for each in radiometers]) - 1) < 0.02
    chances = np.exp([each.peak.log_p_value for each in radiometers])
    assert stats.binomtest(int(np.sum(chances < 0.2)), count, 0.2).pvalue > 0.01


def test_the_radiometer_finds_a_point_and_the_fit_says_that_the_basis_lacks_it():
    maps = mapped(point(), 1e-11, lmax=2)
    peak = maps.radiometer.peak
    assert separation(peak.direction, point().directions[0]) < 0.05
    assert abs(peak.omega - 1e-11) < 3 * peak.sigma < 3e-12 and peak.significance > 10
    assert maps.misfit.p_value < 1e-10


def test_a_smooth_sky_beyond_the_basis_is_noticed():
    assert mapped(SMOOTH, 1e-10, lmax=1).misfit.chi_squared > 100


def test_the_ratio_of_the_map_is_that_of_equation_21():
    injection = network_injection(SMOOTH, 2e-11)
    (data,) = draw_segments(injection, SPARSE, 1)
    signal = sky_tables(injection, SPARSE.grid), strain_psds(injection, SPARSE.freqs)
    estimates = make_maps(data, Harmonics(3), 2 / 3).estimates
    for name, expected in cross_ratios(SPARSE, *signal, Levels.of(data).power).items():
        assert abs(estimates[name].signal_to_noise - expected) < 2.5 < expected


def test_variances_follow_noise_that_no_model_has():
    first, *others = draw_segments(network_injection(None, 0), SPARSE, 3, count=200)
    bump = 1 + 30 * np.exp(-((SPARSE.freqs / 1e-3 - 2) ** 2))
    louder = np.where(SPARSE.times < YEAR / 4, 4, 1)[:, None, None] * bump[:, None] * np.arange(1, 10)
    first, *others = (Segments(SPARSE, each.spectra * louder) for each in (first, *others))
    estimate = replace(make_maps(first, Harmonics(2), 2 / 3, further=others).estimates[TOTAL], keep=1.0)
    assert abs(np.std(estimate.pixels(estimate.clean(), 2) / estimate.sigma(2)) - 1) < 0.1


def test_regularisation_is_that_of_equations_37_to_41():
    estimate = mapped(SMOOTH, 2e-11).estimates["lisa+tianqin"]
    fisher, (u, s, _) = estimate.fisher, np.linalg.svd(estimate.fisher)
    for clamp, rest in ((False, np.inf), (True, s[7])):
        ours, inverse = replace(estimate, keep=0.5, clamp=clamp), u / np.where(np.arange(16) < 8, s, rest) @ u.T
        assert_allclose(ours.clean()[0], inverse @ estimate.dirty[0], rtol=1e-7, atol=0)
        to_pixels = ours.pixels(np.eye(16), 4)
        for regularised, covariance in ((True, inverse @ fisher @ inverse), (False, np.linalg.inv(fisher))):
            expected = np.sqrt(np.diag(to_pixels.T @ covariance @ to_pixels))
            assert_allclose(ours.sigma(4, regularised), expected, rtol=1e-7, atol=0)


def test_the_segment_error_is_tianqins_spin():
    fast, slow = segment_error(TILING, (0, 2)), segment_error(TILING, (0, 1))
    assert slow.absolute.max() < 0.005 < 0.03 < np.median(fast.at_edges) < 0.2 and np.median(fast.integrated) < 5e-3
    assert_allclose(fast.absolute[:, -1], 2 * fast.absolute[:, -3], rtol=0.1, atol=0)  # it grows linearly


def test_few_segments_that_weight_themselves_give_the_true_amplitude_and_error():
    injection = network_injection(Isotropic(), 1e-10, detectors=(LISA, TAIJI_C))
    tiling = ideal_tiling(Network.of(injection.detectors), 0, 12 * 3600, 3600, 1e-3, 9e-3)
    shape, found = spectral_shape(tiling.freqs, 2 / 3, 1e-3), []
    for data in draw_segments(injection, tiling, 1, count=300):  # the steps of make_maps, without its radiometer
        equations = Equations(tiling.grid, Harmonics(0), shape, (levels := Levels.of(data)).power, 1)
        dirty, fisher = equations.solve([equations.project(data.spectra, levels.boost)])
        estimate = MapEstimate(
            Harmonics(0), dirty[0, 1], fisher[0, 1], excess_covariance(equations, data, levels, [(0, 1)])[0]
        )
        found.append([estimate.clean().item(), estimate.covariance().item() ** 0.5])
    omegas, sigmas = np.sqrt(4 * np.pi) * np.transpose(found)
    assert abs(omegas.mean() - 1e-10) < 0.01e-10  # without the boost it is 3% low
    assert_allclose(omegas.std(), sigmas.mean(), rtol=0.2, atol=0)
