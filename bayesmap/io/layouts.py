"""The layouts in which missions, data challenges and BLIP keep three channels, and what each says about them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import h5py
import numpy as np

from bayesmap.data.recording import Recording
from bayesmap.errors import InputError
from bayesmap.instrument import TDI, XYZ
from bayesmap.io.columns import Columns, find_columns
from bayesmap.io.hdf5 import listing, number, sampling
from bayesmap.io.text_table import read_table

DATASET = "obs/tdi"
"""That of the LISA Data Challenges. Asking for it also finds the data of Radler and Mojito."""

MOJITO, BLIP, SPECTRUM = "Mojito L1", "BLIP's simulation", "frequency-domain HDF5"

_RADLER, _MOJITO = "H5LISA/PreProcess/TDIdata", "tdis"
_OF_SPRITZ = ("clean/tdi", "noisefree/tdi")
_OF_SANGRIA = ("sky/dgb/tdi", "sky/igb/tdi")
_BLIP_AET = np.array([[2, -1, -1], [0, -1, 1], [1, 1, 1]]) / np.array([[3], [np.sqrt(3)], [3]])


@dataclass(frozen=True, eq=False)
class Contents:
    """What a file holds, and what it says about that."""

    layout: str
    recording: Recording
    kind: TDI | None = None  # as the names of the columns tell
    stated: dict[str, Any] = field(default_factory=dict)  # "units" and "generation", where the file leaves no doubt
    usual: dict[str, Any] = field(default_factory=dict)  # the same, where it only suggests them
    has_clock: bool = True  # whether its times are those of the orbit


def _table(layout: str, named: Columns, count: int, read: Callable[[slice], Sequence[np.ndarray]]) -> Contents:
    """Of a table with `count` rows, some of which `read` gives column by column."""

    def rows(part: slice) -> np.ndarray:
        columns = read(part)
        table = np.array([np.ravel(columns[position]) for position in named.positions], float)
        for position, marks_gaps in named.flags:
            table[1:, (np.nan_to_num(np.ravel(columns[position])) != 0) == marks_gaps] = np.nan
        return table

    stated = {"generation": named.generation} if named.generation else {}
    return Contents(layout, Recording.timed(count, rows), named.kind, stated)


def read_text(path: Path) -> Contents:
    """Columns of text."""
    columns, header = read_table(path)
    named = find_columns(header, len(columns))
    if any(np.isnan(columns[position]).all() for position, _ in named.flags):
        raise InputError("its flags are not numbers. Write 0 and 1")
    return _table("text", named, columns.shape[1], lambda part: list(columns[:, part]))


def read_blip(path: Path, aet: bool) -> Contents:
    """BLIP's ``simulated_data.npz``. Its own A, E and T, which it holds if `aet`, become X, Y and Z."""
    names = ["timearray", "h1", "h2", "h3"]
    try:
        with np.load(path, allow_pickle=False) as file:
            found, columns = list(file), [file[name] for name in names if name in file]
    except (ValueError, EOFError, BadZipFile, ZlibError):
        raise InputError("it is damaged, or holds objects that are not plain arrays. Save it again") from None
    if len(columns) < 4 or any(c.shape != (columns[0].size,) or c.dtype.kind not in "fiu" for c in columns):
        raise InputError(f"it must hold {', '.join(names)}, real and of one length. It has {', '.join(found[:20])}")
    if aet:
        columns[1:] = np.linalg.inv(_BLIP_AET) @ columns[1:]
    contents = _table(BLIP, Columns([0, 1, 2, 3]), len(columns[0]), lambda part: [c[part] for c in columns])
    stated = {"units": "strain", "generation": 1}
    return replace(contents, stated=stated, has_clock=contents.recording.start != 0)  # BLIP leaves tstart out


def _mojito(file: h5py.File) -> Contents:
    group, (start, step) = file[_MOJITO], sampling(file, f"{_MOJITO}/sampling")
    channels, flags = [group.get(f"{name}2") for name in "XYZ"], group.get("tdi_flags")
    laser, size = number(file, "laser_frequency"), int(number(group["sampling"], "size"))
    if any(getattr(each, "shape", None) != (size,) for each in channels + [flags] * (flags is not None)):
        raise InputError(
            f"{_MOJITO} must hold X2, Y2, Z2 and any tdi_flags, each with the {size} samples that it states"
        )

    def rows(part: slice) -> np.ndarray:
        block = np.empty((3, part.stop - part.start))
        for channel, row in zip(channels, block, strict=True):
            channel.read_direct(row, part)
        block *= 1 / laser
        if flags is not None:
            block[:, flags[part] != 0] = np.nan
        return block

    return Contents(MOJITO, Recording.regular(start, 1 / step, size, rows), XYZ, {"units": "doppler", "generation": 2})


def summed(bricks: Sequence[Contents]) -> Contents:
    """The sum of Mojito files, such as one of noise and one for each kind of source. A gap in one is a gap."""
    first, recordings = bricks[0], [each.recording for each in bricks]
    if any(each.layout != MOJITO for each in bricks):
        raise InputError("only Mojito L1 files can be summed. Give one file for each of the detectors")
    if len({(each.start, each.fs, each.size) for each in recordings}) > 1:
        grids = "; ".join(f"{each.size} samples at {each.fs:g} Hz from {each.start:.12g} s" for each in recordings)
        raise InputError(f"the files are summed, so they must be sampled alike. They have {grids}")

    def read() -> Iterator[np.ndarray]:
        return (np.sum(blocks, axis=0) for blocks in zip(*(each.read() for each in recordings), strict=True))

    return replace(first, recording=replace(first.recording, read=read))


