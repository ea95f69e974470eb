"""From the model strings and the dictionaries of an ini file to a `Model`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from bayesmap.config.detectors import build_detectors, detector_named, known_detectors
from bayesmap.config.ini import RunConfig
from bayesmap.config.parts import SKY_NAMES, SPECTRUM_NAMES, fitted_sky, injected_sky, spectrum_named
from bayesmap.config.values import parse_call
from bayesmap.errors import InputError, located, unknown
from bayesmap.instrument import Detector
from bayesmap.io.skymaps import read_map, read_sky
from bayesmap.models import Background, Component, InstrumentNoise, Model, PixelSky, Prior, noise_of
from bayesmap.models.names import Held, Values, standard
from bayesmap.models.noise import NoiseByLink, NoiseLevels
from bayesmap.models.parameters import Parameter
from bayesmap.models.priors import DISTRIBUTIONS

_NOISES = {"noise": InstrumentNoise, "fixednoise": InstrumentNoise, "linknoise": NoiseByLink}
_MOST_COMPONENTS = 16
_LARGEST_VALUE = 70  # parameters are logarithms, slopes and b_lm, and larger ones overflow


def _kind(name: str) -> str:
    """A component's name without its tag."""
    return name.partition("-")[0]


def _is_noise(name: str) -> bool:
    return _kind(name) in _NOISES


def _halves(name: str) -> tuple[str, str]:
    """The names of a background's spectrum and sky."""
    spectrum, _, sky = ("population_population" if _kind(name) == "population" else _kind(name)).partition("_")
    if not sky and spectrum in SPECTRUM_NAMES:
        raise InputError(f"{name} names no sky. Add one, as in {spectrum}_isgwb")
    if not sky:
        raise unknown("component", name, (*_NOISES, *(f"{each}_isgwb" for each in SPECTRUM_NAMES[:5])))
    if spectrum not in SPECTRUM_NAMES:
        raise InputError(f"{name}: {unknown('spectrum', spectrum, SPECTRUM_NAMES)}")
    if sky not in SKY_NAMES:
        raise InputError(f"{name}: {unknown('sky', sky, SKY_NAMES)}")
    return spectrum, sky


def _component_names(text: str) -> list[str]:
    names = text.split("+")
    if len(names) > _MOST_COMPONENTS:
        raise InputError(f"there can be at most {_MOST_COMPONENTS} components")
    for name in names:
        if not _is_noise(name):
            _halves(name)
        if not re.fullmatch(r"\w+(-[\w-]{1,40})?", name):
            raise InputError(f"the tag of {name} must be up to 40 letters, digits and underscores")
        if names.count(name) > 1:
            raise InputError(f"{name} appears twice. Tell the copies apart with tags, as in {_kind(name)}-2")
    if sum(map(_is_noise, names)) > 1:
        raise InputError("there can be only one noise component. In a network it stands for every detector's")
    return names


@contextmanager
def _values_for(name: str, table: Mapping[str, Any], read: Callable[[str], PixelSky]) -> Iterator[Values]:
    """The entry of `table` for one component, all of which must be used within the context."""
    with located(name, ValueError):
        given = {key.lower(): entry for key, entry in table.items()}.get(name, {})
        if not isinstance(given, dict):
            raise InputError("its entry must be a dictionary, as in {'alpha': 2/3}")
        yield (values := Values(given, read))
        values.refuse_others()


def _refuse_linear(name: str, *values: float) -> None:
    if all(0 < value < 1e-3 for value in values):
        raise InputError(f"{name} is a decimal logarithm, but {values[0]:g} looks linear. Write log10({values[0]:g})")


def _given(parameters: Iterable[Parameter], values: Values) -> dict[str, float]:
    """The `parameters` that have a value. ``x`` may stand for ``log_x``."""
    given = {}
    for name in (parameter.name for parameter in parameters):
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


def _background(name: str, config: RunConfig, values: Values, fitted: bool) -> tuple[Background, Held]:
    spectrum_name, sky_name = _halves(name)
    spectrum, spectral = spectrum_named(spectrum_name, name, config, values, fitted)
    _given(spectrum.parameters, values)  # these names are then known, should the sky miss a value
    sky, spatial = (fitted_sky if fitted else injected_sky)(sky_name, name, config, values)
    held = {**spectral, **spatial}
    is_lone = sum(not _is_noise(each) for each in str(config.inj.injection).split("+")) == 1
    if not fitted and config.inj.snr and is_lone and len(spectrum.amplitudes) == 1:
        held[spectrum.amplitudes[0]] = -10.0  # any value serves until snr scales it
    return Background(name, spectrum, sky), held


