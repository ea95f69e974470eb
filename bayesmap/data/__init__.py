"""Time series, and their spectra in segments."""

from bayesmap.data.recording import from_arrays
from bayesmap.data.segments import Segments, segment
from bayesmap.data.series import TimeSeries
from bayesmap.data.tiling import Tiling, ideal_tiling, plan_tiling

__all__ = ["Segments", "Tiling", "TimeSeries", "from_arrays", "ideal_tiling", "plan_tiling", "segment"]
