"""Spectra of the background, as the energy density Ω(f) summed over the sky."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from math import log10
from typing import Any, ClassVar, Self

import numpy as np

from bayesmap.arrays import Array
from bayesmap.errors import unknown
from bayesmap.instrument.constants import strain_psd
from bayesmap.models.parameters import Parameter, Part
from bayesmap.models.priors import Uniform


class Spectrum(Part, ABC):
    """The frequency dependence of a background."""

    amplitude = "log_omega"
    """How the names of its `amplitudes` begin."""

    @property
    def amplitudes(self) -> list[str]:
        """The parameters that scale Ω by ten if 1 is added to them all."""
        return [parameter.name for parameter in self.parameters if parameter.name.startswith(self.amplitude)]

    @abstractmethod
    def omega(self, freqs: Array, values: Array) -> Array:
        """Ω, (freq,), at `freqs` [Hz]. NumPy `values` give a NumPy array."""

    def require_band(self, fmin: float, fmax: float) -> None:
        """Raise an error unless it is defined from `fmin` to `fmax` [Hz]."""

    def strain_psd(self, freqs: Array, values: Array) -> Array:
        """S_h [1/Hz], (freq,): one-sided, summed over both polarisations."""
        return strain_psd(freqs, self.omega(freqs, values))


@dataclass(frozen=True)
class Formula(Spectrum):
    """A closed form whose Ω₀ is that at `fref` [Hz]. Each of the `bounds`, (name, low, high), replaces a prior.

    The priors are BLIP 2's. With `fref` = 25 Hz that on Ω₀ is the resolution paper's.
    """

    fref: float = 1e-3
    bounds: tuple[tuple[str, float, float], ...] = ()

    declared: ClassVar[tuple[Parameter, ...]]

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        bounds = self.bounds + (("log_omega0", -14, 8),) * (self.fref == 25)
        priors = {name: Uniform(low, high) for name, low, high in bounds}
        return tuple(replace(p, prior=priors.get(p.name, p.prior)) for p in self.declared)

    @abstractmethod
    def log_omega(self, xp: Any, freqs: Array, values: Array) -> Array:
        """ln Ω, in which no steep factor overflows or loses its gradient. `xp` is NumPy, or JAX's."""

    def omega(self, freqs: Array, values: Array) -> Array:
        xp = values.__array_namespace__()
        return xp.exp(self.log_omega(xp, freqs, values))

    def _line(self, xp: Any, freqs: Array, alpha: Array, log_omega0: Array) -> Array:
        return np.log(10) * log_omega0 + alpha * xp.log(freqs / self.fref)


def _bend(xp: Any, freqs: Array, log_fbreak: Array, delta: Array) -> Array:
    """ln [1 + (f / f_break)^(1/δ)]^δ, whose slope in ln f rises from 0 to 1."""
    return delta * xp.logaddexp(0, (xp.log(freqs) - np.log(10) * log_fbreak) / delta)


def _cut(xp: Any, x: Array) -> Array:
    """ln [(1 + tanh x) / 2]."""
    return -xp.logaddexp(0, -2 * x)


def _slope(index: str, low: float, high: float) -> Parameter:
    return Parameter(f"alpha{index}", Uniform(low, high), rf"$\alpha_{{{index}}}$" if index else r"$\alpha$")


def _amplitude(low: float, high: float) -> Parameter:
    return Parameter("log_omega0", Uniform(low, high), r"$\log_{10}\Omega_0$")


def _frequency(name: str, low: float = -4, high: float = -2) -> Parameter:
    label = rf"$\log_{{10}}(f_\mathrm{{{name}}}/\mathrm{{Hz}})$"
    return Parameter(f"log_f{name}", Uniform(low, high), label, limits=(-9, 3))


def _smoothing(index: str) -> Parameter:
    return Parameter(f"delta{index}", Uniform(0.01, 1), rf"$\delta_{{{index}}}$", limits=(1e-4, np.inf))


class PowerLaw(Formula):
    """Ω = Ω₀ (f / fref)^α."""

    declared = (_slope("", -5, 5), _amplitude(-21, 9))

    def log_omega(self, xp: Any, freqs: Array, values: Array) -> Array:
        return self._line(xp, freqs, *values)


