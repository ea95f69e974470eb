import healpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.spatial.transform import Rotation
from scipy.special import eval_legendre

from bayesmap.sphere import healpix
from bayesmap.sphere.coupling import coupling_coefficient, square
from bayesmap.sphere.frames import angles, separation, to_ecliptic, unit_vector
from bayesmap.sphere.harmonics import angular_power, from_complex, real_harmonics, to_complex
from bayesmap.sphere.metrics import resolution, sp_heuristic, tp_heuristic
from bayesmap.sphere.rotation import seen_from

seeds = st.integers(0, 2**32)


def random_field(seed, lmax):
    return np.random.default_rng(seed).standard_normal((lmax + 1) ** 2)


@given(seeds, st.integers(1, 12))
def test_real_harmonics_match_healpy(seed, lmax):
    field = random_field(seed, lmax)
    assert_allclose(healpix.synthesise(field[None], 8)[0], healpy.alm2map(to_complex(field), 8), rtol=0, atol=1e-11)
    assert_allclose(angular_power(field), healpy.alm2cl(to_complex(field)), rtol=1e-12, atol=0)
    assert_allclose(from_complex(to_complex(field)), field, rtol=1e-14, atol=0)


def test_square_matches_the_exact_clebsch_gordan_sum():
    field = random_field(0, 3)
    stored = to_complex(field)
    b = {(l, m): stored[healpy.Alm.getidx(3, l, m)] for l in range(4) for m in range(l + 1)}
    b |= {(l, -m): (-1) ** m * value.conj() for (l, m), value in b.items()}

    def a(l, m):
        pairs = [(one, two) for one in b for two in b if one[1] + two[1] == m]
        return sum(float(coupling_coefficient(l, m, *one, *two)) * b[one] * b[two] for one, two in pairs)

    exact = [a(int(l), int(m)) for l, m in zip(*healpy.Alm.getlm(6), strict=True)]
    assert_allclose(to_complex(square(field, 6)), exact, rtol=1e-11, atol=0)
    assert str(coupling_coefficient(2, 0, 1, 0, 1, 0)) == "sqrt(5)/(5*sqrt(pi))"


@given(seeds, st.integers(0, 20), st.floats(0, 1))
def test_square_is_the_product_on_the_sphere(seed, lmax, share):
    field, kept = random_field(seed, lmax), round(2 * lmax * share)
    power = square(field, 2 * lmax)
    expected = (real_harmonics(lmax, 0.7, 4.0) @ field) ** 2
    assert_allclose(real_harmonics(2 * lmax, 0.7, 4.0) @ power, expected, rtol=0, atol=1e-9)
    assert_allclose(square(field, kept), power[: (kept + 1) ** 2], rtol=0, atol=1e-10)


@given(seeds, st.integers(0, 30), st.sampled_from([0, np.pi, 0.4, 2.0]))
def test_rotation_moves_the_field(seed, lmax, tilt):
    field, axes = random_field(seed, lmax), Rotation.from_euler("ZYZ", [seed % 7, tilt, 1.0]).as_matrix()
    rotated = real_harmonics(lmax, 0.7, 4.0) @ seen_from(axes[None], field[None])[0, 0]
    assert_allclose(rotated, real_harmonics(lmax, *angles(axes @ unit_vector(0.7, 4.0))) @ field, rtol=0, atol=1e-10)


@pytest.mark.parametrize("frame", "CG")
def test_frames_match_healpy(frame):
    assert_allclose(to_ecliptic(frame), healpy.Rotator(coord=[frame, "E"]).mat, rtol=0, atol=1e-5)


def blobs(centres, radius, heights=(1, 1), nside=128):
    """Gaussian spots that fall to half their height at `radius`."""
    offsets = [separation(healpix.pixel_directions(nside), unit_vector(*centre)) for centre in centres]
    return sum(height * 0.5 ** ((offset / radius) ** 2) for height, offset in zip(heights, offsets, strict=False))


@pytest.mark.parametrize("centre", [(1.1, 2.3), (0, 0), (np.pi, 0), (np.pi / 2, 0), (1.0, 2 * np.pi - 0.02)])
@pytest.mark.parametrize("radius", [0.15, 0.6])
def test_sp_is_the_area_of_a_cap(centre, radius):
    measured = resolution([blobs([centre], radius)[None]])
    assert_allclose(measured.sp, np.sin(radius / 2) ** 2, rtol=0.04, atol=0)
    assert measured.tp == 0 and measured.second_peak == 0
    assert separation(measured.peak[0], unit_vector(*centre)) < 0.01


@pytest.mark.parametrize(
    "centres",
    [
        [(1.1, 2.3), (2.0, 4.0)],
        [(0, 0), (1.3, 1.0)],
        [(0, 0), (np.pi, 0)],
        [(1.5, 0.6), (1.5, -0.6)],
        [(1.5, 0), (0.4, 3)],
    ],
)
@pytest.mark.parametrize("second", [0.95, 0.3])
def test_tp_is_the_gap_over_the_areas(centres, second):
    sources = unit_vector(*np.transpose(centres))
    measured = resolution([blobs(centres, 0.25, (1, second), nside=256)[None]], sources)
    assert_allclose(measured.tp, (separation(*sources) - 0.5) / (2 * np.sin(0.125) ** 2), rtol=0.02, atol=0)
    assert_allclose(measured.second_peak, second, rtol=0.01, atol=0)
    assert measured.separated.all()


@pytest.mark.parametrize("second", [1, 0.45])
def test_tp_is_zero_where_the_regions_touch(second):
    centres = [(1.5, 1.0), (1.5, 1.68)]
    measured = resolution([blobs(centres, 0.25, (1, second))[None]], unit_vector(*np.transpose(centres)))
    assert measured.tp == 0 and not measured.separated.any()


@pytest.mark.parametrize(("l_b", "known"), [(2, 0.0783), (4, 0.0269), (8, 0.0081)])
def test_sp_of_a_cut_delta_function(l_b, known):
    l = np.arange(l_b + 1)
    radius = brentq(lambda r: (2 * l + 1) @ eval_legendre(l, np.cos(r)) - (l_b + 1) ** 2 / np.sqrt(2), 0, 2 / l_b)
    sky = healpix.synthesise(real_harmonics(l_b, 1.1, 2.3), 128) ** 2
    assert_allclose(resolution([sky]).sp, np.sin(radius / 2) ** 2, rtol=0.01, atol=0)
    assert_allclose(resolution([sky]).sp, known, rtol=0.04, atol=0)


@given(seeds)
def test_a_batch_measures_each_map_as_if_alone(seed):
    maps = healpix.synthesise(np.random.default_rng(seed).standard_normal((4, 16)), 8) ** 2
    for together, alone in zip(resolution([maps]), resolution(maps[:, None]), strict=True):
        assert np.array_equal(together, alone)


def test_heuristics():
    assert_allclose(sp_heuristic(8), 0.013381, rtol=1e-4, atol=0)
    assert_allclose(tp_heuristic(8, np.pi), 100.07, rtol=1e-3, atol=0)
    assert tp_heuristic(4, 0.5) == 0
