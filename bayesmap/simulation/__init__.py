"""Draws of instrument noise and of backgrounds."""

from bayesmap.simulation.series import simulate

__all__ = ["simulate"]
