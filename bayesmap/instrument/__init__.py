"""Detectors: orbits, links, TDI channels, noise, networks and the response to the sky."""

from bayesmap.instrument.bases import Harmonics, Points
from bayesmap.instrument.constants import YEAR
from bayesmap.instrument.detector import Detector, LinkNoise
from bayesmap.instrument.grid import cross_response
from bayesmap.instrument.missions import DETECTORS, LISA, LISA_KEPLERIAN, TAIJI, TAIJI_C, TAIJI_M, TIANQIN
from bayesmap.instrument.network import Network
from bayesmap.instrument.orbits import Geocentric, Heliocentric, Keplerian, Orbit, Stationary, Tabulated
from bayesmap.instrument.response import band_limit, harmonic_response, point_response, sky_response
from bayesmap.instrument.tdi import AET, MICHELSON, TDI, XYZ

__all__ = [
    "AET",
    "DETECTORS",
    "LISA",
    "LISA_KEPLERIAN",
    "MICHELSON",
    "TAIJI",
    "TAIJI_C",
    "TAIJI_M",
    "TDI",
    "TIANQIN",
    "XYZ",
    "YEAR",
    "Detector",
    "Geocentric",
    "Harmonics",
    "Heliocentric",
    "Keplerian",
    "LinkNoise",
    "Network",
    "Orbit",
    "Points",
    "Stationary",
    "Tabulated",
    "band_limit",
    "cross_response",
    "harmonic_response",
    "point_response",
    "sky_response",
]
