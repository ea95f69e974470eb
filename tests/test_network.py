"""The missions, the response between them, and forecasts."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

from bayesmap.data import ideal_tiling
from bayesmap.instrument import (
    AET,
    LISA,
    MICHELSON,
    TAIJI,
    TAIJI_C,
    TAIJI_M,
    TDI,
    TIANQIN,
    XYZ,
    YEAR,
    Harmonics,
    LinkNoise,
    Network,
    Points,
    cross_response,
    point_response,
)
from bayesmap.instrument.grid import Grid
from bayesmap.instrument.network import Epochs
from bayesmap.instrument.sky_table import SkyTable
from bayesmap.instrument.tdi import spun
from bayesmap.mapmaking import angular_noise, overlap, power_law_sensitivity
from bayesmap.models import HarmonicSky
from bayesmap.pipeline.ratios import baseline_ratios
from bayesmap.sphere.frames import angles, separation, unit_vector
from bayesmap.sphere.harmonics import complex_harmonics, real_harmonics
from bayesmap.sphere.quadrature import GaussGrid
from bayesmap.sphere.rotation import quarter_tilt, seen_from
from tests.builders import network_injection, point

AU, LIGHT = 149597870700.0, 299792458.0
TIMES = np.array([0.0, 7e6, 2.2e7])


def test_the_missions_are_placed_about_the_earth():
    earth = TIANQIN.orbit.centres(TIMES)
    for detector, lead in ((LISA, -20), (TAIJI, 20), (TAIJI_M, 20), (TAIJI_C, -20)):
        centres = detector.orbit.centres(TIMES)
        assert_allclose(np.degrees(np.arcsin(np.cross(earth, centres)[:, 2] / AU**2)), lead, rtol=1e-12, atol=0)
    for taiji, angle in ((TAIJI, 34.46), (TAIJI_M, 71.06), (TAIJI_C, 0)):
        between = np.degrees(separation(taiji.orbit.axes(TIMES)[..., 2], LISA.orbit.axes(TIMES)[..., 2]))
        assert_allclose(np.minimum(between, 180 - between), angle, rtol=0, atol=0.005)
    for detector in (TAIJI, TAIJI_M, TIANQIN):
        positions = detector.orbit.positions(TIMES)
        arms = np.linalg.norm(positions - np.roll(positions, 1, axis=1), axis=-1)
        assert_allclose(arms, detector.arm_length, rtol=1e-10, atol=0)


def test_tianqin_faces_j0806_and_rests_for_three_months():
    orbit, j0806 = TIANQIN.orbit, unit_vector(np.radians(94.7), np.radians(120.5))
    assert_allclose(np.abs(orbit.axes(TIMES)[..., 2] @ j0806), 1, rtol=1e-12, atol=0)
    assert_allclose(orbit.period / 86400, 3.64, rtol=2e-3, atol=0)
    times = np.linspace(0, 2 * YEAR, 20_000)
    on = orbit.observes(times)
    assert_allclose(np.diff(times[1:][np.diff(on)]), YEAR / 4, rtol=1e-3, atol=0)
    assert np.degrees(np.arcsin(np.abs(orbit.centres(times[on]) @ j0806) / AU)).min() > 44.5  # the Sun, from its plane


@pytest.mark.parametrize(
    ("detector", "position", "acceleration"), [(LISA, 15e-12, 3e-15), (TAIJI, 8e-12, 3e-15), (TIANQIN, 1e-12, 1e-15)]
)
def test_noise_matches_equation_16(detector, position, acceleration):
    f, arm = np.geomspace(1e-4, 0.5, 50), detector.arm_length
    if detector is TIANQIN:
        s_p, s_a = position**2, acceleration**2 * (1 + 1e-4 / f)
    else:
        s_p, s_a = position**2 * (1 + (2e-3 / f) ** 4), acceleration**2 * (1 + (4e-4 / f) ** 2) * (1 + (f / 8e-3) ** 4)
    u, moved = 2 * np.pi * f * arm / LIGHT, s_a / (2 * np.pi * f) ** 4
    a = 2 * np.sin(u) ** 2 / arm**2 * ((np.cos(u) + 2) * s_p + 2 * (np.cos(2 * u) + 2 * np.cos(u) + 3) * moved)
    t = 8 * np.sin(u) ** 2 * np.sin(u / 2) ** 2 / arm**2 * (s_p + 4 * np.sin(u / 2) ** 2 * moved)
    assert_allclose(Network.of([detector]).noise_spectra(f).T, [a, a, t], rtol=1e-8, atol=0)


def michelson_patterns(detector, time, freq, n):
    """F (craft, polarisation, direction) with the barycentre's phase, from each round trip's closed form."""
    x, k = detector.orbit.positions(np.array([time]))[0], 2 * np.pi * freq / LIGHT
    east = np.cross([0, 0, 1], n)
    east /= np.linalg.norm(east, axis=1, keepdims=True)
    south, u = np.cross(east, n), k * detector.arm_length

    def round_trip(start, end):
        arm = (x[end] - x[start]) / detector.arm_length
        mu, projection = n @ arm, np.stack([(south @ arm) ** 2 - (east @ arm) ** 2, 2 * (south @ arm) * (east @ arm)])
        out, back = (np.sinc(u * (1 + s * mu) / 2 / np.pi) * np.exp(0.5j * u * (mu - 2 - s)) for s in (1, -1))
        return projection / 4 * (out + back) * np.exp(1j * k * n @ x[start])

    return np.array([round_trip(i, (i + 1) % 3) - round_trip(i, (i + 2) % 3) for i in range(3)])


def direct_gamma(first, second, time, freq, n):
    one, two = (michelson_patterns(detector, time, freq, n) for detector in (first, second))
    return np.einsum("ipn,jpn->ijn", one, two.conj()) / 2


@pytest.mark.parametrize(
    "pair", [(LISA, TAIJI), (TIANQIN, LISA), (TAIJI_M, TIANQIN), (LISA, TAIJI_C), (TIANQIN, TIANQIN)]
)
def test_cross_response_matches_a_direct_integral(pair):
    grid, freqs, time = GaussGrid(300), [3e-4, 5e-3, 3e-2, 0.1], 7e6
    n = grid.directions.reshape(-1, 3)
    harmonic = cross_response(*pair, time, freqs, Harmonics(16), MICHELSON)[0]
    at_points = cross_response(*pair, time, freqs, Points(n[::1013]), MICHELSON)[0]
    for freq, ours, points in zip(freqs, harmonic, at_points, strict=True):
        gamma = direct_gamma(*pair, time, freq, n)
        expected = grid.analyse(gamma.reshape(3, 3, *grid.directions.shape[:2]), 16) @ complex_harmonics(16)
        assert_allclose(ours, expected, rtol=0, atol=1e-6 * np.abs(expected).max())
        assert_allclose(points, gamma[..., ::1013], rtol=0, atol=1e-6 * np.abs(gamma).max())


@pytest.mark.parametrize("tdi", [XYZ, AET, TDI(2, units="doppler")])
def test_a_detector_with_itself_is_its_own_response(tdi):
    for detector in (TAIJI, TIANQIN):
        ours = cross_response(detector, detector, TIMES, [2e-2, 1e-3], Points(point().directions), tdi)[..., 0]
        expected = point_response(detector, TIMES, [2e-2, 1e-3], 1.1, 2.3, tdi)[:, :, 0]
        assert_allclose(ours, expected, rtol=0, atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize("span", [3600.0, 1e5])
def test_interpolation_gives_each_segments_mean_less_the_light_travel_time(span):
    network = Network.of([TIANQIN, LISA], MICHELSON)
    freqs = np.linspace(1e-3, 0.04, 150)
    times = np.arange(5e6, 1.2e7, span)
    grid = Grid(network, Epochs.at(times, np.ones((len(times), 2), bool)), freqs, span)
    sky = np.random.default_rng(0).normal(size=16)
    table, (cosines, weights) = SkyTable(grid, Harmonics(3), sky), np.polynomial.legendre.leggauss(50)
    about = unit_vector(np.arccos(np.append(cosines + 1, -cosines - 1) / 2)[:, None], np.arange(40) * np.pi / 20)
    for row, column in ((0, 149), (len(times) // 3, 20)):
        expected = 0
        for offset, share in zip(*np.polynomial.legendre.leggauss(3 if span < 1e4 else 16), strict=True):
            time = times[row] + offset * span / 2
            (b,) = TIANQIN.orbit.centres(np.array([time])) - LISA.orbit.centres(np.array([time]))
            pole = b / np.linalg.norm(b)  # rings about it, on each side of the kink in |n·b|
            n = about.reshape(-1, 3) @ [[0, 0, -1], np.cross([0, 0, 1], pole), pole]
            power = np.repeat(np.tile(weights, 2), 40) * np.pi / 40 * (real_harmonics(3, *angles(n)) @ sky)
            gamma = direct_gamma(TIANQIN, LISA, time, freqs[column], n) @ (power * (1 - np.abs(n @ b) / LIGHT / span))
            expected += share / 2 * spun(AET.rotation @ gamma @ AET.rotation.T, -TIANQIN.orbit.spin_rate * time)
        ours = table.of_pair((0, 1), np.array([row]), slice(column, column + 1))[..., 0, 0]
        assert_allclose(ours, expected, rtol=0, atol=1e-6 * np.abs(expected).max())


def test_years_fold_onto_the_nodes_of_one():
    tilings = [ideal_tiling(Network.of([LISA, TIANQIN]), 0, years * YEAR, 1e5, 1e-3, 5e-3) for years in (2, 10)]
    few, many = (sum(len(patch.nodes) for patch in tiling.grid.patches((0, 1), 8)) for tiling in tilings)
    assert many < 1.2 * few


@settings(max_examples=6)
@given(st.integers(0, 2**32 - 1), st.integers(0, 12), st.booleans())
def test_a_response_agrees_with_its_transpose_and_its_rows(seed, size, is_harmonic):
    rng = np.random.default_rng(seed)
    basis = Harmonics(size) if is_harmonic else Points(unit_vector(*rng.uniform(0, 3, (2, size + 1))))
    times = rng.uniform(0, YEAR, 3)
    grid = Grid(
        Network.of([TAIJI, TIANQIN]), Epochs.at(times, np.ones((3, 2), bool)), np.sort(rng.uniform(0.01, 0.03, 4)), 3600
    )
    patch, sky = next(grid.patches((0, 1), basis.degree)), rng.normal(size=basis.size)
    response = basis.response(patch.baseline, patch.nodes, patch.freqs)
    values, (real, imaginary) = response(sky), np.tensordot(sky, response.rows()(1, 2), axes=1)
    other = rng.normal(size=(*values.shape, 2)) @ [1, 1j]
    assert_allclose(response.transposed(other) @ sky, np.vdot(values, other).real, rtol=1e-9, atol=0)
    assert_allclose((real + 1j * imaginary).T, values[1, 2], rtol=0, atol=1e-10 * np.abs(values[1, 2]).max())


@pytest.mark.parametrize("l", [0, 1, 6, 45])
def test_a_quarter_tilt_is_that_rotation(l):
    basis = np.eye((l + 1) ** 2)[l**2 :]
    expected = seen_from(np.array([[[0, 0, 1.0], [0, 1, 0], [-1, 0, 0]]]), basis)[0, :, l**2 :]
    assert_allclose(quarter_tilt(l, l), expected, rtol=0, atol=1e-11)


def test_overlap_of_lisa_and_taiji():
    expected = {
        TAIJI: [[0.83993, 0.48949, 0.03214, 0.10033, 0.05916], [0.82453, 0.41981, 0.02027, 0.04084, 0.02026]],
        TAIJI_M: [[0.55266, 0.47100, 0.23409, 0.08322, 0.05944], [0.32453, 0.16537, 0.07117, 0.00793, 0.02478]],
        TAIJI_C: [[1, 0.99888, 0.99551, 0.98992, 0.97220]] * 2,
    }

    def error(time, taiji):
        tiling = ideal_tiling(Network.of([LISA, taiji]), time, 1e3, 1e3, 1e-3, 5e-3)
        (ours,) = overlap(replace(tiling, freqs=np.array([1e-7, 1e-3, 2e-3, 3e-3, 5e-3]))).values()
        return (ours - expected[taiji]).ravel()

    # Above f = 0 they change in the third decimal as the triangles turn. The reference does not state its epoch, so
    # one of the year must give all ten values to their last digit.
    for taiji in expected:
        nearest = min(np.linspace(0, YEAR / 3, 12), key=lambda time: np.abs(error(time, taiji)).max())
        best = optimize.least_squares(lambda days, taiji=taiji: 1e5 * error(86400 * days[0], taiji), nearest / 86400)
        assert np.abs(best.fun).max() < 1


class NoiseOfSchnell(LinkNoise):
    def shapes(self, freqs):
        return np.stack([np.ones(len(freqs)), (1 + (4e-4 / freqs) ** 2) / (2 * np.pi * freqs) ** 4])


@pytest.mark.parametrize(("fmin", "lmax"), [(2e-3, 5), (2.4e-2, 8)])
def test_n_l_and_the_sensitivity_curve_match_schnell(fmin, lmax):
    """Its pixels leak the monopole into any multipole that is 1e9 times weaker, so the high ones need a high band."""
    import schnell

    channels = [schnell.LISADetector(index, static=True) for index in range(3)]
    calculator = schnell.MapCalculator(
        channels, 0.01, 2 / 3, schnell.NoiseCorrelationLISA(channels[0]), h=2.2 / 3.24077929
    )
    network = Network.of([replace(LISA, noise=NoiseOfSchnell(9e-42, 3.6e-49))], MICHELSON)
    tiling = ideal_tiling(network, 0, 1e8, 500, fmin, fmin + 0.026)
    # schNell's noise is that of δL / L, and so four times ours. It halves the Fisher matrix of positive frequencies.
    noise = 4 * network.noise_spectra(tiling.freqs)
    ours = angular_noise(tiling, noise, lmax, 2 / 3, 0.01)["lisa"]
    assert_allclose(ours, calculator.get_N_ell(1e8, tiling.freqs, 32)[: lmax + 1] / 2, rtol=0.02, atol=0)
    curve = power_law_sensitivity(tiling, noise)["lisa"]
    assert_allclose(curve, calculator.get_pi_curve(1e8, tiling.freqs, 8) / np.sqrt(2), rtol=0.02, atol=0)


def test_the_papers_operator_gives_its_ratios():
    injection = network_injection(HarmonicSky.truncated(point(np.pi / 3, 5 * np.pi / 3), 16), 6e-11, alpha=3)
    ratios = baseline_ratios(
        injection, ideal_tiling(Network.of(injection.detectors), 0, YEAR, 3600, 1e-4, 0.1), nside=8
    )
    ours = [73 / ratios["total"] * ratios[name] for name in ("lisa+tianqin", "taiji+tianqin", "lisa+taiji")]
    assert_allclose(ours, [25, 53, 44], rtol=0.1, atol=0)
