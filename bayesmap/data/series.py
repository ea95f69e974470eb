"""Evenly sampled channels of one detector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmap.errors import InputError
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.tdi import TDI


def runs_between(gaps: np.ndarray) -> np.ndarray:
    """The samples between the `gaps` (sample,), as (run, 2): the first of each run, and the one after its last."""
    return np.flatnonzero(np.diff(gaps, prepend=True, append=True)).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """Three channels `values` (channel, sample), of the kind and in the units that `tdi` states.

    They are sampled at `fs` [Hz] from the time `start` [s] on the clock of the detector's orbit. Samples that are NaN
    in any channel are gaps, and become NaN in all.
    """

    detector: Detector
    tdi: TDI
    values: np.ndarray
    fs: float
    start: float = 0.0

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or len(self.values) != 3:
            raise InputError(f"the channels must have the shape (3, samples), not {self.values.shape}")
        if (infinite := np.isinf(self.values).any(axis=0)).any():
            raise InputError(
                f"the sample at t = {self.times[infinite.argmax()]:.12g} s is not finite. Write NaN for a gap"
            )
        absent = np.isnan(self.values)
        if (gaps := absent.any(axis=0)).all():
            raise InputError(
                "no data are left: every sample is flagged, NaN in a channel, zero, or too near such a gap"
            )
        if (absent != gaps).any():
            object.__setattr__(self, "values", np.where(gaps, np.nan, self.values))
        for name, channel in zip(self.tdi.names, self.values, strict=True):
            if np.nanmin(channel) == np.nanmax(channel):
                raise InputError(f"the channel {name} is constant. All three channels must hold data, with their noise")

    @cached_property
    def runs(self) -> np.ndarray:
        """The `runs_between` its gaps, (run, 2)."""
        return runs_between(np.isnan(self.values[0]))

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
