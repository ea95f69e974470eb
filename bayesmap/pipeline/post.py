"""``bayesmap post``: tables, maps, metrics and figures from a result."""

import json
import time
from concurrent.futures import Future, ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path

from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from bayesmap.config.ini import RunConfig
from bayesmap.inference import SkyPosterior
from bayesmap.inference.sky import MAP_FREQUENCY
from bayesmap.io.atomic import atomically, write_text
from bayesmap.io.folder import RunFolder
from bayesmap.io.result import Result
from bayesmap.io.skymaps import write_maps
from bayesmap.io.tables import write_metrics, write_multipoles, write_table
from bayesmap.pipeline.stored import open_run, skies_of
from bayesmap.pipeline.summary import Summary, summarise
from bayesmap.plotting.parameters import corner_figure, multipole_figure
from bayesmap.plotting.sky import sky_figure
from bayesmap.plotting.spectra import spectra_figure
from bayesmap.sphere import healpix
from bayesmap.sphere.metrics import METRIC_NSIDE


def _save(figure: Figure, path: Path) -> None:
    with atomically(path) as temporary:
        figure.savefig(temporary, dpi=130)


def _write_sky(out: Path, sky: SkyPosterior, config: RunConfig) -> None:
    name, run = sky.background.name, config.run_params
    write_maps(out / f"skymap_{name}.fits", sky.maps(config.params.nside)._asdict(), MAP_FREQUENCY)
    if not sky.background.is_steady:
        _save(sky_figure(sky, run.projection, run.colormap), out / f"skymap_{name}.png")
    if sky.is_fitted:
        write_metrics(out / f"metrics_{name}.txt", sky.resolution)
        write_multipoles(out / f"alm_{name}.txt", sky.multipoles)
        _save(multipole_figure(sky.multipoles), out / f"multipoles_{name}.png")


def write_products(folder: RunFolder, result: Result, config: RunConfig) -> Summary:
    """Write every file that follows from `result`, with ``summary.json`` last, and return that summary."""
    began, out, posterior = time.perf_counter(), folder.path, result.posterior
    model, skies = skies_of(result, config)
    write_table(out / "post_samples.txt", posterior.samples, posterior.names)
    write_table(out / "logz.txt", posterior.log_evidence)
    write_table(out / "logzerr.txt", posterior.log_evidence_error)
    healpix.neighbours(METRIC_NSIDE)  # imports healpy, which is not safe beside other imports
    # The maps and the metrics are NumPy's work, which runs beside Matplotlib's.
    with ThreadPoolExecutor(2) as pool, threadpool_limits(1):
        jobs: list[Future] = [pool.submit(sky.maps, sky.nside) for sky in skies]
        jobs += [pool.submit(attrgetter("resolution"), sky) for sky in skies if sky.is_fitted]
        _save(corner_figure(model, posterior, result.truth.values), out / "corner.png")
        units = config.params.datatype
        _save(spectra_figure(result.spectra, model, skies, result.truth.omega, units), out / "spectra.png")
        for job in jobs:
            job.result()
    for sky in skies:
        _write_sky(out, sky, config)

    summary = summarise(result, model, skies)
    seconds = result.seconds | {"post": time.perf_counter() - began}
    summary["seconds"] = {"total": sum(seconds.values()), **seconds}
    write_text(out / "summary.json", json.dumps(summary, indent=1) + "\n")
    return summary


def post(run_dir: str | Path) -> Summary:
    """Remake the files of a finished run from its ``result.h5`` alone, and return its summary."""
    result, config = open_run(run_dir)
    folder = RunFolder(Path(run_dir))
    with folder.locked():
        return write_products(folder, result, config)
