"""Evenly sampled channels of one detector."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesmap.errors import InputError
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.tdi import TDI


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """Three channels `values` (channel, sample), of the kind and in the units that `tdi` states.

    They are sampled at `fs` [Hz] from the time `start` [s] on the clock of the detector's orbit. Samples that are NaN
    in all channels are gaps.
    """

    detector: Detector
    tdi: TDI
    values: np.ndarray
    fs: float
    start: float = 0.0

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or len(self.values) != 3:
            raise InputError(f"the channels must have the shape (3, samples), not {self.values.shape}")
        present = np.isfinite(self.values).all(axis=0)
        broken = ~(present | np.isnan(self.values).all(axis=0))
        if broken.any() or not present.any():
            raise InputError(
                f"{np.sum(broken if present.any() else ~present)} samples are missing or not finite, the first at t = "
                f"{self.times[broken.argmax()]:.10g} s. Only a gap may lack values, with NaN in all three channels"
            )
        for name, channel in zip(self.tdi.names, self.values, strict=True):
            if np.nanmin(channel) == np.nanmax(channel):
                raise InputError(f"the channel {name} is constant. All three channels must hold data, with their noise")

    @cached_property
    def runs(self) -> np.ndarray:
        """The samples between the gaps, (run, 2): the first of each run, and the one after its last."""
        return np.flatnonzero(np.diff(np.isnan(self.values[0]), prepend=True, append=True)).reshape(-1, 2)

    @property
    def stretches(self) -> np.ndarray:
        """The times [s] of the first and the last sample of each of the `runs`, (run, 2)."""
        return self.start + (self.runs - [0, 1]) / self.fs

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
