"""Channels, as a matrix of delays applied to the six links."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

LINKS = ((0, 1), (1, 2), (2, 0), (0, 2), (2, 1), (1, 0))
"""(receiver, sender) of each link, in the usual order 12, 23, 31, 13, 32, 21."""

REVERSED = [LINKS.index((sender, receiver)) for receiver, sender in LINKS]
"""For each link, the one that runs the other way along its arm."""

ARM_OF = [3 - receiver - sender for receiver, sender in LINKS]
"""For each link, its arm. An arm has the index of the spacecraft opposite it."""

EQUAL_ARMS = np.ones(3)

XYZ_TO_AET = np.array([[-1, 0, 1], [1, -2, 1], [1, 1, 1]]) / np.sqrt([[2], [6], [3]])
"""The orthonormal combinations whose noise is uncorrelated when the arms are equal."""

# (side, craft, link): the links on which each craft receives from the next one, and from the one before
_RECEIVED = np.eye(6)[[[LINKS.index((craft, (craft + side) % 3)) for craft in range(3)] for side in (1, 2)]]

Units = Literal["strain", "doppler"]


@dataclass(frozen=True)
class TDI:
    """Three channels of one detector.

    Generation 0 is the plain Michelson interferometer at each spacecraft, and 1 and 2 are the X, Y, Z of time-delay
    interferometry. With `aet` they are combined by `XYZ_TO_AET`. The `units` are strain, which is the change of path
    over twice the arm length, or ``"doppler"``, which is fractional frequency.

    Unequal arms let A and E leak into T, which is far quieter. `balanced` channels undo that, as `balance` says.

    Methods take u = 2πfL/c, (freq,): the phase of the wave over the nominal arm. `arms` (..., arm) are in units of it.
    """

    generation: int = 1
    aet: bool = False
    units: Units = "strain"
    balanced: bool = False

    @property
    def names(self) -> tuple[str, str, str]:
        """The channels' names."""
        if self.aet:
            return ("A", "E", "T")
        return ("X", "Y", "Z") if self.generation else ("M1", "M2", "M3")

    @property
    def rotation(self) -> np.ndarray:
        """The matrix (3, 3) from the channels centred on each spacecraft to these."""
        return XYZ_TO_AET if self.aet else np.eye(3)

    def as_aet(self) -> Self:
        """The A, E and T combinations of these channels."""
        return replace(self, aet=True)

    def as_michelson(self) -> Self:
        """The same combinations of Michelson strains. `transfer` leads back, if the arms are equal."""
        return replace(self, generation=0, units="strain")

    def transfer(self, u: np.ndarray) -> np.ndarray:
        """These channels over their Michelson strains, complex, (freq,)."""
        factor = 2j * u if self.units == "doppler" else np.ones(len(u), complex)
        for step in range(1, self.generation + 1):
            factor = factor * -np.expm1(-1j * 2**step * u)
        return factor

    def null_depth(self, u: np.ndarray) -> np.ndarray:
        """The share of their usual power that A, E and T keep near their nulls above f = 0, (channel, freq).

        All have the nulls of `transfer`, and T has more where a whole number of waves fits along an arm.
        """
        of_t, *of_transfer = np.sin(np.maximum(2.0 ** np.arange(-1, self.generation)[:, None] * u, np.pi / 2)) ** 2
        return np.prod(of_transfer, axis=0) * np.stack([np.ones(len(u)), np.ones(len(u)), of_t])

    def balance(self, arms: np.ndarray) -> np.ndarray:
        """The factors (..., craft) on X, Y and Z after which long waves cancel in their sum. Their product is 1."""
        factors = arms ** min(self.generation, 1) / (arms.sum(axis=-1, keepdims=True) - arms) ** (self.generation == 2)
        return factors / np.cbrt(factors.prod(axis=-1, keepdims=True))

    def mixing(self, u: np.ndarray, arms: np.ndarray = EQUAL_ARMS) -> np.ndarray:
        """The matrix (..., freq, channel, link) from each link's change of path over 2L to the channels.

        A channel is the round trip from its craft to the next one, less that to the one before. TDI subtracts from
        each its echo along the other arm, and the second generation an echo of the whole along both.
        """
        sides = np.stack([np.roll(arms, 1, axis=-1), np.roll(arms, 2, axis=-1)], axis=-2)[..., None, :, :]
        phases = u[:, None, None] * (sides[..., :1, :1] if arms is EQUAL_ARMS else sides)  # (..., freq, side, craft)
        trips = np.array([[1], [-1]]) * (self.balance(arms)[..., None, None, :] if self.balanced else np.ones(3))
        trips = trips * (2j * u[:, None, None] if self.units == "doppler" else np.ones((len(u), 1, 1)))
        for echo in (2 * phases[..., ::-1, :], 4 * phases.mean(axis=-2, keepdims=True))[: self.generation]:
            trips = trips * -np.expm1(-1j * echo)
        legs = np.stack([trips, trips * np.exp(-1j * phases)], axis=-3)
        links = np.einsum("ci,dsil->dsicl", self.rotation, [_RECEIVED, _RECEIVED[..., REVERSED]])
        return (legs.reshape(-1, 12) @ links.reshape(12, -1)).reshape(*legs.shape[:-3], 3, 6)

    def gains(self, u: np.ndarray) -> np.ndarray:
        """The factors (freq, channel) that make the `mixing` of A, E and T out of `bare_mixing`."""
        common = self.transfer(u) * np.exp(-1j * u)
        return np.stack([common, common, 2j * np.sin(u / 2) * common], axis=-1)


def bare_mixing(u: np.ndarray) -> np.ndarray:
    """The `TDI.mixing` of A, E and T without their nulls and their mean delays, which changes slowly with u."""
    a, e, t = XYZ_TO_AET @ (_RECEIVED[0] - _RECEIVED[1])
    advance = np.exp(1j * u)[:, None]
    return np.stack([advance * a + a[REVERSED], advance * e + e[REVERSED], np.exp(0.5j * u)[:, None] * t], axis=1)


def spun(channels: np.ndarray, angle: ArrayLike) -> np.ndarray:
    """A, E and T (channel, ...) as a triangle sees long waves after it spins on by `angle` [rad], which broadcasts.

    *Steady* channels are those of a spinning triangle, spun back to t = 0. Their response hardly changes with the spin.
    """
    a, e, t = channels
    cosine, sine = np.cos(np.multiply(2, angle)), np.sin(np.multiply(2, angle))
    return np.stack([cosine * a - sine * e, sine * a + cosine * e, t])


MICHELSON = TDI(generation=0)
XYZ = TDI()
AET = TDI(aet=True)
