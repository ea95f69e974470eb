"""Chains from several modes, joined by the modes' weights."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, softmax

from bayesmap.inference.chains import Stretch

_NEGLIGIBLE = 1e-3  # the weight of a mode whose evidence is not worth refining
_ROUGH = 0.3  # an error of ln Z


class Evidences(NamedTuple):
    """ln Z of each mode, and its error, (mode,)."""

    values: np.ndarray
    errors: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """The posterior probability of each mode."""
        return softmax(self.values)

    @property
    def _possible(self) -> np.ndarray:
        """The weights, or what they would be if a mode's ln Z were low by twice its error."""
        gain = np.exp(np.minimum(2 * self.errors, 200))
        return self.weights * gain / (1 + self.weights * (gain - 1))

    @property
    def weight_errors(self) -> np.ndarray:
        """Their standard deviations. An uncertain light mode counts with the weight that it could have."""
        own = np.minimum(self.weights * self.errors, 1e3)
        others = np.sqrt(np.maximum(own @ own - own**2, 0))
        return np.maximum(
            np.hypot((1 - self.weights) * own, self.weights * others), (self._possible - self.weights) / 3
        )

    @property
    def total(self) -> tuple[float, float]:
        """ln Z of all modes together, and its error."""
        return float(logsumexp(self.values)), float(np.linalg.norm(np.minimum(self.weights * self.errors, 1e3)))

    def updated(self, new: Self) -> Self:
        """Joined with an independent measurement. A rough one has an unreliable error, and yields to the newer one."""
        unmeasured, replaced = np.isinf(new.errors), self.errors > _ROUGH
        share = np.where(unmeasured, 0, np.where(replaced, 1, 1 / (1 + (new.errors / (self.errors + 1e-9)) ** 2)))
        errors = np.where(unmeasured, self.errors, np.sqrt(share) * np.where(unmeasured, 0, new.errors))
        return type(self)(self.values + share * (new.values - self.values), errors)

    def excess(self, weight_error: float, total_error: float) -> np.ndarray:
        """Each mode's error over the one that it may have, for these errors of the weights and of the total."""
        if self.weight_errors.max() <= weight_error and self.total[1] <= total_error:
            return np.zeros(len(self.values))
        possible = self._possible
        for_weights = 1.5 * possible * (1 - self.weights) / weight_error
        return self.errors * np.maximum(np.sqrt(possible) / total_error, for_weights) * (possible > _NEGLIGIBLE)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Chains through the whole posterior. Each takes its draws from the modes in proportion to their weights."""

    z: np.ndarray  # (chain, draw, dimension)
    diverged: np.ndarray  # (chain, draw)
    mode: np.ndarray  # (draw,): an index into `evidences`
    evidences: Evidences

    @classmethod
    def of(cls, stretches: list[Stretch], mode: np.ndarray, evidences: Evidences) -> Self:
        """From the `stretches` (chain, draw) of each mode, which are used in their own order."""
        counts, back = np.bincount(mode, minlength=len(stretches)), np.argsort(np.argsort(mode, kind="stable"))
        used = Stretch.joined([Stretch(*(x[:, :n] for x in own)) for own, n in zip(stretches, counts, strict=True)])
        return cls(used.z[:, back], used.diverged[:, back] > 0, mode, evidences)

    def __len__(self) -> int:
        return len(self.mode)

    def first(self, draws: int) -> Self:
        """The same with shorter chains."""
        return replace(self, z=self.z[:, :draws], diverged=self.diverged[:, :draws], mode=self.mode[:draws])


def interleaved(weights: np.ndarray, length: int) -> np.ndarray:
    """The mode of each of `length` draws: in proportion to the `weights` (mode,), from the first draws on."""
    turns = np.arange(length) + 0.5  # a mode's n-th draw is due at (n + ½) / weight
    return np.argsort(turns / (weights[:, None] + 1e-100), axis=None, kind="stable")[:length] // length
