"""Unequal, changing arms: against lisaorbits and pytdi, and the fast path against the direct response."""

from dataclasses import replace

import numpy as np
import pytest
from lisaorbits import KeplerianOrbits
from numpy.testing import assert_allclose
from scipy import stats

from bayesmap.data import plan_tiling, segment
from bayesmap.inference import Likelihood
from bayesmap.instrument import LISA, LISA_KEPLERIAN, TDI, YEAR, Keplerian, Network, Tabulated, point_response
from bayesmap.instrument.hermitian import unpack, whiten
from bayesmap.models import Background, Model, PowerLaw
from bayesmap.models.noise import NoiseByLink
from bayesmap.simulation import Gaps, simulate
from tests.builders import point, strain_psd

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
