"""Channels as they were recorded: maybe too long for memory, and with gaps of any kind."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayesmap.data.decimation import decimated, decimation_factor
from bayesmap.data.series import TimeSeries, runs_between
from bayesmap.errors import InputError
from bayesmap.instrument import LISA, TDI, Detector
from bayesmap.instrument.tdi import Units
from bayesmap.parallel import slices

BLOCK = 2**17
"""Samples that are handled at a time."""

_JITTER = 0.02  # of the sampling step: times in text are rounded
_LEAST_SHARE = 0.01  # of the samples from the first time to the last must have a row

Rows = Callable[[slice], np.ndarray]
"""Reads some rows of a table, as a new array of floats whose last axis runs over them."""


def _uneven(times: np.ndarray, worst: int, step: float) -> InputError:
    return InputError(
        f"the sampling is uneven: the time goes from {times[worst]:.12g} to {times[worst + 1]:.12g} s, where the usual "
        f"step is {step:g} s. Times must rise by whole steps, also across a gap, and have enough digits"
    )


def _step(times: np.ndarray) -> float:
    """The sampling step [s] of `times`, which may be rounded and may skip samples."""
    steps = np.diff(times)
    usual = np.quantile(steps, 0.5, method="lower")
    if steps.min() <= 0:
        raise _uneven(times, int(steps.argmin()), usual)
    return float(steps[np.abs(steps / usual - 1) < 0.25].mean())


@dataclass(frozen=True, eq=False)
class Recording:
    """Three channels of `size` samples at `fs` [Hz] from the time `start` [s].

    `read` gives consecutive blocks (channel, sample), each a new array, with NaN for what is missing.
    """

    start: float
    fs: float
    size: int
    read: Callable[[], Iterator[np.ndarray]]

    @classmethod
    def regular(cls, start: float, fs: float, size: int, rows: Rows) -> Self:
        """Of a table of the three channels that has a row for each sample."""
        return cls(start, fs, size, lambda: map(rows, slices(size, BLOCK)))

    @classmethod
    def timed(cls, count: int, rows: Rows) -> Self:
        """Of a table of the time and the three channels, with `count` rows. Those that it skips are gaps."""

        def tables(parts: list[slice]) -> Iterator[np.ndarray]:
            for part in parts:
                table = rows(part)
                if (timeless := ~np.isfinite(table[0])).any():
                    if (wrong := timeless & ~np.isnan(table).all(axis=0)).any():
                        row = part.start + wrong.argmax() + 1
                        raise InputError(f"the time in row {row} of the data is missing or not finite")
                    table = table[:, ~timeless]
                if table.size:
                    yield table

        early = np.concatenate([[], *(table[0] for table in islice(tables(slices(count, BLOCK)), 16))])
        if len(early) < 2:
            raise InputError("it has fewer than two samples")
        start, end, usual = early[0], next(tables(slices(count, BLOCK)[::-1]))[0, -1], _step(early)
        size = round((end - start) / usual) + 1
        if not 1 < size < count / _LEAST_SHARE:
            raise InputError(
                f"the sampling is uneven: {count} rows in steps of {usual:g} s go from {start:.12g} to {end:.12g} s. "
                "Check the first and the last time"
            )
        step = (end - start) / (size - 1)

        def read() -> Iterator[np.ndarray]:
            done, previous = 0, start - step
            for table in tables(slices(count, BLOCK)):
                exact = (table[0] - start) / step
                places = np.rint(exact).astype(int)
                if np.abs(exact - places).max() > _JITTER or np.diff(places, prepend=done - 1).min() < 1:
                    strides = np.diff(times := np.append(previous, table[0])) / step
                    raise _uneven(times, int(np.abs(strides - np.maximum(1, np.rint(strides))).argmax()), usual)
                if (stop := places[-1] + 1) > size:
                    raise _uneven(np.array([table[0, -1], end]), 0, usual)
                if stop - done == len(places):
                    yield table[1:]
                else:
                    for at in range(done, stop, BLOCK):
                        block = np.full((3, min(BLOCK, stop - at)), np.nan)
                        within = slice(*np.searchsorted(places, [at, at + BLOCK]))
                        block[:, places[within] - at] = table[1:, within]
                        yield block
                done, previous = stop, table[0, -1]

        return cls(float(start), float(f"{1 / step:.12g}"), size, read)

    @property
    def duration(self) -> float:
        """The time that the samples cover [s]."""
        return self.size / self.fs

    def first(self, duration: float) -> Self:
        """The first `duration` [s]. The rest is never read."""
        return replace(self, size=min(self.size, round(duration * self.fs)))

    def blocks(self) -> Iterator[np.ndarray]:
        """The `size` samples in blocks (channel, sample), with NaN in all channels of a gap."""
        done = 0
        for block in self.read():
            block = block[:, : self.size - done]
            gaps = ~block.any(axis=0)  # no noise is ever zero in all three: it marks a gap
            if not (finite := np.isfinite(block)).all():
                if (infinite := np.isinf(block).any(axis=0)).any():
                    time = self.start + (done + infinite.argmax()) / self.fs
                    raise InputError(f"the sample at t = {time:.12g} s is not finite. Write NaN if it is a gap")
                gaps |= ~finite.all(axis=0)
            block[:, gaps] = np.nan
            yield block
            if (done := done + block.shape[1]) == self.size:
                return

    def has_null(self, frequency: float) -> bool:
        """Whether the early data have far less power at a `frequency` [Hz] than on both sides of it."""
        length = round(600 * self.fs / frequency)
        if 1.25 * frequency > self.fs / 2:
            return False
        early = np.concatenate(list(islice(self.blocks(), 16)), axis=1)
        runs = runs_between(np.isnan(early[0]))
        if not (starts := runs[runs[:, 1] - runs[:, 0] >= length, 0]).size:
            return False
        power = np.abs(np.fft.rfft(early[:, starts[0] : starts[0] + length] * np.kaiser(length, 14))) ** 2
        below, at, above = (np.median(power[:, slice(*bins)]) for bins in ((450, 540), (588, 613), (660, 750)))
        return bool(at < 0.1 * min(below, above))

    def series(self, detector: Detector, tdi: TDI, factor: int = 1, most: float = np.inf) -> TimeSeries:
        """All of it, `decimated` by a `factor`. The start stays, and samples that the filter loses are gaps."""
        if (size := self.size // factor) > most:
            raise InputError(f"{size} of its samples are needed, and the limit is {most}. Lower fmax or duration")
        values, done = np.full((3, size), np.nan), 0
        for block in decimated(self.blocks(), factor) if factor > 1 else self.blocks():
            values[:, done : done + block.shape[1]] = block
            done += block.shape[1]
        return TimeSeries(detector, tdi, values, self.fs / factor, self.start)


def from_arrays(
    times: ArrayLike,
    channels: ArrayLike,
    *,
    units: Units,
    generation: int,
    aet: bool = False,
    flags: ArrayLike | None = None,
    fmax: float | None = None,
    detector: Detector = LISA,
) -> TimeSeries:
    """The series of X, Y and Z, or of the orthonormal A, E and T if `aet`, at `times` [s] on the orbit's clock.

    `channels` is (3, sample) or (sample, 3). `units` and `generation` are those of `TDI`. Gaps are times that are
    skipped, samples that are NaN or masked, and `flags` (sample,) that are not zero. With `fmax` [Hz], the series is
    decimated as far as a band up to there allows.
    """
    if units not in ("strain", "doppler"):
        raise InputError(f"units = {units!r} must be 'strain' or 'doppler'. Divide hertz by the laser's frequency")
    if generation not in (0, 1, 2):
        raise InputError(f"generation = {generation!r} must be 1 (also for TDI 1.5), 2, or 0 for Michelson channels")
    if fmax is not None and not fmax > 0:
        raise InputError(f"fmax = {fmax} must be a positive frequency")
    clock = np.asarray(times, float)
    values: np.ma.MaskedArray = np.ma.asarray(channels)
    unusable = np.zeros(clock.shape, bool) if flags is None else np.asarray(flags) != 0
    values = values if values.shape[:1] == (3,) else values.T
    if clock.ndim != 1 or values.shape != (3, clock.size) or unusable.shape != clock.shape or values.dtype.kind != "f":
        raise InputError(
            f"give n times, real channels of the shape (3, n) and any n flags, not {clock.shape}, "
            f"{values.dtype} {np.shape(channels)} and {None if flags is None else unusable.shape}"
        )

    def rows(part: slice) -> np.ndarray:
        return np.vstack([clock[part], np.where(unusable[part], np.nan, values[:, part].filled(np.nan))])

    recording = Recording.timed(clock.size, rows)
    factor = decimation_factor(recording.fs, recording.size, fmax) if fmax else 1
    return recording.series(detector, TDI(int(generation), aet, units), factor)
