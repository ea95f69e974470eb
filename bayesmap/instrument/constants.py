"""Physical constants, in SI units."""

import numpy as np

from bayesmap.arrays import Array

SPEED_OF_LIGHT = 299_792_458.0
ASTRONOMICAL_UNIT = 149_597_870_700.0
YEAR = 31_557_600.0
SUN_GM = 1.32712440041e20
EARTH_GM = 3.986004418e14
HUBBLE_CONSTANT = 2.2e-18


def strain_psd(freqs: Array, omega: Array) -> Array:
    """S_h [1/Hz] of a background with the energy density `omega` at `freqs` [Hz]: one-sided, of both polarisations."""
    return 3 * HUBBLE_CONSTANT**2 / (2 * np.pi**2 * freqs**3) * omega
