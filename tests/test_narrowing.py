"""How far the data narrow the prior on each multipole."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmap.data import plan_tiling
from bayesmap.inference import SkyPosterior
from bayesmap.inference.narrowing import narrowing
from bayesmap.instrument import AET, LISA, YEAR, Network
from bayesmap.instrument.hermitian import unpack
from bayesmap.models import Background, InstrumentNoise, Model, PowerLaw, SqrtHarmonicSky
from bayesmap.models.priors import Uniform
from bayesmap.sphere.harmonics import angular_power
from tests.builders import model_of, point, truth

TILING = plan_tiling(Network.of([LISA]), 0, YEAR, 0.025, 1e5, 2e-4, 1e-2)


def source(sky, omega):
    return np.append(list(truth(omega).values()), sky.values_of(point().root(sky.lmax)))


def narrowed(model, best, samples, tiling=TILING):
    values = model.values(samples)
    return narrowing(model, best, tiling, [SkyPosterior(b, values[b.name]) for b in model.backgrounds])


def prior_draws(model):
    return model.prior_transform(np.random.default_rng(5).random((2000, model.ndim)))


@pytest.fixture(scope="module")
def isotropic():
    sky = SqrtHarmonicSky(6, "isotropic")
    model = model_of(sky)
    return model, sky, prior_draws(model)


def test_the_isotropic_prior_has_its_closed_form_and_does_not_narrow_itself(isotropic):
    model, sky, draws = isotropic
    result = narrowed(model, source(sky, 1e-14), draws)["gw"]
    # For a unit vector b of n coefficients, var(b·Gb) = 2 tr(G²) / (n(n + 2)), with G = ∫ Y Y Y_lm, whose trace is 0.
    x, weights = np.polynomial.legendre.leggauss(20)
    kernel = np.polynomial.legendre.legval(x, (2 * np.arange(7) + 1) / (4 * np.pi))
    traces = 2 * np.pi * (weights * kernel**2) @ np.polynomial.legendre.legvander(x, 12)[:, 1:]
    assert_allclose(result.prior_std, np.sqrt(2 * traces / (49 * 51)), rtol=0.03, atol=0)
    assert_allclose(result.posterior, 1, rtol=0.04, atol=0)
    assert_allclose(result.direct, 1, rtol=1e-4, atol=0)
    assert result.measured == []


def test_a_narrow_posterior_beyond_the_band_limit_is_not_called_measured(isotropic):
    model, sky, _ = isotropic
    best = source(sky, 1e-7)
    result = narrowed(model, best, best + 1e-3 * np.random.default_rng(0).normal(size=(200, model.ndim)))["gw"]
    assert result.posterior.max() < 0.05
    assert_allclose(result.direct[result.l >= 8], 1, rtol=1e-3, atol=0)
    assert {2, 4} <= set(result.measured) and result.measured[-1] < 7 and result.direct[0] > result.direct[1]


def test_the_direct_narrowing_is_that_of_the_fisher_matrix_of_all_bins():
    sky, tiling = SqrtHarmonicSky(2), plan_tiling(Network.of([LISA]), 0, YEAR, 0.025, 2e5, 1e-3, 1.3e-3)
    model, best = model_of(sky), source(sky, 1e-7)
    draws, grid = prior_draws(model), tiling.grid
    spread = sky.multipoles(draws[:, 4:], 4).std(axis=0)[1:]

    psd = model.backgrounds[0].spectrum.strain_psd(grid.freqs, best[2:4])
    by_mode = unpack(psd * grid.responses(4))
    signal = np.tensordot(sky.multipoles(best[4:], 4), by_mode, axes=1)
    noises = [
        10**level * t + 0 * signal for level, t in zip(best[:2], LISA.noise_templates(grid.freqs, AET), strict=True)
    ]
    tilt = np.log(grid.freqs / 25)[:, None, None]
    changes = [*np.log(10) * np.array(noises), tilt * signal, np.log(10) * signal, *by_mode[1:]]
    ratios = np.linalg.inv(signal + sum(noises)) @ np.array(changes)
    fisher = tiling.weight * np.einsum("atfij,btfji->ab", ratios, ratios, optimize=True).real
    widths = np.append(np.array([5, 5, 10, 22]) / np.sqrt(12), spread)
    variances = np.diag(np.linalg.inv(fisher + np.diag(widths**-2)))[4:]
    expected = np.sqrt(angular_power(np.append(1, variances**0.5)) / angular_power(np.append(1, spread)))[1:]

    assert expected.min() < 0.7
    result = narrowed(model, best, draws, tiling)["gw"]
    assert_allclose(result.direct, expected, rtol=0.03, atol=0)
    assert_allclose(result.modes, np.add.reduceat(1 - variances / spread**2, [0, 3, 8, 15]), rtol=0.1, atol=0)


def test_each_sky_is_compared_with_the_prior_that_the_user_set():
    sky = SqrtHarmonicSky(1)
    components = [InstrumentNoise(), *(Background(name, PowerLaw(fref=25), sky) for name in ("tight", "pinned"))]
    fixed = {f"{name}.{key}_b_1_1": 0.0 for name in ("tight", "pinned") for key in ("abs", "phase")}
    priors = {"tight.b_1_0": Uniform(-1e-3, 1e-3)}
    model = Model([LISA], components, fixed | {"pinned.b_1_0": 0.3}, priors)
    best = np.array([*truth(1e-9).values(), 0, 2 / 3, -9])
    samples = best + np.linspace(-1e-4, 1e-4, 201)[:, None]
    result = narrowed(model, best, samples)
    # P ∝ (Y_00 + b Y_10)² has a_10 = 2b / √(4π) for small b, and no other dipole.
    assert_allclose(result["tight"].prior_std[0], 2e-3 / np.sqrt(3 * 4 * np.pi * 3), rtol=0.04, atol=0)
    assert_allclose(result["tight"].posterior, [0.1, 0.01], rtol=0.06, atol=0)
    assert result["pinned"].posterior.tolist() == result["pinned"].direct.tolist() == [1, 1]
