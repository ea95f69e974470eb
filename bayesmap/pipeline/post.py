"""``bayesmap post``: tables, maps, metrics and figures from a result."""

import json
import time
from pathlib import Path

from matplotlib.figure import Figure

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
    for sky in skies:
        _write_sky(out, sky, config)
    _save(corner_figure(model, posterior, result.truth.values), out / "corner.png")
    _save(spectra_figure(result.spectra, model, skies, result.truth.omega, config.params.datatype), out / "spectra.png")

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
