"""Draws of instrument noise and of backgrounds."""

from bayesmap.simulation.gaps import Gaps
from bayesmap.simulation.joint import draw_segments
from bayesmap.simulation.series import simulate

__all__ = ["Gaps", "draw_segments", "simulate"]
