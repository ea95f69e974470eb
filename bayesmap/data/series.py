"""Evenly sampled channels of one detector."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmap.errors import InputError
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.tdi import TDI


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """Three channels `values` (channel, sample), of the kind and in the units that `tdi` states.

    They are sampled at `fs` [Hz] from the time `start` [s] on the clock of the detector's orbit.
    """

    detector: Detector
    tdi: TDI
    values: np.ndarray
    fs: float
    start: float = 0.0

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or len(self.values) != 3:
            raise InputError(f"the channels must have the shape (3, samples), not {self.values.shape}")
        finite = np.isfinite(self.values).all(axis=0)
        if not finite.all():
            raise InputError(
                f"{np.sum(~finite)} samples are missing or not finite, the first at t = "
                f"{self.times[finite.argmin()]:.10g} s. Gaps are not supported: keep a stretch without any"
            )
        for name, channel in zip(self.tdi.names, self.values, strict=True):
            if np.ptp(channel) == 0:
                raise InputError(f"the channel {name} is constant. All three channels must hold data, with their noise")

    @property
    def duration(self) -> float:
        """The time that the samples cover [s]."""
        return self.values.shape[1] / self.fs

    @property
    def times(self) -> np.ndarray:
        """The time of each sample [s], (sample,)."""
        return self.start + np.arange(self.values.shape[1]) / self.fs

    def first(self, duration: float) -> Self:
        """The first `duration` [s] of the series."""
        return replace(self, values=self.values[:, : round(duration * self.fs)])

    def as_aet(self) -> Self:
        """The same data in the A, E and T combinations."""
        tdi = self.tdi.as_aet()
        return self if self.tdi.aet else replace(self, tdi=tdi, values=tdi.rotation @ self.values)
