"""Where the three spacecraft are."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from bayesmap.instrument.constants import ASTRONOMICAL_UNIT, YEAR


class Orbit(ABC):
    """The motion of a rigid equilateral triangle."""

    @property
    @abstractmethod
    def period(self) -> float:
        """The time after which the triangle has the same attitude again [s]."""

    @abstractmethod
    def positions(self, times: np.ndarray) -> np.ndarray:
        """Spacecraft positions [m], barycentric ecliptic, (time, craft, xyz), at `times` [s], (time,)."""

    def fold(self, times: np.ndarray) -> np.ndarray:
        """Times [s] with the same attitudes as `times`, within one period from the first."""
        return times[0] + (times - times[0]) % self.period

    def axes(self, times: np.ndarray) -> np.ndarray:
        """The triangle's own axes as columns, (time, xyz, 3): x towards craft 1, z along its normal."""
        positions = self.positions(times)
        spokes = positions - positions.mean(axis=1, keepdims=True)
        x, z = spokes[:, 0], np.cross(spokes[:, 0], spokes[:, 1])
        axes = np.stack([x, np.cross(z, x), z], axis=-1)
        return axes / np.linalg.norm(axes, axis=1, keepdims=True)

    def triangle(self) -> np.ndarray:
        """Positions [m] relative to the centre, in the triangle's own axes, (craft, xyz)."""
        positions = self.positions(np.zeros(1))[0]
        return (positions - positions.mean(axis=0)) @ self.axes(np.zeros(1))[0]


@dataclass(frozen=True)
class Heliocentric(Orbit):
    """A triangle that cartwheels around the Sun at 1 AU, to first order in the eccentricity (gr-qc/0311069).

    At t = 0 its centre is at the ecliptic `longitude` [rad], and `phase` [rad] turns it in its own plane.
    """

    arm_length: float  # [m]
    longitude: float = 0.0
    phase: float = 0.0

    @property
    def period(self) -> float:
        return YEAR

    def positions(self, times: np.ndarray) -> np.ndarray:
        a = 2 * np.pi * times[:, None] / YEAR + self.longitude
        b = 2 * np.pi * np.arange(3) / 3 + self.phase
        offset = self.arm_length / (4 * np.sqrt(3))
        x = ASTRONOMICAL_UNIT * np.cos(a) + offset * (np.cos(2 * a - b) - 3 * np.cos(b))
        y = ASTRONOMICAL_UNIT * np.sin(a) + offset * (np.sin(2 * a - b) - 3 * np.sin(b))
        return np.stack([x, y, -self.arm_length / 2 * np.cos(a - b)], axis=-1)


@dataclass(frozen=True)
class Stationary(Orbit):
    """Another `orbit`, frozen at one `time` [s]."""

    orbit: Orbit
    time: float

    @property
    def period(self) -> float:
        return np.inf

    def positions(self, times: np.ndarray) -> np.ndarray:
        return self.orbit.positions(np.full(len(times), self.time))

    def fold(self, times: np.ndarray) -> np.ndarray:
        return np.full(len(times), self.time)
