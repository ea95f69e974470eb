import healpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import sph_harm_y

from bayesmap.instrument import (
    AET,
    LISA,
    MICHELSON,
    TDI,
    XYZ,
    YEAR,
    band_limit,
    harmonic_response,
    point_response,
    sky_response,
)
from bayesmap.instrument.hermitian import cholesky, pack, trace_and_logdet, unpack, whiten
from bayesmap.models import Isotropic, PixelSky
from bayesmap.sphere.harmonics import degrees_and_orders, real_harmonics
from tests.builders import closed_form_noise

PER_ARM_PHASE = 299792458 / (2 * np.pi * 2.5e9)
directions = st.tuples(st.floats(0, np.pi), st.floats(0, 2 * np.pi))


def response_to(multipoles, times, freqs, tdi=XYZ, span=0.0, detector=LISA):
    return unpack(sky_response(detector, np.array(times), np.array(freqs), multipoles[None], tdi, span)(np.ones(1)))


def test_check_values():
    gamma = point_response(LISA, 5e6, [1e-3, 1e-2, 4e-2], 1.1, 2.3)[0, :, 0]
    assert_allclose(gamma[:, 0, 0], [6.52415146e-4, 5.66676868e-2, 6.76686337e-2], rtol=1e-8, atol=0)
    expected = [1.02320687e-4 + 3.82291199e-6j, 8.09777635e-3 + 3.11952880e-3j, 4.45865724e-3 + 6.25748173e-3j]
    assert_allclose(gamma[:, 0, 1], expected, rtol=1e-8, atol=0)


def published_multipoles(x):
    """Of arXiv:2201.08782, at low frequency: a row for each l, with AA, AE, TT and AT."""
    s = np.sqrt
    return [
        [9 / 20 - 169 * x**2 / 1120, 0, x**6 / 4032, 0],
        [0, 0, 0, x**3 / (112 * s(2))],
        [
            9 / (14 * s(5)) - 13 * x**2 / (56 * s(5)),
            s(5 / 3) * x**2 / 112,
            73 * x**8 / (7983360 * s(5)),
            x**4 / (192 * s(30)),
        ],
        [0, s(7 / 30) * x / 8, 0, x**3 / (96 * s(7))],
        [
            9 / 140 - 3719 * x**2 / 147840,
            3 / (8 * s(35)) - 27 * x**2 / (176 * s(35)),
            x**6 / 12672,
            s(37 / 35) * x**4 / 1056,
        ],
        [0, x / (8 * s(2310)), 0, s(211 / 110) * x**3 / 672],
        [s(1829 / 195) * x**2 / 4928, x**2 / (32 * s(2730)), s(463 / 13) * x**6 / 88704, s(17 / 2730) * x**4 / 2112],
    ]


def multipole_sizes(x, time):
    gamma = harmonic_response(LISA, time, x * PER_ARM_PHASE, 6, MICHELSON.as_aet())[0, 0]
    return np.sqrt(np.add.reduceat(np.abs(2 * gamma) ** 2, np.arange(7) ** 2, axis=-1) / (4 * np.pi))


@pytest.mark.parametrize("time", [0, 7e6])
def test_published_low_frequency_multipoles(time):
    ours, published = multipole_sizes(0.05, time)[[0, 0, 2, 0], [0, 1, 2, 2]].T, np.array(published_multipoles(0.05))
    assert_allclose(ours[published > 0], published[published > 0], rtol=2e-3, atol=0)
    assert np.all((ours / ours.max(axis=0))[published == 0] < 1e-8)
    assert_allclose(multipole_sizes(1, time)[0, 0, [0, 2, 4]], [0.3186012, 0.1975174, 0.04370162], rtol=1e-6, atol=0)


@pytest.mark.parametrize("nside", [1, 3, 16])
def test_uniform_map_gives_the_isotropic_response(nside):
    times, freqs = [0, 4e6, 2e7], [1e-5, 3e-3, 4e-2]
    uniform = PixelSky(np.full(12 * nside**2, 7e-40)).multipoles(None, band_limit(LISA, 4e-2))
    isotropic = response_to(Isotropic().multipoles(None, 0), times, freqs, MICHELSON)
    assert_allclose(response_to(uniform, times, freqs, MICHELSON), isotropic, rtol=1e-10, atol=0)
    assert_allclose(isotropic[:, 0], np.broadcast_to(9 / 40 * np.eye(3) - 3 / 40, (3, 3, 3)), rtol=1e-6, atol=0)


def test_map_response_is_the_sum_over_its_pixels():
    power = np.random.default_rng(0).exponential(size=48)
    fine, freqs = healpy.ud_grade(power, 64), [2e-3, 2e-2]
    direct = point_response(LISA, 3e6, freqs, *healpy.pix2ang(64, np.arange(fine.size)))
    ours = response_to(PixelSky(power).multipoles(None, band_limit(LISA, 2e-2)), [3e6], freqs)
    assert_allclose(ours, np.einsum("tfpij,p->tfij", direct, fine / fine.sum()), rtol=1e-3, atol=0)


