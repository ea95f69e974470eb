"""Orbits in the files of lisaorbits and Mojito."""

import h5py
import numpy as np
import pytest
from lisaorbits import KeplerianOrbits, StaticConstellation
from scipy.interpolate import CubicSpline

from bayesmap.errors import InputError
from bayesmap.instrument import DETECTORS
from bayesmap.io.orbits import holds_orbit, read_orbit
from tests.layouts import TO_EQUATORIAL, write_mojito

ORBITS = KeplerianOrbits()
CHANNELS = np.ones((3, 4))


def misfit(path, positions):
    """The largest error [m] of a spline through what is read, also between the file's rows."""
    times, read = read_orbit(path)
    between = np.linspace(times[0], times[-1], 997)
    return np.abs(CubicSpline(times, read)(between) - positions(between)).max()


@pytest.mark.parametrize("turn", [np.eye(3), TO_EQUATORIAL])
@pytest.mark.parametrize(("step", "size"), [(5e4, 700), (100.0, 4)])  # the short arc lies at the equinox
def test_lisaorbits_in_either_frame(tmp_path, turn, step, size):
    ORBITS.write(str(path := tmp_path / "orbits.h5"), dt=step, size=size, t0=-150.0)
    with h5py.File(path, "a") as file:
        file["tcb/x"][...] = file["tcb/x"][()] @ turn.T
    assert holds_orbit(path)
    assert misfit(path, ORBITS.compute_position) < 3e4  # ICRS and the mean equator differ by 0.02", or 17 km


@pytest.mark.parametrize(
    ("positions", "most_rows"), [(ORBITS.compute_position, 60), (DETECTORS["tianqin"].orbit.positions, 2000)]
)
def test_a_dense_orbit_is_thinned_as_far_as_it_allows(tmp_path, positions, most_rows):
    times = 9.7e7 + 50.0 * np.arange(40_003)
    path = write_mojito(tmp_path / "l1.h5", 0.0, 2.5, CHANNELS, orbit=(times[0], 50.0, positions(times)))
    kept, read = read_orbit(path)
    assert len(kept) < most_rows and (kept[0], kept[-1]) == (times[0], times[-1])
    arms = [np.linalg.norm(x[:, 0] - x[:, 1], axis=-1) for x in (CubicSpline(kept, read)(times), positions(times))]
    assert np.abs(arms[0] / arms[1] - 1).max() < 3e-7 and misfit(path, positions) < 3e4


def test_what_is_no_orbit_is_refused(tmp_path):
    (text := tmp_path / "text").write_text("1 2 3")
    positions = ORBITS.compute_position(1e5 * np.arange(9))
    StaticConstellation.from_orbits(ORBITS, 0.0).write(str(tmp_path / "static.h5"))
    unusable = {
        "near an equinox": tmp_path / "static.h5",
        "neither frame": write_mojito(tmp_path / "a.h5", 0.0, 1.0, CHANNELS, orbit=(0, 1e5, positions[..., ::-1])),
        "in metres": write_mojito(tmp_path / "km.h5", 0.0, 1.0, CHANNELS, orbit=(0, 1e5, positions / 1e3)),
        "four times": write_mojito(tmp_path / "b.h5", 0.0, 1.0, CHANNELS, orbit=(0, 1e5, positions[:3])),
    }
    others = {
        "datasets: tdis/X2": write_mojito(tmp_path / "c.h5", 0.0, 1.0, CHANNELS),
        "not HDF5": text,
        "does not exist": tmp_path / "absent",
    }
    for words, path in (unusable | others).items():
        assert holds_orbit(path) == (words in unusable)
        with pytest.raises(InputError, match=words):
            read_orbit(path)
