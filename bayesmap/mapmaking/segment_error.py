"""How much the response of a baseline changes within a segment: Eqs. 44 and 45."""

from dataclasses import dataclass

import numpy as np

from bayesmap.data.tiling import Tiling
from bayesmap.instrument.bases import pixel_basis
from bayesmap.instrument.grid import Pair, cross_response
from bayesmap.instrument.tdi import TDI
from bayesmap.parallel import in_parallel

_SEGMENTS, _OFFSETS, _FREQS, _NSIDE = 15, 9, 6, 4


@dataclass(frozen=True, eq=False)
class SegmentError:
    """The change of |γ|² from a segment's middle, over its sum across the sky there, averaged over frequency.

    It is given for the correlations AA and EE of a few segments. Eq. 44 lets changes of both signs cancel across the
    sky, and its further factor 1 / N_pix is left out.
    """

    offsets: np.ndarray  # (offset,) [s] from the middle
    signed: np.ndarray  # (segment, offset, correlation)
    absolute: np.ndarray  # likewise, but with the size of each pixel's change

    @property
    def at_edges(self) -> np.ndarray:
        """The largest absolute change of each segment, (segment,). It is large where a correlation is weak."""
        return self.absolute.max(axis=(1, 2))

    @property
    def integrated(self) -> np.ndarray:
        """The mean signed change over each segment, (segment,): the error of taking the response at its middle."""
        return np.abs(np.trapezoid(self.signed, axis=1)).max(axis=1) / (len(self.offsets) - 1)

    @property
    def typical(self) -> int:
        """The segment with the median change."""
        return int(np.argsort(self.at_edges)[len(self.at_edges) // 2])


def segment_error(tiling: Tiling, pair: Pair) -> SegmentError:
    """Of a `pair` of detectors, in their own A and E, for some of the segments in which both are on."""
    shared, detectors = tiling.times[tiling.on[:, pair].all(axis=1)], [tiling.network.detectors[k] for k in pair]
    middles = np.unique(shared[np.linspace(0, len(shared) - 1, _SEGMENTS).astype(int)])
    offsets, pixels = np.linspace(-0.5, 0.5, _OFFSETS) * tiling.span, pixel_basis(_NSIDE)
    freqs = np.quantile(tiling.freqs, (np.arange(_FREQS) + 0.5) / _FREQS)

    def change(middle: float) -> np.ndarray:
        gamma = cross_response(detectors[0], detectors[1], middle + offsets, freqs, pixels, TDI(0, aet=True))
        power = np.abs(gamma[:, :, [0, 1], [0, 1]]) ** 2
        return (power - power[_OFFSETS // 2]) / power[_OFFSETS // 2].sum(axis=-1, keepdims=True)

    changes = np.array(list(in_parallel(change, middles)))
    return SegmentError(offsets, *(each.sum(axis=-1).mean(axis=2) for each in (changes, np.abs(changes))))
