"""A compressed likelihood that is refined step by step, until it agrees with the exact one."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from bayesmap.arrays import Array, jax
from bayesmap.inference.compression import FINEST_LEVEL, compression_error, rough_likelihood
from bayesmap.inference.guide import Squares, guide_to
from bayesmap.inference.likelihood import Likelihood
from bayesmap.inference.modes import spread
from bayesmap.instrument.interpolation import MOST_NODES

_CHECKED_DRAWS = 24
_MANY_NODES = 600  # from here on, a guide repays its making and its corrections
_SMOOTH_LEVEL = 3  # its frequencies resolve a smooth spectrum
_GOOD_GUIDE, _USEFUL_GUIDE = 0.2, 1.0  # the scatter of its error in ln L over the posterior


class Ladder:
    """The compressed `likelihood` that stands for the `exact` one, and the `seconds` spent making and checking it.

    A network also has a `guide`, unless that proves too poor, and so has a free sky on the many nodes of a wide band
    or a sharp spectrum. `drift` is the largest error that the last check met.
    """

    def __init__(self, exact: Likelihood) -> None:
        self.exact, self.model, self.seconds, self.drift, self._level = exact, exact.model, 0.0, 0.0, 1
        self._guided, self._detail = bool(exact.grid.network.pairs), 1.0
        self.centre_on(None)
        if not self._guided and any(background.sky.is_free for background in exact.model.backgrounds):
            self._guided = self.likelihood.weights.size > _MANY_NODES
            self._renew_guide(None)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - began

    @property
    def to_follow(self) -> Callable[[Array], Array]:
        """What a sampler evaluates at each of its steps, as a JAX pytree: the guide, or else the likelihood."""
        return jax.device_put(self.guide) if self.guide else self.likelihood.on_device

    def centre_on(self, theta: np.ndarray | None) -> None:
        """Compress anew, around a fit `theta` or else around the data's mean power."""
        with self._timed():
            self.likelihood = rough_likelihood(self.exact, theta, self._level, self._detail)
        self._renew_guide(theta)

    def _renew_guide(self, theta: np.ndarray | None) -> None:
        with self._timed():
            self.guide: Squares | None = guide_to(self.likelihood, theta) if self._guided else None

    def _scatter(self, draws: np.ndarray, exact_values: np.ndarray) -> float:
        return float(np.std([self.guide(theta) for theta in draws] - exact_values)) if self.guide else 0.0

    def _lacks_only_frequencies(self, draws: np.ndarray, exact_values: np.ndarray, tolerance: float) -> bool:
        """Whether this level is good enough with all the frequencies."""
        if self._level < _SMOOTH_LEVEL:
            return False
        with self._timed():
            trial = rough_likelihood(self.exact, draws[exact_values.argmax()], self._level, MOST_NODES)
            return compression_error(trial, draws, exact_values) <= tolerance

    def check(self, draws: np.ndarray, tolerance: float) -> float:
        """The error over some of the `draws` (draw, parameter). If that exceeds `tolerance`, refine for next time."""
        with self._timed():
            exact_values = self.exact(draws := spread(draws, _CHECKED_DRAWS))
            errors = [compression_error(self.likelihood, draws, exact_values)]
            scatter = self._scatter(draws, exact_values)
        self.drift, best, only_frequencies = max(errors[0], scatter), draws[exact_values.argmax()], False
        while (errors[-1] > tolerance or (scatter > _GOOD_GUIDE and len(errors) == 1)) and self._level < FINEST_LEVEL:
            if len(errors) > 1:  # a better centre may be enough
                if only_frequencies := only_frequencies or self._lacks_only_frequencies(draws, exact_values, tolerance):
                    self._detail *= 1.5
                else:
                    self._level += 1
            self.centre_on(best)
            errors.append(compression_error(self.likelihood, draws, exact_values))
        if self._scatter(draws, exact_values) > max(_USEFUL_GUIDE, scatter / 2):  # and no better for its new centre
            self._guided, self.guide = False, None
        return errors[0]
