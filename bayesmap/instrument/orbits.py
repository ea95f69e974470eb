"""Where the three spacecraft are."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from bayesmap.instrument.constants import ASTRONOMICAL_UNIT, EARTH_GM, YEAR
from bayesmap.sphere.frames import unit_vector

EARTH_LONGITUDE = float(np.radians(20))
"""The Earth's ecliptic longitude [rad] at t = 0, when LISA, which trails it, is at longitude 0."""


class Orbit(ABC):
    """The motion of a rigid equilateral triangle."""

    @property
    @abstractmethod
    def period(self) -> float:
        """The time after which the triangle has the same attitude again [s]."""

    @abstractmethod
    def positions(self, times: np.ndarray) -> np.ndarray:
        """Spacecraft positions [m], barycentric ecliptic, (time, craft, xyz), at `times` [s], (time,)."""

    @property
    def spin_rate(self) -> float:
        """[rad/s] of a triangle that spins in a fixed plane, from each craft towards the next. Zero for any other."""
        return 0.0

    def observes(self, times: np.ndarray) -> np.ndarray:
        """Whether the detector takes data at `times` [s], (time,)."""
        return np.ones(len(times), bool)

    def centres(self, times: np.ndarray) -> np.ndarray:
        """The centre of the triangle [m], (time, xyz)."""
        return self.positions(times).mean(axis=1)

    def spokes(self, times: np.ndarray) -> np.ndarray:
        """Positions [m] relative to the centre, (time, craft, xyz)."""
        positions = self.positions(times)
        return positions - positions.mean(axis=1, keepdims=True)

    def fold(self, times: np.ndarray) -> np.ndarray:
        """Times [s] with the same attitudes as `times`, within one period from the first."""
        return times[0] + (times - times[0]) % self.period

    def axes(self, times: np.ndarray) -> np.ndarray:
        """The triangle's own axes as columns, (time, xyz, 3): x towards craft 1, z along its normal."""
        spokes = self.spokes(times)
        x, z = spokes[:, 0], np.cross(spokes[:, 0], spokes[:, 1])
        axes = np.stack([x, np.cross(z, x), z], axis=-1)
        return axes / np.linalg.norm(axes, axis=1, keepdims=True)

    def triangle(self) -> np.ndarray:
        """Positions [m] relative to the centre, in the triangle's own axes, (craft, xyz)."""
        return self.spokes(np.zeros(1))[0] @ self.axes(np.zeros(1))[0]


@dataclass(frozen=True)
class Heliocentric(Orbit):
    """A triangle that cartwheels around the Sun at 1 AU, to first order in the eccentricity (gr-qc/0311069).

    At t = 0 its centre is at the ecliptic `longitude` [rad], and `phase` [rad] turns it in its own plane. That plane
    is inclined by +60° to the ecliptic, or by -60° if `mirrored`.
    """

    arm_length: float  # [m]
    longitude: float = 0.0
    phase: float = 0.0
    mirrored: bool = False

    @property
    def period(self) -> float:
        return YEAR

    def positions(self, times: np.ndarray) -> np.ndarray:
        a = 2 * np.pi * times[:, None] / YEAR + self.longitude
        b = 2 * np.pi * np.arange(3) / 3 + self.phase
        offset = self.arm_length / (4 * np.sqrt(3))
        x = ASTRONOMICAL_UNIT * np.cos(a) + offset * (np.cos(2 * a - b) - 3 * np.cos(b))
        y = ASTRONOMICAL_UNIT * np.sin(a) + offset * (np.sin(2 * a - b) - 3 * np.sin(b))
        return np.stack([x, y, (1 if self.mirrored else -1) * self.arm_length / 2 * np.cos(a - b)], axis=-1)


@dataclass(frozen=True)
class Geocentric(Orbit):
    """A triangle that circles the Earth in a fixed plane, while the Earth circles the Sun at 1 AU.

    The plane faces the ecliptic `longitude` and `latitude` [rad], and `phase` [rad] turns the triangle in it. It takes
    data for the share `duty` of the year in which the Sun's longitude is nearest to that longitude or to its opposite.
    """

    arm_length: float  # [m]
    longitude: float
    latitude: float
    phase: float = 0.0
    duty: float = 0.5

    @property
    def spin_rate(self) -> float:
        return float(np.sqrt(EARTH_GM * (np.sqrt(3) / self.arm_length) ** 3))

    @property
    def period(self) -> float:
        return 2 * np.pi / self.spin_rate

    def observes(self, times: np.ndarray) -> np.ndarray:
        from_axis = 2 * np.pi * times / YEAR + EARTH_LONGITUDE - self.longitude
        return np.abs(np.sin(from_axis)) <= np.sin(self.duty * np.pi / 2)

    def spokes(self, times: np.ndarray) -> np.ndarray:
        q = self.spin_rate * times[:, None, None] + 2 * np.pi * np.arange(3)[:, None] / 3 + self.phase
        west = unit_vector(np.pi / 2, self.longitude - np.pi / 2)
        south = unit_vector(np.pi - self.latitude, self.longitude)
        return self.arm_length / np.sqrt(3) * (np.cos(q) * west + np.sin(q) * south)

    def positions(self, times: np.ndarray) -> np.ndarray:
        earth = ASTRONOMICAL_UNIT * unit_vector(np.pi / 2, 2 * np.pi * times / YEAR + EARTH_LONGITUDE)
        return earth[:, None] + self.spokes(times)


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