class BrokenPowerLaw(Formula):
    """Ω = Ω₀ (f / fref)^α₁ [1 + (f / f_break)^(1/δ)]^((α₂ - α₁) δ): the slope is α₁ below the break and α₂ above."""

    declared = (_slope("1", -4, 6), _amplitude(-22, 0), _slope("2", -40, 40), _frequency("break"), _smoothing(""))

    def log_omega(self, xp: Any, freqs: Array, values: Array) -> Array:
        alpha1, log_omega0, alpha2, log_fbreak, delta = values
        return self._line(xp, freqs, alpha1, log_omega0) + (alpha2 - alpha1) * _bend(xp, freqs, log_fbreak, delta)


class TruncatedPowerLaw(Formula):
    """Ω = Ω₀ (f / fref)^α [1 + tanh((f_cut - f) / f_scale)] / 2."""

    declared = (_slope("", -5, 5), _amplitude(-17, 5), _frequency("cut"), _frequency("scale"))

    def log_omega(self, xp: Any, freqs: Array, values: Array) -> Array:
        alpha, log_omega0, log_fcut, log_fscale = values
        return self._line(xp, freqs, alpha, log_omega0) + _cut(xp, (10**log_fcut - freqs) / 10**log_fscale)


class DoubleBrokenPowerLaw(Formula):
    """The slopes α₁ below both breaks, α₂ between them and α₃ above, with the cut of a `TruncatedPowerLaw`."""

    declared = (
        *(_slope("1", -4, 6), _slope("2", -40, 40), _slope("3", -44, 34), _smoothing("1"), _smoothing("2")),
        *(_amplitude(-22, 0), _frequency("cut", -3.097), _frequency("scale")),
        *(_frequency("break1", -3.222, -3.097), _frequency("break2", -3.699, -3.223)),
    )

    def log_omega(self, xp: Any, freqs: Array, values: Array) -> Array:
        alpha1, alpha2, alpha3, delta1, delta2, log_omega0, log_fcut, log_fscale, log_fbreak1, log_fbreak2 = values
        first = xp.where(log_fbreak1 <= log_fbreak2, alpha2 - alpha1, alpha3 - alpha2)  # either may be the lower
        bends = first * _bend(xp, freqs, log_fbreak1, delta1)
        bends += (alpha3 - alpha1 - first) * _bend(xp, freqs, log_fbreak2, delta2)
        return self._line(xp, freqs, alpha1, log_omega0) + bends + _cut(xp, (10**log_fcut - freqs) / 10**log_fscale)


ROBSON_FITS = {
    0.5: (0.133, 243, 482, 917, 2.58e-3),
    1.0: (0.171, 292, 1020, 1680, 2.15e-3),
    2.0: (0.165, 299, 611, 1340, 1.73e-3),
    4.0: (0.138, -221, 521, 1680, 1.13e-3),
}
"""By the years of observation: p, β, κ, γ [1/Hz] and f_knee [Hz] of `RobsonForeground`."""


@dataclass(frozen=True)
class RobsonForeground(Formula):
    """The Galactic confusion noise of Robson, Cornish & Liu (2019) that is left after so many `years`.

    S_c = A f^α exp(-f^p + β f sin κf) [1 + tanh γ(f_knee - f)], with f in Hz whatever `fref`, so that A = 9e-45 and
    α = -7/3 give their curve. They add it to the noise over the response 3/10 of two channels, so it is S_h / 2.
    """

    years: float = 4.0

    amplitude = "log_A"
    declared = (
        _slope("", -3, 0),
        Parameter("log_A", Uniform(-50, -30), r"$\log_{10}A$"),
        _frequency("knee", -3.25, -2.75),
    )

    @classmethod
    def after(cls, years: float) -> Self:
        """The fit for the time that is nearest to so many `years`."""
        return cls(years=min(ROBSON_FITS, key=lambda fitted: abs(fitted - years)))

    @property
    def published(self) -> dict[str, float]:
        """The values that give their curve."""
        return {"alpha": -7 / 3, "log_A": log10(9e-45), "log_fknee": log10(ROBSON_FITS[self.years][-1])}

    def __post_init__(self) -> None:
        if self.years not in ROBSON_FITS:
            raise unknown("number of years", f"{self.years:g}", (f"{years:g}" for years in ROBSON_FITS))

    def log_omega(self, xp: Any, freqs: Array, values: Array) -> Array:
        (alpha, log_a, log_fknee), (p, beta, kappa, gamma, _) = values, ROBSON_FITS[self.years]
        shape = alpha * xp.log(freqs) - freqs**p + beta * freqs * xp.sin(kappa * freqs)
        log_confusion = np.log(10) * log_a + shape + np.log(2) + _cut(xp, gamma * (10**log_fknee - freqs))
        return log_confusion + xp.log(2 / strain_psd(freqs, 1.0))
