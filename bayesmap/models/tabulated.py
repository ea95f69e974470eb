"""Spectra that are given by their values at some frequencies, with a power law between each two."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmap.arrays import Array
from bayesmap.errors import InputError
from bayesmap.instrument.constants import strain_psd
from bayesmap.models.parameters import Parameter
from bayesmap.models.priors import Uniform
from bayesmap.models.spectra import Spectrum

_NOTHING = 1e-100  # stands for Ω = 0, which has no logarithm
_ROUNDING = 1e-4  # by which a printed table may miss an end of the band


def _between(freqs: Array, knots: np.ndarray, log_omega: Array) -> Array:
    """Ω at `freqs` from its decimal logarithm at `knots` [Hz]. Beyond the ends it stays the same."""
    xp = log_omega.__array_namespace__()
    return xp.exp(np.log(10) * xp.interp(xp.log(freqs), np.log(knots), log_omega))


@dataclass(frozen=True, eq=False)
class Tabulated(Spectrum):
    """The `table` (row,) of Ω at the rising `freqs` [Hz], (row,), times a factor whose logarithm is ``log_scale``.

    It cannot be fitted beyond its ends. A simulation, which needs all frequencies, holds Ω constant there.
    """

    freqs: np.ndarray
    table: np.ndarray

    amplitude = "log_scale"

    def __post_init__(self) -> None:
        freqs, table = np.asarray(self.freqs), np.asarray(self.table)
        if freqs.ndim != 1 or freqs.shape != table.shape or freqs.size < 2:
            raise InputError("a spectrum needs at least two frequencies, and one value for each")
        if not (np.isfinite(freqs).all() and freqs[0] > 0 and (np.diff(freqs) > 0).all()):
            raise InputError("the frequencies of a spectrum must be positive and rising")
        if not (np.isfinite(table).all() and table.min() >= 0 and table.max() > 0):
            raise InputError("a spectrum must be finite and nowhere negative, and not zero everywhere")

    @classmethod
    def from_strain_psd(cls, freqs: np.ndarray, psd: np.ndarray) -> Self:
        """The spectrum with the one-sided `psd` S_h [1/Hz] of both polarisations together."""
        return cls(freqs, psd / strain_psd(np.asarray(freqs), 1.0))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("log_scale", Uniform(-5, 5), r"$\log_{10}$ scale"),)

    def require_band(self, fmin: float, fmax: float) -> None:
        """Raise an error unless the table reaches from `fmin` to `fmax` [Hz]."""
        if self.freqs[0] > fmin * (1 + _ROUNDING) or self.freqs[-1] < fmax * (1 - _ROUNDING):
            raise InputError(
                f"the table covers {self.freqs[0]:g} to {self.freqs[-1]:g} Hz, but the band is {fmin:g} to {fmax:g} "
                "Hz. Extend the table, with zeros where there is no power, or change fmin and fmax"
            )

    def omega(self, freqs: Array, values: Array) -> Array:
        xp = values.__array_namespace__()
        return 10 ** values[0] * _between(freqs, self.freqs, xp.asarray(np.log10(np.maximum(self.table, _NOTHING))))


@dataclass(frozen=True)
class FreeForm(Spectrum):
    """Ω with a free value at each of `count` knots, which are even in log f from `fmin` to `fmax` [Hz]."""

    fmin: float
    fmax: float
    count: int = 8

    def __post_init__(self) -> None:
        if self.count < 2 or not 0 < self.fmin < self.fmax:
            raise InputError("a free-form spectrum needs at least two knots, and 0 < fmin < fmax")

    @property
    def knots(self) -> np.ndarray:
        """Their frequencies [Hz], (knot,)."""
        return np.geomspace(self.fmin, self.fmax, self.count)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(
            Parameter(f"log_omega_{k}", Uniform(-16, -4), rf"$\log_{{10}}\Omega$({1e3 * knot:.3g} mHz)")
            for k, knot in enumerate(self.knots, 1)
        )

    def omega(self, freqs: Array, values: Array) -> Array:
        return _between(freqs, self.knots, values)
