"""Spectra from a table, and free-form ones."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import CubicSpline

from bayesmap.arrays import jax, jnp
from bayesmap.config.ini import parse_ini
from bayesmap.config.populations import tabulated_spectrum
from bayesmap.data import ideal_tiling, segment
from bayesmap.errors import InputError
from bayesmap.inference import Likelihood
from bayesmap.inference.ladder import Ladder
from bayesmap.instrument import LISA, Network
from bayesmap.io.skymaps import read_sky
from bayesmap.models import Background, InstrumentNoise, Isotropic, Model, Uniform
from bayesmap.models.names import Values
from bayesmap.models.tabulated import FreeForm, Tabulated
from bayesmap.pipeline.inputs import resolve_problem
from bayesmap.simulation import simulate
from tests.builders import NOISE, strain_psd
from tests.conftest import small_run

KNOTS, FREQS = np.geomspace(5e-4, 1e-2, 4), np.geomspace(5e-4, 1e-2, 31)


def omega(freqs):
    return 4e-8 * (freqs / 25) ** (2 / 3)


def rows(*columns, separator=" "):
    return "".join(separator.join(f"{x:.10e}" for x in row) + "\n" for row in zip(*columns, strict=True))


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def spectrum(text, **keys):
        Path("table.txt").write_text(text)
        return tabulated_spectrum(parse_ini(small_run()), Values({"table": "table.txt"} | keys, read_sky))

    return spectrum


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (rows(KNOTS, omega(KNOTS)), {}),
        ("0 0\n" + rows(KNOTS, omega(KNOTS)) + "0.1 0\n", {}),
        ("My model\n\n" + rows(KNOTS[::-1], omega(KNOTS[::-1]), separator=";").replace(".", ","), {}),
        ("Omega_GW(f),Frequency [mHz]\n" + rows(omega(KNOTS), 1e3 * KNOTS, separator=","), {}),
        ("# f  error  S_h [1/Hz]\n" + rows(KNOTS, KNOTS, strain_psd(KNOTS, 4e-8)), {}),
        (rows(KNOTS, strain_psd(KNOTS, 4e-8), separator="\t"), {"columns": ["f", "psd"]}),
    ],
    ids=["plain", "zeros", "falling", "named", "psd", "psd without a header"],
)
def test_table_of_a_power_law_is_that_power_law(read, text, keys):
    assert_allclose(read(text, **keys).omega(FREQS, np.array([2.0])), 100 * omega(FREQS), rtol=1e-7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rows(KNOTS[1:], omega(KNOTS[1:])), "covers 0.00135721 to 0.01 Hz, but the band is 0.0005 to 0.01"),
        (rows(KNOTS[:-1], omega(KNOTS[:-1])), "Extend the table"),
        (rows(KNOTS, strain_psd(KNOTS, 4e-8)), "name its column psd"),
        (rows(KNOTS, np.log10(omega(KNOTS))), "not its logarithm"),
        ("f h2Omega\n" + rows(KNOTS, omega(KNOTS)), "either omega or psd"),
        (rows(KNOTS, omega(KNOTS), omega(KNOTS)), "3 columns, and no header"),
        (rows(KNOTS, omega(KNOTS)) + "0.01 1e-3\n", "two values at f = 0.01"),
        (rows(KNOTS, 0 * KNOTS), "not zero everywhere"),
        ("f omega\n1e-4 n/a\n" + rows(KNOTS, omega(KNOTS)), "line 2, '1e-4 n/a', is a damaged row"),
        (rows(KNOTS, omega(KNOTS)) + "#REF! 1e-9\n1 0\n", "row 5 of the data has no number for f"),
        ("0.001 1e-10\n", "at least two"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_bad_tables_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_zeros_in_a_table_have_no_power_and_a_finite_gradient():
    spectrum = Tabulated(KNOTS, np.array([1e-10, 1e-10, 0, 0]))
    assert spectrum.omega(np.array([8e-3]), np.zeros(1)) < 1e-90
    slope = jax.grad(lambda values: spectrum.omega(jnp.array([1e-3, 8e-3]), values).sum())(jnp.zeros(1))
    assert_allclose(slope, np.log(10) * 1e-10)


def model_of(spectrum, fixed, priors=None):
    return Model([LISA], [InstrumentNoise(), Background("gw", spectrum, Isotropic())], fixed, priors)


@pytest.mark.parametrize("count", [2, 8, 64])
def test_free_form_is_a_natural_spline(count):
    spectrum, values = FreeForm(5e-4, 1e-2, count), np.random.default_rng(0).normal(-11, 1, count)
    expected = 10 ** CubicSpline(np.log(spectrum.knots), values, bc_type="natural")(np.log(FREQS))
    assert_allclose(spectrum.omega(FREQS, values), expected, rtol=1e-6)
    assert_allclose(jax.jit(spectrum.omega)(FREQS, values), expected, rtol=1e-6)


def test_free_form_prior_is_conditioned_on_fixed_knots():
    model = model_of(FreeForm(1e-5, 1e-2, 4), NOISE | {"gw.log_omega_2": -8}, {"gw.log_omega_4": Uniform(-12, -10)})
    correlation = np.exp(-1 / 3)  # a decade away. Given knot 2, those on its two sides are independent
    near, last = stats.norm(-11 + 3 * correlation, 3 * np.sqrt(1 - correlation**2)), stats.uniform(-12, 2)
    theta = model.prior_transform(np.array([0.1, 0.7, 0.4]))
    assert_allclose(theta, [*near.ppf([0.1, 0.7]), last.ppf(0.4)])
    assert_allclose(model.log_prior(theta), near.logpdf(theta[:2]).sum() + last.logpdf(theta[2]))


def test_nuts_likelihood_resolves_a_ragged_table():
    freqs = np.geomspace(5e-4, 1e-2, 80)
    ragged = Tabulated(freqs, 1e-11 * np.random.default_rng(0).lognormal(0, 2, 80))
    series = simulate(model_of(ragged, NOISE | {"gw.log_scale": 0}), 2e6, 0.025, seed=1)
    ladder = Ladder(Likelihood.exact(model_of(ragged, NOISE), segment(series, 1e5, 5e-4, 1e-2)))
    draws = np.linspace(-0.05, 0.05, 5)[:, None]
    assert ladder.check(draws, 0.01) > 0.1
    assert ladder.check(draws, 0.01) <= 0.01


def test_a_table_is_not_fitted_beyond_its_ends():
    model = model_of(Tabulated(KNOTS, omega(KNOTS)), NOISE | {"gw.log_scale": 0})
    with pytest.raises(InputError, match=r"covers 0.0005 to 0.01 Hz, but the band is 0.0004 to"):
        model.covariance(ideal_tiling(Network.of([LISA]), 0, 1e6, 1e5, 4e-4, 1e-2).grid)


def test_a_changed_table_makes_another_run(read):
    text = small_run(
        params__model="noise+tabulated_isgwb", params__fixedvals={"tabulated_isgwb": {"table": "table.txt"}}
    )

    def fingerprint(factor):
        read(rows(KNOTS, factor * omega(KNOTS)))
        return resolve_problem(parse_ini(text)).data.fingerprint()

    assert fingerprint(1) == fingerprint(1) != fingerprint(2)
