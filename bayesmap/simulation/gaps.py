"""When a simulated detector takes no data."""

import zlib
from dataclasses import dataclass

import numpy as np

from bayesmap.data.placing import never_on
from bayesmap.errors import InputError
from bayesmap.instrument.detector import Detector

_MOST_GAPS, _LEAST_RUN = 1e5, 16


@dataclass(frozen=True)
class Gaps:
    """Gaps of one `length` [s]. From the start of one to the next is a uniformly random time within `every` [s]."""

    length: float
    every: tuple[float, float]

    def __post_init__(self) -> None:
        if not 0 < self.length < self.every[0] <= self.every[1]:
            raise InputError("length must be positive and below every, whose least comes first. All are in seconds")


def observing(detector: Detector, start: float, count: int, fs: float, seed: int, gaps: Gaps | None) -> np.ndarray:
    """Which of `count` samples at `fs` [Hz] from `start` [s] exist, (sample,). Each detector has `gaps` of its own."""
    on = detector.orbit.observes(start + np.arange(count) / fs)
    if not on.any():
        raise never_on(detector, start)
    if gaps:
        if (gaps.every[0] - gaps.length) * fs < _LEAST_RUN:
            raise InputError(f"that leaves fewer than {_LEAST_RUN} samples between gaps. All times are in seconds")
        if (most := count / fs / gaps.every[0]) > _MOST_GAPS:
            raise InputError(
                f"there would be {most:.2g} gaps, and the limit is {_MOST_GAPS:.0f}. All times are in seconds"
            )
        rng = np.random.default_rng([seed, zlib.crc32(f"the gaps of {detector.name}".encode())])
        for first in np.rint(fs * np.cumsum(rng.uniform(*gaps.every, int(most)))).astype(int):
            on[first : first + max(1, round(gaps.length * fs))] = False
    return on
