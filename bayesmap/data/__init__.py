"""Time series, and their spectra in segments."""

from bayesmap.data.segments import Segments, Tiling, plan_tiling, segment
from bayesmap.data.series import TimeSeries

__all__ = ["Segments", "Tiling", "TimeSeries", "plan_tiling", "segment"]
