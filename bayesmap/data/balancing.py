"""The channels of a series in the combinations that another kind of TDI states."""

from dataclasses import replace

import numpy as np

from bayesmap.data.series import TimeSeries
from bayesmap.instrument.tdi import TDI
from bayesmap.parallel import slices

_STEP = 1000.0  # [s]. Over this the arms change linearly, to 1e-9
_SAMPLES_AT_ONCE = 1 << 16


def recombined(series: TimeSeries, tdi: TDI) -> TimeSeries:
    """The `series` as `tdi`, which differs from its own only in being A, E and T, or in being balanced."""
    if not (power := tdi.balanced - series.tdi.balanced):
        same = tdi.aet == series.tdi.aet
        return series if same else replace(series, tdi=tdi, values=tdi.rotation @ series.tdi.rotation.T @ series.values)
    knots = np.linspace(0, count := series.values.shape[1], 2 + int(series.duration / _STEP))
    factors, values = tdi.balance(series.detector.arms(series.start + knots / series.fs)) ** power, np.empty((3, count))
    for own in slices(count, _SAMPLES_AT_ONCE):
        weights = [np.interp(np.arange(own.start, own.stop), knots, factor) for factor in factors.T]
        values[:, own] = tdi.rotation @ (series.tdi.rotation.T @ series.values[:, own] * weights)
    return replace(series, tdi=tdi, values=values)
