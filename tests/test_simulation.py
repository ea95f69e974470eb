"""The simulator and the segments, against closed forms and the direct response."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

from bayesmap.arrays import jax
from bayesmap.data import segment
from bayesmap.inference import Likelihood, NestedSettings, fit, signal_to_noise
from bayesmap.instrument import AET, LISA, MICHELSON, TDI, XYZ, YEAR, point_response
from bayesmap.instrument.tdi import XYZ_TO_AET
from bayesmap.models import Background, InstrumentNoise, Isotropic, Model, PowerLaw
from bayesmap.simulation import simulate
from tests.builders import NOISE, closed_form_noise, likelihood_of, model_of, point, strain_psd, truth

NOISE_ONLY = Model([LISA], [InstrumentNoise()], NOISE)


def source_only(omega, name="gw", detector=LISA):
    values = {f"{name}.alpha": 2 / 3, f"{name}.log_omega0": np.log10(omega)}
    return Model([detector], [Background(name, PowerLaw(25), point())], values)


def direct_covariance(times, freqs, omega):
    """Of X, Y and Z, (time, freq, 3, 3), without harmonics."""
    response = point_response(LISA, times, freqs, 1.1, 2.3)[:, :, 0]
    return closed_form_noise(freqs), strain_psd(freqs, omega)[:, None, None] * response


def test_noise_has_the_closed_form_spectrum_by_scipys_estimate():
    (series,) = simulate(NOISE_ONLY, 1e7, 0.1, seed=1)
    for other, column in ((series.values[0], 0), (series.values[1], 1)):
        freqs, measured = signal.csd(series.values[0], other, 0.1, ("kaiser", 14), nperseg=20_000)
        ratio = measured[40:4000].real / closed_form_noise(freqs[40:4000])[:, 0, column]
        assert_allclose(ratio.reshape(4, -1).mean(axis=1), 1, rtol=0.04, atol=0)


@pytest.mark.parametrize(("fs", "band"), [(0.025, (1e-4, 1e-2)), (0.25, (2e-4, 0.12))])
def test_whitened_segments_are_unit_gaussians(fs, band):
    (series,) = simulate(model_of(point(), truth(4e-7)), 1e6 / fs**0.8, fs, seed=2, start=3e6)
    data = segment(series, 5e4, *band)
    covariance = XYZ_TO_AET @ sum(direct_covariance(data.tiling.times, data.tiling.freqs, 4e-7)) @ XYZ_TO_AET.T
    white = np.linalg.solve(np.linalg.cholesky(covariance), data.spectra[..., None])[..., 0]
    assert stats.kstest(np.abs(white.ravel()) ** 2, "expon").pvalue > 1e-3
    for part in np.split(white, [3, 30, 300], axis=1):
        samples = part.reshape(-1, 3)
        assert np.abs(samples.T @ samples.conj() / len(samples) - np.eye(3)).max() < 4 / np.sqrt(len(samples))


def test_a_point_source_alone_leaves_one_combination_silent():
    (series,) = simulate(source_only(1e-7, detector=LISA.frozen_at(5e6)), 1e6, 0.1, seed=3)
    data = segment(series, 1e5, 5e-3, 2e-2)
    sizes, vectors = np.linalg.eigh(point_response(LISA, 5e6, data.tiling.freqs, 1.1, 2.3, AET)[0, :, 0])
    power = np.mean(np.abs(np.einsum("fck,tfc->tfk", vectors.conj(), data.spectra)) ** 2, axis=0)
    expected = strain_psd(data.tiling.freqs, 1e-7)[:, None] * sizes
    assert_allclose(np.mean(power[:, 1:] / expected[:, 1:], axis=0), 1, rtol=0.04, atol=0)
    assert np.mean(power[:, 0] / expected[:, 2]) < 1e-5


def test_each_component_has_its_own_stream():
    def draw(model, seed=4):
        return simulate(model, 2e5, 0.05, seed)[0].values

    both, noise, source = draw(model_of(point(), truth(1e-7))), draw(NOISE_ONLY), draw(source_only(1e-7))
    assert_allclose(both, noise + source, rtol=0, atol=1e-12 * np.abs(both).max())
    for other in (draw(source_only(1e-7, "another")), draw(source_only(1e-7), seed=5)):
        assert abs(np.corrcoef(np.diff(source[0]), np.diff(other[0]))[0, 1]) < 0.06


def test_a_huge_drift_below_the_band_does_not_leak():
    (series,) = simulate(NOISE_ONLY, 1e6, 0.05, seed=5, tdi=MICHELSON)
    t, size = series.times / 1e6, series.values.std()
    drift = 1e3 * size * np.outer([1, -2, 0.5], 1 + t - 3 * t**2 + np.sin(4 * t))
    clean, drifting = (segment(replace(series, values=series.values + x), 1e5, 2e-4, 1e-2).spectra for x in (0, drift))
    error = np.mean(np.abs(drifting - clean) ** 2, axis=0) / np.mean(np.abs(clean) ** 2, axis=0)
    assert error.max() < 0.01


@pytest.mark.parametrize("duration", [1e5, 2.5e5, 3e5, 1234567])
def test_all_of_the_series_but_its_ends_is_used(duration):
    tiling = segment(simulate(NOISE_ONLY, duration, 0.05, seed=6)[0], 1e5, 5e-4, 1e-2).tiling
    assert_allclose(len(tiling.times) * tiling.span, duration - 4 / 5e-4, rtol=1e-3, atol=0)
    assert_allclose(tiling.freqs[[0, -1]], [5e-4, 1e-2], rtol=1e-12, atol=0)


def test_every_choice_of_channels_gives_the_same_posterior():
    kinds = (XYZ, AET, MICHELSON, TDI(2, units="doppler"))
    likelihoods = [likelihood_of(point(), point(), 4e-8, seed=7, duration=2e6, tdi=tdi) for tdi in kinds]
    first, *others = (fit(exact, 0, NestedSettings(nlive=200)) for exact in likelihoods[:3])
    for other in others:
        shift = (other.samples.mean(axis=0) - first.samples.mean(axis=0)) / first.samples.std(axis=0)
        assert np.abs(shift).max() < 0.25
        assert_allclose(other.samples.std(axis=0), first.samples.std(axis=0), rtol=0.15, atol=0)
    values = np.array([exact(first.samples[:50]) for exact in likelihoods])
    assert (values - values[0]).std(axis=1).max() < 0.2


def test_scatter_of_best_fits_is_the_quoted_width_and_near_the_fisher_bound():
    duration, band, omega, runs = 1.05e6, (4e-4, 1e-2), 4e-8, 400
    injection, model = model_of(point(), truth(omega)), model_of(point())
    true = np.array(list(truth(omega).values()))

    @jax.jit
    def newton_step(function, theta):
        covariance = -jax.numpy.linalg.inv(jax.hessian(function)(theta))
        return theta + covariance @ jax.grad(function)(theta), jax.numpy.sqrt(covariance.diagonal())

    pulls, widths, function = [], [], None
    for seed in range(runs):
        exact = Likelihood.exact(model, segment(simulate(injection, duration, 0.025, seed)[0], 1e5, *band))
        function = replace(function or exact.function, power=exact.power)
        best, width = newton_step(function, newton_step(function, true)[0])
        pulls.append((best - true) / width)
        widths.append(width)
    assert np.abs(np.mean(pulls, axis=0)).max() < 3.5 / np.sqrt(runs)
    assert np.abs(np.std(pulls, axis=0) - 1).max() < 3.5 / np.sqrt(2 * runs)

    # For the last of these simulations, the sampler quotes that same width.
    quoted = fit(exact, 0, NestedSettings(nlive=500)).samples.std(axis=0)
    assert_allclose(quoted, width, rtol=0.06, atol=0)

    # The bound for the whole series, from closed forms and the direct response.
    times, freqs = (np.arange(10) + 0.5) * duration / 10, np.linspace(*band, 2001)
    noise, source = direct_covariance(times, freqs, omega)
    slopes = [
        closed_form_noise(freqs, n_a=0),
        closed_form_noise(freqs, n_p=0),
        np.log10(freqs / 25)[:, None, None] * source,
        source,
    ]
    relative = np.array(
        [np.linalg.solve(noise + source, np.log(10) * np.broadcast_to(s, source.shape)) for s in slopes]
    )
    fisher = np.einsum("atfij,btfji->ab", relative, relative).real / (10 * 2001) * duration * (band[1] - band[0])
    assert_allclose(np.mean(widths, axis=0), np.sqrt(np.linalg.inv(fisher).diagonal()), rtol=0.1, atol=0)


def test_signal_to_noise_is_the_sum_over_all_bins():
    tiling = segment(simulate(NOISE_ONLY, YEAR / 4, 0.025, seed=0)[0], 1e5, 2e-4, 1e-2).tiling
    ratio = np.linalg.solve(*direct_covariance(tiling.times, tiling.freqs, 8e-9))
    expected = np.sqrt(tiling.weight * np.einsum("tfij,tfji", ratio, ratio).real)
    assert_allclose(signal_to_noise(model_of(point(), truth(8e-9)), np.empty(0), tiling), expected, rtol=1e-3, atol=0)
    assert signal_to_noise(model_of(Isotropic(), truth(8e-9)), np.empty(0), tiling) != pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(("tdi", "seglen"), [(TDI(2, units="doppler"), 1e5), (MICHELSON, 1e4)])
def test_no_bias_up_to_nyquist_across_nulls_or_from_the_first_bin(tdi, seglen):
    (series,) = simulate(NOISE_ONLY, 4e6, 0.25, seed=8, tdi=tdi)
    data = segment(series, seglen, 1e-4, 0.125)
    ratio = (
        np.abs(data.spectra) ** 2 / np.einsum("fcc->fc", LISA.noise_covariance(data.tiling.freqs, tdi.as_aet())).real
    )
    for part in np.split(ratio, [1, 3, 30, ratio.shape[1] // 2, ratio.shape[1] * 9 // 10], axis=1):
        assert np.abs(part.mean(axis=(0, 1)) - 1).max() < 4 / np.sqrt(part[..., 0].size)
