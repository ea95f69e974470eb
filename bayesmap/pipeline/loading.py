"""The data files that an ini names, checked against what it says about them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bayesmap.config.detectors import build_detectors, data_files, known_detectors
from bayesmap.config.ini import RunConfig
from bayesmap.config.options import MOST_SAMPLES
from bayesmap.config.values import parse_value
from bayesmap.data import TimeSeries
from bayesmap.data.decimation import REACH, decimation_factor
from bayesmap.data.recording import Recording
from bayesmap.errors import InputError
from bayesmap.instrument import TDI, Detector
from bayesmap.io.layouts import BLIP, SPECTRUM, summed
from bayesmap.io.orbits import holds_orbit
from bayesmap.io.reading import reading
from bayesmap.io.series import channels_of, holds_network, opened, read_recipe


@dataclass(frozen=True, eq=False)
class _Source:
    """One detector's files, which are open but not yet read."""

    paths: list[Path]
    layout: str
    tdi: TDI
    recording: Recording


@contextmanager
def _blamed(config: RunConfig, path: Path) -> Iterator[None]:
    with config.blame("params", "datafile"), reading(path, named=len(set(data_files(config))) > 1):
        yield


def _on_orbit_of_file(config: RunConfig, notes: list[str]) -> RunConfig:
    """`config` with the orbit that a data file holds or was simulated on, unless the ini chooses one."""
    params, paths, chosen = config.params, data_files(config), "lisa_config" in config.params.model_fields_set
    if params.orbits or params.lisa_config == "keplerian":
        return config
    with config.blame("params", "datafile"):
        made, holder = (read_recipe(paths[0]) or {}).get("params", {}), next(filter(holds_orbit, paths), None)
        stated = {} if chosen or made.get("lisa_config") in (None, "orbiting") else {"lisa_config": made["lisa_config"]}
        if holder and len(build_detectors(config)) == 1:
            stated["orbits"] = str(holder)
        elif holder and not chosen:
            raise InputError(
                f"{holder} holds its own orbit, which only a lone detector can follow. To put all on their rigid "
                "orbits, set lisa_config = orbiting, and match their phases under triangles"
            )
    notes.extend(f"the data file sets {key} = {value}" for key, value in stated.items())
    return config.updated("params", **stated)


def _refuse_other_triangle(config: RunConfig, path: Path, name: str) -> None:
    """Raise an error if the file was simulated for a triangle of this `name` on another orbit."""
    if theirs := (read_recipe(path) or {"params": {}})["params"].get("triangles"):
        then = known_detectors(config.updated("params", triangles=parse_value(theirs)))
        if then[name].orbit != known_detectors(config)[name].orbit:
            raise InputError(f"it was simulated with another orbit for {name}. Set triangles = {theirs}")


def _open(config: RunConfig, detector: Detector, paths: list[Path], stack: ExitStack) -> _Source:
    params, bricks = config.params, []
    for path in paths:
        with _blamed(config, path):
            if [other.resolve() for other in data_files(config)].count(path.resolve()) > 1 and not holds_network(path):
                raise InputError(
                    f"{path} holds the data of one detector. Give one file for each of {params.detectors}, "
                    "in that order and separated by commas, and none twice"
                )
            arguments = params.ldc_dataset, params.tdi_lev == "aet", MOST_SAMPLES
            bricks.append(stack.enter_context(opened(path, detector, *arguments)))
            _refuse_other_triangle(config, path, detector.name)
    with config.blame("params", "datafile"):
        contents = summed(bricks) if len(bricks) > 1 else bricks[0]
    with config.blame("params", "datadomain"):
        if params.datadomain not in (None, "freq" if contents.layout == SPECTRUM else "time"):
            raise InputError(f"{paths[0]} is in the other domain. Remove datadomain, or check ldc_dataset")
    with _blamed(config, paths[0]):
        tdi = channels_of(contents, detector, params.datatype, params.tdi_gen, params.tdi_lev == "michelson")
    recording = contents.recording if contents.has_clock else replace(contents.recording, start=params.tstart or 0.0)
    return _Source(paths, contents.layout, tdi, recording)


