"""Time series in files: reading any of the `layouts`, and writing that of the LISA Data Challenges."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bayesmap import __version__
from bayesmap.data.decimation import decimation_factor
from bayesmap.data.series import TimeSeries
from bayesmap.errors import InputError
from bayesmap.instrument import LISA, LISA_KEPLERIAN, MICHELSON, TDI, XYZ, Detector, Tabulated
from bayesmap.instrument.tdi import Units
from bayesmap.io.atomic import buffered
from bayesmap.io.layouts import DATASET, Contents, read_blip, read_hdf5, read_text
from bayesmap.io.orbits import holds_orbit, read_orbit, write_orbit
from bayesmap.io.reading import reading
from bayesmap.parallel import slices

FORMAT = 2
"""The newest that is read. It adds detectors other than LISA, whose own data are written in format 1."""

_CHUNK_CACHE = 2**26  # bytes for each dataset, so that a compressed chunk is unpacked once


def _own_dataset(file: h5py.File, dataset: str, detector: str) -> str:
    """Where the `detector`'s `dataset` is, in a file that `write_series` may have written for several."""
    if file.attrs.get("bayesmap_format", 0) > FORMAT:
        raise InputError("a newer version of bayesmap wrote it. Upgrade to read it")
    if "bayesmap_format" not in file.attrs:
        return dataset
    if detector not in (held := json.loads(file.attrs.get("bayesmap_detectors", '["lisa"]'))):
        raise InputError(
            f"it holds the data of {' and '.join(held)}, not of {detector}. Check detectors and the files' order"
        )
    return f"{detector}/{dataset}" if len(held) > 1 else dataset


@contextmanager
def opened(path: Path, detector: Detector, dataset: str, aet: bool, most_samples: float) -> Iterator[Contents]:
    """The contents of a file of any layout. Those of HDF5 are read later, in blocks, within this context."""
    with ExitStack() as stack:
        with reading(path):
            if h5py.is_hdf5(path):
                file = stack.enter_context(h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE))
                contents = read_hdf5(file, _own_dataset(file, dataset, detector.name), most_samples)
            else:
                contents = read_blip(path, aet) if path.suffix.lower() == ".npz" else read_text(path)
        yield contents


def channels_of(
    contents: Contents, detector: Detector, units: Units | None, generation: int | None, michelson: bool
) -> TDI:
    """The kind of a file's channels. `units` and `generation` say what it does not, and must not contradict it."""
    kind, stated = contents.kind or (MICHELSON if michelson else XYZ), contents.stated
    for key, given, name in (("datatype", units, "units"), ("tdi_gen", generation, "generation")):
        if given is not None and stated.get(name, given) not in (given, 0):
            raise InputError(f"it says {stated[name]} ({contents.layout}), but {key} = {given}. Remove {key}")
    if (units := stated.get("units", units or contents.usual.get("units"))) is None:
        raise InputError("text does not state its units. Set datatype to strain or doppler (fractional frequency)")
    generation = kind.generation and stated.get("generation", generation or contents.usual.get("generation"))
    if generation is None:  # only the second has a null where a quarter of a wave fits along an arm
        generation = 2 if contents.recording.has_null(np.pi / 2 / detector.arm_phase(np.ones(1))[0]) else 1
    return replace(kind, units=units, generation=int(generation))


def read_series(
    path: str | Path,
    units: Units | None = None,
    generation: int | None = None,
    michelson: bool = False,
    dataset: str = DATASET,
    detector: Detector | None = None,
    most_samples: float = np.inf,
    *,
    fmax: float | None = None,
    aet: bool = False,
) -> TimeSeries:
    """The series in a file, as ``docs/data.md`` describes them, decimated as far as a band up to `fmax` [Hz] allows.

    `units` and `generation` of TDI say what the file does not. Columns without names are X, Y and Z, or Michelson
    channels with `michelson`. With `aet`, BLIP's simulation holds its own A, E and T. The `detector` is by default
    LISA, on any orbit that the file holds or was simulated on.
    """
    if detector is None:
        keplerian = (read_recipe(path) or {}).get("params", {}).get("lisa_config") == "keplerian"
        detector = LISA_KEPLERIAN if keplerian else LISA
        detector = replace(LISA, orbit=Tabulated(*read_orbit(path))) if holds_orbit(path) else detector
    with opened(path := Path(path), detector, dataset, aet, most_samples) as contents, reading(path):
        recording, tdi = contents.recording, channels_of(contents, detector, units, generation, michelson)
        factor = decimation_factor(recording.fs, recording.size, fmax) if fmax else 1
        return recording.series(detector, tdi, factor, most_samples)


def write_series(
    path: Path,
    series: Sequence[TimeSeries],
    recipe: dict[str, Any],
    settings: dict[str, Any] | None = None,
    orbit: Sequence[np.ndarray] = (),
) -> None:
    """Write `series` in the layout of the LISA Data Challenges, with their kind and the `recipe` that made them.

    Several detectors each get a group. All `settings` of the ini let a later run reuse the truth. `orbit` is the
    table of any orbit file.
    """
    names = [each.detector.name for each in series]
    with buffered(path) as buffer, h5py.File(buffer, "w") as file:
        file.attrs.update(bayesmap_format=1 if names == [LISA.name] else FORMAT, bayesmap_version=__version__)
        file.attrs.update(bayesmap_recipe=json.dumps(recipe), bayesmap_detectors=json.dumps(names))
        file.attrs.update(bayesmap_settings=json.dumps(settings))
        if orbit:
            write_orbit(file, *orbit)
        for name, each in zip(names, series, strict=True):
            fields, times = np.dtype([(field, float) for field in ("t", *each.tdi.names)]), each.times
            table = file.create_dataset(f"{name}/{DATASET}" if len(names) > 1 else DATASET, (len(times), 1), fields)
            for rows in slices(len(times), 2**16):
                table[rows] = np.column_stack([times[rows], *each.values[:, rows]]).view(fields)
            table.attrs.update(dt=1 / each.fs, bayesmap_units=each.tdi.units, bayesmap_generation=each.tdi.generation)


def _attribute(path: str | Path, name: str) -> Any:
    try:
        with h5py.File(path, "r") as file:
            return json.loads(file.attrs[f"bayesmap_{name}"])
    except (OSError, KeyError):
        return None


def read_recipe(path: str | Path) -> dict[str, Any] | None:
    """The recipe in a file that `write_series` wrote, or None for any other file."""
    return _attribute(path, "recipe")


def read_settings(path: str | Path) -> dict[str, Any] | None:
    """The settings in a file that `write_series` wrote, if it has them."""
    return _attribute(path, "settings")


def holds_network(path: str | Path) -> bool:
    """Whether `write_series` wrote this file, for several detectors."""
    return len(_attribute(path, "detectors") or []) > 1
