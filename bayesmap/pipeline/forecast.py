"""``bayesmap forecast``."""

import time
from pathlib import Path

import numpy as np

from bayesmap.config.ini import RunConfig
from bayesmap.errors import InputError
from bayesmap.inference import signal_to_noise
from bayesmap.io.atomic import write_figure
from bayesmap.io.folder import LOCK, SUMMARY, RunFolder
from bayesmap.io.tables import write_columns
from bayesmap.mapmaking import TOTAL, angular_noise, overlap, power_law_sensitivity
from bayesmap.mapmaking.forecast import ALL
from bayesmap.pipeline.claim import folder_of
from bayesmap.pipeline.inputs import resolve_data
from bayesmap.pipeline.mapping import refuse_large_basis, with_map_defaults
from bayesmap.pipeline.ratios import baseline_ratios
from bayesmap.pipeline.source import Data
from bayesmap.pipeline.summary import FORMAT, Summary, write_summary
from bayesmap.simulation.joint import noise_spectra

_FILES = (SUMMARY, "n_l.txt", "sensitivity.txt", "noise.txt", "overlap.txt", "forecast.png")


def forecast_folder(config: RunConfig) -> Path:
    """Where the forecast goes. It has a folder of its own, so that a run or a map of the same ini can follow."""
    return folder_of(config).path / "forecast"


def resolve_forecast(config: RunConfig) -> Data:
    """The data that are expected. Nothing is read, and without an injection they are the nominal noise."""
    for key in ("fmin", "fmax"):
        config.require("params", key)
    config.require("params", "duration", "a forecast reads no files, and this is the time that it is for")
    refuse_large_basis(config.updated("map", basis="harmonic", realisations=1))  # that of N_l
    config = config.updated("params", load_data=False, datafile=None).updated("run_params", seed=0, fix_seed=True)
    config = config.updated("inj", do_inj=True, load_inj=None, injection=config.inj.injection or "noise")
    return with_map_defaults(resolve_data(config, mapping=config.params.model is None))


def _refuse_if_finished(config: RunConfig, overwrite: bool) -> None:
    out = forecast_folder(config)
    is_ours = (out / LOCK).exists()  # then other files than the summary are left from a forecast that was stopped
    with config.blame("run_params", "out_dir"):
        if not overwrite and any((out / name).exists() for name in ([SUMMARY] if is_ours else _FILES)):
            raise InputError("this folder already holds a forecast. Choose another, or replace it with --overwrite")


def forecast(config: RunConfig, overwrite: bool = False) -> Summary:
    """Write the forecast's files, and return its summary."""
    began, out = time.perf_counter(), forecast_folder(config)
    _refuse_if_finished(config, overwrite)
    data = resolve_forecast(config)
    config, injection, tiling = data.config, data.injection, data.ideal_tiling()
    assert injection
    network, freqs, fref, alpha = tiling.network, tiling.freqs, config.params.fref, config.require("map", "alpha")
    noise = noise_spectra(injection, network, freqs) if injection.has_noise else network.noise_spectra(freqs)
    n_l, overlaps = angular_noise(tiling, noise, config.require("map", "lmax"), alpha, fref), overlap(tiling)
    curves, snr = power_law_sensitivity(tiling, noise), {}
    if injection.backgrounds:
        snr = {ALL: signal_to_noise(injection, np.empty(0), tiling)}
        snr |= baseline_ratios(injection, tiling, data.nside) if network.pairs else {TOTAL: snr[ALL]}
    names = [f"{detector.name}_{channel}" for detector in network.detectors for channel in "AET"]

    with RunFolder(out).locked():
        _refuse_if_finished(config, overwrite)  # another process may have been quicker
        for name in _FILES:
            (out / name).unlink(missing_ok=True)
        write_columns(out / "n_l.txt", {"l": np.arange(len(n_l[ALL]))} | n_l)
        write_columns(out / "sensitivity.txt", {"f": freqs} | curves)
        write_columns(out / "noise.txt", {"f": freqs} | dict(zip(names, noise.T, strict=True)))
        if overlaps:
            columns = {f"{name}_{k + 1}": values[k] for name, values in overlaps.items() for k in (0, 1)}
            write_columns(out / "overlap.txt", {"f": freqs} | columns)
        if config.run_params.figures:
            from bayesmap.plotting.forecast import forecast_figure

            write_figure(out / "forecast.png", forecast_figure(tiling, noise, overlaps, curves, n_l, alpha, fref))
        summary = {
            "format": FORMAT,
            "fref": fref,
            "alpha": alpha,
            "snr": snr,
            "n_l": {name: [float(x) if np.isfinite(x) else None for x in values] for name, values in n_l.items()},
            "sensitivity": {name: {"omega": curve.min(), "f": freqs[curve.argmin()]} for name, curve in curves.items()},
            "settings": config.settings(),
        }
        return write_summary(out, summary, {"forecast": time.perf_counter() - began})


def describe_forecast(summary: Summary) -> str:
    """The summary of a forecast for a reader."""
    snr, n_l, lines = summary["snr"], summary["n_l"], []
    if snr:
        lines.append(f"expected signal-to-noise ratio of all correlations, with known noise: {snr[ALL]:.4g}")
        if baselines := [f"{name} {ratio:.4g}" for name, ratio in snr.items() if "+" in name]:
            lines.append(
                f"of the correlations between detectors (Eq. 21): {snr[TOTAL]:.4g}, from {', '.join(baselines)}"
            )
    width = max(10, *map(len, n_l))
    lines += ["", f"N_l of Omega({summary['fref']:g} Hz) per steradian, for alpha = {summary['alpha']:.4g}:"]
    lines += ["  l  " + "  ".join(f"{name:>{width}}" for name in n_l)]
    for l, row in enumerate(zip(*n_l.values(), strict=True)):
        lines.append(f"{l:3}  " + "  ".join(f"{value or np.inf:{width}.3g}" for value in row))
    lines += ["", "lowest point of the power-law sensitivity curve, for a ratio of 1:"]
    lines += [
        f"  {name:{width}}  Omega = {x['omega']:.3g} at {1e3 * x['f']:.3g} mHz"
        for name, x in summary["sensitivity"].items()
    ]
    return "\n".join(lines).strip("\n")
