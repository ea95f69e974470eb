"""Everything that an ini file asks for, validated and resolved. Nothing here writes a file."""

import secrets
from dataclasses import dataclass, field, replace

import numpy as np

from bayesmap.config.components import build_injection, build_model
from bayesmap.config.detectors import build_detectors, data_files
from bayesmap.config.ini import RunConfig, Settings, differences
from bayesmap.config.options import MOST_SAMPLES, MOST_VALUES
from bayesmap.config.populations import catalogue_notes
from bayesmap.config.truths import true_sources, true_values
from bayesmap.data import Tiling
from bayesmap.data.segments import Segments, cut
from bayesmap.data.tiling import segments_to_join
from bayesmap.errors import InputError
from bayesmap.inference import Likelihood, signal_to_noise
from bayesmap.inference.fitting import least_live_points
from bayesmap.inference.fitting_nuts import default_chains
from bayesmap.instrument import TDI
from bayesmap.io.series import read_recipe
from bayesmap.mapmaking import TOTAL
from bayesmap.models import Model
from bayesmap.pipeline.loading import load
from bayesmap.pipeline.ratios import baseline_ratios
from bayesmap.pipeline.reuse import adopted, earlier_config
from bayesmap.pipeline.source import Data


@dataclass(frozen=True, eq=False)
class Problem:
    """A `model` and the `data` to fit it to."""

    data: Data
    model: Model
    tiling: Tiling
    truths: dict[str, float] = field(default_factory=dict)
    sources: dict[str, np.ndarray] = field(default_factory=dict)

    def segments(self) -> Segments:
        """The spectra of the data. This is where they are simulated."""
        return cut(self.data.series(), self.tiling)

    def likelihood(self) -> Likelihood:
        """The exact likelihood."""
        return Likelihood.exact(self.model, self.segments())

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


def _simulated_kind(config: RunConfig, direct: bool) -> tuple[RunConfig, TDI]:
    params, duration = config.params, config.require("params", "duration", "it is the length of the simulation")
    fs, units, michelson = params.fs or 0.25, params.datatype or "strain", params.tdi_lev == "michelson"
    with config.blame("params", "duration"):
        if not direct and not 16 <= duration * fs <= MOST_SAMPLES:
            raise InputError(f"that is {duration * fs:.3g} samples, and from 16 to {MOST_SAMPLES} can be simulated")
    with config.blame("inj", "gaps"):
        if config.inj.gaps and direct:
            raise InputError(
                "a map draws its spectra directly. Run `bayesmap simulate`, and map that with load_data = 1"
            )
    with config.blame("params", "tdi_gen"):
        if michelson and params.tdi_gen == 2:
            raise InputError("Michelson channels have no generation. Remove tdi_gen, or set tdi_lev = xyz")
    tdi = TDI(0 if michelson else params.tdi_gen or 1, params.tdi_lev == "aet", units)
    found = {"fs": fs, "tstart": params.tstart or 0.0, "datatype": units, "tdi_gen": tdi.generation or None}
    return config.updated("params", **found), tdi


def _joined(config: RunConfig, notes: list[str]) -> RunConfig:
    """`config` with segments that are long enough for the series of a network."""
    params = config.params
    if not params.fmin or (count := segments_to_join(params.seglen, params.fmin, params.duration or 0)) == 1:
        return config
    notes.append(f"segments are joined {count} at a time, to {count * params.seglen:g} s: shorter ones would leak")
    return config.updated("params", seglen=count * params.seglen)


def amplitudes(injection: Model | None) -> list[str]:
    """The names of the parameters that `snr` sets."""
    return [f"{b.name}.{name}" for b in injection.backgrounds for name in b.spectrum.amplitudes] if injection else []


def _scaled_to_snr(data: Data, injection: Model, snr: float, by_baselines: bool) -> Model:
    tiling = data.refuse_if_long(data.ideal_tiling() if by_baselines or data.direct else data.planned_tiling())
    with data.config.blame("inj", "snr"):
        if not injection.backgrounds:
            raise InputError("there is no background to scale. Add one to injection, or remove snr")
        ratio = (
            baseline_ratios(injection, tiling, data.nside)[TOTAL]
            if by_baselines
            else signal_to_noise(injection, np.empty(0), tiling)
        )
        if not ratio:
            raise InputError("no two detectors are ever on together. Raise duration or change tstart")
    shift = float(np.log10(snr / ratio))
    kind = " between the detectors" if by_baselines else " of all correlations" * (len(injection.detectors) > 1)
    scaled = {name: injection.fixed[name] + shift for name in amplitudes(injection)}
    data.notes.extend(f"snr = {snr:g}{kind} sets {name} = {value:.5f}" for name, value in scaled.items())
    return injection.with_values(scaled)


