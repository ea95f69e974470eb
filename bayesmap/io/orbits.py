"""Spacecraft positions in the files of lisaorbits, and inside Mojito L1 files."""

from pathlib import Path

import h5py
import numpy as np

from bayesmap.errors import InputError
from bayesmap.instrument.constants import ASTRONOMICAL_UNIT
from bayesmap.io.hdf5 import listing, sampling
from bayesmap.io.reading import reading
from bayesmap.sphere.frames import to_ecliptic

_LAYOUTS = {"/": ["tcb/x"], "orbits/sampling": [f"orbits/sc_position_{craft}" for craft in "123"]}
"""The datasets of lisaorbits and of Mojito, by the group that has their sampling."""

_OWN = "bayesmap_orbit"  # the group in which a simulation keeps its own
_FINEST_STEP = 500.0  # [s]. Even TianQin, which turns in 3.6 days, needs no finer one
_TOLERANCE = 1e-7  # of an arm: what thinning may move a spacecraft by
_MOST_TILT = np.radians(5)  # of the centre's path against the ecliptic. The equator's is 23.4°


def _layout(file: h5py.File) -> str | None:
    return next((group for group, names in _LAYOUTS.items() if all(name in file for name in names)), None)


def holds_orbit(path: str | Path) -> bool:
    """Whether this is a file with positions for `read_orbit`."""
    try:
        with h5py.File(path, "r") as file:
            return _layout(file) is not None or _OWN in file
    except OSError:
        return False


def _positions(file: h5py.File) -> tuple[np.ndarray, np.ndarray]:
    if (group := _layout(file)) is None:
        raise InputError(f"it is neither a lisaorbits nor a Mojito L1 file with orbits. Its datasets: {listing(file)}")
    (start, step), datasets = sampling(file, group), [file[name] for name in _LAYOUTS[group]]
    shapes = {each.shape for each in datasets}
    if len(shapes) > 1 or (shape := shapes.pop())[1:] != ((3,) if len(datasets) > 1 else (3, 3)) or shape[0] < 4:
        raise InputError(f"{datasets[0].name} must hold x, y and z of three spacecraft, at four times or more")
    last = shape[0] - 1
    stride = int(np.clip(_FINEST_STEP / step, 1, last // 3))
    columns = [np.concatenate([each[: last - stride // 2 : stride], each[last:]]) for each in datasets]
    rows = np.append(np.arange(0, last - stride // 2, stride), last)
    return start + step * rows, np.stack(columns, axis=1).reshape(-1, 3, 3).astype(float)


def _in_ecliptic(positions: np.ndarray) -> np.ndarray:
    """The `positions` (time, craft, xyz), turned from the one frame in which their centre keeps to the ecliptic."""
    centres = positions.mean(axis=1)
    distances = np.linalg.norm(centres, axis=-1) / ASTRONOMICAL_UNIT
    if (wrong := ~((distances > 0.5) & (distances < 2))).any():
        raise InputError(
            f"the spacecraft are {distances[wrong][0]:.3g} AU from the origin in some rows. "
            "All positions must be barycentric, in metres"
        )
    path = np.concatenate([centres, np.diff(centres, axis=0)])  # with its direction: a short arc may lie in both planes
    allowed = np.sin(_MOST_TILT) * np.linalg.norm(path, axis=-1)
    fitting = [turn for turn in map(to_ecliptic, "EC") if np.all(np.abs(path @ turn[2]) <= allowed)]
    if len(fitting) != 1:
        cause = "stand still near an equinox" if fitting else "keep to the ecliptic in neither frame"
        raise InputError(
            f"its axes could be ecliptic or equatorial, since the spacecraft {cause}. "
            "Give an orbit that moves around the Sun, within 5° of the ecliptic"
        )
    return positions @ fitting[0].T


def _needed(times: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Few rows, the first and last among them, through which a cubic spline still gives all `positions`."""
    from scipy.interpolate import CubicSpline

    allowed, rows = _TOLERANCE * np.linalg.norm(positions[0, 0] - positions[0, 1]), np.arange(len(times))
    while len(rows) >= 16:
        fewer = np.linspace(0, len(times) - 1, len(rows) // 2 + 1).round().astype(int)
        if np.abs(CubicSpline(times[fewer], positions[fewer])(times) - positions).max() > allowed:
            break
        rows = fewer
    return rows


def read_orbit(path: str | Path) -> tuple[np.ndarray, np.ndarray]:
    """Times [s], (time,), and barycentric ecliptic positions [m], (time, craft, xyz), for a cubic spline.

    The file's axes may be ecliptic or equatorial. A dense orbit is thinned, so the steps need not be equal.
    """
    with reading(Path(path)):
        if not h5py.is_hdf5(path):
            raise InputError("it is not HDF5. Give a lisaorbits file or a Mojito L1 file")
        with h5py.File(path, "r") as file:
            if _OWN in file:
                return file[_OWN]["times"][:], file[_OWN]["positions"][:]
            times, positions = _positions(file)
    positions = _in_ecliptic(positions)
    rows = _needed(times, positions)
    return times[rows], positions[rows]


def write_orbit(file: h5py.File, times: np.ndarray, positions: np.ndarray) -> None:
    """Keep in a `file` what `read_orbit` gave, so that it gives the same again."""
    file.create_group(_OWN).update(times=times, positions=positions)
