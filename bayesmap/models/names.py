"""The names by which an ini file asks for skies, and the values that describe each."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from bayesmap.errors import InputError, unknown
from bayesmap.models.dwarf import DwarfGalaxy
from bayesmap.models.galaxy import Galaxy
from bayesmap.models.skies import FixedSky, HarmonicSky, Isotropic, PointSources, SquaredSky
from bayesmap.sphere.frames import to_ecliptic, unit_vector
from bayesmap.sphere.harmonics import from_complex

_ROUNDING = 1e-3  # lets 3.142 pass for π
_HIGHEST_DEGREE = 128

Held = Mapping[str, float | None]
"""The parameters that a name holds fixed, each with its value unless the user gives one. None: the user must."""


def standard(name: str) -> str:
    """A parameter's name in lower case, and in our spelling where BLIP has two: alpha_1 is alpha1, Omega_GW omega0."""
    return re.sub(r"\b(alpha|delta)_(?=\d$)", r"\1", name.lower()).replace("omega_gw", "omega0")


class Values:
    """What a user gave for one component. Names match in any letter case, and each must be asked for by something."""

    def __init__(self, given: Mapping[str, Any], read_sky: Callable[[str], FixedSky]) -> None:
        self._given = {standard(name): (name, value) for name, value in given.items()}
        for name in given:
            if (other := self._given[standard(name)][0]) != name:
                raise InputError(f"both {name} and {other} are given. Remove one of the two")
        self._asked: list[str] = []
        self.read_sky = read_sky

    def get(self, name: str) -> Any:
        """The value as given, or None."""
        self._asked.append(name)
        return self._given.get(name.lower(), (name, None))[1]

    def number(self, name: str) -> float | None:
        """The real number of that name, or None."""
        value = self.get(name)
        if value is not None and (isinstance(value, bool) or not isinstance(value, int | float)):
            raise InputError(f"{name} = {value!r} must be a real number")
        return None if value is None else float(value)

    def within(self, name: str, default: float, low: float, high: float, unit: str = "") -> float:
        """The real number of that name, or else the `default`, from `low` to `high`."""
        if not low <= (value := default if (given := self.number(name)) is None else given) <= high:
            raise InputError(f"{name} = {value:g} must lie between {low:g} and {high:g}{unit and ', in ' + unit}")
        return value

    def count(self, name: str, low: int, high: int) -> int | None:
        """The whole number of that name, from `low` to `high`, or None."""
        if (value := self.number(name)) is not None and not (value.is_integer() and low <= value <= high):
            raise InputError(f"{name} = {value:g} must be a whole number from {low} to {high}")
        return None if value is None else int(value)

    def refuse_others(self) -> None:
        """Raise an error for any name that nothing asked for."""
        asked = {name.lower() for name in self._asked}
        for lower, (name, _) in self._given.items():
            if lower not in asked:
                raise unknown("parameter", name, dict.fromkeys(self._asked))

    def missing(self, what: str) -> InputError:
        """The error for an absent value, unless a misspelt name explains it."""
        self.refuse_others()
        return InputError(f"give {what}")


def _direction(names: tuple[str, str], first: float, second: float) -> np.ndarray:
    """The ecliptic unit vector of a pair of coordinates, which are one of `_COORDINATES`."""
    if names == ("theta", "phi"):
        if not (-_ROUNDING <= first <= np.pi + _ROUNDING and abs(second) <= 2 * np.pi + _ROUNDING):
            raise InputError(
                f"theta = {first:g}, phi = {second:g} is out of range: theta is the colatitude, from 0 to pi, and both "
                "are in radians. For degrees, give lon and lat"
            )
        return unit_vector(np.clip(first, 0, np.pi), second)
    if abs(first) > 360 or abs(second) > 90:
        raise InputError(f"{names[0]} = {first:g}, {names[1]} = {second:g} must lie within ±360 and ±90 degrees")
    return to_ecliptic("C" if names[0] == "ra" else "E") @ unit_vector(np.radians(90 - second), np.radians(first))


_COORDINATES = (("theta", "phi"), ("lon", "lat"), ("ra", "dec"))


