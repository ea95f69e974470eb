"""The variances of the cross-spectra, from the data's own power."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import median_filter

from bayesmap.data.segments import Segments
from bayesmap.data.tiling import Tiling
from bayesmap.errors import InputError

FEWEST_SEGMENTS = 8
"""In which each detector must be on, so that its power can be measured."""

_LEAST, _ENOUGH = 50, 2000  # measurements for one level
_NEIGHBOURS = 15
_WIDEST = 0.03  # bins are averaged over this share of their frequency on each side, unless the least takes more


def refuse_unless_mappable(tiling: Tiling) -> None:
    """Raise an error if no detectors in the `tiling` can be correlated, or one has too few segments."""
    names = [detector.name for detector in tiling.network.detectors]
    if tiling.on.sum(axis=1).max() < 2:
        raise InputError(
            f"{' and '.join(names)} are never on together. Raise duration or change tstart"
            if len(names) > 1
            else f"a map correlates two or more detectors, and there is only {names[0]}. Add one, as in lisa+taiji"
        )
    if (counts := tiling.on.sum(axis=0)).min() < FEWEST_SEGMENTS:
        raise InputError(
            f"{names[counts.argmin()]} has data in {counts.min()} segments, and it takes {FEWEST_SEGMENTS} to measure "
            "its power. Lower seglen or raise duration"
        )


@dataclass(frozen=True, eq=False)
class Levels:
    """The mean `power` [1/Hz] of each channel, noise and signal together, (freq, channel).

    Data whose own power makes their weight are weighted down when they happen to be large. Their amplitudes times
    `boost` (freq, channel) have no such bias.
    """

    power: np.ndarray
    boost: np.ndarray

    @classmethod
    def of(cls, data: Segments) -> Self:
        """Averaged over time and, where segments are few, over neighbouring bins."""
        tiling, freqs, parts = data.tiling, data.tiling.freqs, data.spectra.view(float)
        segments = np.repeat(tiling.on.sum(axis=0), 3)
        power = np.einsum("tfc,tfc->fc", parts, parts).reshape(len(freqs), -1, 2).sum(axis=-1) / segments
        reach = np.minimum.reduce([_WIDEST * freqs, freqs - freqs[0], freqs[-1] - freqs])
        reach = np.minimum(reach, _ENOUGH / segments.min() / tiling.seglen / 2)
        reach = np.maximum(reach, np.ceil((_LEAST / segments.min() - 1) / 2) / tiling.seglen) * (1 + 1e-9)
        low, high = np.searchsorted(freqs, freqs - reach), np.searchsorted(freqs, freqs + reach, "right")
        flat = tiling.network.noise_spectra(freqs)  # only to keep slopes and nulls out of so short an average
        sums = np.add.reduceat(np.vstack([power / flat, 0 * segments]), np.column_stack([low, high]).ravel())[::2]
        count = tiling.weight * np.outer(high - low, segments)
        boost = count / (count - 1)
        return cls(flat * sums / (high - low)[:, None] * boost**2, boost)


def loudest_segment(data: Segments, levels: Levels) -> tuple[float, float]:
    """The largest power of a detector's segment over the median of its neighbours, and that segment's time [s]."""
    parts, found = data.spectra.view(float), []
    power = np.einsum("tfc,tfc,fc->tc", parts, parts, np.repeat(1 / levels.power, 2, axis=1))
    for on, own in zip(data.tiling.on.T, power.reshape(len(power), -1, 6).sum(axis=-1).T, strict=True):
        ratios = own[on] / median_filter(own[on], _NEIGHBOURS, mode="mirror")
        found.append((float(ratios.max()), float(data.tiling.times[on][ratios.argmax()])))
    return max(found)
