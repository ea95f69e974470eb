"""Catalogues of binaries, read in chunks: delimited text, and the HDF5 tables of the data challenges and of Mojito."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from bayesmap.errors import InputError, unknown
from bayesmap.io.hdf5 import listing
from bayesmap.io.quantities import FREQUENCY, NO_UNIT, RADIANS, Quantity, converted, locate, read_quantities
from bayesmap.io.reading import reading
from bayesmap.io.text_table import TextTable
from bayesmap.models.population import AMPLITUDES, Binaries
from bayesmap.sphere.frames import to_ecliptic, unit_vector

DATASETS = ("sky/dgb/cat", "sky/igb/cat", "sky/vgb/cat", "Binaries")
"""Those of them that an HDF5 file has make up its catalogue."""

_ROWS = 2**18


def _angle(turns: float, *names: str) -> Quantity:
    most = 2 * np.pi * turns + 1e-3  # they are rounded
    advice = "Angles are in radians, unless the name ends in [deg]" + ", and a latitude is no colatitude" * (turns < 1)
    return Quantity(names, RADIANS, -most, most, advice)


_QUANTITIES = {
    "f": FREQUENCY._replace(high=1),
    "h": Quantity(("h", "amp", "amplitude"), NO_UNIT, 0, 1e-15, "It is a strain. Check the order of the columns"),
    "lat": _angle(1 / 4, "lat", "latitude", "eclipticlatitude", "beta"),
    "long": _angle(1, "long", "lon", "longitude", "eclipticlongitude", "lambda"),
    "dec": _angle(1 / 4, "dec", "declination"),
    "ra": _angle(1, "ra", "rightascension"),
    "inc": _angle(1, "i", "inc", "incl", "iota", "inclination", "inclinationangle"),
    "cosi": Quantity(("cosi", "cosinc", "cosiota", "cosinclination"), NO_UNIT, -1.001, 1.001, "It is a cosine"),
}
_ALTERNATIVES = ({"lat", "long"}, {"dec", "ra"}), ({"inc"}, {"cosi"})


def _wanted(renamed: Mapping[str, str]) -> dict[str, Quantity]:
    """The quantities, but for those whose alternatives the user chose."""
    for key in renamed.keys() - _QUANTITIES.keys():
        raise InputError(f"coldict: {unknown('quantity', key, _QUANTITIES)}")
    pairs = (pair[::step] for pair in _ALTERNATIVES for step in (1, -1))
    idle = {key for chosen, other in pairs if chosen & renamed.keys() for key in other} - renamed.keys()
    return {key: quantity for key, quantity in _QUANTITIES.items() if key not in idle}


def _tables(file: h5py.File, names: Sequence[str]) -> list[h5py.Dataset | h5py.Group]:
    names = list(dict.fromkeys(names)) or [name for name in DATASETS if name in file]
    if not names or not all(name in file for name in names):
        raise InputError(
            f"it lacks {' or '.join(name for name in names or DATASETS if name not in file)}. Its datasets are: "
            f"{listing(file)}. Set dataset to the table of binaries, or to the group that holds its columns"
        )
    return [file[name] for name in names]


def _read_table(
    table: h5py.Dataset | h5py.Group, quantities: Mapping[str, Quantity], renamed: Mapping[str, str]
) -> Iterator[dict[str, np.ndarray]]:
    """The chunks of a dataset with named fields, or of a group with a dataset for each column."""
    if is_group := isinstance(table, h5py.Group):
        kinds = {name: item.dtype for name, item in table.items() if isinstance(item, h5py.Dataset) and item.shape}
    else:
        kinds = {name: table.dtype[name] for name in table.dtype.names or () if table.shape}
    names = [name for name, kind in kinds.items() if kind.kind in "fiu"]
    found = locate(dict(enumerate(names)), quantities, renamed)
    _require(found, renamed, f"{table.name} has the columns {', '.join(names[:40]) or '(none with a name)'}")
    fields = list(dict.fromkeys(names[column.place] for column in found.values()))
    if len(sizes := {table[name].size for name in fields} if is_group else {table.size}) > 1:
        raise InputError(f"the columns of {table.name} differ in length")
    for start in range(0, sizes.pop(), _ROWS):
        rows = slice(start, start + _ROWS)
        read = {name: table[name][rows] for name in fields} if is_group else table.fields(fields)[rows]
        if (columns := {key: read[names[at.place]].ravel() for key, at in found.items()})["f"].size:
            yield {key: converted(key, quantities[key], found[key], values, start) for key, values in columns.items()}


def _require(found: Mapping[str, object], renamed: Mapping[str, str], hint: str) -> None:
    place = ("dec", "ra") if {"dec", "ra"} <= found.keys() else ("lat", "long")
    if absent := [renamed.get(key, key) for key in dict.fromkeys(("f", "h", *place, *renamed)) if key not in found]:
        raise InputError(
            f"it has no column {' or '.join(absent)}. It needs f, h, and either lat and long or ra and dec. {hint}: "
            "say which is which in coldict, as in {'h': 'my_amplitude'}"
        )


def _binaries(columns: Mapping[str, np.ndarray], factor: float) -> Binaries:
    if "lat" in columns and "long" in columns:
        directions = unit_vector(np.pi / 2 - columns["lat"], columns["long"])
    else:
        directions = unit_vector(np.pi / 2 - columns["dec"], columns["ra"]) @ to_ecliptic("C").T
    cosines = np.cos(columns["inc"]) if "inc" in columns else columns.get("cosi")
    return Binaries(columns["f"], factor * columns["h"], directions, cosines)


def read_catalogue(
    path: str | Path,
    columns: Sequence[str] = (),
    coldict: Mapping[str, str] | None = None,
    delimiter: str | None = None,
    datasets: Sequence[str] = (),
    amplitude: str = "ldc",
) -> Iterator[Binaries]:
    """The binaries in a text or HDF5 file, in chunks, as ``docs/populations.md`` describes them.

    `columns` names those of a text without a header, and `coldict` gives the columns that hold ``f``, ``h``, ``lat``,
    ``long``, ``ra``, ``dec``, ``inc`` or ``cosi`` under other names. `amplitude` is one of the `AMPLITUDES`.
    """
    if amplitude not in AMPLITUDES:
        raise unknown("amplitude convention", amplitude, AMPLITUDES)
    quantities = _wanted(renamed := coldict or {})
    with reading(path := Path(path), named=True):
        if h5py.is_hdf5(path):
            if columns:
                raise InputError("HDF5 names its own columns. Remove columns, and rename any with coldict")
            with h5py.File(path, "r") as file:
                for table in _tables(file, datasets):
                    yield from (_binaries(x, AMPLITUDES[amplitude]) for x in _read_table(table, quantities, renamed))
            return
        if datasets:
            raise InputError("this is not an HDF5 file. Remove dataset")
        for chunk in read_quantities(TextTable.at(path, 4, delimiter), quantities, columns, renamed):
            _require(chunk, renamed, "Name them in its header or in columns, or else")
            yield _binaries(chunk, AMPLITUDES[amplitude])
