"""The goodness of fit, the causes of poor fits, and the verdicts on backgrounds."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize

from bayesmap.data import TimeSeries, ideal_tiling, segment
from bayesmap.data.balancing import recombined
from bayesmap.data.segments import Segments
from bayesmap.inference import Likelihood
from bayesmap.inference.detection import Detection
from bayesmap.inference.glitches import glitches
from bayesmap.inference.goodness import POOR_FIT, Residuals
from bayesmap.inference.refit import Variants
from bayesmap.instrument import AET, LISA, TDI, XYZ, YEAR, Network
from bayesmap.models import Background, InstrumentNoise, Isotropic, Model, PowerLaw, SqrtHarmonicSky
from bayesmap.pipeline.verdict import DETECTED, NOT_DETECTED, NOT_TRUSTWORTHY, causes, judged
from bayesmap.simulation import simulate
from tests.builders import NOISE, model_of, point, truth
from tests.instrument_noise import instrument_noise
from tests.outside import coloured, write_ldc
from tests.quick_fit import checked

ISOTROPIC, SPH, FS = Isotropic(), SqrtHarmonicSky(2), 0.025
DOPPLER, DOPPLER_2 = TDI(1, units="doppler"), TDI(2, units="doppler")


def data_of(sky=ISOTROPIC, omega=1e-20, duration=2e6, tdi=XYZ):
    return simulate(model_of(sky, truth(omega)), duration, FS, 1, tdi=tdi)[0]


def fitted(series, sky=ISOTROPIC, omega=1e-9, **band):
    model = model_of(sky, detector=series.detector)
    start = truth(omega).values()
    return model, checked(model, series, [*start, *(sky.values_of(point().root(2)) if sky is SPH else [])], **band)


def diagnosis(series, *arguments, **more):
    """The first cause of a fit that must be poor, and the advice."""
    model, checks = fitted(series, *arguments, **more)
    assert checks.p_value < POOR_FIT and not checks.detections
    return causes(checks, model, {"datatype": series.tdi.units})[0]


def verdict(series, *arguments, **more):
    """That on the background of a fit that must be good."""
    _, checks = fitted(series, *arguments, **more)
    assert checks.p_value > 10 * POOR_FIT
    return judged(checks.detections["gw"], trust_noise=True)[0]


def red_fit(series, band, fixed=None):
    """The checks of a good fit with a falling power law, which the prior at 25 Hz does not reach."""
    model = Model([LISA], [InstrumentNoise(), Background("gw", PowerLaw(), ISOTROPIC)], fixed)
    checks = checked(model, series, [*(v for name, v in NOISE.items() if name in model.names), -2, -11], band)
    assert checks.p_value > POOR_FIT
    return checks


def assert_mimics_a_background(series, band):
    """Noise that a power law fits well must be a detection only for those who trust the noise model."""
    checks = red_fit(series, band)
    assert [judged(checks.detections["gw"], trust)[0] for trust in (True, False)] == [DETECTED, NOT_TRUSTWORTHY]


def with_glitch(series, time, size):
    values, at = series.values.copy(), round(time * FS)
    values[0, at - 1 : at + 2] += size * np.diff(values[0], 3).std() * np.array([1, -2, 1])
    return replace(series, values=values)


def test_the_p_values_of_gaussian_data_are_uniform():
    tiling, rng = ideal_tiling(Network.of([LISA]), 0, 4e5, 2e4, 1e-3, 6e-3), np.random.default_rng(0)
    model, root = Model([LISA], [InstrumentNoise()], NOISE), np.sqrt(tiling.network.noise_spectra(tiling.freqs) / 2)
    chances, peaks = [], []
    for _ in range(200):
        data = Segments(tiling, root * rng.standard_normal((len(tiling.times), *root.shape, 2)).view(complex)[..., 0])
        scales = Residuals(Likelihood.exact(model, data), np.empty(0)).scales().values()
        chances.append([stats.chi2.sf(scale.chi_squared, scale.degrees_of_freedom) for scale in scales])
        peaks.append([*(scale.p_value for scale in scales), glitches(data)[0].p_value])
    assert min(stats.kstest(column, "uniform").pvalue for column in np.transpose(chances)) > 1e-3
    assert np.sum(np.array(peaks) < 0.05, axis=0).max() <= stats.binom.isf(1e-3, 200, 0.05)


def test_the_likelihood_ratio_is_that_of_exact_fits():
    data, best = segment(data_of(omega=2e-9, duration=1e6), 1e5, 3e-4, 1e-2), []
    for model in (model_of(ISOTROPIC), Model([LISA], [InstrumentNoise()])):
        exact, start = Likelihood.exact(model, data), [truth(2e-9)[name] for name in model.names]
        best.append(minimize(lambda theta, exact=exact: -exact.function(theta), start, method="Nelder-Mead", tol=1e-3))
    variants = Variants.of(Likelihood.exact(model_of(ISOTROPIC), data), best[0].x)
    terms = variants.terms()
    assert_allclose(variants.maximum(terms) - variants.maximum(terms[:2]), best[1].fun - best[0].fun, atol=0.1)
    assert best[1].fun - best[0].fun > 20


@pytest.mark.parametrize(
    ("injected", "sky", "omega", "trusting", "doubting"),
    [
        (ISOTROPIC, ISOTROPIC, 1e-20, NOT_DETECTED, NOT_DETECTED),
        (ISOTROPIC, ISOTROPIC, 2e-9, DETECTED, NOT_TRUSTWORTHY),
        (ISOTROPIC, ISOTROPIC, 1e-3, DETECTED, DETECTED),
        (point(), point(), 2e-9, DETECTED, DETECTED),  # no noise can mimic its cross-spectra
        (point(), point(), 1e-4, DETECTED, DETECTED),
        (point().cut(2), SPH, 1e-6, DETECTED, DETECTED),
    ],
)
def test_good_fits_are_not_flagged(injected, sky, omega, trusting, doubting):
    _, checks = fitted(data_of(injected, omega, 4e6), sky, max(omega, 1e-10))
    assert checks.p_value > 10 * POOR_FIT
    assert [judged(checks.detections["gw"], trust)[0] for trust in (True, False)] == [trusting, doubting]


@pytest.mark.parametrize(
    ("true", "assumed", "cause", "remedy"),
    [
        (DOPPLER, XYZ, "units", "datatype = doppler with tdi_gen = 1"),
        (XYZ, DOPPLER, "units", "datatype = strain with tdi_gen = 1"),
        (DOPPLER_2, DOPPLER, "generation", "datatype = doppler with tdi_gen = 2"),
        (DOPPLER, DOPPLER_2, "generation", "datatype = doppler with tdi_gen = 1"),
        (TDI(2), DOPPLER, "units", "datatype = strain with tdi_gen = 2"),  # at low frequencies only a factor of 4
        (TDI(0), XYZ, "generation", "tdi_lev = michelson"),
    ],
)
def test_other_units_and_generations_are_named(true, assumed, cause, remedy):
    name, advice = diagnosis(replace(data_of(omega=4e-8, tdi=true), tdi=assumed))
    assert name == cause and remedy in advice.partition("or else")[0]


def test_data_in_hertz_are_named():
    series = data_of(tdi=DOPPLER)
    name, advice = diagnosis(replace(series, values=2.816e14 * series.values))
    assert name == "units" and "not Hz" in advice


def test_a_wrong_noise_model_is_no_detection():
    series, rng = recombined(data_of(), AET), np.random.default_rng(0)

    def with_more(share):
        """More noise in A and E, by this function of frequency."""
        more = [
            coloured(lambda f: share(f) * LISA.noise_covariance(f, series.tdi)[:, 0, 0].real, 50_000, FS, rng)
            for _ in "AE"
        ]
        return replace(series, values=series.values + np.pad(more, [(0, 1), (0, 0)]))

    assert diagnosis(with_more(lambda f: np.exp(-(np.log(f / 2e-3) ** 2) / 0.1)))[0] == "noise"
    assert_mimics_a_background(with_more(lambda f: (3e-4 / np.maximum(f, 1e-4)) ** 1.5), (3e-4, 1e-2))
    held = red_fit(series, (8e-4, 3e-3), {"noise.log_Na": NOISE["noise.log_Na"] - 0.3})
    assert "once the noise levels are free" in judged(held.detections["gw"], trust_noise=True)[1]
    model, checks = fitted(replace(series, values=series.values * [[1.1], [1], [1]]))
    assert checks.p_value < POOR_FIT and "differs between the links" in causes(checks, model, {})[-1][1]


def test_a_line_is_found():
    series = data_of()
    line = 0.02 * np.diff(series.values[0]).std() * np.sin(2 * np.pi * 4e-3 * series.times)
    name, advice = diagnosis(replace(series, values=series.values + line * [[1], [0], [0]]))
    assert name == "lines" and re.search(r"at (4|3\.99\d|4\.00\d) mHz", advice)


def test_wrong_orbits_and_skies_are_named():
    series = data_of(template := point().cut(2), 4e-8, YEAR / 4)
    for wrong in (replace(series, start=1e6), replace(series, detector=LISA.frozen_at(0))):
        name, advice = diagnosis(wrong, template, 4e-8)
        assert name == "orbit" and "tstart" in advice and "lisa_config" in advice
    assert diagnosis(series, omega=4e-8)[0] == "sky"
    name, advice = diagnosis(data_of(point(), 1e-8, YEAR / 4), SPH, 1e-8)
    assert name == "lmax" and "sharper than lmax = 2 and its prior allow. Raise lmax" in advice


@pytest.mark.parametrize("size", [0.5, 30, 1e5])
def test_a_glitch_is_named_and_its_remedy_works(size):
    series = with_glitch(data_of(), 8.2e5, size)
    name, advice = diagnosis(series)
    time, start, end = map(float, re.search(r"a glitch at t = (\S+) s.* NaN from (\S+) to (\S+) s", advice).groups())
    assert name == "glitch" and abs(time - 8.2e5) < (100 if size < 100 else 3000) and end - start < 3e4
    series.values[:, (series.times >= start) & (series.times <= end)] = np.nan
    assert verdict(replace(series)) == NOT_DETECTED


def test_a_background_that_another_can_replace_is_not_detected():
    assert judged(Detection(likelihood_ratio=80, with_loose_noise=30, posterior=1.1), True)[0] == NOT_DETECTED


def test_the_noise_of_lisainstrument_is_no_background():
    def series(**changes):
        times, channels = instrument_noise(8e5, 20, seed=0, **changes)
        return TimeSeries(LISA, DOPPLER_2, channels, 1 / 20, times[0])

    assert verdict(series(), band=(3e-4, 3e-3)) == NOT_DETECTED
    assert_mimics_a_background(series(testmass_fknees=8e-4), (3e-4, 3e-3))


def test_a_poor_fit_exits_with_0_and_post_repeats_its_verdict(ini, cli):
    series = with_glitch(data_of(duration=1e6, tdi=DOPPLER), 4.3e5, 20)
    write_ldc("glitch.h5", series.times, series.values)
    reading = {"params__load_data": 1, "params__datafile": "glitch.h5", "params__fs": None, "inj__doInj": 0}
    status, output, _ = cli("run", ini(**reading, run_params__figures=0))
    assert status == 0 and "There is a glitch at t = 4" in output and "powerlaw_isgwb: not trustworthy" in output
    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["fit"]["verdict"], summary["fit"]["cause"]) == ("poor", "glitch")
    assert abs(summary["fit"]["glitches"][0]["time"] - 4.3e5) < 100

    Path("glitch.h5").unlink()
    assert cli("post", "out")[1] == output and Path("out/residuals.png").exists()
    assert json.loads(Path("out/summary.json").read_text())["fit"] == summary["fit"]
