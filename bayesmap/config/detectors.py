"""From the keys ``detectors``, ``triangles`` and ``datafile`` to detectors and their files."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from bayesmap.config.ini import RunConfig
from bayesmap.config.observing import on_their_orbits
from bayesmap.config.values import parse_value
from bayesmap.errors import InputError, located, unknown
from bayesmap.instrument import DETECTORS, Detector, Geocentric, Heliocentric, Network, Orbit
from bayesmap.instrument.orbits import EARTH_LONGITUDE
from bayesmap.io.reading import expanded
from bayesmap.io.skymaps import read_sky
from bayesmap.models.names import Values

MOST_DETECTORS = 6


def _plain(name: str) -> str:
    """A detector's name as the table has it: Taiji-m and taiji_m are taijim."""
    return re.sub(r"[-_\s]", "", name.lower())


def _orbit(like: Orbit, values: Values) -> Heliocentric | Geocentric:
    def angle(name: str, default: float, most: float = 360) -> float:
        return float(np.radians(values.within(name, float(np.degrees(default)), -most, most, "degrees")))

    if isinstance(like, Geocentric):
        arm_length = values.within("arm_length", like.arm_length, 2e7, 1e9, "m")
        duty = values.within("duty", like.duty, 0.05, 1)
        return Geocentric(
            arm_length, angle("lon", like.longitude), angle("lat", like.latitude, 90), angle("phase", 0), duty
        )
    assert isinstance(like, Heliocentric)
    if abs(inclination := values.within("inclination", -60 if like.mirrored else 60, -90, 90, "degrees")) != 60:
        raise InputError(f"inclination = {inclination:g} must be 60 or -60: no other triangle keeps its shape")
    longitude = EARTH_LONGITUDE + angle("lead", like.longitude - EARTH_LONGITUDE)
    return Heliocentric(
        values.within("arm_length", like.arm_length, 2e7, 1e10, "m"), longitude, angle("phase", 0), inclination < 0
    )


def _triangle(name: str, given: object) -> Detector:
    """A detector that is like a mission, but for the `given` values."""
    if not re.fullmatch("[a-z][a-z0-9]{0,19}", name) or name in (*DETECTORS, "total", "all", "cross"):
        raise InputError(
            "choose a name of up to 20 letters and digits that is not in use. To change a mission, be 'like' it"
        )
    if not isinstance(given, dict):
        raise InputError("its entry must be a dictionary, as in {'like': 'lisa', 'lead': 40}")
    values = Values(given, read_sky)
    if (like := DETECTORS.get(_plain(str(mission := values.get("like") or "lisa")))) is None:
        raise unknown("mission", str(mission), DETECTORS)
    orbit, levels = _orbit(like.orbit, values), {}
    for key, unit, low, high in (("position", "m/√Hz", 1e-16, 1e-8), ("acceleration", "m/s²/√Hz", 1e-19, 1e-11)):
        amplitude = values.within(
            f"{key}_noise", 2 * like.arm_length * getattr(like.noise, key) ** 0.5, low, high, unit
        )
        levels[key] = (amplitude / (2 * orbit.arm_length)) ** 2
    values.refuse_others()
    return Detector(name, orbit.arm_length, orbit, replace(like.noise, **levels))


def known_detectors(config: RunConfig) -> dict[str, Detector]:
    """The missions and the ini's own triangles, by name."""
    known = dict(DETECTORS)
    with config.blame("params", "triangles"):
        for name, given in (config.params.triangles or {}).items():
            with located(name):
                known[_plain(name)] = _triangle(_plain(name), given)
    return known


def detector_named(name: str, known: dict[str, Detector]) -> Detector:
    """The one among the `known` detectors."""
    if _plain(name) not in known:
        raise unknown("detector", name, known)
    return known[_plain(name)]


def build_detectors(config: RunConfig) -> list[Detector]:
    """The detectors of a run."""
    params, known = config.params, known_detectors(config)
    with config.blame("params", "detectors"):
        if "," in params.detectors:
            raise InputError("join the names with +, as in lisa+taiji")
        detectors = list(Network.of([detector_named(name, known) for name in params.detectors.split("+")]).detectors)
        if len(detectors) > MOST_DETECTORS:
            raise InputError(f"there can be at most {MOST_DETECTORS} detectors")
    return on_their_orbits(config, detectors)


def data_files(config: RunConfig) -> list[Path]:
    """The file of each detector. One that ``bayesmap simulate`` wrote for a network serves them all.

    A lone detector may have several, which are summed.
    """
    text = config.require("params", "datafile", "load_data = 1 reads it")
    names = [d.name for d in build_detectors(config)]
    if Path(text).is_file() or (len(names) == 1 and text[0] not in "[{" and "," not in text):
        return [Path(text)] * len(names)
    with config.blame("params", "datafile"):
        files = parse_value(text) if text[0] in "[({" else [word.strip(" '\"") for word in re.split("[,\n]", text)]
        if isinstance(files, dict):
            by_name = {detector_named(name, known_detectors(config)).name: file for name, file in files.items()}
            if absent := [name for name in names if name not in by_name]:
                raise InputError(f"it names no file for {absent[0]}. Add one")
            files = [by_name[name] for name in names]
        files = [file for file in (files if isinstance(files, list) else [files]) if file and isinstance(file, str)]
        if not files or (1 < len(names) != len(files) and (len(files) != 1 or re.search(r"\.\w+[\s+]", text))):
            raise InputError(f"give one file for each of {', '.join(names)}, in that order and separated by commas")
        return [expanded(file) for file in files] * max(1, len(names) // len(files))
