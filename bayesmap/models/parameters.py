"""Parameters, and the parts of a model that declare them."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from bayesmap.models.priors import Prior


@dataclass(frozen=True)
class Parameter:
    """One column of the samples. One named ``log_x`` is a decimal logarithm, and users may give ``x`` instead."""

    name: str
    prior: Prior | None  # its default prior, or None if it has only a joint one
    label: str  # for figures
    edges: tuple[bool, bool] = (True, True)  # whether the prior's lower and upper bounds cut anything off
    limits: tuple[float, float] = (-np.inf, np.inf)  # beyond which no value and no prior may go
    is_angle: bool = False  # whether it wraps from 2π to 0

    def unwrapped(self, draws: np.ndarray, near: float | None = None) -> np.ndarray:
        """The `draws` (draw,), with those of an angle cut at their widest gap, and within half a turn of `near`."""
        if not self.is_angle:
            return draws
        ordered = np.sort(draws % math.tau)
        first = ordered[np.diff(ordered, prepend=ordered[-1] - math.tau).argmax()]
        joined = first + (draws % math.tau - first) % math.tau
        return joined - math.tau * np.round((np.median(joined) - (np.pi if near is None else near)) / math.tau)


class Part:
    """Anything with parameters. Its methods receive their values as one vector, in the declared order."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The parameters, in the order of the columns."""
        return ()

    def joint_prior(self, fixed: Mapping[str, float], custom: Collection[str]) -> tuple[list[str], Prior] | None:
        """A prior that covers several parameters, and their names, given the `fixed` ones and those with own priors."""
        return None

    def mirrors(self) -> np.ndarray:
        """Sign changes (mirror, parameter) of the normal numbers that barely change the data's covariance.

        They form a group, whose first element is the identity. The samplers use them to jump between modes.
        """
        return np.ones((1, len(self.parameters)))
