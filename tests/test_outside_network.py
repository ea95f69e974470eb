"""Three constellations that other code simulated prove the baselines' signs, the spin and the light travel time."""

import json
from pathlib import Path

import numpy as np
import pytest

from bayesmap.data import segment
from bayesmap.instrument import LISA, TAIJI, TIANQIN, Harmonics
from bayesmap.io.series import read_series
from bayesmap.mapmaking import make_maps
from bayesmap.sphere.frames import separation, unit_vector
from tests import outside

START, DURATION, OMEGA = 6e6, 1.5e6, 2e-6
THETA, PHI = 1.35, 3.3  # near the line from LISA to Taiji, along which a one-hour segment loses 9%
AT_ONE_MILLIHERTZ = OMEGA * (1e-3 / 25) ** (2 / 3)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("network"), {}
    for name, arm, orbits in (
        ("lisa", 2.5e9, outside.write_orbits(folder / "1.h5")),
        ("taiji", 3e9, outside.write_taiji_orbits(folder / "2.h5")),
        ("tianqin", 3**0.5 * 1e8, outside.write_tianqin_orbits(folder / "3.h5", START, DURATION)),
    ):
        times, channels = outside.point_source_data(orbits, START, DURATION, THETA, PHI, OMEGA, 1, 0.1, arm)
        late = 1234 * (name == "taiji")
        outside.write_ldc(path := folder / f"{name}.h5", times[late:], channels[:, late:])
        files[name] = str(path)
    return files


def assert_found(direction, omega, error):
    assert np.degrees(separation(direction, unit_vector(THETA, PHI))) < 1
    assert abs(omega - AT_ONE_MILLIHERTZ) < 3 * error < 0.035 * AT_ONE_MILLIHERTZ


@pytest.mark.parametrize("detectors", [(LISA, TAIJI), (TIANQIN, LISA)], ids=["lisa+taiji", "tianqin+lisa"])
def test_one_hour_segments_map_a_source_at_its_place_and_amplitude(files, detectors):
    data = segment([read_series(files[each.name], detector=each) for each in detectors], 3600, 1e-3, 0.015)
    assert_found(*make_maps(data, Harmonics(0), 2 / 3).radiometer.peak[:3])
    without_light_travel_time = make_maps(data, Harmonics(0), 2 / 3, instantaneous=True).radiometer.peak
    assert AT_ONE_MILLIHERTZ - without_light_travel_time.omega > 4 * without_light_travel_time.sigma


def test_the_command_does_so_too(ini, cli, files):
    no_simulation = ["params__duration", "params__fs", "params__model", "inj__injection", "inj__truevals", "inj__doInj"]
    reading = {
        "params__detectors": "+".join(files),
        "params__load_data": 1,
        "params__datafile": ", ".join(files.values()),
    }
    band = {"params__seglen": 3600, "params__fmin": 1e-3, "params__fmax": 0.015, "run_params__figures": 0}
    status, output, error = cli("map", ini(**dict.fromkeys(no_simulation), **reading, **band, map__lmax=2))
    assert status == 0 and "joined 14 at a time" in error and "structure beyond the basis" in output
    radiometer = json.loads(Path("out/summary.json").read_text())["radiometer"]
    assert_found(unit_vector(**radiometer["peak"]), *radiometer["omega"].values())