def points(values: Values, *suffixes: str) -> PointSources:
    """One point for each of the `suffixes` of the coordinates' names."""
    given: list[list[Any]] = [
        [(names, *(values.number(name + end) for name in names)) for names in _COORDINATES] for end in suffixes
    ]
    directions = []
    for end, choices in zip(suffixes, given, strict=True):
        used = [choice for choice in choices if choice[1:] != (None, None)]
        if len(used) != 1 or None in used[0]:
            raise values.missing("exactly one of: " + "; ".join(f"{a}{end} and {b}{end}" for a, b in _COORDINATES))
        directions.append(_direction(*used[0]))
    return PointSources(np.array(directions))


def _point_list(values: Values) -> PointSources:
    directions = []
    for names in _COORDINATES:
        pairs = values.get(key := "".join(names) + "_list") or []
        for pair in pairs if isinstance(pairs, list) else [pairs]:
            if not (isinstance(pair, list) and len(pair) == 2 and all(isinstance(x, int | float) for x in pair)):
                raise InputError(f"{key} must be a list of pairs of numbers, as in [(1.1, 2.3), (0.5, 4.0)]")
            directions.append(_direction(names, *pair))
    if not directions:
        raise values.missing("thetaphi_list, lonlat_list or radec_list")
    return PointSources(np.array(directions))


def squared_sky(values: Values) -> SquaredSky:
    """The sky with the complex ``blms``, in healpy's order."""
    if (blms := values.get("blms")) is None:
        raise values.missing("blms, the complex b_lm in healpy's order: b00, b10, ..., b11, b21, ...")
    are_numbers = isinstance(blms, list) and blms and all(isinstance(x, int | float | complex) for x in blms)
    if not are_numbers or abs(blms[0]) <= 1e-30 * max(map(abs, blms)):
        raise InputError("blms must be a list of numbers whose first, b00, is not zero")
    return SquaredSky(from_complex(blms) / blms[0].real)


def _truncated_point(values: Values) -> HarmonicSky:
    lmax, point = values.count("lmax", 0, _HIGHEST_DEGREE), points(values, "")
    if lmax is None:
        raise values.missing("lmax, the degree at which the point is cut")
    return HarmonicSky.truncated(point, lmax)


def _random_map(values: Values) -> HarmonicSky:
    lmax, seed = values.count("lmax", 1, _HIGHEST_DEGREE), values.count("seed", 0, 2**32)
    if lmax is None:
        raise values.missing("lmax, the highest degree of the map")
    return HarmonicSky.random(lmax, np.random.default_rng(seed or 0))


def _map_file(values: Values) -> FixedSky:
    if not isinstance(path := values.get("file"), str):
        raise values.missing("file, the path of a HEALPix map of power, in quotes")
    return values.read_sky(path)


def _galaxy(values: Values, bulge: bool = True) -> Galaxy:
    rh, zh = values.number("rh"), values.number("zh")
    return Galaxy(Galaxy.rh if rh is None else rh, Galaxy.zh if zh is None else zh, bulge=bulge)


def _dwarf(values: Values) -> DwarfGalaxy:
    values.number("sdg_N")  # BLIP's number of binaries, which cancels from the shape
    given = [value for key in ("RA", "DEC", "dist", "rad") if (value := values.number(f"sdg_{key}")) is not None]
    if len(given) < 4:
        raise values.missing("sdg_RA and sdg_DEC in degrees, and sdg_dist and sdg_rad in kpc")
    return DwarfGalaxy(*given)


_ISOTROPIC = Isotropic()  # one object, so that equal models are recognised

SKIES: dict[str, Callable[[Values], FixedSky]] = {
    **dict.fromkeys(("isgwb", "pixiso"), lambda values: _ISOTROPIC),
    "sph": squared_sky,
    **dict.fromkeys(("pointsource", "hotpixel"), lambda values: points(values, "")),
    "twopoints": lambda values: points(values, "_1", "_2"),
    "pointsources": _point_list,
    **dict.fromkeys(("galaxy", "fixedgalaxy", "1parametermw", "2parametermw"), _galaxy),
    **dict.fromkeys(("mwdisk", "fixeddisk"), partial(_galaxy, bulge=False)),
    **dict.fromkeys(("mwbulge", "fixedbulge"), lambda values: Galaxy(disc=False)),
    **dict.fromkeys(("lmc", "fixedlmc"), lambda values: DwarfGalaxy()),
    "dwarfgalaxy": _dwarf,
    "truncatedpoint": _truncated_point,
    "randommap": _random_map,
    "healpix": _map_file,
}
"""Each name's sky when nothing about it is fitted."""
