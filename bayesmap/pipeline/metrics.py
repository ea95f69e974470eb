"""``bayesmap metrics``."""

from pathlib import Path

import numpy as np

from bayesmap.errors import InputError
from bayesmap.io.skymaps import read_map
from bayesmap.pipeline.sky_summary import Summary, metrics_summary, position, sky_summary
from bayesmap.pipeline.stored import open_run, skies_of
from bayesmap.sphere import healpix
from bayesmap.sphere.metrics import METRIC_NSIDE, resolution


def _of_map(path: Path) -> Summary:
    pixels, to_ecliptic = read_map(path)
    if not (np.isfinite(pixels).all() and pixels.max() > 0):
        raise InputError(f"{path}: a map of power must be finite, and positive somewhere")
    if healpix.nside_of(pixels.size) < METRIC_NSIDE:
        pixels = healpix.interpolate(pixels, healpix.pixel_directions(METRIC_NSIDE))
    measured = resolution([pixels[None]])
    return {"peak": position(to_ecliptic @ measured.peak[0])} | metrics_summary(measured)


def metrics(path: str | Path) -> Summary:
    """SP and TP of a FITS map, or of a run's first fitted sky. For a run, ``skies`` holds those of all fitted skies."""
    if not Path(path).is_dir():
        return _of_map(Path(path))
    _, skies = skies_of(*open_run(path))
    summaries = {sky.background.name: sky_summary(sky) for sky in skies if sky.is_free}
    if not summaries:
        raise InputError(f"the run in {path} fitted no free sky, so it has no SP or TP. They need an sph component")
    return next(iter(summaries.values())) | {"skies": summaries}
