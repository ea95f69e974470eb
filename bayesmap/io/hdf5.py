"""What the readers of other programs' HDF5 files share."""

import h5py
import numpy as np

from bayesmap.errors import InputError

_MOST_LISTED = 40


def listing(file: h5py.File) -> str:
    """The names of the datasets, for a message. Of very many, those that are largest."""
    sizes: dict[str, int] = {}
    file.visititems(lambda name, item: sizes.update({name: item.size or 0}) if isinstance(item, h5py.Dataset) else None)
    names = sorted(sorted(sizes, key=lambda name: -sizes[name])[:_MOST_LISTED])
    return ", ".join(names) + ", ..." * (len(sizes) > len(names)) or "none"


def number(item: h5py.HLObject, name: str, positive: bool = True) -> float:
    """The attribute `name` of a group or a dataset."""
    value = np.ravel(item.attrs.get(name, np.nan))
    if value.size != 1 or value.dtype.kind not in "fiu" or not (0 if positive else -np.inf) < value[0] < np.inf:
        raise InputError(f"{item.name} needs the attribute {name}, as one {'positive ' * positive}number")
    return float(value[0])


def sampling(file: h5py.File, name: str) -> tuple[float, float]:
    """The time of the first sample and the step [s], which the group `name` has as the attributes t0 and dt."""
    if name not in file:
        raise InputError(f"it lacks the group {name}, with the attributes t0 and dt")
    return number(file[name], "t0", positive=False), number(file[name], "dt")
