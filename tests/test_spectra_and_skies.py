"""The formulas against closed forms and outside code, and the ini's ways to ask for them."""

import astropy.units as u
import healpy
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.modeling.powerlaws import SmoothlyBrokenPowerLaw1D
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from bayesmap.arrays import jax, jnp
from bayesmap.config.components import build_injection, build_model
from bayesmap.config.ini import parse_ini
from bayesmap.errors import InputError
from bayesmap.inference import SkyPosterior
from bayesmap.instrument import LISA, TDI, harmonic_response
from bayesmap.models import (
    Background,
    BrokenPowerLaw,
    CustomSky,
    CustomSpectrum,
    DoubleBrokenPowerLaw,
    DwarfGalaxy,
    FittedGalaxy,
    FittedPoint,
    Galaxy,
    Model,
    PowerLaw,
    RobsonForeground,
    TruncatedPowerLaw,
    Uniform,
)
from bayesmap.pipeline.inputs import resolve_problem
from bayesmap.pipeline.sky_summary import sky_summary
from bayesmap.sphere.frames import angles, separation, unit_vector
from bayesmap.sphere.harmonics import MONOPOLE, real_harmonics
from tests.conftest import small_run

FREQS, NONE = np.geomspace(1e-4, 1e-2, 50), np.empty(0)


def config(**changes):
    return parse_ini(small_run(**changes))


@given(st.floats(-4, 6), st.floats(-8, 8), st.floats(-4, -2), st.floats(0.05, 1))
def test_the_broken_power_law_is_astropys(alpha1, alpha2, log_fbreak, delta):
    ours = BrokenPowerLaw().omega(np.r_[1e-20, FREQS], np.array([alpha1, -9, alpha2, log_fbreak, delta]))
    theirs = SmoothlyBrokenPowerLaw1D(1, 10**log_fbreak, -alpha1, -alpha2, delta)(np.r_[1e-20, FREQS])
    assert_allclose(ours / theirs, 1e-9 * 1e-17**alpha1 / theirs[0], rtol=1e-9, atol=0)


@pytest.mark.parametrize("breaks", [(-6, -4), (-4, -6)])
def test_the_double_broken_law_has_its_three_slopes_whichever_break_is_lower(breaks):
    freqs, values = np.outer([1e-7, 1e-5, 1e-3], [1, 1.01]), np.array([2, 0.5, -3, 0.1, 0.1, -9, 0, -2, *breaks])
    slopes = np.diff(np.log(DoubleBrokenPowerLaw().omega(freqs, values))) / np.log(1.01)
    assert_allclose(slopes.ravel(), [2, 0.5, -3], rtol=1e-6, atol=0)


def test_the_cut_is_a_hyperbolic_tangent():
    expected = 1e-9 * (FREQS / 1e-3) ** 0.7 * (1 + np.tanh((2e-3 - FREQS) / 1e-3)) / 2
    assert_allclose(TruncatedPowerLaw().omega(FREQS, np.r_[0.7, -9, np.log10([2e-3, 1e-3])]), expected, rtol=1e-8)


def test_robsons_foreground_stands_to_the_noise_as_in_their_sensitivity_curve():
    """An isotropic foreground's power in a channel, over the noise there, is S_c / S_n."""
    f, x = FREQS[:30], FREQS[:30] / 19.09e-3
    acceleration = 3e-15**2 * (1 + (4e-4 / f) ** 2) * (1 + (f / 8e-3) ** 4) / (2 * np.pi * f) ** 4
    s_n = 10 / (3 * 2.5e9**2) * (1.5e-11**2 * (1 + (2e-3 / f) ** 4) + 4 * acceleration) * (1 + 0.6 * x**2)
    s_c = 9e-45 * f ** (-7 / 3) * np.exp(-(f**0.171) + 292 * f * np.sin(1020 * f)) * (1 + np.tanh(1680 * (2.15e-3 - f)))

    injection = {"inj__injection": "robson19foreground_isgwb"}
    injection |= {"inj__truevals": {"robson19foreground_isgwb": {"A": 9e-45, "T_obs": 1.2}}}
    model, michelson = build_injection(config(**injection)), TDI(generation=0)
    psd = model.backgrounds[0].spectrum.strain_psd(f, *model.values(NONE).values())
    signal = psd * MONOPOLE * harmonic_response(LISA, 0, f, 0, michelson)[0, :, 0, 0, 0].real
    assert_allclose(signal / LISA.noise_covariance(f, michelson)[:, 0, 0].real, s_c / s_n, rtol=0.02, atol=0)
    assert build_model(config(params__model="noise+robson19foreground_isgwb")).backgrounds[0].spectrum == (
        RobsonForeground(years=0.5)
    )


