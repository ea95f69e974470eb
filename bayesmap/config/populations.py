"""From the keys that name catalogues and tables to their spectra and skies."""

import json
from typing import Any

import numpy as np

from bayesmap.config.detectors import detector_named, known_detectors
from bayesmap.config.ini import Arrays, RunConfig
from bayesmap.errors import InputError
from bayesmap.instrument import YEAR
from bayesmap.io.catalogue import read_catalogue
from bayesmap.io.reading import expanded
from bayesmap.io.skymaps import read_sky
from bayesmap.io.spectrum import read_spectrum
from bayesmap.models.names import Values
from bayesmap.models.population import Population, population
from bayesmap.models.skies import PixelSky
from bayesmap.models.tabulated import FreeForm, Tabulated

_MOST_KNOTS = 64
_PREFIX = "population "  # of the names in `RunConfig.tables`
_DELIMITERS = {"space": " ", "tab": " ", "\\t": " ", "\\s+": " ", "comma": ",", "semicolon": ";"}  # " ": white space


def _text(values: Values, key: str) -> str | None:
    if (text := values.get(key)) is not None and not isinstance(text, str):
        raise InputError(f"{key} = {text!r} must be text in quotes")
    return text


def _path(values: Values, key: str, meaning: str) -> str:
    if not (text := _text(values, key)):
        raise values.missing(f"{key}, the path of {meaning}, in quotes")
    return text


def _names(values: Values, key: str) -> list[str]:
    """A list of names, or one text with commas between them."""
    given = values.get(key) or []
    names = given.strip("[]").split(",") if isinstance(given, str) else given
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise InputError(f"{key} must be a list of names in quotes")
    return [name.strip(" '\"") for name in names]


def tabulated_spectrum(config: RunConfig, values: Values) -> Tabulated:
    """The spectrum in the file that the `values` name as ``table``, which must cover the band."""
    path, columns = _path(values, "table", "a text file with the columns f and omega"), _names(values, "columns")

    def read() -> Arrays:
        spectrum = read_spectrum(expanded(path), columns)
        return spectrum.freqs, spectrum.table

    spectrum = Tabulated(*config.table(f"spectrum {json.dumps([path, columns])}", read))
    spectrum.require_band(config.params.fmin or spectrum.freqs[0], config.params.fmax or spectrum.freqs[-1])
    return spectrum


def free_form_spectrum(config: RunConfig, values: Values) -> FreeForm:
    """The spectrum with so many ``knots`` across the band."""
    fmin, fmax = (config.require("params", key, "the knots of freeform span the band") for key in ("fmin", "fmax"))
    return FreeForm(fmin, fmax, values.count("knots", 2, _MOST_KNOTS) or FreeForm.count)


def _plain(name: str) -> str:
    return name.lower().replace("population_population", "population")


def _entry(config: RunConfig, name: str) -> dict[str, Any]:
    """The keys of the catalogue `name`: its entry in ``population_params``, or else those of the lone catalogue."""
    inj = config.inj
    lone = {key: value for key, value in inj.catalogues.items() if key != "population_params"}
    if not inj.population_params:
        if not inj.popfile:
            raise InputError(f"give its catalogue in [inj]: population_params = {{'{name}': {{'popfile': 'dwd.h5'}}}}")
        return lone
    if any(value is not None for value in lone.values()):
        raise InputError("popfile, columns, delimiter and SNRcut cannot stand beside population_params. Move them in")
    entries = {_plain(key): entry for key, entry in inj.population_params.items()}
    if _plain(name) not in entries:
        raise InputError(
            f"[inj] population_params has no entry '{name}', only {', '.join(entries)}. Add it, or set pop_id"
        )
    if not isinstance(entry := entries[_plain(name)], dict):
        raise InputError("its entry in population_params must be a dictionary, as in {'popfile': 'dwd.h5'}")
    return entry


def population_of(config: RunConfig, name: str) -> Population:
    """The foreground of the catalogue of that `name`, which is read once."""
    values, params = Values(_entry(config, name), read_sky), config.params
    path, coldict, delimiter = (
        _path(values, "popfile", "a catalogue"),
        values.get("coldict"),
        _text(values, "delimiter"),
    )
    if not (isinstance(coldict := coldict or {}, dict) and all(isinstance(x, str) for x in coldict.values())):
        raise InputError("coldict must give the name of each quantity's column, as in {'f': 'freq'}")
    if delimiter and len(delimiter := _DELIMITERS.get(delimiter.lower(), delimiter)) > 1:
        raise InputError(
            f"delimiter = {delimiter!r} must be space, tab or one character. It is recognised without this"
        )
    layout: dict[str, Any] = {
        "columns": _names(values, "columns"),
        "coldict": {key.lower(): column for key, column in coldict.items()},
        "delimiter": delimiter or None,
        "datasets": _names(values, "dataset"),
        "amplitude": (_text(values, "amplitude") or "ldc").lower(),
    }
    selection: dict[str, Any] = {
        "band": (params.fmin or 0, params.fmax or 1),
        "snr_cut": values.within("snr_cut", 7, 1e-3, 1e30),
        "t_obs": YEAR * values.within("t_obs", 4, 0.01, 100, "years"),
        "smoothing": values.within("smoothing", 0.03, 0.002, 0.5),
    }
    _text(values, "name")  # BLIP's label for its figures
    values.refuse_others()

    def read() -> Arrays:
        detectors = [detector_named(each, known_detectors(config)) for each in params.detectors.split("+")]
        made = population(read_catalogue(expanded(path), **layout), detectors=detectors, **selection)
        return made.spectrum.freqs, made.spectrum.table, made.sky.pixels, np.array([made.binaries, made.resolved])

    key = json.dumps([path, layout, selection, params.detectors, repr(params.triangles)])
    freqs, omega, pixels, (count, resolved) = config.table(_PREFIX + key, read)
    return Population(Tabulated(freqs, omega), PixelSky(pixels), int(count), float(resolved))


def catalogue_notes(config: RunConfig) -> list[str]:
    """What the cut did to each catalogue that has been read."""
    counts = {
        name.removeprefix(_PREFIX): table[-1] for name, table in config.tables.items() if name.startswith(_PREFIX)
    }
    return [
        f"{json.loads(key)[0]} has {n:.0f} binaries, of which {k:.0f} are resolved" for key, (n, k) in counts.items()
    ]
