"""The missions, placed about the Earth: LISA trails it by 20°, Taiji leads it by 20°, and TianQin circles it."""

from dataclasses import replace

import numpy as np

from bayesmap.instrument.detector import Detector, LinkNoise, TianQinNoise
from bayesmap.instrument.orbits import EARTH_LONGITUDE, Geocentric, Heliocentric, Keplerian

_TIANQIN_ARM = float(np.sqrt(3) * 1e8)
_J0806 = float(np.radians(120.5)), float(np.radians(-4.7))

LISA = Detector("lisa", 2.5e9, Heliocentric(2.5e9), LinkNoise(position=9e-42, acceleration=3.6e-49))
"""15 pm and 3 fm/s², each per √Hz."""

LISA_KEPLERIAN = replace(LISA, orbit=Keplerian(LISA.arm_length))
"""With arms that flex."""

TAIJI = Detector(
    "taiji", 3e9, Heliocentric(3e9, 2 * EARTH_LONGITUDE), LinkNoise((8e-12 / 6e9) ** 2, (3e-15 / 6e9) ** 2)
)
"""Taiji-p, inclined like LISA, with 8 pm and 3 fm/s²."""

TAIJI_M = replace(TAIJI, name="taijim", orbit=Heliocentric(3e9, 2 * EARTH_LONGITUDE, mirrored=True))
"""In the same place, but inclined by -60°."""

TAIJI_C = replace(TAIJI, name="taijic", orbit=Heliocentric(3e9))
"""In LISA's place and plane."""

TIANQIN = Detector(
    "tianqin",
    _TIANQIN_ARM,
    Geocentric(_TIANQIN_ARM, *_J0806),
    TianQinNoise((1e-12 / (2 * _TIANQIN_ARM)) ** 2, (1e-15 / (2 * _TIANQIN_ARM)) ** 2),
)
"""1 pm and 1 fm/s². It faces RX J0806.3+1527, and is on for three months and then off for three."""

DETECTORS = {detector.name: detector for detector in (LISA, TAIJI, TAIJI_M, TAIJI_C, TIANQIN)} | {"taijip": TAIJI}
