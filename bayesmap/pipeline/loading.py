"""The data files that an ini names, checked against what it says about them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bayesmap.config.detectors import build_detectors, data_files, known_detectors
from bayesmap.config.ini import RunConfig
from bayesmap.config.options import MOST_SAMPLES
from bayesmap.config.values import parse_value
from bayesmap.data import TimeSeries
from bayesmap.errors import InputError
from bayesmap.io.series import holds_network, read_recipe, read_series


def _read(config: RunConfig) -> list[TimeSeries]:
    params, paths, series = config.params, data_files(config), []
    with config.blame("params", "datafile"):
        for path, detector in zip(paths, build_detectors(config), strict=True):
            if (
                [other.resolve() for other in paths].count(path.resolve()) > 1
                and path.is_file()
                and not holds_network(path)
            ):
                raise InputError(
                    f"{path} holds the data of one detector. Give one file for each of {params.detectors}, "
                    "in that order and separated by commas"
                )
            kind = params.datatype, params.tdi_gen, params.tdi_lev == "michelson"
            try:
                series.append(read_series(path, *kind, params.ldc_dataset, detector, MOST_SAMPLES))
            except InputError as error:
                raise InputError(f"{path}: " * (len(set(paths)) > 1) + str(error)) from None
            _refuse_other_triangle(config, path, detector.name)
    return series


def _refuse_other_triangle(config: RunConfig, path: Path, name: str) -> None:
    """Raise an error if the file was simulated for a triangle of this `name` on another orbit."""
    if theirs := (read_recipe(path) or {"params": {}})["params"].get("triangles"):
        then = known_detectors(config.updated("params", triangles=parse_value(theirs)))
        if then[name].orbit != known_detectors(config)[name].orbit:
            raise InputError(f"it was simulated with another orbit for {name}. Set triangles = {theirs}")


def _shortened(config: RunConfig, series: list[TimeSeries], start: float) -> list[TimeSeries]:
    params, held = config.params, max(each.start + each.duration for each in series) - start
    if params.duration is None:
        return series
    with config.blame("params", "duration"):
        if params.duration > held + 1 / min(each.fs for each in series):
            raise InputError(f"the file holds only {held:.12g} s. It may be truncated; if not, remove duration")
        if params.duration < params.seglen:
            raise InputError(
                f"this is shorter than one segment, seglen = {params.seglen:g} s. Raise it or lower seglen"
            )
        for each in series:
            if each.stretches[0, 0] + params.seglen > start + params.duration:
                raise InputError(
                    f"the data of {each.detector.name} begin only at t = {each.stretches[0, 0]:.9g} s, and do not "
                    "overlap with this period. Raise duration, or remove it"
                )
        return [each.first(params.duration - (each.start - start)) for each in series]


def load(config: RunConfig, notes: list[str]) -> tuple[RunConfig, list[TimeSeries]]:
    """The series of each detector, and `config` with what they state. `notes` receives lines for the log."""
    params, series = config.params, _read(config)
    start, fs = min(each.start for each in series), min(each.fs for each in series)
    with config.blame("params", "fs"):
        if params.fs is not None and not np.isclose(params.fs, fs, rtol=1e-4, atol=0):
            raise InputError(f"the file is sampled at {fs:g} Hz. Remove fs")
    with config.blame("params", "tstart"):
        if params.tstart and abs(params.tstart - start) > 1 / fs:  # 0 is in all of BLIP's examples
            raise InputError(f"the file starts at {start:.12g} s, and its times drive the orbit. Remove tstart")
        if params.tstart == 0 and start:
            notes.append("tstart = 0 is replaced by the start of the file, whose times drive the orbit")
    series = _shortened(config, series, start)
    for path, each in zip(data_files(config), series, strict=True):
        kind = f"{each.detector.name}'s {', '.join(each.tdi.names)} as {each.tdi.units}"
        missing = 1 - np.sum(np.diff(each.runs)) / each.values.shape[1]
        gaps = f", of which {100 * missing:.3g}% are gaps. Segments that touch one are left out" * bool(missing)
        notes.append(f"{path}: {kind}, at {each.fs:g} Hz from t = {each.start:.12g} s{gaps}")

    units, generations = {each.tdi.units for each in series}, {each.tdi.generation or None for each in series}
    found = {
        key: kinds.pop() if len(kinds) == 1 else None for key, kinds in (("datatype", units), ("tdi_gen", generations))
    }
    duration = max(each.duration + (each.start - start) for each in series)
    config = config.updated("params", fs=fs, tstart=start, duration=duration, **found)
    placed = zip(series, build_detectors(config), strict=True)  # a stationary detector stands where the data start
    return config, [
        each if each.detector == detector else replace(each, detector=detector) for each, detector in placed
    ]