def seen_from_the_sun(points, masses, lmax):
    """Real a_lm of the sources at astropy's `points`, each as bright as its mass over its distance squared."""
    ecliptic = points.barycentricmeanecliptic
    distances = ecliptic.distance.to_value(u.kpc)
    power = masses * (distances > 2) / distances**2
    return power @ real_harmonics(lmax, np.pi / 2 - ecliptic.lat.rad, ecliptic.lon.rad) / power.sum()


@pytest.mark.parametrize("galaxy", [Galaxy(), Galaxy(2.2, 1.0, bulge=False), Galaxy(disc=False)], ids=str)
def test_the_galaxy_is_that_of_stars_placed_by_astropy(galaxy):
    first, second, third = stats.qmc.Sobol(3, seed=0).random_base2(15).T
    radius, height = stats.gamma(2, scale=galaxy.rh).ppf(first), stats.laplace(scale=galaxy.zh).ppf(second)
    disc = np.full(radius.size, 4 * np.pi * galaxy.rh**2 * galaxy.zh * galaxy.disc)
    r, cosine = 10 * first**2, 2 * second - 1  # the bulge is a sphere, squashed to half its height
    bulge = 2 * np.pi * r**2 * 20 * first * np.exp(-((r / 2.1) ** 2)) / (1 + r / 0.075) ** 1.8 * galaxy.bulge
    radius, height, azimuth = (
        np.r_[radius, r * np.sqrt(1 - cosine**2)],
        np.r_[height, r * cosine / 2],
        np.r_[third, third],
    )
    x, y = radius * np.cos(2 * np.pi * azimuth), radius * np.sin(2 * np.pi * azimuth)
    stars = SkyCoord(x=x * u.kpc, y=y * u.kpc, z=height * u.kpc, frame="galactocentric")
    assert_allclose(galaxy.multipoles(NONE, 6), seen_from_the_sun(stars, np.r_[disc, bulge], 6), rtol=0, atol=3e-3)


def test_a_dwarf_galaxy_is_a_ball_of_stars_placed_by_astropy():
    offsets = 40 * stats.qmc.Sobol(3, seed=0).random_base2(14) - 20
    centre = SkyCoord(200 * u.deg, 40 * u.deg, 30 * u.kpc).cartesian.xyz.value
    stars = SkyCoord(*(centre + offsets).T, unit="kpc", representation_type="cartesian")
    expected = seen_from_the_sun(stars, np.linalg.norm(offsets, axis=1) < 20, 6)
    assert_allclose(DwarfGalaxy(200, 40, 30, 20).multipoles(NONE, 6), expected, rtol=0, atol=3e-3)
    assert separation(DwarfGalaxy().sources[0], unit_vector(np.pi, 0)) < np.radians(5)  # the LMC is near that pole


@pytest.mark.parametrize("sky", [Galaxy(), DwarfGalaxy(radius=15)], ids=str)
def test_the_root_of_a_sky_is_that_of_its_map(sky):
    pixels = np.sqrt(sky.power(128))
    expected = healpy.map2alm(pixels, 4, iter=0)[:5].real
    assert_allclose(sky.root(4)[[0, 2, 6, 12, 20]] / MONOPOLE, expected / expected[0], rtol=0, atol=0.01)


@pytest.mark.parametrize("scales", [(2.9, 0.3), (2, 0.05), (4, 1.5), (1, 3), (6, 0.03)])
def test_the_table_of_galaxies_interpolates(scales):
    fitted = FittedGalaxy().multipoles(np.array(scales, float), 4)
    assert_allclose(fitted, Galaxy(*scales).multipoles(NONE, 4), rtol=0, atol=2e-5)


