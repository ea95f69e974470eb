"""From the model strings and the dictionaries of an ini file to a `Model`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from bayesmap.config.detectors import build_detectors, detector_named, known_detectors
from bayesmap.config.ini import RunConfig
from bayesmap.config.values import parse_call
from bayesmap.errors import InputError, unknown
from bayesmap.instrument import Detector
from bayesmap.io.skymaps import read_sky
from bayesmap.models import Background, Component, InstrumentNoise, Model, Prior, Sky, SqrtHarmonicSky, noise_of
from bayesmap.models.names import SKIES, SPECTRA, Values, squared_sky
from bayesmap.models.noise import NoiseLevels
from bayesmap.models.parameters import Part
from bayesmap.models.priors import DISTRIBUTIONS

_INJECTED = ("noise", *(f"{spectrum}_{sky}" for spectrum in SPECTRA for sky in SKIES))
_FITTED = (
    *("noise", "fixednoise"),
    *(f"{spectrum}_{sky}" for spectrum in SPECTRA for sky in SKIES if SKIES[sky].template or sky == "sph"),
)
_MOST_COMPONENTS = 16
_LARGEST_VALUE = 70  # parameters are logarithms, slopes and b_lm, and larger ones overflow


def _kind(name: str) -> str:
    """A component's name without its tag."""
    return name.partition("-")[0]


def _component_names(text: str, choices: tuple[str, ...]) -> list[str]:
    names = text.split("+")
    for name in names:
        if _kind(name) in _INJECTED and _kind(name) not in choices:
            raise InputError(f"{name} can only be injected. The components that can be fitted: {', '.join(choices)}")
        if _kind(name) not in choices:
            raise unknown("component", name, choices)
        if not re.fullmatch(r"\w+(-[\w-]{1,40})?", name):
            raise InputError(f"the tag of {name} must be up to 40 letters, digits and underscores")
        if names.count(name) > 1:
            raise InputError(f"{name} appears twice. Tell the copies apart with tags, as in {_kind(name)}-2")
    if len(names) > _MOST_COMPONENTS:
        raise InputError(f"there can be at most {_MOST_COMPONENTS} components")
    if sum("_" not in _kind(name) for name in names) > 1:
        raise InputError("there can be only one noise component. In a network it stands for every detector's")
    return names


@contextmanager
def _values_for(name: str, table: Mapping[str, Any]) -> Iterator[Values]:
    """The entry of `table` for one component, all of which must be used within the context."""
    try:
        given = {key.lower(): entry for key, entry in table.items()}.get(name, {})
        if not isinstance(given, dict):
            raise InputError("its entry must be a dictionary, as in {'alpha': 2/3}")
        yield (values := Values(given, read_sky))
        values.refuse_others()
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def _refuse_linear(name: str, *values: float) -> None:
    if all(0 < value < 1e-3 for value in values):
        raise InputError(f"{name} is a decimal logarithm, but {values[0]:g} looks linear. Write log10({values[0]:g})")


def _given(part: Part, values: Values) -> dict[str, float]:
    """The parameters of `part` that have a value. ``x`` may stand for ``log_x``."""
    given = {}
    for name in (parameter.name for parameter in part.parameters):
        plain = name.removeprefix("log_")
        linear, value = values.number(plain) if plain != name else None, values.number(name)
        if linear is not None:
            if value is not None:
                raise InputError(f"both {plain} and {name} are given. Remove one of the two")
            if linear <= 0:
                raise InputError(f"{plain} = {linear:g} must be positive. For its logarithm, write {name}")
            value = float(np.log10(linear))
        if value is not None:
            if linear is None and plain != name:
                _refuse_linear(name, value)
            if value < 0 and name.startswith("abs_"):
                raise InputError(f"{name} = {value:g} is a modulus, and cannot be negative")
            if abs(value) > _LARGEST_VALUE:
                raise InputError(f"{name} = {value:g} must lie between -{_LARGEST_VALUE} and {_LARGEST_VALUE}")
            given[name] = value
    return given