def _spectrum(table: h5py.Dataset, most: float) -> Contents:
    """Fourier transforms, which are the step times an FFT, from f = 0 to the Nyquist frequency."""
    bins = table.size // 3
    if [length for length in table.shape if length > 1] != [3, bins] or table.attrs.get("kmin", 0):
        raise InputError(f"{table.name} must hold X, Y and Z from f = 0, in the shape (3, frequencies)")
    if (size := 2 * (bins - 1)) > most:
        raise InputError(f"it has {size} samples, and the limit is {most}. Cut off its high frequencies")
    fs, values = size * number(table, "df"), np.empty((3, size))
    for channel, spectrum in zip(values, table[()].reshape(3, bins), strict=True):
        spectrum[0] = 0  # no band holds it, and a change of units leaves it undefined
        if not np.isfinite(spectrum).all():
            raise InputError(f"{table.name} is not finite at some frequencies. Only a time series can have gaps")
        channel[:] = np.fft.irfft(spectrum.astype(complex)) * fs
    start = number(table, "t0", positive=False) if "t0" in table.attrs else 0.0
    recording = Recording.regular(start, float(f"{fs:.12g}"), size, lambda part: values[:, part].copy())
    return Contents(SPECTRUM, recording, XYZ, has_clock=start != 0)


def _series(item: h5py.Dataset | h5py.Group) -> Contents | None:
    """A dataset with fields or four columns, or a group with a dataset for each column."""
    if isinstance(item, h5py.Group):
        members = {name: each for name, each in item.items() if getattr(each, "shape", None)}
        count = max((len(each) for each in members.values()), default=0)
        members = {name: each for name, each in members.items() if each.shape in ((count,), (count, 1))}
        names = sorted(members, key=lambda name: name == "T")  # after the time t
        if len(names) < 4 or (named := find_columns([[name.lower() for name in names]], len(names), True)).kind is None:
            return None
        return _table("HDF5", named, count, lambda part: [members[name][part] for name in names])
    if (fields := item.dtype.names) and item.ndim and item.shape[1:] in ((), (1,)):
        if (named := find_columns([[name.lower() for name in fields]], len(fields), len(fields) != 4)).kind is None:
            raise InputError(f"{item.name} has the fields {', '.join(fields)}. Name them t, X, Y, Z or t, A, E, T")
        return _table("HDF5", named, len(item), lambda part: [rows[n] for rows in [item[part]] for n in fields])
    if item.dtype.kind != "f" or item.ndim != 2 or 4 not in item.shape:
        return None
    if item.shape[1] == 4:
        return _table("HDF5", Columns([0, 1, 2, 3]), len(item), lambda part: item[part].T)
    return _table("HDF5", Columns([0, 1, 2, 3]), item.shape[1], lambda part: item[:, part])


def _challenge(file: h5py.File) -> tuple[str, int] | None:
    """The data challenge that a file is from, by the datasets that only it has, and the generation of its TDI."""
    for name, generation, marks in (("Spritz", 2, _OF_SPRITZ), ("Sangria", 1, _OF_SANGRIA), ("Radler", 1, [_RADLER])):
        if all(mark in file for mark in marks):
            return name, generation
    return None


def read_hdf5(file: h5py.File, dataset: str, most: float) -> Contents:
    """The `dataset` of an open `file`, which stays on disk. A spectrum may stand for `most` samples."""
    if dataset == DATASET and dataset not in file:
        dataset = next((name for name in (_RADLER, f"{_MOJITO}/X2") if name in file), dataset)
    item = file.get(dataset)
    if item is not None and f"{_MOJITO}/X2" in file and item.name.split("/")[1] == _MOJITO:
        return _mojito(file)
    if isinstance(item, h5py.Dataset) and item.dtype.kind == "c":
        contents: Contents | None = _spectrum(item, most)
    else:
        contents = None if item is None else _series(item)
    if contents is None:
        cause = f"it has no dataset {dataset}" if item is None else f"{dataset} is no table of t, X, Y and Z"
        raise InputError(
            f"{cause}. Set ldc_dataset to one of: {listing(file)}. It must have the fields or columns t, X, Y, Z, "
            "or be a group that holds these"
        )
    usual = {"units": "doppler"} | ({"generation": 2} if any(mark in file for mark in _OF_SPRITZ) else {})
    if contents.layout != SPECTRUM and (challenge := _challenge(file)):
        stated = {"units": "doppler", "generation": challenge[1]} | contents.stated
        contents = replace(contents, layout=challenge[0], stated=stated)
    own = {key: item.attrs[f"bayesmap_{key}"] for key in ("units", "generation") if f"bayesmap_{key}" in item.attrs}
    if own.get("units", "strain") not in ("strain", "doppler") or own.get("generation", 1) not in (0, 1, 2):
        raise InputError("its attribute bayesmap_units must be strain or doppler, and bayesmap_generation 1 or 2")
    return replace(contents, stated=contents.stated | own, usual=usual)
