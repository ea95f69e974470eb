"""BLIP's names for spectra. Each is a formula with some parameters held, and with priors for its purpose."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import log10

from bayesmap.errors import InputError
from bayesmap.instrument.constants import YEAR
from bayesmap.models.names import Held, Values
from bayesmap.models.spectra import (
    BrokenPowerLaw,
    DoubleBrokenPowerLaw,
    Formula,
    PowerLaw,
    RobsonForeground,
    TruncatedPowerLaw,
)

Builder = Callable[[Values, float, float], tuple[Formula, Held]]
"""From a component's values, the reference frequency [Hz] and the length of the data [s]."""

_SPELT_YEARS = {"6mo": 0.5, "1yr": 1.0, "2yr": 2.0, "4yr": 4.0}


@dataclass(frozen=True)
class _Preset:
    formula: type[Formula]
    held: Held = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    def __call__(self, values: Values, fref: float, duration: float) -> tuple[Formula, Held]:
        return self.formula(fref, tuple((name, *ends) for name, ends in self.bounds.items())), self.held


def _from_known_slope(values: Values, fref: float, duration: float) -> tuple[Formula, Held]:
    alpha1 = values.number("alpha1") or 0
    return BrokenPowerLaw(fref, (("alpha2", alpha1 - 4, alpha1 + 4),)), {"alpha1": None}


def _robson_varied(values: Values, fref: float, duration: float) -> tuple[RobsonForeground, Held]:
    given = values.get("T_obs")
    years = _SPELT_YEARS.get(given.lower()) if isinstance(given, str) else duration / YEAR if given is None else given
    if not isinstance(years, int | float) or years <= 0 or (given is not None and 20 < years < 1e5):
        raise InputError(f"T_obs = {given!r} must be a time in years or seconds, or one of {list(_SPELT_YEARS)}")
    years = years / YEAR if years >= 1e5 else years
    return RobsonForeground.after(years), {}


def _robson(values: Values, fref: float, duration: float) -> tuple[Formula, Held]:
    spectrum, _ = _robson_varied(values, fref, duration)
    return spectrum, {name: spectrum.published[name] for name in ("alpha", "log_fknee")}


_BINARIES = {"alpha": 2 / 3}
_MILKY_WAY = {"alpha": (0, 2), "log_omega0": (-10, -7), "log_fcut": (-3.1, -2.4)}
_LMC = {"alpha1": (0, 2), "log_omega0": (-12, -9), "alpha2": (-4, 4), "log_fbreak": (-3, -2)}

PRESETS: dict[str, Builder] = {
    "powerlaw": _Preset(PowerLaw),
    "twothirdspowerlaw": _Preset(PowerLaw, _BINARIES),
    "fixedalphapowerlaw": _Preset(PowerLaw, {"alpha": None}),
    "sobbhspec": _Preset(PowerLaw, _BINARIES, {"log_omega0": (-12.5, -11)}),
    "lowpowerlaw": _Preset(PowerLaw, {}, {"alpha": (-3, 3), "log_omega0": (-23.6, -12.6)}),
    "brokenpowerlaw": _Preset(BrokenPowerLaw, {"delta": 0.1}),
    "fixedalpha1brokenpowerlaw": _from_known_slope,
    "lmcspec": _Preset(BrokenPowerLaw, {"alpha1": 2 / 3, "delta": 0.1}, _LMC),
    "lmcspecv2": _Preset(BrokenPowerLaw, {"delta": 0.1}, _LMC),
    "truncatedpowerlaw": _Preset(TruncatedPowerLaw, {"log_fscale": log10(4e-4)}),
    "truncatedpowerlaw4par": _Preset(TruncatedPowerLaw),
    "fixedtruncatedpowerlaw": _Preset(TruncatedPowerLaw, {p.name: None for p in TruncatedPowerLaw.declared}),
    "mwspec": _Preset(TruncatedPowerLaw, _BINARIES, _MILKY_WAY),
    "mwspec3par": _Preset(TruncatedPowerLaw, {"log_fscale": -2.907}, _MILKY_WAY),
    "mwspec4par": _Preset(TruncatedPowerLaw, {}, _MILKY_WAY),
    "bdspec": _Preset(TruncatedPowerLaw, {"alpha": 0.5}, _MILKY_WAY | {"log_omega0": (-11, -8)}),
    "doublebrokentruncpowerlaw": _Preset(DoubleBrokenPowerLaw),
    "robson19foreground": _robson,
    "robson19foregroundvaried": _robson_varied,
}