def _component(
    name: str | InstrumentNoise, config: RunConfig, values: Values, cut: int | None, fitted: bool
) -> tuple[Component, dict[str, float]]:
    """The component of that name and its fixed parameters. A sky without parameters is `cut` at an l_b."""
    component: Component
    if isinstance(name, InstrumentNoise):
        component, name, given = name, name.name, _given(NoiseLevels(), values)
    else:
        spectrum_name, sky_name = _kind(name).split("_")
        spectrum = SPECTRA[spectrum_name](config.params.fref)
        given = _given(spectrum, values)
        if not fitted and config.inj.snr and sum("_" in _kind(n) for n in str(config.inj.injection).split("+")) == 1:
            given.setdefault(spectrum.amplitude, -10.0)  # any value serves until snr scales it
        sky: Sky
        if fitted and sky_name == "sph":
            sky = SqrtHarmonicSky(config.params.lmax or 0, config.params.sky_prior)
            given |= _given(sky, values)
            if values.get("blms") is not None:
                if (whole := squared_sky(values)).degree != sky.degree:
                    raise InputError(f"blms reaches l = {whole.degree // 2}, but lmax = {sky.lmax}")
                given = dict(zip((p.name for p in sky.parameters), sky.values_of(whole.b), strict=True)) | given
        else:
            exact = SKIES[sky_name].build(values)
            sky = exact.cut(cut) if cut is not None and 2 * cut < exact.degree else exact
        component = Background(name, spectrum, sky)
    absent = [p.name.removeprefix("log_") for p in component.parameters if p.name not in given]
    if absent and (not fitted or _kind(name) == "fixednoise"):
        raise values.missing(f"a value for {' and '.join(absent)}")
    return component, {f"{name}.{parameter}": value for parameter, value in given.items()}


def _noise_entries(name: str, config: RunConfig, table: Mapping[str, Any], fitted: bool) -> dict[str, Any]:
    """The entry of `table` for each detector's share of the noise `name`, or the nominal levels where it needs some.

    An entry is tagged with its detector. Without a tag it is that of a lone detector, or else LISA's.
    """
    detectors, known, given = build_detectors(config), known_detectors(config), {}
    for key, entry in sorted(table.items(), key=lambda item: len(item[0])):
        if key.lower() == name:
            owner = detectors[0].name if len(detectors) == 1 else "lisa"
            if owner not in (detector.name for detector in detectors):
                raise InputError(f"whose is the entry {key}? Name it as in {name}-{detectors[0].name}")
        elif key.lower().startswith(f"{name}-"):
            owner = detector_named(key[len(name) + 1 :], known).name
        else:
            continue
        if owner in given:
            raise InputError(f"the noise of {owner} is given twice. Remove one of the two")
        given[owner] = entry
    nominal = not fitted or _kind(name) == "fixednoise"
    return {
        noise.name: given.get(d.name, {"Np": d.noise.position, "Na": d.noise.acceleration} if nominal else {})
        for noise, d in zip(noise_of(detectors, name), detectors, strict=True)
    }


def _components(
    names: list[str], config: RunConfig, table: Mapping[str, Any], cut: int | None, fitted: bool
) -> tuple[list[Component], dict[str, float]]:
    components, fixed = [], dict[str, float]()
    for name in names:
        is_noise = "_" not in _kind(name)
        entries = _noise_entries(name, config, table, fitted) if is_noise else table
        for each in noise_of(build_detectors(config), name) if is_noise else [name]:
            with _values_for(each if isinstance(each, str) else each.name, entries) as values:
                component, own = _component(each, config, values, cut, fitted)
            components.append(component)
            fixed |= own
    return components, fixed


