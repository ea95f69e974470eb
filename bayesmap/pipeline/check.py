"""``bayesmap check``."""

from bayesmap.config.detectors import build_detectors
from bayesmap.config.ini import RunConfig
from bayesmap.inference.nested import default_rounds
from bayesmap.instrument import YEAR
from bayesmap.pipeline.claim import folder_of
from bayesmap.pipeline.forecast import resolve_forecast
from bayesmap.pipeline.inputs import Problem, resolve_data, resolve_problem
from bayesmap.pipeline.mapping import MapProblem, resolve_map
from bayesmap.pipeline.ratios import baseline_ratios
from bayesmap.pipeline.source import Data


def _resources(seconds: float, gigabytes: float) -> str:
    time = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
    return f"{time} on two cores and {gigabytes:.1f} GB"


def _cost(problem: Problem) -> str:
    """A rough forecast for two cores, scaled from the runs in ``docs/performance.md``."""
    config, ndim, tiling = problem.data.config, problem.model.ndim, problem.tiling
    fs = problem.data.loaded[0].fs if problem.data.loaded else config.params.fs or 0  # a file may be decimated
    samples, bins = tiling.spans.sum() * fs, len(tiling.times) * len(tiling.freqs)
    if (run := config.run_params).sampler == "nuts":
        points = max(4.0 * (run.ess or 400), (run.chains or 4) * (run.draws or 0))
        calls = 2e4 + 350 * ndim + 10 * points
        sampling = 10 + (5e-5 + 9e-7 * ndim) * calls
    else:
        points = run.nlive * (25 + 9 * max(ndim - 3, 0) ** 0.5)
        calls = points * 11 * (run.rounds or default_rounds(ndim))
        sampling = 2e-4 * points + (4e-6 + 5e-8 * ndim) * calls
    count = len(tiling.network.detectors)
    seconds = 15 + count * (1e-6 * samples + 1e-5 * count * bins) + sampling + 25 * (count > 1)
    gigabytes = 0.7 + max(
        1.3e-7 * count * samples, 5e-7 * (2 * count**2 - 1) * bins, 4e-8 * points * ndim, 1.5e-6 * ndim**2
    )
    return f"cost: roughly {calls:.1g} likelihood calls, {_resources(seconds, gigabytes)}"


def _map_comments(problem: MapProblem) -> list[str]:
    data, tiling, size = problem.data, problem.tiling, problem.basis.size
    comments = [f"map: {size} coefficients, from {len(tiling.times)} segments of {len(tiling.freqs)} frequencies"]
    if data.injection and data.injection.backgrounds:
        ratios = baseline_ratios(data.injection, tiling, data.nside)
        comments += ["expected signal-to-noise ratio: " + ", ".join(f"{name} {x:.4g}" for name, x in ratios.items())]
    bins, pairs = len(tiling.times) * len(tiling.freqs), len(tiling.network.pairs)
    fringes = pairs * (0.1 + 9 * tiling.freqs[-1]) * min(1, 0.1 + tiling.spans.sum() / YEAR)
    fisher = 8e-6 * size**2 * (5 if data.config.map.basis == "pixel" else 1)
    seconds = 8 + fringes * (10 + fisher) + 3e-7 * bins * pairs * (2 + (data.config.map.realisations or 1))
    return [*comments, f"cost: roughly {_resources(seconds, 0.7 + 2e-7 * bins * pairs + 2e-7 * size**2)}"]


def _settings(data: Data) -> list[str]:
    lines = []
    for section, values in data.config.settings().items():
        if values := {key: value for key, value in values.items() if value != "{}"}:
            lines += [f"[{section}]", *(f"{key} = {value}" for key, value in values.items()), ""]
    return lines


def check(config: RunConfig) -> str:
    """Validate `config` as its commands do, and return its resolved settings as an ini, with comments on the job."""
    folder, several, has_map = folder_of(config), len(build_detectors(config)) > 1, bool(config.map.model_fields_set)
    has_data = config.params.load_data or config.inj.injection or config.inj.load_inj
    if config.inj.inj_only:
        data, comments = resolve_data(config), []
    elif config.params.model is None and several and has_data:
        data, comments = (mapping := resolve_map(config)).data, _map_comments(mapping)
    elif config.params.model is None and (has_map or not has_data):
        data, comments = resolve_forecast(config), ["no model and nothing to map: this file serves `bayesmap forecast`"]
        data.ideal_tiling()
    else:
        problem = resolve_problem(config)
        data, tiling, snr = problem.data, problem.tiling, problem.injected_snr()
        comments = [f"data: {len(tiling.times)} segments of {len(tiling.freqs)} frequencies"]
        comments += [f"free parameters: {problem.model.ndim}"]
        comments += [] if snr is None else [f"expected signal-to-noise ratio: {snr:.4g}"]
        comments += [_cost(problem), *(_map_comments(resolve_map(config)) if several and has_map else [])]
    if folder.outputs():
        comments += [
            f"{folder.path} is in use: it already holds {folder.outputs()[0].name}. See --resume and --overwrite"
        ]
    return "\n".join(_settings(data) + [f"# {line}" for line in data.notes + comments])
