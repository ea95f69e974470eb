"""Spectra of the background, as the energy density Ω(f) summed over the sky."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from bayesmap.arrays import Array
from bayesmap.instrument.constants import strain_psd
from bayesmap.models.parameters import Parameter, Part
from bayesmap.models.priors import Uniform


class Spectrum(Part, ABC):
    """The frequency dependence of a background."""

    amplitude = "log_omega0"
    """The parameter that is the decimal logarithm of an overall factor."""

    @abstractmethod
    def omega(self, freqs: Array, values: Array) -> Array:
        """Ω, (freq,), at `freqs` [Hz]. NumPy `values` give a NumPy array."""

    def strain_psd(self, freqs: Array, values: Array) -> Array:
        """S_h [1/Hz], (freq,): one-sided, summed over both polarisations."""
        return strain_psd(freqs, self.omega(freqs, values))


@dataclass(frozen=True)
class PowerLaw(Spectrum):
    """Ω = Ω₀ (f / `fref`)^α. With `fref` = 25 Hz the prior on Ω₀ is the resolution paper's, and otherwise BLIP 2's."""

    fref: float = 1e-3

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (
            Parameter("alpha", Uniform(-5, 5), r"$\alpha$"),
            Parameter("log_omega0", Uniform(-14, 8) if self.fref == 25 else Uniform(-21, 9), r"$\log_{10}\Omega_0$"),
        )

    def omega(self, freqs: Array, values: Array) -> Array:
        xp, (alpha, log_omega0) = values.__array_namespace__(), values
        return xp.exp(np.log(10) * log_omega0 + alpha * xp.log(freqs / self.fref))