def build_injection(config: RunConfig) -> Model:
    """What is simulated: a model with every parameter fixed."""
    inj, text = config.inj, config.require("inj", "injection", "it names what is simulated")
    with config.blame("inj", "injection"):
        names = _component_names(text, _INJECTED)
    cut = None if inj.inj_basis == "pixel" else inj.inj_lmax
    if inj.inj_basis == "sph" and cut is None and any("_" in _kind(name) and "_isgwb" not in name for name in names):
        cut = config.params.lmax or config.require("inj", "inj_lmax", "inj_basis = sph cuts the sky there")
    with config.blame("inj", "truevals"):
        for key in inj.truevals:  # the entry of a component that is not injected this time may stay
            if _kind(key.lower()) not in _INJECTED:
                raise unknown("component", key, names)
        components, fixed = _components(names, config, inj.truevals, cut, fitted=False)
    return Model(build_detectors(config), components, fixed)


def _loosely(name: str) -> str:
    """A parameter's name, without the letter case, and without the hyphens and underscores of its component."""
    component, dot, parameter = name.lower().partition(".")
    return re.sub("[-_]", "", component) + dot + parameter


def _prior(text: str) -> Prior:
    """``low, high``, or a distribution's name with its two arguments."""
    name, numbers = parse_call(text, default="uniform")
    if name not in DISTRIBUTIONS:
        raise unknown("distribution", name, DISTRIBUTIONS)
    if not (isinstance(numbers, list) and len(numbers) == 2 and all(isinstance(x, int | float) for x in numbers)):
        raise InputError("give low, high, or one of uniform(low, high), loguniform(low, high) and normal(mean, std)")
    return DISTRIBUTIONS[name](*map(float, numbers))


@lru_cache(maxsize=32)
def _shared_model(detectors: tuple[Detector, ...], parts: tuple, fixed: tuple, priors: tuple) -> Model:
    """One object for equal settings. Compiled code belongs to that object, so runs of one shape share it."""
    components = [Background(*own) if isinstance(own, tuple) else own for own in parts]
    return Model(detectors, components, dict(fixed), dict(priors))


def build_model(config: RunConfig) -> Model:
    """What is fitted."""
    params, text = config.params, config.require("params", "model", "it names what is fitted")
    with config.blame("params", "model"):
        names = _component_names(text, _FITTED)
        if all("_" in _kind(name) for name in names):
            raise InputError("the instrument noise is missing. Add noise+ or fixednoise+")
    if any("_sph" in name or ("_hotpixel" in name and params.model_basis == "sph") for name in map(_kind, names)):
        config.require("params", "lmax", "it is l_b, half the highest multipole of the sky")
    detectors = build_detectors(config)
    with config.blame("params", "fixedvals"):
        for key in params.fixedvals:
            if key.lower() not in names and not any(
                key.lower().startswith(f"{n}-") for n in names if "_" not in _kind(n)
            ):
                raise unknown("component", key, names)
        cut = params.lmax if params.model_basis == "sph" else None
        components, fixed = _components(names, config, params.fixedvals, cut, fitted=True)
        model = Model(detectors, components, fixed)
    spelling, priors = {_loosely(name): name for name in model.parameters}, {}
    spelling |= {name.replace("noiselisa.", "noise."): spelt for name, spelt in spelling.items()}
    spelling |= {name.lower(): name for name in model.parameters}
    for key, typed in config.priors.items():
        with config.blame("priors", key):
            if (name := spelling.get(key.lower()) or spelling.get(_loosely(key))) is None:
                raise unknown("parameter", key, model.parameters)
            priors[name] = prior = _prior(typed)
            if model.parameters[name].name.startswith("log_"):
                _refuse_linear(name, *prior.bounds)
    with config.blame("priors"):
        parts = tuple((c.name, *c.parts) if isinstance(c, Background) else c for c in components)
        return _shared_model(tuple(detectors), parts, tuple(fixed.items()), tuple(priors.items()))
