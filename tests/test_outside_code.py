"""Only data that other code made can prove our signs and our factors of 2."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmap.instrument import LISA, LISA_KEPLERIAN, TDI, point_response
from bayesmap.pipeline.stored import open_run, skies_of
from bayesmap.sphere.frames import separation, unit_vector
from tests import outside
from tests.layouts import write_mojito

THETA, PHI, OMEGA = 1.1, 2.3, 4e-8


@pytest.fixture(scope="module")
def orbits(tmp_path_factory):
    return outside.write_orbits(tmp_path_factory.mktemp("orbits") / "orbits.h5")


@pytest.fixture(scope="module")
def keplerian(tmp_path_factory):
    return outside.write_keplerian_orbits(tmp_path_factory.mktemp("orbits") / "keplerian.h5")


@pytest.mark.parametrize("generation", [1, 2])
@pytest.mark.parametrize(
    ("time", "theta", "phi", "detector"), [(5e6, THETA, PHI, LISA), (2.1e7, 2.6, 5.0, LISA_KEPLERIAN)]
)
@pytest.mark.parametrize("freq", [1e-3, 1e-2, 4e-2])
def test_response_matches_lisagwresponse_and_pytdi(orbits, keplerian, freq, time, theta, phi, detector, generation):
    orbits = keplerian if detector.orbit.flexes else orbits
    strain_times = time + np.arange(-2000.0, 2000)
    times, wave = strain_times[1000:-1000], np.cos(2 * np.pi * freq * strain_times)
    patterns = []
    for plus, cross in ((wave, 0 * wave), (0 * wave, wave)):
        links = outside.link_responses(orbits, times, strain_times, plus, cross, theta, phi)
        channels = outside.xyz(links, 1, generation, delays=outside.light_times(orbits, times))
        patterns.append(2 * np.mean((channels * np.exp(-2j * np.pi * freq * times))[:, 500:1500], axis=1))
    theirs = 0.5 * sum(np.outer(pattern, pattern.conj()) for pattern in patterns)
    ours = point_response(detector, time, freq, theta, phi, TDI(generation, units="doppler"))[0, 0, 0]
    # Their light travel times include the orbital velocity, which is 1e-4 of c.
    assert_allclose(ours, theirs, rtol=0, atol=1e-3 * np.abs(theirs).max())
    assert_allclose(ours.imag, theirs.imag, rtol=0, atol=2e-2 * np.abs(theirs.imag).max())


@pytest.fixture(scope="module", params=[0.0, 1.234e7], ids=["from zero", "late start"])
def datafile(request, orbits, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "ldc.h5"
    outside.write_ldc(path, *outside.point_source_data(orbits, request.param, 8e6, THETA, PHI, OMEGA, seed=1))
    return path


def fit_file(ini, cli, datafile, **changes):
    no_simulation = dict.fromkeys(["params__duration", "params__fs", "inj__injection", "inj__truevals", "inj__doInj"])
    reading = {"params__load_data": 1, "params__datafile": datafile, "params__fref": 25, "params__fmin": 2e-4}
    status, _, error = cli("run", ini(**no_simulation, **reading, **changes))
    assert status == 0, error
    return json.loads(Path("out/summary.json").read_text())


def test_hotpixel_recovers_all_four_parameters(ini, cli, datafile):
    place = {"powerlaw_hotpixel": {"theta": THETA, "phi": PHI}}
    summary = fit_file(
        ini, cli, datafile, params__model="noise+powerlaw_hotpixel", params__fixedvals=place, run_params__figures=0
    )
    truths = [np.log10(9e-42), np.log10(3.6e-49), 2 / 3, np.log10(OMEGA)]
    widths = [0.002, 0.01, 0.02, 0.06]  # so that no wide posterior passes
    for found, truth, width in zip(summary["parameters"].values(), truths, widths, strict=True):
        assert abs(found["mean"] - truth) < 3 * found["std"] < 3 * width
    assert summary["diagnostics"]["warnings"] == []


def test_harmonic_sky_peaks_at_the_source(ini, cli, datafile):
    quick = {"run_params__sampler": "nuts", "run_params__ess": 100, "run_params__figures": 0}
    summary = fit_file(ini, cli, datafile, params__model="noise+powerlaw_sph", params__lmax=8, **quick)
    sky = summary["skies"]["powerlaw_sph"]
    assert np.degrees(separation(unit_vector(**sky["peak"]), unit_vector(THETA, PHI))) < 5
    assert sky["antipode_probability"] < 0.05


def test_flexing_arms_second_generation_and_gaps_give_noise_spectrum_and_position(ini, cli, keplerian):
    """In Mojito's layout, whose orbit drives the fit. `tests.study_outside` does the same for a year."""
    times, channels = outside.point_source_data(keplerian, 1.2e7, 4e6, THETA, PHI, OMEGA, seed=1, flexing=True)
    flags = np.isnan(outside.with_gaps(times, channels, seed=1)[0])
    with h5py.File(keplerian) as file:
        orbit = file.attrs["t0"], file.attrs["dt"], file["tcb/x"][:]
    path = write_mojito("l1.h5", times[0], times[1] - times[0], channels + 1e-15 * flags, flags, orbit)
    quick = {"run_params__sampler": "nuts", "run_params__ess": 100, "run_params__figures": 0}
    summary = fit_file(ini, cli, path, params__model="noise+powerlaw_pointsource", **quick)
    truths = [np.log10(9e-42), np.log10(3.6e-49), 2 / 3, np.log10(OMEGA), THETA, PHI]
    for found, truth, width in zip(
        summary["parameters"].values(), truths, [0.003, 0.02, 0.03, 0.1, 0.03, 0.03], strict=True
    ):
        assert abs(found["mean"] - truth) < 3 * found["std"] < 3 * width
    assert summary["fit"]["verdict"] == "good" and "gaps (3)" in Path("out/run.log").read_text()
    Path(path).unlink()
    assert open_run("out")[1].params.orbits == path and skies_of(*open_run("out"))[0].detectors[0].orbit.flexes
