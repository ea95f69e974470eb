"""Files that the mojito package and lisaorbits 3 write themselves. They need the extra test-mojito, and Python 3.12."""

from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmap.config.ini import read_ini
from bayesmap.instrument import TDI, Heliocentric
from bayesmap.io.orbits import read_orbit
from bayesmap.pipeline.loading import load
from tests.layouts import LASER, write_mojito

mojito, writer, sampling = (pytest.importorskip(f"mojito{part}") for part in ("", ".writer", ".sampling"))
lisaorbits = pytest.importorskip("lisaorbits", "3")

START, SIZE = 97729089.33, 3000
ORBIT_TIMES = START + 5e4 * np.arange(-2, 40)


def write_brick(path, seed):
    """A file with a gap, and its channels and flags."""
    channels, flags = 1e-21 * np.random.default_rng(seed).standard_normal((3, SIZE)), np.arange(SIZE) // 100 == 2 * seed
    positions = lisaorbits.EqualArmlengthOrbits().compute_position(ORBIT_TIMES)
    tdis = SimpleNamespace(tdi_flags=flags, **{f"{name}2": LASER * x for name, x in zip("xyz", channels, strict=True)})
    orbits = SimpleNamespace(**{f"position_{k + 1}": positions[:, k] for k in range(3)})
    with mojito.MojitoL1File(str(path), "w") as file:
        writer.write_attrs(file, pipeline_name="test", laser_frequency=LASER, lolipops_version="1.0")
        writer.create_tdis(file, sampling.UniformTimeSampling(t0=START, dt=2.5, size=SIZE), data=tdis)
        grid = sampling.UniformTimeSampling(t0=ORBIT_TIMES[0], dt=5e4, size=len(ORBIT_TIMES))
        writer.create_orbits(file, grid, data=orbits)
    return channels, flags


@pytest.mark.parametrize("files", [["a.h5"], ["a.h5", "b.h5"]])
def test_we_read_what_mojito_reads(ini, files):
    for seed, name in enumerate(files, 1):
        write_brick(name, seed)
    reading = {"params__load_data": 1, "params__datafile": ", ".join(files), "params__fs": 0.4}
    (series,) = load(read_ini(ini(**reading, params__duration=None)), [])[1]
    with mojito.MojitoL1File(files) as file:
        expected = np.where(file.tdis.xyz_flags[:], np.nan, file.tdis.xyz_doppler[:].T)
        assert_allclose(series.times, file.tdis.time_sampling.t(), rtol=1e-15)
    assert series.tdi == TDI(2, units="doppler") and len(series.runs) == len(files) + 1
    assert_allclose(series.values, expected, rtol=0, atol=1e-35)


def test_the_twin_has_the_same_layout(tmp_path):
    channels, flags = write_brick(tmp_path / "true.h5", 1)
    write_mojito(
        tmp_path / "twin.h5", START, 2.5, channels, flags, (ORBIT_TIMES[0], 5e4, read_orbit(tmp_path / "true.h5")[1])
    )
    with h5py.File(tmp_path / "true.h5") as true, h5py.File(tmp_path / "twin.h5") as twin:
        twin.visit((names := ["/"]).append)
        for name in names:
            assert dict(twin[name].attrs) == dict(true[name].attrs)
            if isinstance(twin[name], h5py.Dataset):
                assert twin[name].dtype == true[name].dtype
                assert_allclose(twin[name], true[name], rtol=0, atol=2e-7 * np.abs(true[name]).max())


def test_equatorial_orbits_become_ecliptic(tmp_path):
    write_brick(tmp_path / "l1.h5", 1)
    lisaorbits.EqualArmlengthOrbits().write(str(tmp_path / "orbits.h5"), t0=START)
    for name in ("l1.h5", "orbits.h5"):
        times, positions = read_orbit(tmp_path / name)
        rate = np.sqrt(1.32712440041e20 / 149597870700**3)  # theirs follows from the Sun's mass, and ours is Julian
        expected = Heliocentric(2.5e9).positions(times * rate * 31557600 / (2 * np.pi))
        assert np.abs(positions - expected).max() < 3e4
