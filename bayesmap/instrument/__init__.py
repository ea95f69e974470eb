"""Detectors: orbits, links, TDI channels, noise and the response to the sky."""

from bayesmap.instrument.constants import YEAR
from bayesmap.instrument.detector import DETECTORS, LISA, Detector, LinkNoise
from bayesmap.instrument.orbits import Heliocentric, Orbit, Stationary
from bayesmap.instrument.response import band_limit, harmonic_response, point_response, sky_response
from bayesmap.instrument.tdi import AET, MICHELSON, TDI, XYZ

__all__ = [
    "AET",
    "DETECTORS",
    "LISA",
    "MICHELSON",
    "TDI",
    "XYZ",
    "YEAR",
    "Detector",
    "Heliocentric",
    "LinkNoise",
    "Orbit",
    "Stationary",
    "band_limit",
    "harmonic_response",
    "point_response",
    "sky_response",
]
