"""From the two halves of a background's name, SPECTRUM_SKY, to its spectrum and its sky."""

from bayesmap.config.ini import RunConfig
from bayesmap.config.populations import free_form_spectrum, population_of, tabulated_spectrum
from bayesmap.errors import InputError
from bayesmap.instrument import YEAR
from bayesmap.models import FittedGalaxy, FittedPoint, FixedSky, Galaxy, Sky, Spectrum, SqrtHarmonicSky
from bayesmap.models.names import SKIES, Held, Values, points, squared_sky
from bayesmap.models.population import Population
from bayesmap.models.presets import PRESETS

SPECTRUM_NAMES = (*PRESETS, "tabulated", "freeform", "population")
SKY_NAMES = (*SKIES, "population", "popmap")

_FITTED = ("pointsource", "1parametermw", "2parametermw")


def _population(component: str, config: RunConfig, values: Values) -> Population:
    """That of the catalogue that ``pop_id`` names, or else of the `component`'s own."""
    if not isinstance(name := values.get("pop_id") or component, str):
        raise InputError(f"pop_id = {name!r} must be the name of an entry of population_params, in quotes")
    return population_of(config, name)


def spectrum_named(name: str, component: str, config: RunConfig, values: Values, fitted: bool) -> tuple[Spectrum, Held]:
    """The spectrum of that `name`, with the `values` of a `component`. A table is injected as it stands."""
    if name in PRESETS:
        return PRESETS[name](values, config.params.fref, config.params.duration or 4 * YEAR)
    if name == "freeform":
        return free_form_spectrum(config, values), {}
    table = (
        tabulated_spectrum(config, values) if name == "tabulated" else _population(component, config, values).spectrum
    )
    return table, {} if fitted else {table.amplitude: 0.0}


def _template(name: str, component: str, config: RunConfig, values: Values) -> FixedSky:
    return SKIES[name](values) if name in SKIES else _population(component, config, values).sky


def _cut(sky: FixedSky, lmax: int | None) -> FixedSky:
    return sky.cut(lmax) if lmax is not None and 2 * lmax < sky.degree else sky


def injected_sky(name: str, component: str, config: RunConfig, values: Values) -> tuple[Sky, Held]:
    """The sky of that `name`, as it is injected."""
    inj, sky = config.inj, _template(name, component, config, values)
    lmax = config.params.lmax if inj.inj_basis == "sph" and inj.inj_lmax is None else inj.inj_lmax
    return _cut(sky, None if inj.inj_basis == "pixel" else lmax), {}


def _free_sky(config: RunConfig, values: Values) -> tuple[Sky, Held]:
    sky = SqrtHarmonicSky(config.params.lmax or 0, config.params.sky_prior)
    if values.get("blms") is None:
        return sky, {}
    if (whole := squared_sky(values)).degree != sky.degree:
        raise InputError(f"blms reaches l = {whole.degree // 2}, but lmax = {sky.lmax}")
    return sky, sky.values_for(whole)


def fitted_sky(name: str, component: str, config: RunConfig, values: Values) -> tuple[Sky, Held]:
    """The sky of that `name`, as it is fitted. Most are templates, the same as when they are injected."""
    is_cut = config.params.model_basis == "sph"
    if name == "sph":
        return _free_sky(config, values)
    if name in _FITTED and is_cut:
        raise InputError("a sky with parameters cannot be cut at lmax. Set model_basis = pixel")
    if name == "pointsource":
        placed = any(values.get(key) is not None for key in ("lon", "lat", "ra", "dec"))
        return FittedPoint(), FittedPoint().values_for(points(values, "")) if placed else {}
    if name in _FITTED:
        return FittedGalaxy(), {"rh": Galaxy.rh} if name == "1parametermw" else {}
    if (sky := _template(name, component, config, values)).is_signed:
        raise InputError("this sky can only be injected, as its power may be negative. Fit it with sph")
    return _cut(sky, config.params.lmax if is_cut else None), {}
