"""``bayesmap map``."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from bayesmap.config.detectors import build_detectors
from bayesmap.config.ini import RunConfig
from bayesmap.data import Segments, Tiling
from bayesmap.data.segments import cut
from bayesmap.errors import InputError
from bayesmap.instrument import Harmonics, Network
from bayesmap.instrument.bases import Basis
from bayesmap.instrument.sky_table import SkyTable
from bayesmap.io.folder import DATA, RunFolder
from bayesmap.io.maps import MAP_RESULT, MapResult, map_files, write_map_result
from bayesmap.mapmaking import make_maps, pixel_basis, segment_error
from bayesmap.mapmaking.levels import refuse_unless_mappable
from bayesmap.mapmaking.maker import refuse_if_too_large
from bayesmap.models import PowerLaw
from bayesmap.pipeline.claim import claimed, folder_of, refuse_if_used
from bayesmap.pipeline.inputs import amplitudes, resolve_data
from bayesmap.pipeline.map_products import write_map_products
from bayesmap.pipeline.ratios import baseline_ratios, operator_tables
from bayesmap.pipeline.run import timed
from bayesmap.pipeline.source import Data
from bayesmap.pipeline.summary import Summary
from bayesmap.simulation import draw_segments
from bayesmap.sphere.harmonics import resized
from bayesmap.sphere.healpix import n_pixels

log = logging.getLogger(__name__)

_LMAX, _ALPHA = 8, 2 / 3
_MOST_VALUES = 50_000_000  # realisations times coefficients times maps


@dataclass(frozen=True, eq=False)
class MapProblem:
    """The `data` to map. Their configuration has every key of ``[map]`` that has a default filled in."""

    data: Data
    tiling: Tiling

    @property
    def basis(self) -> Basis:
        """That of the maps."""
        config = self.data.config
        if config.map.basis == "pixel":
            return pixel_basis(config.params.nside)
        return Harmonics(config.require("map", "lmax"))

    def realisations(self) -> tuple[Iterator[Segments], list[SkyTable] | None]:
        """The spectra that are read or drawn, and the `sky_tables` from which they are drawn."""
        data, config, tiling = self.data, self.data.config, self.tiling
        if data.loaded:
            return iter([cut(data.loaded, tiling)]), None
        assert data.injection
        tables = operator_tables(data.injection, tiling, data.nside)
        count = config.require("map", "realisations")
        return draw_segments(data.injection, tiling, config.require("run_params", "seed"), tables, count), tables


def with_map_defaults(data: Data) -> Data:
    """The `data` with the defaults of ``[map]`` in their configuration."""
    config, injection = data.config, data.injection
    backgrounds, fixed = (injection.backgrounds, injection.fixed) if injection else ((), {})
    slopes = [fixed[f"{b.name}.alpha"] if isinstance(b.spectrum, PowerLaw) else None for b in backgrounds]
    lmax = min(2 * _LMAX, 2 * config.params.nside) if config.map.basis == "pixel" else _LMAX
    defaults = {"basis": "harmonic", "lmax": lmax, "regularisation": "truncate", "realisations": 1}
    defaults["alpha"] = slopes[0] if len(set(slopes)) == 1 and slopes[0] is not None else _ALPHA
    if config.map.alpha is None:
        with config.blame("map", "alpha"):
            if abs(defaults["alpha"]) > 10:  # type: ignore[arg-type]
                raise InputError("the injected slope is too steep to assume. Give one from -10 to 10")
        data.notes.append(f"[map] alpha is not given, so the map assumes {defaults['alpha']:.4g}")
    if config.map.lmax is None and config.params.lmax:
        data.notes.append(f"[map] lmax is not given, so it is {lmax}. [params] lmax is that of a fit")
    return replace(data, config=config.updated("map", **defaults | config.map.model_dump(exclude_none=True)))


def refuse_large_basis(config: RunConfig) -> None:
    """Raise an error if the basis, or its realisations, would not fit in memory."""
    settings, nside, baselines = config.map, config.params.nside, len(Network.of(build_detectors(config)).pairs)
    size = n_pixels(nside) if settings.basis == "pixel" else Harmonics(settings.lmax or _LMAX).size
    with config.blame(*(("params", "nside") if settings.basis == "pixel" else ("map", "lmax"))):
        refuse_if_too_large(size, baselines)
    with config.blame("map", "lmax"):
        if settings.basis == "pixel" and (settings.lmax or 0) > (most := 3 * nside - 1):
            raise InputError(f"the pixels of nside = {nside} give C_l up to l = {most}. Lower lmax, or raise nside")
    with config.blame("map", "realisations"):
        if (settings.realisations or 1) > (most := _MOST_VALUES // (size * (baselines + 1))):
            raise InputError(f"the memory holds at most {most} of this basis. Ask for fewer")


def resolve_map(config: RunConfig, earlier_seed: int | None = None) -> MapProblem:
    """The data and the basis of a map."""
    with config.blame("params", "detectors"):
        if len(build_detectors(config)) < 2:
            raise InputError(
                "a map correlates two or more detectors. Add one, as in detectors = lisa+taiji, "
                "or fit a single detector with `bayesmap run`"
            )
    for key in ("fmin", "fmax"):
        config.require("params", key)
    refuse_large_basis(config)
    with config.blame("map", "realisations"):
        if (config.params.load_data or config.inj.load_inj) and (config.map.realisations or 1) > 1:
            raise InputError("files hold only one realisation. Remove this key, or turn load_data and loadInj off")
    data = with_map_defaults(resolve_data(config, earlier_seed, mapping=True))
    tiling = data.tiling()
    with config.blame("params"):
        refuse_unless_mappable(tiling)
    data.refuse_without_noise()
    return MapProblem(data, tiling)


def injected_sky(problem: MapProblem) -> np.ndarray | None:
    """Ω(fref) per steradian of all injected backgrounds, as coefficients (element,), if there is an injection."""
    injection, config, basis = problem.data.injection, problem.data.config, problem.basis
    if injection is None:
        return None
    total, values = np.zeros(basis.size), injection.values(np.empty(0))
    for background in injection.backgrounds:
        (spectral, spatial), sky = background.split(values[background.name]), background.sky
        if isinstance(basis, Harmonics):
            shape = resized(sky.multipoles(spatial, int(min(basis.degree, sky.degree))), basis.degree)
        else:
            shape = sky.maps(spatial[None], config.params.nside)[0]
        total += background.spectrum.omega(np.array([config.params.fref]), spectral) * shape
    return total


def _compute(
    problem: MapProblem, realisations: Iterator[Segments], snr: dict[str, float], seconds: dict[str, float]
) -> MapResult:
    data, tiling, basis = problem.data, problem.tiling, problem.basis
    config, injection, first = data.config, data.injection, next(realisations)
    log.info("mapping %d segments of %d frequencies onto %d coefficients", *first.spectra.shape[:2], basis.size)
    with timed(seconds, "maps"):
        maps = make_maps(
            first, basis, config.require("map", "alpha"), config.params.fref, realisations, bool(data.nside)
        )
        errors = {
            name: segment_error(tiling, pair) for name, pair in tiling.network.pairs.items() if name in maps.estimates
        }
    truth = injected_sky(problem)
    sources = [background.sky.sources for background in injection.backgrounds] if injection else []
    return MapResult(config.settings(), maps, errors, truth, np.concatenate([np.empty((0, 3)), *sources]), snr, seconds)


def _is_simulated_in(folder: RunFolder, data: Data) -> bool:
    """Whether the folder holds the series of the one exact realisation that would be drawn."""
    if not (data.direct and not data.nside and data.config.map.realisations == 1 and (made := folder.simulation())):
        return False
    ours = data.recipe()
    if "snr" in ours["params"]:  # the file's amplitudes stand, by whichever ratio they were set
        ours["inj"] |= {name: made["inj"].get(name) for name in amplitudes(data.injection)}
    return made == ours


def run_map(config: RunConfig, overwrite: bool = False, began: float | None = None) -> Summary:
    """Make the maps, write all files, and return the summary. `began` is the job's start on ``time.perf_counter``."""
    began, folder = began or time.perf_counter(), folder_of(config)
    files = map_files(Network.of(build_detectors(config)).pairs)
    if not overwrite:
        refuse_if_used(config, folder, files)  # before any long reading
    problem = resolve_map(config, None if overwrite else folder.seed())
    if _is_simulated_in(folder, problem.data):
        problem = resolve_map(problem.data.config.updated("params", load_data=True, datafile=str(folder.path / DATA)))
        problem.data.notes.insert(
            0, f"the folder holds this simulation as {DATA}, which is mapped as with load_data = 1"
        )
    seconds, injection = {"setup": time.perf_counter() - began}, problem.data.injection
    with timed(seconds, "data"):  # before the folder is touched: only a draw shows whether a sky can be simulated
        realisations, tables = problem.realisations()
        with config.blame("inj", "truevals"):
            realisations = chain([next(realisations)], realisations)
        snr = baseline_ratios(injection, problem.tiling, tables=tables) if injection else {}
    with claimed(problem.data, False, overwrite, files):
        result = _compute(problem, realisations, snr, seconds)
        write_map_result(folder.path / MAP_RESULT, result)
        return write_map_products(folder, result, problem.data.config)
