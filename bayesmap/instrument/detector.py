"""A detector is an orbit and a noise model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayesmap.instrument.constants import SPEED_OF_LIGHT
from bayesmap.instrument.orbits import Orbit, Stationary, arm_lengths
from bayesmap.instrument.tdi import ARM_OF, EQUAL_ARMS, REVERSED, TDI


@dataclass(frozen=True)
class LinkNoise:
    """Position noise on each link and acceleration noise on each test mass, as in the LISA proposal.

    The nominal levels are one-sided and divided by (2L)²: `position` is N_p [1/Hz], `acceleration` N_a [s⁻⁴/Hz].
    """

    position: float
    acceleration: float

    def shapes(self, freqs: np.ndarray) -> np.ndarray:
        """S_p / N_p and S_a / N_a, which make strain spectra of the levels, (2, freq), at `freqs` [Hz]."""
        position = 1 + (2e-3 / freqs) ** 4
        acceleration = (1 + (4e-4 / freqs) ** 2) * (1 + (freqs / 8e-3) ** 4) / (2 * np.pi * freqs) ** 4
        return np.stack([position, acceleration])


@dataclass(frozen=True)
class TianQinNoise(LinkNoise):
    """The same two noises, with the shapes of TianQin's requirements."""

    def shapes(self, freqs: np.ndarray) -> np.ndarray:
        return np.stack([np.ones(len(freqs)), (1 + 1e-4 / freqs) / (2 * np.pi * freqs) ** 4])


@dataclass(frozen=True)
class Detector:
    """Three spacecraft on an `orbit`, nominally `arm_length` [m] apart."""

    name: str
    arm_length: float
    orbit: Orbit
    noise: LinkNoise

    def frozen_at(self, time: float) -> Self:
        """The same detector, held still where it is at `time` [s]."""
        return replace(self, orbit=Stationary(self.orbit, time))

    def arm_phase(self, freqs: np.ndarray) -> np.ndarray:
        """u = 2πfL/c [rad] at `freqs` [Hz]."""
        return 2 * np.pi * freqs * self.arm_length / SPEED_OF_LIGHT

    def arms(self, times: np.ndarray) -> np.ndarray:
        """The arms over their nominal length, (time, arm), at `times` [s]."""
        return arm_lengths(self.orbit.positions(times)) / self.arm_length

    def noise_mixing(self, freqs: np.ndarray, tdi: TDI, arms: np.ndarray = EQUAL_ARMS) -> np.ndarray:
        """How the six position and the six test-mass noises enter the channels, (2, ..., freq, channel, link)."""
        u = self.arm_phase(freqs)
        links, lengths = tdi.mixing(u, arms), 1 if arms is EQUAL_ARMS else arms[..., None, None, ARM_OF]
        # A test mass enters the link that ends on it, and one light travel time later the link that starts from it.
        return np.stack([links, links + np.exp(-1j * u[:, None, None] * lengths) * links[..., REVERSED]])

    def noise_templates(
        self, freqs: np.ndarray, tdi: TDI, arms: np.ndarray = EQUAL_ARMS, levels: ArrayLike = 1.0
    ) -> np.ndarray:
        """The covariance of each noise, (2, ..., freq, channel, channel), with N_p and N_a at `levels` (2, link)."""
        mixing = self.noise_mixing(freqs, tdi, arms)
        powers = self.noise.shapes(freqs)[..., None] * np.broadcast_to(levels, (2, 6))[:, None]
        return np.einsum("kfl,k...fil->k...fil", powers, mixing) @ mixing.conj().mT

    def noise_covariance(self, freqs: np.ndarray, tdi: TDI) -> np.ndarray:
        """The one-sided noise covariance [1/Hz] at the nominal levels and arms, (freq, channel, channel)."""
        position, acceleration = self.noise_templates(freqs, tdi)
        return self.noise.position * position + self.noise.acceleration * acceleration
