"""Spectra that are given by their values at some frequencies."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesmap.arrays import Array
from bayesmap.errors import InputError
from bayesmap.instrument.constants import strain_psd
from bayesmap.models.parameters import Parameter
from bayesmap.models.priors import Prior, Uniform
from bayesmap.models.spectra import Spectrum

_NOTHING = 1e-100  # stands for Ω = 0, which has no logarithm
_ROUNDING = 1e-4  # by which a printed table may miss an end of the band
_LEVEL, _SPREAD, _DECADES = -11.0, 3.0, 3.0  # of the prior of `FreeForm`


@dataclass(frozen=True, eq=False)
class Tabulated(Spectrum):
    """The `table` (row,) of Ω at the rising `freqs` [Hz], (row,), times a factor whose logarithm is ``log_scale``.

    A power law joins each two rows. It cannot be fitted beyond its ends, where a simulation holds Ω constant.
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
        if self.freqs[0] > fmin * (1 + _ROUNDING) or self.freqs[-1] < fmax * (1 - _ROUNDING):
            raise InputError(
                f"the table covers {self.freqs[0]:g} to {self.freqs[-1]:g} Hz, but the band is {fmin:g} to {fmax:g} "
                "Hz. Extend the table, with zeros where there is no power, or change fmin and fmax"
            )

    def omega(self, freqs: Array, values: Array) -> Array:
        xp, logs = values.__array_namespace__(), np.log(np.maximum(self.table, _NOTHING))
        return xp.exp(np.log(10) * values[0] + xp.interp(xp.log(freqs), np.log(self.freqs), logs))


@dataclass(frozen=True, eq=False)
class _JointNormal(Prior):
    """Gaussian, with a `mean` (parameter,) and the lower Cholesky factor `root` of the covariance."""

    mean: np.ndarray
    root: np.ndarray

    def from_normal(self, z: Array) -> Array:
        return self.mean + self.root @ z

    def log_density(self, values: Array) -> Array:
        z = np.linalg.inv(self.root) @ (values - self.mean)
        return -0.5 * z @ z - np.log(np.sqrt(2 * np.pi) * self.root.diagonal()).sum()


@dataclass(frozen=True)
class FreeForm(Spectrum):
    """Ω with a free value at each of `count` knots, which are even in log f from `fmin` to `fmax` [Hz].

    A natural cubic spline joins their log₁₀ Ω: the compressed likelihood would need far more nodes for kinks. Their
    prior is Gaussian, -11 ± 3, with a correlation that falls by e over three decades in f. A knot with a prior of its
    own is independent of the others.
    """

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
            Parameter(f"log_omega_{k}", None, rf"$\log_{{10}}\Omega$({1e3 * knot:.3g} mHz)")
            for k, knot in enumerate(self.knots, 1)
        )

    def _terms(self, place: Array) -> Array:
        """|x - knot|³, 1 and x, (place, term), at the `place` x in log f, which runs from 0 to 1 across the band."""
        x, xp = place[:, None], place.__array_namespace__()
        return xp.concat([xp.abs(x - np.linspace(0, 1, self.count)) ** 3, xp.ones_like(x), x], axis=1)

    @cached_property
    def _to_terms(self) -> np.ndarray:
        """The matrix (term, knot) from the values to the coefficients of the spline that is straight at both ends."""
        terms = self._terms(np.linspace(0, 1, self.count))
        return np.linalg.inv(np.vstack([terms, np.pad(terms[:, -2:].T, [(0, 0), (0, 2)])]))[:, :-2]

    def joint_prior(self, fixed: Mapping[str, float], custom: Collection[str]) -> tuple[list[str], Prior] | None:
        place = dict(zip((parameter.name for parameter in self.parameters), np.log10(self.knots), strict=True))
        held, free = [n for n in place if n in fixed], [n for n in place if n not in fixed and n not in custom]
        if not free:
            return None
        decades, count = np.array([place[name] for name in (*held, *free)]), len(held)
        root = _SPREAD * np.linalg.cholesky(np.exp(-np.abs(decades[:, None] - decades) / _DECADES))
        known = np.linalg.solve(root[:count, :count], np.array([fixed[name] for name in held]) - _LEVEL)
        return free, _JointNormal(_LEVEL + root[count:, :count] @ known, root[count:, count:])

    def omega(self, freqs: Array, values: Array) -> Array:
        xp = values.__array_namespace__()
        place = xp.clip(xp.log(freqs / self.fmin) / np.log(self.fmax / self.fmin), 0, 1)
        return xp.exp(np.log(10) * (self._terms(place) @ (self._to_terms @ values)))
