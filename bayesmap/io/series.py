"""Time series in files: HDF5 in the layout of the LISA Data Challenges, and text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bayesmap import __version__
from bayesmap.data.series import TimeSeries
from bayesmap.errors import InputError
from bayesmap.instrument import LISA, MICHELSON, TDI, XYZ, Detector
from bayesmap.instrument.tdi import Units
from bayesmap.io.atomic import atomically
from bayesmap.io.columns import Columns, find_columns
from bayesmap.io.text_table import read_table

FORMAT = 2
"""The newest that is read. It adds detectors other than LISA, whose own data are written in format 1."""

DATASET = "obs/tdi"

_JITTER = 0.02  # of the sampling step: times in text are rounded


@dataclass(frozen=True, eq=False)
class _Contents:
    """What a file holds, and what it says about that."""

    times: np.ndarray  # (sample,)
    channels: np.ndarray  # (channel, sample)
    kind: TDI | None  # as the names of the columns tell
    stated: dict[str, Any]  # "units" and "generation", where the file states them
    usual_units: Units | None = None


def _contents(columns: Any, named: Columns, stated: dict[str, Any], usual_units: Units | None = None) -> _Contents:
    time, *channels = (np.asarray(columns[position], float) for position in named.positions)
    if named.generation:
        stated = {"generation": named.generation} | stated
    return _Contents(time, np.array(channels), named.kind, stated, usual_units)


def _read_text(path: Path) -> _Contents:
    columns, header = read_table(path)
    return _contents(columns, find_columns(header, len(columns)), {})


def _read_hdf5(path: Path, dataset: str, detector: str, most: float) -> _Contents:
    with h5py.File(path, "r") as file:
        held = (
            json.loads(file.attrs.get("bayesmap_detectors", '["lisa"]'))
            if "bayesmap_format" in file.attrs
            else [detector]
        )
        if detector not in held:
            raise InputError(
                f"it holds the data of {' and '.join(held)}, not of {detector}. Check detectors and the files' order"
            )
        if not isinstance(table := file.get(f"{detector}/{dataset}" if len(held) > 1 else dataset), h5py.Dataset):
            found: list[str] = []
            file.visititems(lambda name, item: found.append(name) if isinstance(item, h5py.Dataset) else None)
            raise InputError(f"it has no dataset {dataset}. Set ldc_dataset to one of: {', '.join(found[:20])}")
        if file.attrs.get("bayesmap_format", 0) > FORMAT:
            raise InputError("a newer version of bayesmap wrote it. Upgrade to read it")
        names = list(table.dtype.names or [])
        is_compound = names and table.ndim and table.shape[1:] in ((), (1,))
        if not is_compound and not (table.dtype.kind == "f" and table.shape[1:] == (4,)):
            raise InputError(f"{dataset} must have the fields t, X, Y, Z, or those four columns, in the time domain")
        if len(table) > most:
            raise InputError(f"it has {len(table)} samples, and the limit is {most}. Decimate it first")
        rows = table[()]
        stated = {
            key: table.attrs[f"bayesmap_{key}"] for key in ("units", "generation") if f"bayesmap_{key}" in table.attrs
        }
    columns = [rows[name].ravel() for name in names] if names else rows.T
    named = find_columns([[name.lower() for name in names]], len(columns))
    if names and named.kind is None:
        raise InputError(f"{dataset} has the fields {', '.join(names)}. Name them t, X, Y, Z or t, A, E, T")
    return _contents(columns, named, stated, "doppler")


def _sampling_rate(times: np.ndarray) -> float:
    if len(times) < 2:
        raise InputError("it has fewer than two samples")
    if not np.isfinite(times).all():
        raise InputError(f"the time in row {np.isfinite(times).argmin() + 1} of the data is missing or not finite")
    step = (times[-1] - times[0]) / (len(times) - 1)
    if not step > 0 or np.abs(times - times[0] - step * np.arange(len(times))).max() > _JITTER * step:
        steps = np.diff(times)
        worst = np.abs(steps - (usual := np.median(steps))).argmax()
        raise InputError(
            f"the sampling is uneven: the time goes from {times[worst]:.12g} to {times[worst + 1]:.12g} s, where the "
            f"usual step is {usual:g} s. Times must rise in equal steps, with enough digits. In a gap, keep "
            "the times and write NaN in the channels"
        )
    return float(f"{1 / step:.12g}")


def read_series(
    path: str | Path,
    units: Units | None = None,
    generation: int | None = None,
    michelson: bool = False,
    dataset: str = DATASET,
    detector: Detector = LISA,
    most_samples: float = np.inf,
) -> TimeSeries:
    """The series in an HDF5 or text file, as ``docs/files.md`` describes them.

    `units` and `generation` of TDI say what the file does not. Columns without names are X, Y and Z, or Michelson
    channels with `michelson`.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"the file does not exist. A relative path starts from {Path.cwd()}")
    try:
        contents = _read_hdf5(path, dataset, detector.name, most_samples) if h5py.is_hdf5(path) else _read_text(path)
    except OSError as error:
        raise InputError(f"it is truncated, damaged or not readable ({error}). Copy it again") from None
    fs, stated = _sampling_rate(contents.times), contents.stated
    kind = contents.kind or (MICHELSON if michelson else XYZ)
    for key, given, name in (("datatype", units, "units"), ("tdi_gen", generation, "generation")):
        if given is not None and stated.get(name, given) not in (given, 0):
            raise InputError(f"it says {stated[name]}, but {key} = {given}. Remove {key}")
    if (units := stated.get("units", units or contents.usual_units)) is None:
        raise InputError("text does not state its units. Set datatype to strain or doppler (fractional frequency)")
    tdi = replace(kind, units=units, generation=int(stated.get("generation", kind.generation and (generation or 1))))
    contents.channels[:, ~contents.channels.any(axis=0)] = np.nan  # no noise is ever zero in all three: it marks a gap
    return TimeSeries(detector, tdi, contents.channels, fs, float(contents.times[0]))


def write_series(path: Path, series: Sequence[TimeSeries], recipe: dict[str, Any]) -> None:
    """Write `series` in the layout of the LISA Data Challenges, with their kind and the `recipe` that made them.

    Several detectors each get a group.
    """
    names = [each.detector.name for each in series]
    with atomically(path) as temporary, h5py.File(temporary, "w") as file:
        file.attrs.update(bayesmap_format=1 if names == [LISA.name] else FORMAT, bayesmap_version=__version__)
        file.attrs.update(bayesmap_recipe=json.dumps(recipe), bayesmap_detectors=json.dumps(names))
        for name, each in zip(names, series, strict=True):
            fields, times = np.dtype([(field, float) for field in ("t", *each.tdi.names)]), each.times
            table = file.create_dataset(f"{name}/{DATASET}" if len(names) > 1 else DATASET, (len(times), 1), fields)
            for rows in (slice(at, at + 2**16) for at in range(0, len(times), 2**16)):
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


def holds_network(path: str | Path) -> bool:
    """Whether `write_series` wrote this file, for several detectors."""
    return len(_attribute(path, "detectors") or []) > 1
