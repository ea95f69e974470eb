"""``loadInj``: the data and the truth of an earlier simulation or run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from bayesmap import __version__
from bayesmap.config.ini import RunConfig, config_from, differences, read_text, typed_sections
from bayesmap.config.observing import orbit_table
from bayesmap.config.options import Inj
from bayesmap.errors import InputError
from bayesmap.instrument import Tabulated
from bayesmap.io.folder import DATA, RunFolder
from bayesmap.io.orbits import holds_orbit
from bayesmap.io.series import read_settings

BLIP_DATA = "simulated_data.npz"

_OF_THE_DATA = (
    *("detectors", "triangles", "lisa_config", "orbits", "tdi_lev", "tdi_gen", "datatype"),
    *("fs", "tstart", "duration", "fref"),  # the true amplitudes are those at fref
)
_OF_BLIP = {"tdi_lev": "xyz", "lisa_config": "orbiting", "tstart": 0.0}  # what its file omits, with its defaults


def _refuse_other(config: RunConfig, theirs: dict[str, Any]) -> None:
    """Raise an error if `config` sets any of these [params] otherwise."""
    for key, value in theirs.items():
        with config.blame("params", key):
            if getattr(config.params, key) not in (None, value):
                remedy = f"Remove {key}" if value is None else f"Set {key} = {value}"
                raise InputError(f"the data in {config.inj.injdir} were simulated otherwise. {remedy}, or loadInj = 0")


def _of_blip(config: RunConfig, folder: Path) -> RunConfig:
    """Its truth is in pickles, and holds for another response. The copy of its ini says what the data are."""
    if len(copies := list(folder.glob("*.ini"))) == 1:
        typed = typed_sections(read_text(copies[0]), copies[0]).get("params", {})
        theirs = config_from({"params": {key: typed.get(key, value) for key, value in _OF_BLIP.items()}}, copies[0])
        _refuse_other(config, stated := {key: getattr(theirs.params, key) for key in _OF_BLIP})
        config = config.updated("params", **stated)
    return replace(config, inj=Inj.model_validate({})).updated(
        "params", load_data=True, datafile=str(folder / BLIP_DATA)
    )


def _settings(config: RunConfig, folder: RunFolder) -> dict[str, Any]:
    """Those with which the folder's data are read, or else simulated again."""
    if recipe := folder.simulation():
        if (settings := read_settings(folder.path / DATA)) is None:  # a recipe alone leaves the rest to this ini
            settings, truth = config.settings(), recipe["inj"]
            settings["params"] |= {key: value for key, value in recipe["params"].items() if key not in ("snr", "gaps")}
            settings["params"] |= {"fref": truth["fref"]}
            settings["inj"] |= {"injection": truth["injection"], "truevals": truth["truevals"], "doInj": True}
            settings["inj"].pop("loadInj")
        settings["params"] |= {"load_data": True, "datafile": str(folder.path / DATA)}
        settings["params"] |= {"orbits": str(folder.path / DATA)} if holds_orbit(folder.path / DATA) else {}
        return settings
    if (manifest := folder.manifest()) is None or manifest.map_files:
        raise InputError(f"it holds no simulation: neither {DATA}, {BLIP_DATA} nor a fit. Run with inj_only = 1 first")
    params, inj = manifest.settings["params"], manifest.settings["inj"]
    if params["load_data"] or inj.get("loadInj"):
        remedy = (
            f"load_data = 1 and datafile = {params['datafile']}" if params["load_data"] else f"injdir = {inj['injdir']}"
        )
        raise InputError(f"that run simulated nothing itself. For its data, set {remedy}")
    if folder.path.resolve() == Path(config.run_params.out_dir or "").resolve():
        raise InputError("this run would replace the one whose data it reuses. Choose another out_dir")
    if manifest.version != __version__:
        raise InputError(
            f"that run kept no {DATA}, and only its bayesmap, {manifest.version}, simulates the same again"
        )
    return manifest.settings


def earlier_config(config: RunConfig) -> RunConfig:
    """The configuration whose data and injection are those in the `injdir` of `config`, which must agree with it."""
    folder = RunFolder(Path(config.require("inj", "injdir", "loadInj = 1 reads it")))
    with config.blame("inj", "loadInj"):
        if config.params.load_data or config.inj.inj_only:
            raise InputError(f"this contradicts {'load_data' if config.params.load_data else 'inj_only'}. Set one to 0")
    if (folder.path / BLIP_DATA).is_file() and not folder.simulation():
        return _of_blip(config, folder.path)
    with config.blame("inj", "injdir"):
        settings = _settings(config, folder)
    earlier = config_from(settings, folder.path)
    with config.blame("params", "orbits"):
        ours, theirs = orbit_table(config), orbit_table(earlier)
    same = ("orbits",) if ours and theirs and Tabulated(*ours) == Tabulated(*theirs) else ()  # under any name
    _refuse_other(config, {key: getattr(earlier.params, key) for key in _OF_THE_DATA if key not in same})
    return earlier


def adopted(config: RunConfig, earlier: RunConfig, fingerprint: str, notes: list[str]) -> RunConfig:
    """`config` with all that the resolved `earlier` one says of the data, whose input files have this `fingerprint`."""
    injdir, reads = config.require("inj", "injdir"), earlier.params.load_data
    with config.blame("inj", "injdir"):
        stored = getattr(RunFolder(Path(injdir)).manifest(), "fingerprint", "")  # it may have its model's tables too
        if not reads and not set(fingerprint.split()) <= set(stored.split()):
            raise InputError(f"that run kept no {DATA}, and the files of its injection have changed. Restore them")
    typed = config.inj.model_dump(exclude_unset=True, exclude={"do_inj", "load_inj", "injdir", "inj_only"})
    theirs = {key: value for key, value in earlier.settings()["inj"].items() if key in typed}
    if earlier.inj.injection is None:
        notes.append(f"the data are those of {injdir}. BLIP's true values do not hold here, so none are shown")
    else:
        changes = "; ".join(differences({"inj": typed}, {"inj": theirs}))
        notes.append(f"the data and [inj] are those of {injdir}{changes and ', so ' + changes}")
    own = config.inj.catalogues if any(config.inj.catalogues.values()) else {}  # for the model, which may want others
    inj = earlier.inj.model_copy(update={"load_inj": True, "injdir": injdir, "inj_only": False} | own)
    params = {key: getattr(earlier.params, key) for key in _OF_THE_DATA}
    return replace(config, inj=inj, tables=config.tables | earlier.tables).updated(
        "params", **params, datafile=earlier.params.datafile if reads else None
    )
