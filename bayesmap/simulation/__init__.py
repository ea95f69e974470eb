"""Draws of instrument noise and of backgrounds."""

from bayesmap.simulation.joint import draw_segments
from bayesmap.simulation.series import simulate

__all__ = ["draw_segments", "simulate"]
