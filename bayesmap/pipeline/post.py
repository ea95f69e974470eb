"""``bayesmap post``: tables, maps, metrics and figures from a result."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from bayesmap.config.ini import RunConfig, config_from
from bayesmap.data import Tiling
from bayesmap.inference import SkyPosterior
from bayesmap.inference.narrowing import Narrowing, narrowing
from bayesmap.inference.sky import MAP_FREQUENCY
from bayesmap.instrument import TDI
from bayesmap.io.atomic import write_figure
from bayesmap.io.folder import RESULT, RunFolder
from bayesmap.io.maps import MAP_RESULT, read_map_result
from bayesmap.io.report import report_path, write_report
from bayesmap.io.result import Result
from bayesmap.io.skymaps import write_maps
from bayesmap.io.tables import write_metrics, write_multipoles, write_narrowing, write_table
from bayesmap.models import Model
from bayesmap.pipeline.map_products import write_map_products
from bayesmap.pipeline.pages.fit import fit_page
from bayesmap.pipeline.source import Data
from bayesmap.pipeline.stored import open_run, skies_of
from bayesmap.pipeline.summary import Summary, summarise, write_summary
from bayesmap.sphere import healpix


def _tiling(result: Result, config: RunConfig) -> Tiling:
    """How the data were cut up, from the stored result alone."""
    data = Data(config, TDI(config.params.tdi_gen or 0, units=config.params.datatype or "strain"), None, None, [])
    return data.planned_tiling([np.array(own) for own in result.stretches] if result.stretches else None)


def _draw(
    out: Path,
    result: Result,
    config: RunConfig,
    model: Model,
    skies: list[SkyPosterior],
    narrowed: dict[str, Narrowing],
) -> None:
    from bayesmap.plotting.parameters import corner_figure, multipole_figure, narrowing_figure
    from bayesmap.plotting.residuals import residuals_figure
    from bayesmap.plotting.sky import sky_figure
    from bayesmap.plotting.spectra import spectra_figure

    run, units = config.run_params, config.params.datatype
    # The maps and the metrics are NumPy's work, which runs beside Matplotlib's.
    with ThreadPoolExecutor(2) as pool:
        jobs: list[Future] = [pool.submit(sky.maps, sky.nside) for sky in skies]
        jobs += [pool.submit(attrgetter("resolution"), sky) for sky in skies if sky.is_free]
        write_figure(out / "corner.png", corner_figure(model, result.posterior, result.truth.values))
        write_figure(out / "spectra.png", spectra_figure(result.spectra, model, skies, result.truth.omega, units))
        if result.checks:
            write_figure(out / "residuals.png", residuals_figure(result.checks, [d.name for d in model.detectors]))
        for sky in skies:
            if (name := sky.background.name) in narrowed:
                write_figure(out / f"multipoles_{name}.png", multipole_figure(sky.multipoles))
                write_figure(out / f"narrowing_{name}.png", narrowing_figure(narrowed[name]))
        for job in jobs:
            job.result()
    for sky in skies:
        if not sky.background.is_steady:
            write_figure(out / f"skymap_{sky.background.name}.png", sky_figure(sky, run.projection, run.colormap))


def _write_sky(out: Path, sky: SkyPosterior, nside: int, narrowed: dict[str, Narrowing]) -> None:
    name = sky.background.name
    write_maps(out / f"skymap_{name}.fits", sky.maps(nside)._asdict(), MAP_FREQUENCY)
    if sky.is_free:
        write_metrics(out / f"metrics_{name}.txt", sky.resolution)
        write_multipoles(out / f"alm_{name}.txt", sky.multipoles)
        write_narrowing(out / f"narrowing_{name}.txt", narrowed[name])


def _narrowing_summary(narrowed: Narrowing) -> Summary:
    columns = {name: column.tolist() for name, column in narrowed._asdict().items()}
    return columns | {"measured": narrowed.measured, "highest_measured": max(narrowed.measured, default=0)}


def write_products(folder: RunFolder, result: Result, config: RunConfig) -> Summary:
    """Write every file that follows from `result`, with ``summary.json`` last, and return that summary.

    With ``figures`` off, Matplotlib is not imported.
    """
    began, out, posterior = time.perf_counter(), folder.path, result.posterior
    model, skies = skies_of(result, config)
    write_table(out / "post_samples.txt", posterior.samples, posterior.names)
    write_table(out / "logz.txt", posterior.log_evidence)
    write_table(out / "logzerr.txt", posterior.log_evidence_error)
    healpix.load()  # before any thread needs it: healpy is not safe beside other imports
    with threadpool_limits(1):
        narrowed = narrowing(model, posterior.best, _tiling(result, config), skies)
        if config.run_params.figures:
            _draw(out, result, config, model, skies, narrowed)
        for sky in skies:
            _write_sky(out, sky, config.params.nside, narrowed)

    summary = summarise(result, model, skies)
    for name, entry in narrowed.items():
        summary["skies"][name]["narrowing"] = _narrowing_summary(entry)
    write_report(report_path(out, "run"), fit_page(out, result, summary))
    return write_summary(out, summary, result.seconds | {"post": time.perf_counter() - began})


def post(run_dir: str | Path) -> Summary:
    """Remake a run's files, figures included, from its ``result.h5`` or ``map.h5`` alone, and return its summary."""
    folder = RunFolder(Path(run_dir))
    if (path := folder.path / MAP_RESULT).is_file() and not (folder.path / RESULT).exists():
        maps = read_map_result(path)
        with folder.locked():
            return write_map_products(
                folder, maps, config_from(maps.settings, path).updated("run_params", figures=True)
            )
    result, config = open_run(run_dir)
    with folder.locked():
        return write_products(folder, result, config.updated("run_params", figures=True))