def _check_period(config: RunConfig, recordings: list[Recording], notes: list[str]) -> tuple[float, float, float]:
    """The lowest rate [Hz] of the files, and the start and the duration [s] of what is wanted of them."""
    params, start, fs = config.params, min(each.start for each in recordings), min(each.fs for each in recordings)
    held = max(each.duration + (each.start - start) for each in recordings)
    with config.blame("params", "fs"):
        if params.fs is not None and not np.isclose(params.fs, fs, rtol=1e-4, atol=0):
            raise InputError(f"the file is sampled at {fs:g} Hz. Remove fs: fmax alone decides how far it is decimated")
    with config.blame("params", "tstart"):
        if params.tstart and abs(params.tstart - start) > 1 / fs:  # 0 is in all of BLIP's examples
            raise InputError(f"the file starts at {start:.12g} s, and its times drive the orbit. Remove tstart")
        if params.tstart == 0 and start:
            notes.append("tstart = 0 is replaced by the start of the file, whose times drive the orbit")
    with config.blame("params", "duration"):
        if params.duration and params.duration > held + 1 / fs:
            raise InputError(f"the file holds only {held:.12g} s. It may be truncated; if not, remove duration")
        if params.duration and params.duration < params.seglen:
            raise InputError(
                f"this is shorter than one segment, seglen = {params.seglen:g} s. Raise it or lower seglen"
            )
    return fs, start, params.duration or held


def _refuse_late(config: RunConfig, name: str, begins: float, end: float) -> None:
    with config.blame("params", "duration"):
        if config.params.duration and begins + config.params.seglen > end:
            raise InputError(
                f"the data of {name} begin only at t = {begins:.9g} s, and do not overlap with this period. "
                "Raise duration, or remove it"
            )


def _notes(source: _Source, series: TimeSeries) -> Iterator[str]:
    (first, _), (_, last), runs = *series.runs[[0, -1]], len(series.runs)
    line = f"{' + '.join(map(str, source.paths))} ({source.layout}): {series.detector.name}'s "
    line += f"{', '.join(series.tdi.names)} as {series.tdi.units}"
    line += f" of TDI {series.tdi.generation}" * bool(series.tdi.generation)
    line += f", at {source.recording.fs:g} Hz from t = {series.start:.12g} s"
    line += f", decimated to {series.fs:g} Hz" * (series.fs != source.recording.fs)
    missing = 1 - np.sum(np.diff(series.runs)) / (last - first)
    yield line + f", of which {100 * missing:.3g}% are gaps ({runs - 1})" * (runs > 1)
    if source.layout == BLIP:
        yield "BLIP's response is not ours, so its backgrounds are not recovered as injected: see docs/blip.md"


def load(config: RunConfig, notes: list[str]) -> tuple[RunConfig, list[TimeSeries]]:
    """The series of each detector, and `config` with what the files state. `notes` receives lines for the log.

    Its `fs` is that of the files, though the series may be decimated.
    """
    config = _on_orbit_of_file(config, notes)
    params, paths, detectors, series = config.params, data_files(config), build_detectors(config), []
    with ExitStack() as stack:
        sources = [_open(config, each, paths[k :: len(detectors)], stack) for k, each in enumerate(detectors)]
        fs, start, duration = _check_period(config, [each.recording for each in sources], notes)
        end, ends, seglen = start + duration, [], round(params.seglen * fs) / fs
        placed = build_detectors(config.updated("params", tstart=start))  # a stationary one stands where the data start
        for source, detector in zip(sources, placed, strict=True):
            _refuse_late(config, detector.name, source.recording.start, end)
            recording, factor = source.recording.first(duration - (source.recording.start - start)), 1
            if params.fmax and not read_recipe(source.paths[0]):  # ours must give what a run that simulates gives
                per_segment = round(seglen * recording.fs)
                factor = decimation_factor(recording.fs, recording.size, params.fmax, per_segment, len(sources) > 1)
            with _blamed(config, source.paths[0]):
                read = recording.series(detector, source.tdi, factor, MOST_SAMPLES)
            lost = REACH * (factor > 1)
            _refuse_late(config, detector.name, read.stretches[0, 0] - lost / read.fs, end)
            notes.extend(_notes(source, read))
            if lost and read.duration > 3 * seglen:  # as gaps, these ends would cost a network two whole segments
                read = replace(read, values=read.values[:, lost : 1 - lost], start=read.start + lost / read.fs)
            series.append(read)
            ends.append(recording.duration + (recording.start - start))

    units, generations = {each.tdi.units for each in series}, {each.tdi.generation or None for each in series}
    found = {
        key: kinds.pop() if len(kinds) == 1 else None for key, kinds in (("datatype", units), ("tdi_gen", generations))
    }
    return config.updated("params", fs=fs, tstart=start, duration=max(ends), **found), series
