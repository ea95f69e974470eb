"""Which injected values are the true ones of the fitted parameters."""

import numpy as np

from bayesmap.config.ini import RunConfig
from bayesmap.errors import InputError, unknown
from bayesmap.models import Background, Component, InstrumentNoise, Model, Spectrum
from bayesmap.models.noise import NoiseByLink


def counterparts(config: RunConfig, model: Model, injection: Model) -> dict[str, Component]:
    """For each fitted component that has one, the injected component that it stands for.

    That is the one in `alias`, or the one of the same name, or the only one of its kind that is left on both sides.
    """
    fitted, injected = ({c.name: c for c in each.components} for each in (model, injection))
    pairs = {name: name for name in fitted if name in injected}
    with config.blame("params", "alias"):
        for name, other in config.params.alias.items():
            name, other = name.lower(), str(other).lower()
            if name == other:  # BLIP's examples carry such entries, whatever the model
                continue
            if name not in fitted or other not in injected:
                raise unknown("component", *((name, fitted) if name not in fitted else (other, injected)))
            pairs[name] = other
    for is_background in (False, True):
        ours, theirs = (
            [name for name, c in each.items() if isinstance(c, Background) == is_background and name not in used]
            for each, used in ((fitted, pairs), (injected, pairs.values()))
        )
        if len(ours) == len(theirs) == 1:
            pairs[ours[0]] = theirs[0]
    return {name: injected[other] for name, other in pairs.items()}


def _same_spectrum(fitted: Spectrum, injected: Spectrum, values: dict[str, float], config: RunConfig) -> bool:
    """Whether the `values` of the `injected` spectrum mean the same to the `fitted` one."""
    if (names := [p.name for p in fitted.parameters]) != [p.name for p in injected.parameters]:
        return False
    freqs, row = np.geomspace(config.params.fmin or 1e-4, config.params.fmax or 1e-2), [values[n] for n in names]
    return np.allclose(fitted.omega(freqs, np.array(row)), injected.omega(freqs, np.array(row)), rtol=1e-6, atol=0)


def true_values(config: RunConfig, model: Model, injection: Model) -> dict[str, float]:
    """The true value of each free parameter that has one. One outside its prior is an error."""
    truths: dict[str, float] = {}
    pairs = counterparts(config, model, injection)
    for component in (c for c in model.components if c.name in pairs):
        other = pairs[component.name]
        values = {p.name: injection.fixed[f"{other.name}.{p.name}"] for p in other.parameters}
        if isinstance(component, Background) and isinstance(other, Background):
            is_same = _same_spectrum(component.spectrum, other.spectrum, values, config)
            values = (values if is_same else {}) | component.sky.values_for(other.sky)
        elif isinstance(component, NoiseByLink) and isinstance(other, InstrumentNoise):
            levels = np.log10(other.levels(np.array([*values.values()]))).ravel()
            values = dict(zip((p.name for p in component.parameters), levels, strict=True))
        truths |= {f"{component.name}.{name}": float(value) for name, value in values.items()}

    truths = {name: truths[name] for name in model.names if name in truths}
    with config.blame("inj", "truevals"):
        for name, value in truths.items():
            low, high = prior.bounds if (prior := model.prior_of(name)) else (-np.inf, np.inf)
            if not low - 1e-9 <= value <= high + 1e-9:
                remedy = "set sky_prior = isotropic" if name in model.sky_names else "check it and fref"
                raise InputError(
                    f"the true {name} = {value:.6g} lies outside its prior, {prior}, so no fit could recover it. "
                    f"Widen the prior with {name} = low, high under [priors], or {remedy}"
                )
    return truths


def true_sources(config: RunConfig, model: Model, injection: Model) -> dict[str, np.ndarray]:
    """For each fitted background, unit vectors (source, xyz) to its counterpart's point sources, or else to all."""
    pairs = counterparts(config, model, injection)
    sources = {}
    for background in model.backgrounds:
        others = [other for other in injection.backgrounds if pairs.get(background.name, other) is other]
        sources[background.name] = np.concatenate([np.empty((0, 3)), *(other.sky.sources for other in others)])
    return sources
