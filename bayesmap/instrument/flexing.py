"""Arms that flex. A few shapes of the triangle stand for all that it takes on its orbit.

Whatever depends on the shape is a sum of waves in the three arm lengths, whose phases are those of the delays. A
pivoted QR factorisation of such waves picks the shapes that interpolate them all.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import qr, solve_triangular

from bayesmap.instrument.detector import Detector

_WAVES, _TOLERANCE = 256, 1e-8


def _waves(detector: Detector, wavevectors: np.ndarray, times: np.ndarray) -> np.ndarray:
    phases = wavevectors @ (detector.arms(times) - 1).T
    return np.concatenate([np.cos(phases), np.sin(phases)])


@dataclass(frozen=True, eq=False)
class Shapes:
    """The shapes that a `detector` has at these `times` [s], (shape,)."""

    detector: Detector
    times: np.ndarray
    harmonics: float  # of the orbit, in a function of the shape
    _wavevectors: np.ndarray  # (wave, arm)
    _q: np.ndarray
    _r: np.ndarray

    def weights(self, times: np.ndarray) -> np.ndarray:
        """The matrix (shape, time) that interpolates to the shapes at `times` [s]."""
        return solve_triangular(self._r, self._q.T @ _waves(self.detector, self._wavevectors, times))


@lru_cache(maxsize=8)
def _shapes(detector: Detector, arm_phase: float) -> Shapes:
    # Light runs along an arm up to five times, and the antenna pattern is of fourth order in the arms' directions.
    wavevectors = (5 * arm_phase + 4) * np.random.default_rng(0).uniform(-1, 1, (_WAVES, 3))
    times = detector.orbit.survey()
    q, r, order = qr(_waves(detector, wavevectors, times), mode="economic", pivoting=True)
    count = np.count_nonzero(np.abs(np.diag(r)) > _TOLERANCE * abs(r[0, 0]))
    return Shapes(detector, times[order[:count]], 12 + arm_phase, wavevectors, q[:, :count], r[:count, :count])


def shapes_of(detector: Detector, fmax: float) -> Shapes:
    """The shapes from which the response and the noise follow, up to `fmax` [Hz]."""
    return _shapes(detector, float(2 ** np.ceil(np.log2(detector.arm_phase(np.asarray(fmax))))))
