"""Everything that an ini file asks for, validated and resolved. Nothing here writes a file."""

import hashlib
import secrets
from dataclasses import dataclass, field, replace

import numpy as np

from bayesmap.config.components import build_detectors, build_injection, build_model
from bayesmap.config.ini import RunConfig, Settings, differences
from bayesmap.config.options import MOST_BINS, MOST_SAMPLES, MOST_VALUES
from bayesmap.config.truths import true_sources, true_values
from bayesmap.data import Tiling, TimeSeries, plan_tiling, segment
from bayesmap.errors import InputError
from bayesmap.inference import Likelihood, signal_to_noise
from bayesmap.inference.fitting import least_live_points
from bayesmap.inference.fitting_nuts import default_chains
from bayesmap.instrument import TDI
from bayesmap.io.series import read_recipe, read_series
from bayesmap.models import Model, PixelSky
from bayesmap.simulation import simulate


def _digest(arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Data:
    """Where the data come from: a series that was `loaded`, or else the `injection`."""

    config: RunConfig  # with the seed, the rate, the start, the duration and the units filled in
    tdi: TDI
    loaded: TimeSeries | None
    injection: Model | None  # beside loaded data, it only supplies true values
    notes: list[str]  # for the log

    def series(self) -> list[TimeSeries]:
        """One series for each detector."""
        if self.loaded is not None:
            return [self.loaded]
        params, seed = self.config.params, self.config.require("run_params", "seed")
        assert self.injection and params.duration and params.fs and params.tstart is not None
        return simulate(self.injection, params.duration, params.fs, seed, params.tstart, self.tdi)

    def tiling(self) -> Tiling:
        """How the series will be cut up."""
        config = self.config
        keys = ("tstart", "duration", "fs", "seglen", "fmin", "fmax")
        arguments = [config.require("params", key) for key in keys]
        with config.blame("params"):
            tiling = plan_tiling(build_detectors(config)[0], self.tdi, *arguments)
            if (bins := len(tiling.times) * len(tiling.freqs)) > MOST_BINS:
                raise InputError(f"there would be {bins} bins, and the limit is {MOST_BINS}. Lower fmax or duration")
        return tiling

    def _maps(self) -> list[np.ndarray]:
        skies = [background.sky for background in self.injection.backgrounds] if self.injection else []
        return [x for sky in skies if isinstance(sky, PixelSky) for x in (sky.pixels, sky.to_ecliptic)]

    def fingerprint(self) -> str:
        """A digest of all that was read from files other than the ini."""
        return _digest(self._maps() if self.loaded is None else [self.loaded.values])

    def recipe(self) -> Settings:
        """All that determines a simulation. Its section ``inj`` determines the true values."""
        settings, injection = self.config.settings(), self.injection
        assert injection
        keys = ("duration", "fs", "tstart", "datatype", "tdi_lev", "tdi_gen", "detectors", "lisa_config")
        truth = {key: settings["inj"][key] for key in ("injection", "truevals")}
        truth |= {name: round(value, 9) for name, value in injection.fixed.items()}
        truth |= {f"the degree of {b.name}": str(b.sky.degree) for b in injection.backgrounds}
        return {
            "params": {key: settings["params"].get(key) for key in keys},
            "inj": truth | {"fref": self.config.params.fref, "the digest of its maps": _digest(self._maps())},
            "run_params": {"seed": self.config.run_params.seed},
        }


@dataclass(frozen=True, eq=False)
class Problem:
    """A `model` and the `data` to fit it to."""

    data: Data
    model: Model
    tiling: Tiling
    truths: dict[str, float] = field(default_factory=dict)
    sources: dict[str, np.ndarray] = field(default_factory=dict)

    def likelihood(self) -> Likelihood:
        """The exact likelihood. This is where data are simulated."""
        (series,), tiling = self.data.series(), self.tiling
        params = self.data.config.params
        assert params.fmin and params.fmax
        return Likelihood.exact(
            self.model, segment(replace(series, detector=tiling.detector), params.seglen, params.fmin, params.fmax)
        )

    def injected_snr(self) -> float | None:
        """The signal-to-noise ratio of the injection, if there is one."""
        injection = self.data.injection
        return None if injection is None else signal_to_noise(injection, np.empty(0), self.tiling)


def _seeded(config: RunConfig, earlier: int | None, notes: list[str]) -> RunConfig:
    run = config.run_params
    if run.fix_seed:
        config.require("run_params", "seed", "FixSeed = 1 asks for it")
    if run.seed is not None and run.fix_seed is not False:
        return config
    if earlier is None:
        notes.append(
            "FixSeed = 0, so a new seed is drawn" if run.seed is not None else "no seed is given, so one is drawn"
        )
    return config.updated("run_params", seed=secrets.randbelow(2**31) if earlier is None else earlier, fix_seed=True)


def _load(config: RunConfig, notes: list[str]) -> tuple[RunConfig, TimeSeries]:
    params, path = config.params, config.require("params", "datafile", "load_data = 1 reads it")
    (detector,) = build_detectors(config)
    with config.blame("params", "datafile"):
        michelson = params.tdi_lev == "michelson"
        series = read_series(
            path, params.datatype, params.tdi_gen, michelson, params.ldc_dataset, detector, MOST_SAMPLES
        )
    with config.blame("params", "fs"):
        if params.fs is not None and not np.isclose(params.fs, series.fs, rtol=1e-4, atol=0):
            raise InputError(f"the file is sampled at {series.fs:g} Hz. Remove fs")
    with config.blame("params", "tstart"):
        if params.tstart and abs(params.tstart - series.start) > 1 / series.fs:  # 0 is in all of BLIP's examples
            raise InputError(f"the file starts at {series.start:.12g} s, and its times drive the orbit. Remove tstart")
        if params.tstart == 0 and series.start:
            notes.append("tstart = 0 is replaced by the start of the file, whose times drive the orbit")
    with config.blame("params", "duration"):
        if params.duration is not None and params.duration > series.duration + 1 / series.fs:
            raise InputError(
                f"the file holds only {series.duration:.12g} s. It may be truncated; if not, remove duration"
            )
        if params.duration is not None and params.duration < params.seglen:
            raise InputError(
                f"this is shorter than one segment, seglen = {params.seglen:g} s. Raise it or lower seglen"
            )
        series = series.first(params.duration or series.duration)
    tdi = series.tdi
    notes.append(f"{path}: {', '.join(tdi.names)} as {tdi.units}, at {series.fs:g} Hz from t = {series.start:.12g} s")
    found = {"fs": series.fs, "tstart": series.start, "duration": series.duration, "datatype": tdi.units}
    return config.updated("params", **found, tdi_gen=tdi.generation or None), series


def _simulated_kind(config: RunConfig) -> tuple[RunConfig, TDI]:
    params, duration = config.params, config.require("params", "duration", "it is the length of the simulation")
    fs, units, michelson = params.fs or 0.25, params.datatype or "strain", params.tdi_lev == "michelson"
    with config.blame("params", "duration"):
        if not 16 <= duration * fs <= MOST_SAMPLES:
            raise InputError(f"that is {duration * fs:.3g} samples, and from 16 to {MOST_SAMPLES} can be simulated")
    with config.blame("params", "tdi_gen"):
        if michelson and params.tdi_gen == 2:
            raise InputError("Michelson channels have no generation. Remove tdi_gen, or set tdi_lev = xyz")
    tdi = TDI(0 if michelson else params.tdi_gen or 1, params.tdi_lev == "aet", units)
    found = {"fs": fs, "tstart": params.tstart or 0.0, "datatype": units, "tdi_gen": tdi.generation or None}
    return config.updated("params", **found), tdi


def _scaled_to_snr(data: Data, injection: Model, snr: float) -> Model:
    tiling = data.tiling()
    with data.config.blame("inj", "snr"):
        if not injection.backgrounds:
            raise InputError("there is no background to scale. Add one to injection, or remove snr")
    shift = float(np.log10(snr / signal_to_noise(injection, np.empty(0), tiling)))
    amplitudes = [f"{background.name}.{background.spectrum.amplitude}" for background in injection.backgrounds]
    scaled = {name: injection.fixed[name] + shift for name in amplitudes}
    data.notes.extend(f"snr = {snr:g} sets {name} = {value:.5f}" for name, value in scaled.items())
    return Model(injection.detectors, injection.components, injection.fixed | scaled)


def resolve_data(config: RunConfig, earlier_seed: int | None = None) -> Data:
    """The source of the data. `earlier_seed` takes the place of a newly drawn one."""
    notes = [f"accepted, but without effect here: {', '.join(config.inert)}"] if config.inert else []
    config, loaded = _seeded(config, earlier_seed, notes), None
    injects = config.inj.injection is not None if config.inj.do_inj is None else config.inj.do_inj
    config = config.updated("inj", do_inj=injects)
    if config.params.load_data:
        config, loaded = _load(config, notes)
        tdi = loaded.tdi
        if injects:
            notes.append("load_data = 1, so nothing is injected: [inj] only supplies the true values")
    elif injects:
        config, tdi = _simulated_kind(config)
        if config.params.datafile:
            notes.append(f"load_data is off, so {config.params.datafile} is not read")
    else:
        raise InputError(
            f"{config.source}: there are no data. Set load_data = 1 and datafile in [params], "
            "or doInj = 1 and injection in [inj]"
        )
    data = Data(config, tdi, loaded, build_injection(config) if injects else None, notes)
    if data.injection and config.inj.snr:
        data = replace(data, injection=_scaled_to_snr(data, data.injection, config.inj.snr))
    if injects and loaded and (made := read_recipe(config.params.datafile or "")):
        with config.blame("params", "datafile"):
            if changes := differences({"inj": made["inj"]}, {"inj": data.recipe()["inj"]}):
                raise InputError(
                    f"it was simulated with other true values ({changes[-1]}). Simulate it again, or set doInj = 0"
                )
    return data


def resolve_problem(config: RunConfig, earlier_seed: int | None = None) -> Problem:
    """The model and the data of a fit."""
    for key in ("fmin", "fmax"):
        config.require("params", key)
    ndim = (model := build_model(config)).ndim  # before any long reading
    with config.blame("params", "model"):
        if not ndim:
            raise InputError("every parameter is fixed, so there is nothing to fit. Free one")
    run = config.run_params
    with config.blame("run_params", "nlive"):
        if run.sampler == "dynesty" and run.nlive < (least := least_live_points(model)):
            raise InputError(
                f"{ndim} parameters need at least {least} live points. Raise nlive, lower lmax or set sampler = nuts"
            )
    with config.blame("run_params", "Nsamples"):
        if run.draws and run.max_samples and run.draws > run.max_samples:
            raise InputError(f"this is more than max_samples = {run.max_samples}. Lower it, or remove max_samples")
        draws = (run.chains or default_chains(run.threads)) * ((run.draws or 0) + (run.additional_samples or 0))
        if (values := ndim * max(draws, run.ess or 0)) > MOST_VALUES:
            raise InputError(
                f"the samples would hold {values:.2g} numbers, and the limit is {MOST_VALUES:.0e}. Ask for fewer"
            )

    data = resolve_data(config, earlier_seed)
    config, injection = data.config, data.injection
    model, tiling = build_model(config), data.tiling()  # a stationary detector stands where the data start
    if injection is None:
        return Problem(data, model, tiling)
    with config.blame("inj", "injection"):
        if data.loaded is None and len(injection.backgrounds) == len(injection.components):
            raise InputError("data without instrument noise cannot be fitted. Add noise+")
    return Problem(data, model, tiling, true_values(config, model, injection), true_sources(config, model, injection))