def _refuse_other_truths(data: Data, made: Settings) -> None:
    """Raise an error if the recipe by which a file was `made` has other true values than the `data`."""
    theirs, ours = made["inj"], data.recipe()["inj"]
    if made["params"]["detectors"] != data.config.params.detectors:  # only the sky can be compared
        theirs, ours = ({k: v for k, v in each.items() if not k.startswith("noise")} for each in (theirs, ours))
    with data.config.blame("params", "datafile"):
        if changes := differences({"inj": theirs}, {"inj": ours}):
            cause = "a map or a table differs, or the band that weighs a catalogue's map"
            raise InputError(
                f"it was simulated with other true values ({cause if 'digest' in changes[-1] else changes[-1]}). "
                "Simulate it again, set doInj = 0, or take its own true values with loadInj"
            )


def _reused(config: RunConfig, notes: list[str]) -> Data:
    """The data and the injection of `injdir`."""
    earlier = resolve_data(earlier_config(config))
    config, series = adopted(config, earlier.config, earlier.fingerprint(), notes), earlier.series()
    earlier.refuse_without_noise()
    return Data(_joined(config, notes) if len(series) > 1 else config, earlier.tdi, series, earlier.injection, notes)


def resolve_data(config: RunConfig, earlier_seed: int | None = None, mapping: bool = False) -> Data:
    """The source of the data for a fit, or for `mapping`. `earlier_seed` takes the place of a newly drawn one."""
    notes = [f"accepted, but without effect here: {', '.join(config.inert)}"] if config.inert else []
    config, loaded = _seeded(config, earlier_seed, notes), None
    injects = config.inj.injection is not None if config.inj.do_inj is None else config.inj.do_inj
    config = config.updated("inj", do_inj=injects)
    params, direct = config.params, mapping and not (config.params.load_data or config.inj.load_inj)
    by_baselines = len(build_detectors(config)) > 1 and (direct or params.model is None)
    if (mapping or by_baselines) and params.fmin and params.fmin < 1 / params.seglen < (params.fmax or 0):
        config = config.updated("params", fmin=1 / params.seglen)
        notes.append(f"the band starts at 1/seglen = {1 / params.seglen:.4g} Hz, the lowest frequency of a segment")
    if config.inj.load_inj:
        return _reused(config, notes)
    if params.load_data:
        config, loaded = load(config, notes)
        tdi = loaded[0].tdi
        if injects:
            notes.append("load_data = 1, so nothing is injected: [inj] only supplies the true values")
    elif injects:
        config, tdi = _simulated_kind(config, direct)
        if config.params.datafile:
            notes.append(f"load_data is off, so {config.params.datafile} is not read")
    else:
        raise InputError(
            f"{config.source}: there are no data. Set load_data = 1 and datafile in [params], "
            "or doInj = 1 and injection in [inj]"
        )
    if len(build_detectors(config)) > 1 and not direct:
        config = _joined(config, notes)
    data = Data(config, tdi, loaded, build_injection(config) if injects else None, notes, direct)
    notes += catalogue_notes(config)
    made = read_recipe(data_files(config)[0]) if injects and loaded else None
    if (injection := data.injection) and config.inj.snr:
        if made and made["params"].get("snr") == config.inj.snr:  # a network has two ratios, and the file knows its own
            injection = injection.with_values({k: v for k, v in made["inj"].items() if k in amplitudes(injection)})
        else:
            injection = _scaled_to_snr(data, injection, config.inj.snr, by_baselines)
        data = replace(data, injection=injection)
    if made:
        _refuse_other_truths(data, made)
    return data


def resolve_problem(config: RunConfig, earlier_seed: int | None = None) -> Problem:
    """The model and the data of a fit."""
    for key in ("fmin", "fmax"):
        config.require("params", key)
    data = resolve_data(config, earlier_seed) if config.inj.load_inj else None  # its catalogues may serve the model
    ndim = (model := build_model(data.config if data else config)).ndim  # before any long reading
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

    data = data or resolve_data(config, earlier_seed)
    config, injection = data.config, data.injection
    model = build_model(config)
    tiling = data.refuse_if_long(data.tiling(), 2)
    data.notes.extend(data.use_of(tiling))
    if injection is None:
        return Problem(data, model, tiling)
    data.refuse_without_noise()
    return Problem(data, model, tiling, true_values(config, model, injection), true_sources(config, model, injection))
