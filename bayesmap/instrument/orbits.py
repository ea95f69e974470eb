"""Where the three spacecraft are."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from bayesmap.instrument.constants import ASTRONOMICAL_UNIT, EARTH_GM, SUN_GM, YEAR
from bayesmap.sphere.frames import unit_vector

EARTH_LONGITUDE = float(np.radians(20))
"""The Earth's ecliptic longitude [rad] at t = 0, when LISA, which trails it, is at longitude 0."""


class Orbit(ABC):
    """The motion of a triangle, which is rigid and equilateral unless it `flexes`."""

    @property
    @abstractmethod
    def period(self) -> float:
        """The time after which the triangle has the same attitude again [s]."""

    @abstractmethod
    def positions(self, times: np.ndarray) -> np.ndarray:
        """Spacecraft positions [m], barycentric ecliptic, (time, craft, xyz), at `times` [s], (time,)."""

    @property
    def flexes(self) -> bool:
        """Whether the arms may differ in length."""
        return False

    def survey(self) -> np.ndarray:
        """Times [s], (time,), that sample all shapes of the triangle."""
        return np.linspace(0, self.period, 400)

    @property
    def known(self) -> tuple[float, float]:
        """The first and the last time [s] at which the positions are known."""
        return -np.inf, np.inf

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

    def triangles(self, times: np.ndarray) -> np.ndarray:
        """Positions [m] relative to the centre, in the triangle's own axes, (time, craft, xyz)."""
        return self.spokes(times) @ self.axes(times)


def arm_lengths(positions: np.ndarray) -> np.ndarray:
    """The lengths (..., arm) of the arms opposite each of the spacecraft at `positions` (..., craft, xyz)."""
    return np.linalg.norm(np.roll(positions, 1, axis=-2) - np.roll(positions, 2, axis=-2), axis=-1)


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
class Keplerian(Heliocentric):
    """The same triangle on three exact ellipses, with the tilt at which its arms flex least: by 1% (gr-qc/0507105)."""

    @property
    def period(self) -> float:
        return float(2 * np.pi * np.sqrt(ASTRONOMICAL_UNIT**3 / SUN_GM))

    @property
    def flexes(self) -> bool:
        return True

    def positions(self, times: np.ndarray) -> np.ndarray:
        size = self.arm_length / (np.sqrt(3) * ASTRONOMICAL_UNIT)
        tilt = np.pi / 3 + 5 / 16 * self.arm_length / ASTRONOMICAL_UNIT
        aphelion = 1 + size * np.exp(1j * tilt)  # over 1 AU, in the plane through the ecliptic's pole
        eccentricity, inclination = abs(aphelion) - 1, np.angle(aphelion) * (-1 if self.mirrored else 1)
        perihelia = 2 * np.pi * np.arange(3) / 3 + self.phase
        anomaly = mean = 2 * np.pi * times[:, None] / self.period + self.longitude - perihelia
        for _ in range(10):  # Kepler's equation. Each round gains a factor of the eccentricity
            anomaly = mean + eccentricity * np.sin(anomaly)
        major, minor = np.cos(anomaly) - eccentricity, np.sqrt(1 - eccentricity**2) * np.sin(anomaly)
        in_plane = (np.cos(inclination) * major + 1j * minor) * np.exp(1j * perihelia)
        return ASTRONOMICAL_UNIT * np.stack([in_plane.real, in_plane.imag, -np.sin(inclination) * major], axis=-1)


class Tabulated(Orbit):
    """A triangle that turns about once a year, at the `positions` [m], (time, craft, xyz), at rising `times` [s]."""

    def __init__(self, times: np.ndarray, positions: np.ndarray) -> None:
        from scipy.interpolate import CubicSpline

        self._spline, self._content = CubicSpline(times, positions), times.tobytes() + positions.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tabulated) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    @property
    def period(self) -> float:
        return YEAR

    @property
    def flexes(self) -> bool:
        return True

    def survey(self) -> np.ndarray:
        return np.linspace(*self.known, 1000)

    @property
    def known(self) -> tuple[float, float]:
        """A table of n rows serves for n steps, as a series of n samples lasts."""
        first, before, last = self._spline.x[[0, -2, -1]]
        return first, 2 * last - before

    def positions(self, times: np.ndarray) -> np.ndarray:
        return self._spline(times)

    def fold(self, times: np.ndarray) -> np.ndarray:
        """No two years are quite alike."""
        return times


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

    @property
    def flexes(self) -> bool:
        return self.orbit.flexes

    def survey(self) -> np.ndarray:
        return np.array([self.time])

    @property
    def known(self) -> tuple[float, float]:
        first, last = self.orbit.known
        return (-np.inf, np.inf) if first <= self.time <= last else (first, last)

    def positions(self, times: np.ndarray) -> np.ndarray:
        return self.orbit.positions(np.full(len(times), self.time))

    def fold(self, times: np.ndarray) -> np.ndarray:
        return np.full(len(times), self.time)
