"""``map.h5``: everything from which the files and figures of ``bayesmap map`` are made."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bayesmap import __version__
from bayesmap.errors import InputError
from bayesmap.instrument import Harmonics
from bayesmap.io.atomic import buffered
from bayesmap.mapmaking import TOTAL, MapEstimate, NetworkMaps, Radiometer, pixel_basis
from bayesmap.mapmaking.maker import Misfit
from bayesmap.mapmaking.segment_error import SegmentError

FORMAT = 1
MAP_RESULT = "map.h5"


def tagged(stem: str, name: str, suffix: str) -> str:
    """The name of a baseline's file. That of all baselines together has no tag."""
    return f"{stem}{suffix}" if name == TOTAL else f"{stem}_{name}{suffix}"


def map_files(baselines: Iterable[str]) -> list[str]:
    """The names of the files of a map, apart from those that every run has."""
    each = [
        tagged(stem, name, suffix)
        for name in (TOTAL, *baselines)
        for stem, suffix in (("map", ".fits"), ("c_l", ".txt"))
    ]
    return [MAP_RESULT, *each, "radiometer.fits", "map.png", "baselines.png", "c_l.png", "diagnostics.png"]


@dataclass(frozen=True, eq=False)
class MapResult:
    """Finished maps, which are not regularised yet."""

    settings: dict[str, dict[str, Any]]  # resolved, with the seed
    maps: NetworkMaps
    segment_errors: dict[str, SegmentError]  # by baseline
    truth: np.ndarray | None  # (element,): the injected Ω per steradian, in the maps' basis
    sources: np.ndarray  # (source, xyz): the injected points
    snr: dict[str, float]  # of the injection, by baseline
    seconds: dict[str, float]


def write_map_result(path: Path, result: MapResult) -> None:
    """Write an HDF5 file, as ``docs/network.md`` describes it."""
    maps = result.maps
    groups = {"radiometer": vars(maps.radiometer), "misfit": maps.misfit._asdict()}
    groups["injection"] = {"sky": result.truth, "sources": result.sources}
    groups |= {
        f"maps/{name}": {key: getattr(each, key) for key in ("dirty", "fisher", "excess")}
        for name, each in maps.estimates.items()
    }
    groups |= {f"segment_errors/{name}": vars(error) for name, error in result.segment_errors.items()}
    with buffered(path) as buffer, h5py.File(buffer, "w") as file:
        file.attrs.update(format=FORMAT, version=__version__, loudest=maps.loudest)
        file.attrs.update({key: json.dumps(getattr(result, key)) for key in ("settings", "snr", "seconds")})
        for group, contents in groups.items():
            file.update(
                {
                    f"{group}/{key}": value
                    for key, value in contents.items()
                    if isinstance(value, np.ndarray | float | int)
                }
            )


def _contents(group: h5py.Group) -> dict[str, Any]:
    return {key: item[()] if item.shape else item[()].item() for key, item in group.items()}


def read_map_result(path: str | Path) -> MapResult:
    """The contents of a ``map.h5``."""
    try:
        with h5py.File(path, "r") as file:
            if file.attrs["format"] > FORMAT:
                raise InputError(f"{path} was written by a newer version of bayesmap. Upgrade to read it")
            settings, snr, seconds = (json.loads(file.attrs[key]) for key in ("settings", "snr", "seconds"))
            is_pixel, injection = settings["map"]["basis"] == "pixel", _contents(file["injection"])
            basis = pixel_basis(settings["params"]["nside"]) if is_pixel else Harmonics(settings["map"]["lmax"])
            errors = {name: SegmentError(**_contents(group)) for name, group in file["segment_errors"].items()}
            estimates = {name: MapEstimate(basis, **_contents(file["maps"][name])) for name in (*errors, TOTAL)}
            radiometer, misfit = Radiometer(**_contents(file["radiometer"])), Misfit(**_contents(file["misfit"]))
            maps = NetworkMaps(estimates, radiometer, misfit, tuple(file.attrs["loudest"].tolist()))
        return MapResult(settings, maps, errors, injection.get("sky"), injection["sources"], snr, seconds)
    except (OSError, KeyError) as error:
        raise InputError(f"{path} is damaged, or is not a map of bayesmap ({error})") from None
