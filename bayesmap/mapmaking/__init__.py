"""Maximum-likelihood maps from the correlations between detectors, and forecasts of what a network can see.

Equation numbers are those of the network paper, *Mapping Anisotropies in the Stochastic Gravitational-Wave Background
with space detector networks*.
"""

from bayesmap.instrument.bases import pixel_basis
from bayesmap.mapmaking.estimate import MapEstimate
from bayesmap.mapmaking.forecast import angular_noise, cross_ratios, overlap, power_law_sensitivity
from bayesmap.mapmaking.maker import TOTAL, NetworkMaps, make_maps
from bayesmap.mapmaking.radiometer import Radiometer
from bayesmap.mapmaking.segment_error import segment_error

__all__ = [
    "TOTAL",
    "MapEstimate",
    "NetworkMaps",
    "Radiometer",
    "angular_noise",
    "cross_ratios",
    "make_maps",
    "overlap",
    "pixel_basis",
    "power_law_sensitivity",
    "segment_error",
]
