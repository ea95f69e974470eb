"""Bayesian maps of the stochastic gravitational-wave background with space detectors.

Import from the sub-packages, which ``docs/python.md`` describes. This module loads none of them, so that the command
line starts quickly.
"""

__version__ = "0.2.0"