def _shared_levels(noise: InstrumentNoise, values: Values) -> Held:
    """``Np`` and ``Na`` stand for the levels of all links that have none of their own."""
    shared = _given(NoiseLevels().parameters, values)
    return {p.name: level for p in noise.parameters for name, level in shared.items() if p.name.startswith(name)}


def _fixed(component: Component, held: Held, values: Values, config: RunConfig, fitted: bool) -> dict[str, float]:
    """The fixed parameters of a `component`. A prior under ``[priors]`` frees one that only its name holds."""
    names, prefix = [parameter.name for parameter in component.parameters], f"{component.name}."
    freed = {_loosely(key) for key in config.priors} if fitted else set()
    fixed = {name: held[name] for name in names if name in held}
    fixed = {name: value for name, value in fixed.items() if value is None or _loosely(prefix + name) not in freed}
    fixed |= _given(component.parameters, values)
    needed = fixed if fitted and _kind(component.name) != "fixednoise" else names
    if absent := [name.removeprefix("log_") for name in needed if fixed.get(name) is None]:
        for_all = ", or Np and Na for all links without their own" * isinstance(component, NoiseByLink)
        raise values.missing(f"a value for {' and '.join(absent)}{for_all}")
    return {prefix + name: value for name in names if (value := fixed.get(name)) is not None}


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
    names: list[str], config: RunConfig, table: Mapping[str, Any], fitted: bool
) -> tuple[list[Component], dict[str, float]]:
    def read(path: str) -> PixelSky:
        return PixelSky(*config.table(f"sky {path}", lambda: read_map(path))) if fitted else read_sky(path)

    components, fixed = list[Component](), dict[str, float]()
    for name in names:
        entries = _noise_entries(name, config, table, fitted) if _is_noise(name) else table
        for noise in noise_of(build_detectors(config), name, _NOISES[_kind(name)]) if _is_noise(name) else [None]:
            with _values_for(noise.name if noise else name, entries, read) as values:
                component, held = (
                    (noise, _shared_levels(noise, values)) if noise else _background(name, config, values, fitted)
                )
                fixed |= _fixed(component, held, values, config, fitted)
            components.append(component)
    return components, fixed


def build_injection(config: RunConfig) -> Model:
    """What is simulated: a model with every parameter fixed."""
    inj, text = config.inj, config.require("inj", "injection", "it names what is simulated")
    with config.blame("inj", "injection"):
        names = _component_names(text)
        if "fixednoise" in map(_kind, names):
            raise InputError("fixednoise can only be fitted. Write noise")
    if inj.inj_basis == "sph" and not config.params.lmax and _has_sky(names):
        config.require("inj", "inj_lmax", "inj_basis = sph cuts the sky there")
    with config.blame("inj", "truevals"):
        for key in inj.truevals:  # the entry of a component that is not injected this time may stay
            if not _is_noise(key.lower()):
                _halves(key.lower())
        return Model(build_detectors(config), *_components(names, config, inj.truevals, fitted=False))


def _has_sky(names: list[str]) -> bool:
    """Whether any component is not isotropic."""
    return any(not _is_noise(name) and _halves(name)[1] not in ("isgwb", "pixiso") for name in names)


def _loosely(name: str) -> str:
    """A parameter's name, without the letter case, and without the hyphens and underscores of its component."""
    component, dot, parameter = name.lower().partition(".")
    return re.sub("[-_]", "", component) + dot + standard(parameter)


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
        names = _component_names(text)
        if not any(map(_is_noise, names)):
            raise InputError("the instrument noise is missing. Add noise+ or fixednoise+")
    if any(_kind(name).endswith("_sph") for name in names) or (params.model_basis == "sph" and _has_sky(names)):
        config.require("params", "lmax", "it is l_b, half the highest multipole of the sky")
    detectors = build_detectors(config)
    with config.blame("params", "fixedvals"):
        for key in params.fixedvals:
            if key.lower() not in names and not any(key.lower().startswith(f"{n}-") for n in filter(_is_noise, names)):
                raise unknown("component", key, names)
        components, fixed = _components(names, config, params.fixedvals, fitted=True)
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