@given(directions, st.floats(-YEAR, 10 * YEAR), st.sampled_from([MICHELSON, XYZ, AET, TDI(2, units="doppler")]))
def test_harmonics_add_up_to_the_point_response(direction, time, tdi):
    freqs = [3e-4, 1e-2, 4e-2]
    direct = point_response(LISA, time, freqs, *direction, tdi)[:, :, 0]
    ours = response_to(real_harmonics(band_limit(LISA, 4e-2), *direction)[0], [time], freqs, tdi)
    scale = np.abs(direct).max(axis=(2, 3), keepdims=True)
    assert_allclose(ours / scale, direct / scale, rtol=0, atol=1e-7)


def test_long_grids_are_interpolated_to_rounding():
    times, freqs = np.linspace(1e6, 3 * YEAR, 400), np.linspace(1e-4, 0.1, 120)
    ours = response_to(real_harmonics(band_limit(LISA, 0.1), 1.1, 2.3)[0], times, freqs)
    assert_allclose(ours, point_response(LISA, times, freqs, 1.1, 2.3)[:, :, 0], rtol=0, atol=1e-10)


def test_complex_harmonics_follow_scipy():
    l, m = degrees_and_orders(12)
    ours = harmonic_response(LISA, [1e6, 9e6], 1e-2, 12) @ sph_harm_y(l, m, 1.1, 2.3).conj()
    assert_allclose(ours, point_response(LISA, [1e6, 9e6], 1e-2, 1.1, 2.3)[:, :, 0], rtol=1e-8, atol=0)


def test_span_averages_over_the_segment():
    times = 5e6 + 1e6 * (np.arange(500) - 249.5) / 500
    ours = response_to(real_harmonics(12, 1.1, 2.3)[0], [5e6], [5e-3], span=1e6)[0]
    assert_allclose(ours, point_response(LISA, times, 5e-3, 1.1, 2.3)[:, :, 0].mean(axis=0), rtol=1e-5, atol=0)


def test_stationary_detector_keeps_the_response_of_its_time():
    ours = response_to(real_harmonics(12, 1.1, 2.3)[0], np.linspace(0, YEAR, 99), [5e-3], XYZ, 1e5, LISA.frozen_at(5e6))
    assert_allclose(ours, np.repeat(point_response(LISA, 5e6, 5e-3, 1.1, 2.3)[0, None, :, 0], 99, 0), rtol=1e-8, atol=0)


@given(directions, st.floats(0, YEAR))
def test_the_antipode_has_the_conjugate_response(direction, time):
    theta, phi = direction
    here, there = point_response(LISA, time, 2e-2, [theta, np.pi - theta], [phi, phi + np.pi])[0, 0]
    assert_allclose(here, there.conj(), rtol=0, atol=1e-11)


def test_noise_matches_the_closed_forms():
    freqs = np.geomspace(1e-4, 0.2, 50)
    u, xyz = freqs[:, None, None] / PER_ARM_PHASE, closed_form_noise(freqs)
    assert_allclose(LISA.noise_covariance(freqs, XYZ), xyz, rtol=1e-10, atol=0)
    assert_allclose(LISA.noise_covariance(freqs, MICHELSON), xyz / (4 * np.sin(u) ** 2), rtol=1e-10, atol=0)
    second = xyz * 4 * np.sin(2 * u) ** 2 * 4 * u**2
    assert_allclose(LISA.noise_covariance(freqs, TDI(2, units="doppler")), second, rtol=1e-10, atol=0)
    xx, xy = xyz[:, 0, 0], xyz[:, 0, 1]
    aet = np.einsum("fii->if", LISA.noise_covariance(freqs, AET))
    assert_allclose(aet, [xx - xy, xx - xy, xx + 2 * xy], rtol=1e-7, atol=0)


@given(st.integers(0, 2**32), st.integers(1, 5))
def test_packed_algebra_matches_lapack(seed, size):
    roots = np.random.default_rng(seed).standard_normal((2, 4, size, size + 2, 2)) @ [1e-20, 1e-20j]
    covariance, power = roots @ roots.conj().mT
    trace, logdet = trace_and_logdet(pack(covariance), pack(power))
    assert_allclose(trace, np.einsum("kii", np.linalg.solve(covariance, power)).real, rtol=1e-9, atol=0)
    assert_allclose(logdet, np.linalg.slogdet(covariance)[1], rtol=1e-12, atol=0)
    root = np.linalg.cholesky(covariance)
    assert_allclose(cholesky(pack(covariance)), root, rtol=1e-9, atol=0)
    assert_allclose(root @ unpack(whiten(pack(covariance), pack(power))[0]) @ root.conj().mT, power, rtol=1e-8, atol=0)
