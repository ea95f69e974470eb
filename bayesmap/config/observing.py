"""From the keys ``lisa_config``, ``orbits`` and ``gaps`` to where a detector is, and when it takes data."""

from dataclasses import asdict, replace

import numpy as np

from bayesmap.config.ini import RunConfig
from bayesmap.errors import InputError, unknown
from bayesmap.instrument import Detector, Heliocentric, Keplerian, Tabulated
from bayesmap.io.orbits import read_orbit
from bayesmap.simulation import Gaps

_MOST_FLEXING = 0.05


def orbit_table(config: RunConfig) -> tuple[np.ndarray, ...]:
    """The times and the positions in the file ``orbits``, or nothing."""
    path = config.params.orbits
    return config.table(f"the orbit in {path}", lambda: read_orbit(path)) if path else ()


def _flexing(config: RunConfig, detector: Detector) -> Detector:
    if not isinstance(detector.orbit, Heliocentric):
        raise InputError(f"only a triangle that circles the Sun can have unequal arms, and {detector.name} does not")
    if not config.params.orbits:
        return replace(detector, orbit=Keplerian(**asdict(detector.orbit)))
    if config.params.lisa_config == "keplerian":
        raise InputError("lisa_config = keplerian asks for another orbit. Remove one of the two")
    times, _ = table = orbit_table(config)
    arms = (detector := replace(detector, orbit=Tabulated(*table))).arms(times)
    if np.abs(arms - 1).max() > _MOST_FLEXING:
        low, high = np.array([arms.min(), arms.max()]) * detector.arm_length
        raise InputError(
            f"its arms are {low:.4g} to {high:.4g} m long, and not within {_MOST_FLEXING:.0%} of those of "
            f"{detector.name}, {detector.arm_length:.4g} m. Set detectors, or define one under triangles"
        )
    return detector


def on_their_orbits(config: RunConfig, detectors: list[Detector]) -> list[Detector]:
    """The `detectors` as they move in this run."""
    params = config.params
    if params.orbits or params.lisa_config == "keplerian":
        with config.blame("params", "orbits" if params.orbits else "lisa_config"):
            if len(detectors) > 1:
                raise InputError("only a lone detector can have unequal arms. Analyse it alone, or remove this key")
            detectors = [_flexing(config, *detectors)]
    return [d.frozen_at(params.tstart or 0.0) for d in detectors] if params.lisa_config == "stationary" else detectors


def simulated_gaps(config: RunConfig) -> Gaps | None:
    """Those of ``[inj] gaps``."""
    if not (given := {key.lower(): value for key, value in (config.inj.gaps or {}).items()}):
        return None
    with config.blame("inj", "gaps"):
        for key in given.keys() - {"length", "every"}:
            raise unknown("property", key, ("length", "every"))
        length, every = given.get("length"), given.get("every")
        numbers: list = [length, *(every if isinstance(every, list) else [every, every])]
        if len(numbers) != 3 or not all(isinstance(number, int | float) and number < 1e12 for number in numbers):
            raise InputError("give seconds, as in {'length': 7 * 3600, 'every': (10 * 86400, 15 * 86400)}")
        return Gaps(numbers[0], (numbers[1], numbers[2]))
