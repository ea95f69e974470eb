"""Spectra from a table, and free-form ones."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmap.arrays import jax, jnp
from bayesmap.config.ini import parse_ini
from bayesmap.config.populations import tabulated_spectrum
from bayesmap.errors import InputError
from bayesmap.io.skymaps import read_sky
from bayesmap.models.names import Values
from bayesmap.models.tabulated import FreeForm, Tabulated
from tests.builders import strain_psd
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


def test_free_form_joins_its_knots_by_power_laws():
    spectrum, values = FreeForm(1e-4, 1e-2, 3), np.array([-12.0, -8, -10])
    freqs, expected = np.array([1e-4, 10**-3.5, 1e-3, 10**-2.5, 1e-2]), [1e-12, 1e-10, 1e-8, 1e-9, 1e-10]
    assert_allclose(spectrum.omega(freqs, values), expected)
    assert_allclose(jax.jit(spectrum.omega)(freqs, values), expected)
