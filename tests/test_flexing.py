"""Unequal, changing arms, noise by link, and gaps. `test_outside_code` holds them against outside data."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lisaorbits import KeplerianOrbits
from numpy.testing import assert_allclose
from scipy import stats

from bayesmap.arrays import jax
from bayesmap.config.ini import read_ini
from bayesmap.data import plan_tiling, segment
from bayesmap.errors import InputError
from bayesmap.inference import Likelihood
from bayesmap.inference.compression import compression_error, rough_likelihood
from bayesmap.instrument import LISA, LISA_KEPLERIAN, TDI, YEAR, Keplerian, Network, Tabulated, point_response
from bayesmap.instrument.hermitian import unpack, whiten
from bayesmap.io.series import read_series
from bayesmap.models import Background, Model, PowerLaw
from bayesmap.models.noise import NoiseByLink
from bayesmap.pipeline.inputs import resolve_problem
from bayesmap.simulation import Gaps, simulate
from tests.builders import model_of, point, strain_psd, truth
from tests.layouts import write_mojito

TDI2 = TDI(2, units="doppler")
LEVELS = np.array([[9e-42], [3.6e-49]]) * [[1, 2, 0.5, 1.5, 0.7, 3], [2, 0.4, 1, 3, 1, 0.6]]


def uneven(detector, omega):
    """Noise that differs by link, and a point source."""
    components = [noise := NoiseByLink(), Background("gw", PowerLaw(25), point())]
    names = [f"linknoise.{parameter.name}" for parameter in noise.parameters] + ["gw.alpha", "gw.log_omega0"]
    return Model(
        [detector], components, dict(zip(names, [*np.log10(LEVELS).ravel(), 2 / 3, np.log10(omega)], strict=True))
    )


def test_keplerian_orbits_are_those_of_lisaorbits():
    times = np.linspace(-1e7, 4 * YEAR, 50)
    theirs = KeplerianOrbits(L=3e9, lambda1=0.4, m_init1=0.3, t_init=0).compute_position(times)
    assert_allclose(Keplerian(3e9, 0.7, 0.4).positions(times), theirs, rtol=0, atol=100)


@pytest.mark.parametrize(("tdi", "fmax", "tabulated"), [(TDI2, 0.1, False), (TDI(), 1e-2, True), (TDI(0), 1e-2, False)])
def test_the_model_is_the_direct_covariance_averaged_over_each_segment(tdi, fmax, tabulated):
    knots = np.arange(-1e5, 1.3 * YEAR, 1e5)
    orbit = Tabulated(knots, LISA_KEPLERIAN.orbit.positions(knots)) if tabulated else LISA_KEPLERIAN.orbit
    stretches = np.arange(0, 1.2 * YEAR, 1e6)[:, None] + [0, 4e5] + np.outer(np.arange(38), [0, 1e4])
    network = Network.of([detector := replace(LISA, orbit=orbit)], tdi)
    tiling = plan_tiling(network, 0, 1.2 * YEAR, 0.25, 1e5, 1e-3, fmax, [stretches])
    grid = replace(tiling.grid, freqs=np.append(1e-4, tiling.freqs[:: len(tiling.freqs) // 80]))
    (channels,), (offsets, shares), rows = network.tdis, np.polynomial.legendre.leggauss(6), [0, 77, -1]
    direct = 0
    for offset, share in zip(offsets / 2, shares / 2, strict=True):
        times = (tiling.times + offset * tiling.spans)[rows]
        signal = point_response(LISA_KEPLERIAN, times, grid.freqs, 1.1, 2.3, channels)[:, :, 0]
        noise = LISA.noise_templates(grid.freqs, channels, LISA_KEPLERIAN.arms(times), LEVELS).sum(axis=0)
        direct += share * (noise + strain_psd(grid.freqs, 1e-6)[:, None, None] * signal)
    fast = unpack(uneven(detector, 1e-6).covariance(grid)(np.empty(0))[:, :, rows])
    assert np.abs(np.linalg.eigvals(np.linalg.solve(direct, fast)) - 1).max() < 1e-4


@pytest.mark.parametrize("detector", [LISA, LISA_KEPLERIAN])
def test_simulated_data_with_gaps_have_the_models_covariance(detector):
    model, gaps = uneven(detector, 1e-7), Gaps(7 * 3600, (1e5, 5e5))
    (series,) = simulate(model, YEAR / 2, 0.025, 1, 1e7, TDI2, gaps)
    exact = Likelihood.exact(model, data := segment(series, 1e5, 3e-4, 1e-2))
    # Only the filter's four periods of fmin are lost at each gap.
    clean = np.sum(np.diff(series.runs)) / series.fs
    assert data.tiling.spans.sum() > clean - 1.05 * len(series.runs) * 4 / 3e-4
    white, _ = whiten(model.covariance(exact.grid)(np.empty(0)), exact.power)
    bands = [0, 10, 30, 100, 300]
    counts = np.add.reduceat(exact.weights.sum(axis=0), bands)
    residuals = unpack(np.add.reduceat(white.sum(axis=2), bands, -1) / counts) - np.eye(3)
    assert stats.chi2(45).sf(np.sum(counts[:, None, None] * np.abs(residuals) ** 2)) > 1e-3


def test_segments_that_are_their_own_nodes_keep_their_spans():
    (series,) = simulate(model_of(point(), truth(1e-6)), 8e6, 0.025, 1, gaps=Gaps(3e4, (3e5, 1.5e6)))
    exact = Likelihood.exact(model_of(point()), segment(series, 1e6, 1e-3, 1.2e-3))
    draws = np.array([*truth(1e-6).values()]) + 0.02 * np.random.default_rng(0).standard_normal((5, 4))
    values = np.array([exact.function(theta) for theta in draws])
    assert compression_error(rough_likelihood(exact, draws[0], 6), draws, values) < 1e-3


@given(st.lists(st.integers(1, 3000), min_size=2, max_size=40), st.sampled_from([1e4, 1e5]))
def test_segments_never_touch_a_gap_or_each_other_and_leave_little_unused(sizes, seglen):
    edges = 100.0 * np.cumsum([0, 3000, *sizes])
    stretches, fs, fmin = np.column_stack([edges[:-1:2], edges[1::2] - 50]), 0.02, 1e-3
    tiling = plan_tiling(Network.of([LISA]), 0, edges[-1], fs, seglen, fmin, 5e-3, [stretches])
    firsts, lasts = (tiling.times + sign * (tiling.spans - 1 / fs) / 2 for sign in (-1, 1))
    own = stretches[np.searchsorted(stretches[:, 0], tiling.times) - 1]
    assert np.all(firsts - tiling.margin >= own[:, 0]) and np.all(lasts + tiling.margin <= own[:, 1])
    assert np.all(firsts[1:] > lasts[:-1]) and tiling.weights.max() <= 1
    usable = np.diff(stretches)[:, 0] + 1 / fs - 2 * tiling.margin
    assert tiling.spans.sum() >= usable[usable >= 2 / fmin].sum() - len(tiling.times) / fs


def test_the_prior_on_the_links_has_the_density_of_its_map():
    model, z = Model([LISA], [NoiseByLink()], {"linknoise.log_Na_12": -48}), np.linspace(-2, 1.5, 11)
    volume = np.linalg.slogdet(jax.jit(jax.jacfwd(model.from_normal))(z))[1]
    assert_allclose(
        model.log_prior(model.prior_transform(stats.norm.cdf(z))), stats.norm.logpdf(z).sum() - volume, rtol=1e-9
    )


def test_a_simulated_file_brings_its_orbit_and_its_gaps(ini, cli):
    making = {"params__lisa_config": "keplerian", "inj__gaps": {"length": 7 * 3600, "every": 3e5}}
    simulated = resolve_problem(read_ini(ini(**making)))
    assert cli("simulate", "run.ini")[0] == 0
    read = resolve_problem(read_ini(ini(params__load_data=1, params__datafile="out/data.h5")))
    assert read.model.detectors == (LISA_KEPLERIAN,) and len(read.data.loaded[0].runs) == 4
    assert_allclose(read.segments().spectra, simulated.segments().spectra, rtol=1e-9, atol=0)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"params__tstart": 2.5e6}, "the orbit is known from t = 0 to"),
        ({"params__detectors": "taiji"}, "not within 5% of those of taiji"),
        ({"params__detectors": "lisa+taiji"}, "only a lone detector can have unequal arms"),
        ({"params__detectors": "tianqin"}, "tianqin does not"),
        ({"params__lisa_config": "keplerian"}, "Remove one of the two"),
        ({"inj__gaps": {"length": 7, "every": (10, 5)}}, "whose least comes first"),
        ({"inj__gaps": {"length": 7, "evry": 10}}, "Did you mean 'every'"),
        ({"inj__gaps": {"length": 7, "every": 10}}, "All times are in seconds"),
        ({"inj__gaps": {"length": 7, "every": 1000}}, "Raise fmin"),
    ],
)
def test_an_orbit_or_gaps_that_cannot_serve_are_refused(ini, cli, changes, words):
    write_mojito("orbit.h5", 0, 1, np.eye(3), orbit=(0, 1e5, LISA_KEPLERIAN.orbit.positions(1e5 * np.arange(30))))
    status, _, error = cli("check", ini(params__orbits="orbit.h5", **changes))
    assert status == 2 and words in error


def test_a_simulation_keeps_the_orbit_of_a_file(ini, cli):
    write_mojito("orbit.h5", 0, 1, np.eye(3), orbit=(0, 1e5, LISA_KEPLERIAN.orbit.positions(1e5 * np.arange(30))))
    made = resolve_problem(read_ini(ini(params__orbits="orbit.h5")))
    assert cli("simulate", "run.ini")[0] == 0
    Path("orbit.h5").rename("moved.h5")
    reusing = {"inj__loadInj": 1, "inj__injdir": "out", "run_params__out_dir": "again"}
    for changes in (
        {"params__load_data": 1, "params__datafile": "out/data.h5"},
        reusing | {"params__orbits": "moved.h5"},
    ):
        assert resolve_problem(read_ini(ini(**changes))).model.detectors == made.model.detectors
    assert read_series("out/data.h5").detector == made.model.detectors[0]
    with pytest.raises(InputError, match="another orbit"):
        Likelihood.exact(made.model, segment(read_series("out/data.h5", detector=LISA), 1e5, 1e-3, 1e-2))


@pytest.mark.parametrize(("every", "least"), [(1.2e5, 0.9), ((10 * 86400, 15 * 86400), 0.85)])
def test_a_network_keeps_its_data_between_gaps(ini, every, least):
    gaps = {"inj__gaps": {"length": 100, "every": every}, "params__duration": 1e7, "params__fmin": 1e-3}
    tiling = resolve_problem(read_ini(ini(params__detectors="lisa+taiji", **gaps))).tiling
    assert tiling.on.all(axis=1) @ tiling.spans > least * 1e7 and not np.ptp(tiling.spans)
