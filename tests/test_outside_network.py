"""Three constellations that other code simulated prove the baselines' signs, the spin and the light travel time."""

import json
from pathlib import Path

import numpy as np
import pytest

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


@pytest.mark.parametrize("detectors", ["lisa+taiji", "tianqin+lisa"])
def test_a_source_is_mapped_at_its_place_and_amplitude(ini, cli, files, detectors):
    no_simulation = dict.fromkeys(
        ["params__duration", "params__fs", "params__model", "inj__injection", "inj__truevals", "inj__doInj"]
    )
    reading = {"params__load_data": 1, "params__datafile": ", ".join(files[name] for name in detectors.split("+"))}
    band = {"params__seglen": 3600, "params__fmin": 1e-3, "params__fmax": 0.015, "run_params__figures": 0}
    status, output, error = cli(
        "map", ini(**no_simulation, **reading, **band, params__detectors=detectors, map__lmax=2)
    )
    assert status == 0, error
    radiometer = json.loads(Path("out/summary.json").read_text())["radiometer"]
    assert np.degrees(separation(unit_vector(**radiometer["peak"]), unit_vector(THETA, PHI))) < 1
    # Without the light travel time, the amplitude would come out 9% and 4% low.
    assert (
        abs(radiometer["omega"]["value"] - AT_ONE_MILLIHERTZ)
        < 3 * radiometer["omega"]["error"]
        < 0.035 * AT_ONE_MILLIHERTZ
    )
    assert "structure beyond the basis" in output
