"""Time series, and their spectra in segments."""

from bayesmap.data.segments import Segments, segment
from bayesmap.data.series import TimeSeries
from bayesmap.data.tiling import Tiling, ideal_tiling, plan_tiling

__all__ = ["Segments", "Tiling", "TimeSeries", "ideal_tiling", "plan_tiling", "segment"]
