"""Parameters, and the parts of a model that declare them."""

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