@given(st.floats(0, np.pi), st.floats(0, 2 * np.pi))
def test_a_fitted_point_has_the_harmonics_of_its_place(theta, phi):
    expected = real_harmonics(12, theta, phi)[0]
    assert_allclose(FittedPoint().multipoles(np.array([theta, phi]), 12), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("priors", "seamless"), [({}, False), ({}, True), ({"gw.phi": Uniform(0, 2 * np.pi)}, False)], ids=str
)
def test_the_prior_of_a_point_is_isotropic(priors, seamless):
    model = Model([LISA], [Background("gw", PowerLaw(), FittedPoint())], {"gw.alpha": 0, "gw.log_omega0": -9}, priors)
    z = np.concatenate([half := np.random.default_rng(0).standard_normal((2500, 2)), -half])
    place = (lambda z: model.seamless(z)[0]) if seamless else model.from_normal
    theta, jacobian = jax.jit(jax.vmap(lambda z: (place(z), jax.jacfwd(place)(z))))(z)
    here, mirrored = np.split(unit_vector(*theta.T), 2)
    for cosines in here.T:
        assert stats.kstest(cosines, stats.uniform(-1, 2).cdf).pvalue > 1e-3
    expected = stats.norm.logpdf(z).sum(axis=1) - np.linalg.slogdet(jacobian)[1]
    assert_allclose(model.log_prior(theta), expected, rtol=0, atol=1e-6)
    assert priors or seamless or np.abs(here + mirrored).max() < 1e-12


def test_the_summary_of_a_point_survives_the_meridian_and_the_antipode():
    source, rng = unit_vector(1.1, 0), np.random.default_rng(0)
    draws = np.where(rng.random((4000, 1)) < 0.3, -1, 1) * source + 0.02 * rng.standard_normal((4000, 3))
    values = np.c_[np.zeros(4000), np.full(4000, -9), *angles(draws)]
    sky = SkyPosterior(Background("gw", PowerLaw(), FittedPoint()), values, source[None])
    summary, mean = sky_summary(sky), sky.maps(8).mean
    assert summary["peak_offset"] < 0.01 and abs(summary["antipode_probability"] - 0.3) < 0.03
    longitudes = FittedPoint().parameters[1].unwrapped(values[draws @ source > 0, 3], near=0)
    assert abs(longitudes.mean()) < 0.002 and longitudes.std() < 0.03
    assert_allclose(summary["radius_95"], stats.rayleigh(scale=0.02).ppf(0.95), rtol=0.05, atol=0)
    assert_allclose(4 * np.pi * mean.mean(), 1e-9, rtol=1e-9, atol=0)


COLUMNS = {
    "lowpowerlaw_isgwb": "alpha -3 3, log_omega0 -23.6 -12.6",
    "brokenpowerlaw_isgwb": "alpha1 -4 6, log_omega0 -22 0, alpha2 -40 40, log_fbreak -4 -2",
    "lmcspec_fixedlmc": "log_omega0 -12 -9, alpha2 -4 4, log_fbreak -3 -2",
    "truncatedpowerlaw_1parametermw": "alpha -5 5, log_omega0 -17 5, log_fcut -4 -2, zh 0.05 1.5",
    "mwspec_2parametermw": "log_omega0 -10 -7, log_fcut -3.1 -2.4, log_fscale -4 -2, rh 2 4, zh 0.05 1.5",
    "robson19foregroundvaried_isgwb": "alpha -3 0, log_A -50 -30, log_fknee -3.25 -2.75",
}


def columns_of(name, **changes):
    model = build_model(config(params__model=f"fixednoise+{name}", **changes))
    return ", ".join("{} {:g} {:g}".format(n.partition(".")[2], *model.prior_of(n).bounds) for n in model.names)


@pytest.mark.parametrize("name", COLUMNS)
def test_columns_and_priors(name):
    assert columns_of(name) == COLUMNS[name]


def test_a_prior_may_follow_a_fixed_value_or_free_a_held_one():
    name = "fixedalpha1brokenpowerlaw_isgwb"
    assert "alpha2 -3 5" in columns_of(name, params__fixedvals={name: {"alpha_1": 1}})
    assert columns_of("lmcspec_lmc", **{"priors__lmcspec_lmc.alpha_1": "0, 1"}).startswith("alpha1 0 1, log_omega0")


