"""The FITS files, tables, figures and summary that follow from finished maps."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from bayesmap.config.ini import RunConfig
from bayesmap.inference.goodness import POOR_FIT
from bayesmap.instrument import Points
from bayesmap.io.atomic import write_figure
from bayesmap.io.folder import RunFolder
from bayesmap.io.maps import MapResult, tagged
from bayesmap.io.report import report_path, write_report
from bayesmap.io.skymaps import write_maps
from bayesmap.io.tables import write_columns
from bayesmap.mapmaking import TOTAL, MapEstimate
from bayesmap.pipeline.pages.maps import map_page
from bayesmap.pipeline.sky_summary import Summary, position
from bayesmap.pipeline.summary import FORMAT, describe_good_map, describe_map_biases, measured, write_summary
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import separation
from bayesmap.sphere.harmonics import MONOPOLE, angular_power

_Columns = dict[str, np.ndarray]
_GLITCH = 30  # times the power of the neighbouring segments


def _sky_maps(estimate: MapEstimate, nside: int) -> _Columns:
    """The columns of a ``map.fits``."""
    clean, dirty, raw = estimate.pixels(
        np.stack([estimate.clean()[0], estimate.dirty[0], estimate.clean(False)[0]]), nside
    )
    dirty = dirty / estimate.basis.area if isinstance(estimate.basis, Points) else dirty
    maps = {
        "clean": clean,
        "sigma": estimate.sigma(nside),
        "dirty": dirty,
        "raw": raw,
        "raw_sigma": estimate.sigma(nside, False),
    }
    if len(realisations := estimate.clean()) > 1:
        maps["mean"] = estimate.pixels(realisations.mean(axis=0, keepdims=True), nside)[0]
        maps["scatter"] = estimate.spread(np.atleast_2d(np.cov(realisations.T)), nside)
    return maps


def _power_table(estimate: MapEstimate, lmax: int, truth: np.ndarray | None) -> _Columns:
    """The columns of a ``c_l.txt``."""
    estimates, bias, error = estimate.angular_power(lmax)
    columns = {"l": np.arange(lmax + 1), "c_l": estimates[0], "error": error, "bias": bias}
    if len(estimates) > 1:
        columns |= {"mean": estimates.mean(axis=0), "scatter": estimates.std(axis=0, ddof=1)}
    return columns if truth is None else columns | {"injected": angular_power(estimate.to_harmonics(lmax) @ truth)}


def _map_summary(estimate: MapEstimate, maps: _Columns) -> Summary:
    values, brightest = estimate.singular_values, maps["clean"].argmax()
    direction = healpix.pixel_directions(healpix.nside_of(maps["clean"].size))[brightest]
    whole_sky = estimate.to_harmonics(0)[0] / MONOPOLE
    error = np.sqrt(max(0, whole_sky @ estimate.covariance(False) @ whole_sky))  # dropped patterns hold power too
    return {
        "snr": estimate.signal_to_noise,
        "omega": {"value": float(estimate.clean(False)[0] @ whole_sky), "error": float(error)},
        "peak": position(direction) | {"value": maps["clean"][brightest], "error": maps["sigma"][brightest]},
        "size": estimate.basis.size,
        "kept": estimate.kept,
        "keep": estimate.kept / estimate.basis.size,
        "condition": {"before": values[0] / values[-1], "after": values[0] / values[estimate.kept - 1]},
        "sigma_max": {"before": maps["raw_sigma"].max(), "after": maps["sigma"].max()},
        "variance_inflation": estimate.inflation,
    }


def _warnings(result: MapResult, config: RunConfig) -> list[str]:
    misfit, (ratio, time), warnings = result.maps.misfit, result.maps.loudest, []
    if ratio > _GLITCH:
        warnings.append(
            f"The segment at t = {time:.9g} s has {ratio:.3g} times the power of its neighbours. Such a glitch raises "
            "the noise of the whole map. Write NaN over it in its file."
        )
    if misfit.p_value < POOR_FIT:
        evidence = f"the residuals peak at {misfit.peak:.1f} sigma"
        if freedom := misfit.degrees_of_freedom:
            evidence += f", and the next {freedom} multipoles hold a chi-squared of {misfit.chi_squared:.0f}"
        remedy = "Set basis = harmonic for a smooth sky" if config.map.basis == "pixel" else "Raise [map] lmax"
        warnings.append(
            f"The map fits poorly: the sky has structure beyond the basis ({evidence}), and that leaks into the map. "
            f"{remedy}, or read radiometer.fits for point sources. Also check [map] alpha, datatype, tdi_gen and "
            "that each file is its detector's."
        )
    return warnings


def _summarise(result: MapResult, config: RunConfig, maps: dict[str, Summary], power: _Columns) -> Summary:
    peak, misfit = result.maps.radiometer.peak, result.maps.misfit
    radiometer = {"peak": position(peak.direction), "omega": {"value": peak.omega, "error": peak.sigma}}
    found = {"snr": peak.omega / peak.sigma, "p_value": np.exp(peak.log_p_value), "significance": peak.significance}
    if len(result.sources):
        found["peak_offset"] = float(separation(result.sources, peak.direction).min())
    return {
        "format": FORMAT,
        "fref": config.params.fref,
        "snr": result.snr or {name: maps[name]["snr"] for name in (TOTAL, *result.segment_errors)},
        "maps": maps,
        "c_l": {name: column.tolist() for name, column in power.items()},
        "radiometer": radiometer | found,
        "segment_error": {
            name: {
                key: {"median": np.median(values), "max": values.max()}
                for key, values in (("at_edges", error.at_edges), ("integrated", error.integrated))
            }
            for name, error in result.segment_errors.items()
        },
        "diagnostics": {
            "converged": True,
            "fit_p_value": misfit.p_value,
            "misfit": {key: getattr(misfit, key) for key in ("chi_squared", "degrees_of_freedom", "peak")},
            "warnings": _warnings(result, config),
        },
        "seed": config.run_params.seed,
    }


def _draw(
    out: Path,
    result: MapResult,
    config: RunConfig,
    estimates: dict[str, MapEstimate],
    maps: dict[str, _Columns],
    powers: dict[str, _Columns],
) -> None:
    from bayesmap.plotting.maps import baselines_figure, diagnostics_figure, map_figure, power_figure
    from bayesmap.plotting.sky import Canvas

    run, total, nside = config.run_params, estimates[TOTAL], config.params.nside
    canvas = Canvas(run.projection, run.colormap, result.sources, smooth=not isinstance(total.basis, Points))
    truth = None if result.truth is None or not result.truth.any() else total.pixels(result.truth[None], nside)[0]
    write_figure(out / "map.png", map_figure(canvas, maps[TOTAL], truth, result.maps.radiometer, config.params.fref))
    write_figure(
        out / "baselines.png",
        baselines_figure(canvas, {name: maps[name] for name in result.segment_errors}, config.params.fref),
    )
    write_figure(out / "c_l.png", power_figure(powers[TOTAL], config.params.fref))
    write_figure(out / "diagnostics.png", diagnostics_figure(estimates, result.segment_errors))


def write_map_products(folder: RunFolder, result: MapResult, config: RunConfig) -> Summary:
    """Write every file that follows from `result`, with ``summary.json`` last, and return that summary."""
    began, out, params = time.perf_counter(), folder.path, config.params
    clamp, lmax = config.map.regularisation == "clamp", config.require("map", "lmax")
    estimates = {name: replace(each, keep=config.map.keep, clamp=clamp) for name, each in result.maps.estimates.items()}
    healpix.load()
    maps = {name: _sky_maps(estimate, params.nside) for name, estimate in estimates.items()}
    powers = {name: _power_table(estimate, lmax, result.truth) for name, estimate in estimates.items()}
    for name in estimates:
        write_maps(out / tagged("map", name, ".fits"), maps[name], params.fref, unitless=["dirty"])
        write_columns(out / tagged("c_l", name, ".txt"), powers[name])
    omega, sigma = result.maps.radiometer.maps
    columns = {"snr": omega / sigma, "omega": omega, "sigma": sigma}
    write_maps(out / "radiometer.fits", columns, params.fref, unitless=columns)
    if config.run_params.figures:
        _draw(out, result, config, estimates, maps, powers)
    summaries = {name: _map_summary(estimates[name], maps[name]) for name in estimates}
    summary = _summarise(result, config, summaries, powers[TOTAL])
    write_report(report_path(out, "run"), map_page(out, result.settings, summary))
    return write_summary(out, summary, result.seconds | {"post": time.perf_counter() - began})


def describe_maps(summary: Summary) -> str:
    """The summary of a map for a reader."""
    maps, radiometer, width = summary["maps"], summary["radiometer"], max(map(len, ["baseline", *summary["maps"]]))
    injected = summary["snr"] != {name: each["snr"] for name, each in maps.items()}
    lines = [
        f"{'baseline':{width}}  {'map ratio':>9}  {'injected' * injected:>9}  {'kept':>11}  {'condition':>9}  "
        "largest sigma: before, after"
    ]
    for name, each in maps.items():
        ratios = f"{each['snr']:9.4g}  " + (f"{summary['snr'][name]:9.4g}" if injected else " " * 9)
        kept, sigmas = f"{each['kept']} / {each['size']}", ", ".join(f"{x:.3g}" for x in each["sigma_max"].values())
        lines.append(f"{name:{width}}  {ratios}  {kept:>11}  {each['condition']['before']:9.2g}  {sigmas}")

    def place(entry: Summary) -> str:
        return f"theta = {entry['theta']:.3f}, phi = {entry['phi']:.3f} rad"

    total = maps[TOTAL]
    lines += ["", f"Omega({summary['fref']:g} Hz) of the whole sky: {measured(total['omega'])}"]
    lines += [f"brightest pixel: {measured(total['peak'])} per steradian at {place(total['peak'])}"]
    lines += [
        f"radiometer: Omega = {measured(radiometer['omega'])} at {place(radiometer['peak'])}",
        f"  {radiometer['snr']:.1f} sigma there, and {radiometer['significance']:.1f} sigma allowing for the whole sky "
        f"(p = {radiometer['p_value']:.2g}),",
        "  against noise alone: a smooth sky makes a peak too",
    ]
    verdict = summary["diagnostics"]["warnings"] or [describe_good_map(summary)]
    return "\n".join(lines + describe_map_biases(total) + verdict)
