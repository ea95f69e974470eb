import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from bayesmap.arrays import jax
from bayesmap.instrument import LISA
from bayesmap.models import (
    Background,
    InstrumentNoise,
    Isotropic,
    LogUniform,
    Model,
    Normal,
    PixelSky,
    PowerLaw,
    SqrtHarmonicSky,
    SquaredSky,
    Uniform,
)
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import to_ecliptic
from bayesmap.sphere.harmonics import from_complex, real_harmonics, to_complex
from tests.builders import model_of, point

MAP = np.random.default_rng(0).exponential(size=48)
SKIES = [
    Isotropic(),
    point(),
    point([0.3, 2.0], [1.0, 5.0]),
    point().cut(4),
    SquaredSky(from_complex([1, 0.5, 0.2 - 0.7j])),
    PixelSky(MAP),
    PixelSky(MAP, to_ecliptic("G")),
    PixelSky(MAP).cut(3),
    SqrtHarmonicSky(3),
]


@pytest.mark.parametrize("sky", SKIES, ids=lambda sky: type(sky).__name__)
def test_every_sky_is_normalised_and_its_map_has_its_multipoles(sky):
    values, lmax = np.random.default_rng(1).uniform(0, 1, len(sky.parameters)), int(min(sky.degree, 4))
    power = sky.maps(values[None], 128)[0]
    assert power.min() >= 0
    assert_allclose(4 * np.pi * power.mean(), 1, rtol=1e-3, atol=0)
    assert_allclose(healpix.map_multipoles(power, lmax), sky.multipoles(values, lmax), rtol=0, atol=0.015)


def test_columns_are_in_blips_order():
    sky = SqrtHarmonicSky(2)
    names = ["b_1_0", "abs_b_1_1", "phase_b_1_1", "b_2_0", "abs_b_2_1", "phase_b_2_1", "abs_b_2_2", "phase_b_2_2"]
    assert model_of(sky).names == (
        "noise.log_Np",
        "noise.log_Na",
        "gw.alpha",
        "gw.log_omega0",
        *(f"gw.{n}" for n in names),
    )
    values = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8])
    healpy_order = [1, 0.1, 0.4, 0.2 * np.exp(0.3j), 0.5 * np.exp(0.6j), 0.7 * np.exp(0.8j)]
    assert_allclose(to_complex(sky.coefficients(values)), healpy_order, rtol=1e-14, atol=0)
    assert_allclose(sky.values_of(-3 * sky.coefficients(values)), values, rtol=1e-14, atol=0)


def prior_draws(model, count=20_000):
    return model.prior_transform(np.random.default_rng(0).random((count, model.ndim)))


def test_box_prior_is_the_papers():
    bounds = [(-44, -39), (-51, -46), (-5, 5), (-14, 8), (-3, 3), (0, 3), (-np.pi, np.pi), (-3, 3)]
    bounds += [(0, 3), (-np.pi, np.pi)] * 2
    draws = prior_draws(model_of(SqrtHarmonicSky(2)))
    for column, (low, high) in zip(draws.T, bounds, strict=True):
        assert stats.kstest(column, stats.uniform(low, high - low).cdf).pvalue > 1e-3
    assert np.abs(np.corrcoef(draws.T) - np.eye(12)).max() < 0.03


@pytest.mark.parametrize("lmax", [1, 3, 8])
@pytest.mark.parametrize("direction", [(0, 0), (np.pi / 2, 1), (0.7, 4)])
def test_isotropic_prior_gives_every_direction_the_same_power(lmax, direction):
    sky, size = SqrtHarmonicSky(lmax, "isotropic"), (lmax + 1) ** 2
    b = sky.coefficients(prior_draws(model_of(sky))[:, 4:])
    share = (b @ real_harmonics(lmax, *direction)[0]) ** 2 / (b**2).sum(axis=1) * 4 * np.pi / size
    assert stats.kstest(share, stats.beta(0.5, (size - 1) / 2).cdf).pvalue > 1e-3


HELD = {"gw.b_1_0": 0.7, "gw.abs_b_2_1": 1.2, "gw.phase_b_2_1": 0.3, "noise.log_Na": -48.0}
CUSTOM = {"gw.alpha": Normal(1, 2), "gw.log_omega0": Uniform(-9, -7), "gw.abs_b_1_1": LogUniform(0.1, 2)}
MODELS = [
    model_of(SqrtHarmonicSky(2)),
    model_of(SqrtHarmonicSky(2), {"gw.abs_b_2_1": 1.0}),
    model_of(SqrtHarmonicSky(2, "isotropic")),
    model_of(SqrtHarmonicSky(2, "isotropic"), HELD),
    Model([LISA], [InstrumentNoise(), Background("gw", PowerLaw(), SqrtHarmonicSky(2))], HELD, CUSTOM),
]


@pytest.mark.parametrize("model", MODELS)
def test_log_prior_is_the_density_of_the_transform(model):
    z = np.random.default_rng(2).standard_normal((30, model.ndim))
    theta, jacobian = jax.jit(jax.vmap(lambda z: (model.from_normal(z), jax.jacfwd(model.from_normal)(z))))(z)
    expected = stats.norm.logpdf(z).sum(axis=1) - np.linalg.slogdet(jacobian)[1]
    assert_allclose(model.log_prior(theta), expected, rtol=0, atol=5e-3)
    assert model.log_prior(np.full(model.ndim, -100.0)) == -np.inf


def test_isotropic_prior_with_fixed_coefficients_is_the_conditional_one():
    whole, held = MODELS[2:4]
    free = prior_draws(held, 10)
    full = np.concatenate(list(held.values(free).values()), axis=1)
    assert np.ptp(whole.log_prior(full) - held.log_prior(free)) < 1e-10


@given(st.integers(0, 2**32), st.sampled_from(["box", "isotropic"]))
def test_first_mirror_is_the_antipode(seed, prior):
    model = MODELS[0 if prior == "box" else 2]
    sky, u = model.backgrounds[0].sky, np.random.default_rng(seed).random(model.ndim)
    mirrored = np.where(np.r_[np.ones(4), sky.mirrors()[1]] > 0, u, 1 - u)
    here, there = sky.coefficients(model.prior_transform(np.array([u, mirrored]))[:, 4:])
    opposite = real_harmonics(2, np.pi - 0.7, 4 + np.pi) @ there
    assert_allclose(real_harmonics(2, 0.7, 4) @ here, opposite, rtol=1e-6, atol=0)
    assert np.array_equal(model.mirrors()[0], np.ones(model.ndim)) and len(model.mirrors()) == 4