def test_true_values_pass_between_names_only_where_they_mean_the_same():
    cut = {"alpha": 0.7, "omega0": 1e-9, "fcut": 2e-3}
    truevals = {"truncatedpowerlaw_galaxy": cut | {"zh": 0.5}, "powerlaw_hotpixel": {"alpha": 1, "omega0": 1e-11}}
    truevals["powerlaw_hotpixel"] |= {"lon": -90, "lat": 0}
    changes = {"inj__injection": "noise+" + "+".join(truevals), "inj__truevals": truevals}
    changes |= {"params__model": "linknoise+mwspec_1parametermw+lmcspec_pointsource"}
    truths = resolve_problem(
        config(**changes, params__alias={"mwspec_1parametermw": "truncatedpowerlaw_galaxy"})
    ).truths
    expected = {"linknoise.log_Na_31": np.log10(3.6e-49), "mwspec_1parametermw.log_fscale": np.log10(4e-4)}
    expected |= {"mwspec_1parametermw.zh": 0.5, "lmcspec_pointsource.phi": 1.5 * np.pi}
    assert {name: truths[name] for name in expected} == pytest.approx(expected)
    assert "lmcspec_pointsource.log_omega0" not in truths


def test_levels_by_link_default_to_the_shared_ones():
    truevals = {"linknoise": {"Np": 1e-41, "Na": 1e-48, "Np_21": 1e-40}}
    fixed = build_injection(config(inj__injection="linknoise", inj__truevals=truevals)).fixed
    assert fixed.pop("linknoise.log_Np_21") == -40 and sorted(fixed.values()) == [-48] * 6 + [-41] * 5


def fitting(name, **values):
    return {"params__model": f"noise+{name}", "params__fixedvals": {name: values}}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (fitting("mwspek_fixedgalaxy"), "Did you mean 'mwspec'"),
        (fitting("mwspec"), "names no sky"),
        (fitting("fixedalphapowerlaw_isgwb"), "give a value for alpha"),
        (fitting("fixedtruncatedpowerlaw_isgwb", alpha=1, omega0=1e-9), "fcut and fscale"),
        (fitting("brokenpowerlaw_isgwb", alpha1=1, alpha_1=2), "both alpha1 and alpha_1"),
        (fitting("brokenpowerlaw_isgwb", delta=0), "delta = 0 must stay between"),
        (fitting("robson19foreground_isgwb", T_obs="3yr"), "'4yr'"),
        (fitting("mwspec_fixedgalaxy", zh=300), "0.03 and 3 kpc"),
        (fitting("mwspec_2parametermw") | {"priors__mwspec_2parametermw.zh": "0, 1"}, "between 0.03 and 3"),
        (fitting("mwspec_2parametermw") | {"params__model_basis": "sph", "params__lmax": 2}, "model_basis = pixel"),
        (fitting("powerlaw_dwarfgalaxy", sdg_RA=1, sdg_DEC=2, sdg_dist=3, sdg_rad=4), "below the distance"),
        (fitting("powerlaw_randommap", lmax=2), "only be injected"),
        (fitting("powerlaw_popmap"), "population_params"),
    ],
)
def test_a_mistake_names_its_remedy(changes, words):
    with pytest.raises(InputError, match=words):
        build_model(config(**changes))


def test_a_template_outlives_its_file(tmp_path):
    healpy.write_map(path := tmp_path / "sky.fits", np.arange(48.0), nest=True, coord="C", dtype=float)
    settings = config(**fitting("powerlaw_healpix", file=str(path)))
    first = build_model(settings).backgrounds[0].sky.multipoles(NONE, 2)
    path.unlink()
    assert np.array_equal(build_model(settings).backgrounds[0].sky.multipoles(NONE, 2), first)


def test_ones_own_sky_has_the_multipoles_of_its_function():
    sky = CustomSky(lambda theta, phi, tilt: 7 * (1 + tilt * jnp.cos(theta)), lmax=2, tilt=Uniform(0, 1))
    expected = MONOPOLE * np.array([[1, 0, tilt / 3**0.5, 0] for tilt in (0.2, 0.9)])
    assert_allclose(sky.multipoles(np.array([[0.2], [0.9]]), 1), expected, rtol=0, atol=1e-14)
    assert_allclose(4 * np.pi * sky.maps(np.array([[0.5]]), 4).mean(), 1, rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    ("kind", "function", "words"),
    [
        (CustomSpectrum, lambda f, a: np.exp(a) * f, "jax.numpy"),
        (CustomSpectrum, lambda f, b: f, "must take f, a"),
        (CustomSpectrum, lambda f, a: (a - 0.5) * f, "negative"),
        (CustomSky, lambda theta, phi, a: jnp.exp(-50 * theta**2), "Raise lmax"),
    ],
)
def test_a_faulty_function_is_refused_at_once(kind, function, words):
    with pytest.raises(InputError, match=words):
        kind(function, a=Uniform(0, 1), **({"lmax": 2} if kind is CustomSky else {}))
