"""The command line. Each command imports what it needs, so that help and mistakes are answered quickly."""

import argparse
import json
import logging
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bayesmap import __version__
from bayesmap.errors import InputError
from bayesmap.process import tuned
from bayesmap.stopping import INTERRUPTED, stoppable

SUCCESS, FAILURE, MISTAKE, NOT_CONVERGED, NOT_CALIBRATED = range(5)


def _config(path: str) -> Any:
    from bayesmap.config.ini import read_ini
    from bayesmap.config.sweep import is_sweep

    if is_sweep(path):
        raise InputError(f"{path}: this file describes a sweep of many runs. Start it with `bayesmap sweep {path}`")
    return read_ini(path)


def _report(summary: dict[str, Any], folder: str) -> int:
    from bayesmap.io.report import report_path
    from bayesmap.pipeline.map_products import describe_maps
    from bayesmap.pipeline.summary import describe

    print((describe_maps if "maps" in summary else describe)(summary))
    print(f"The report is in {report_path(Path(folder), 'run')}\nThe files are in {folder}")
    return SUCCESS if summary["diagnostics"]["converged"] else NOT_CONVERGED


def _init(arguments: argparse.Namespace) -> int:
    example, name = Path(__file__).with_name("example.ini").read_text(encoding="utf-8"), shlex.quote(arguments.file)
    try:
        with Path(arguments.file).open("x", encoding="utf-8", errors="surrogateescape") as file:
            file.write(example.replace("params.ini", name))
    except (FileExistsError, IsADirectoryError):
        raise InputError(f"{arguments.file} already exists. Give another name, as in: bayesmap init new.ini") from None
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{arguments.file}: its folder does not exist. Make it, or give another path") from None
    print(f"Wrote {arguments.file}, which simulates a point source and maps it. Edit it, or go straight on:")
    print(f"    bayesmap check {name}\n    bayesmap run {name}")
    return SUCCESS


def _run(arguments: argparse.Namespace) -> int:
    began, config = time.perf_counter(), _config(arguments.ini)
    resume = arguments.resume or arguments.word == "resume"
    if resume and arguments.overwrite:
        raise InputError("a run can be resumed or overwritten, not both")
    if config.inj.inj_only:
        return _simulate(arguments)
    from bayesmap.pipeline.run import run

    try:
        return _report(run(config, resume, arguments.overwrite, began), config.run_params.out_dir)
    except KeyboardInterrupt:
        print(f"\nTo continue: bayesmap run {shlex.quote(arguments.ini)} --resume", file=sys.stderr)
        raise


def _check(arguments: argparse.Namespace) -> int:
    from bayesmap.config.sweep import is_sweep, read_sweep

    if is_sweep(arguments.ini):
        design = read_sweep(arguments.ini)
        from bayesmap.pipeline.sweep import check_sweep

        print(check_sweep(design), end="")
        return SUCCESS
    config = _config(arguments.ini)
    if config.priors and not (
        config.inj.injection or config.inj.do_inj or config.inj.load_inj or config.params.load_data
    ):
        from bayesmap.pipeline.calibrate import check_calibration

        print(check_calibration(config))
        return SUCCESS
    from bayesmap.pipeline.check import check

    print(check(config))
    return SUCCESS


def _simulate(arguments: argparse.Namespace) -> int:
    config = _config(arguments.ini)
    from bayesmap.pipeline.simulate import simulate

    print(simulate(config, arguments.overwrite))
    return SUCCESS


def _map(arguments: argparse.Namespace) -> int:
    began, config = time.perf_counter(), _config(arguments.ini)
    from bayesmap.pipeline.mapping import run_map

    return _report(run_map(config, arguments.overwrite, began), config.run_params.out_dir)


def _forecast(arguments: argparse.Namespace) -> int:
    config = _config(arguments.ini)
    from bayesmap.pipeline.forecast import describe_forecast, forecast, forecast_folder

    print(f"{describe_forecast(forecast(config, arguments.overwrite))}\nThe files are in {forecast_folder(config)}")
    return SUCCESS


def _post(arguments: argparse.Namespace) -> int:
    from bayesmap.pipeline.post import post

    return _report(post(arguments.run_dir), arguments.run_dir)


def _metrics(arguments: argparse.Namespace) -> int:
    from bayesmap.pipeline.metrics import metrics
    from bayesmap.pipeline.sky_summary import describe_metrics

    measured = metrics(arguments.path)
    if arguments.json:
        print(json.dumps(measured, indent=1))
    else:
        for name, sky in measured.get("skies", {arguments.path: measured}).items():
            print("\n  ".join([f"{name}:", *describe_metrics(sky)]))
    return SUCCESS


def _compare(arguments: argparse.Namespace) -> int:
    from bayesmap.pipeline.compare import compare, describe_comparison

    comparison = compare(arguments.run_dirs, arguments.figure, arguments.report or Path(arguments.figure).parent)
    words = (
        f"{describe_comparison(comparison)}\nThe report is in {comparison['report']}\nThe figure is {arguments.figure}"
    )
    print(json.dumps(comparison, indent=1) if arguments.json else words)
    return SUCCESS if all(run["converged"] for run in comparison["runs"]) else NOT_CONVERGED


@contextmanager
def _resumable(arguments: argparse.Namespace) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        again = shlex.join(word for word in arguments.words if word != "--overwrite")
        print(f"\nWhat has finished is kept. To continue: bayesmap {again}", file=sys.stderr)
        raise


def _sweep(arguments: argparse.Namespace) -> int:
    from bayesmap.config.sweep import read_sweep
    from bayesmap.pipeline.cluster import Cluster

    design, cluster = read_sweep(arguments.file), Cluster(arguments.scheduler, arguments.workers)
    from bayesmap.io.report import report_path
    from bayesmap.pipeline.batch import CONVERGED, FAILED
    from bayesmap.pipeline.sweep import TABLE, describe_sweep, sweep

    with _resumable(arguments):
        rows = sweep(design, cluster, arguments.overwrite)
    folder = Path(design.base.run_params.out_dir or "")
    print(f"{describe_sweep(rows)}\nThe report is in {report_path(folder, 'sweep')}\nThe table is {folder / TABLE}")
    statuses = {row["status"] for row in rows}
    return FAILURE if FAILED in statuses else SUCCESS if statuses == {CONVERGED} else NOT_CONVERGED


def _calibrate(arguments: argparse.Namespace) -> int:
    config = _config(arguments.ini)
    from bayesmap.pipeline.calibrate import calibrate, describe_calibration
    from bayesmap.pipeline.cluster import Cluster

    cluster = Cluster(arguments.scheduler, arguments.workers)
    with _resumable(arguments):
        summary = calibrate(config, arguments.runs, cluster, arguments.overwrite, arguments.overconfidence)
    print(f"{describe_calibration(summary)}\nThe files are in {config.run_params.out_dir}")
    if summary["failed"]:
        return FAILURE
    if not summary["passed"]:
        return NOT_CALIBRATED
    return NOT_CONVERGED if summary["not_converged"] else SUCCESS


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("bayesmap", description="Map the stochastic gravitational-wave background.")
    parser.add_argument("--version", action="version", version=f"bayesmap {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(action: Any, argument: str, shown_as: str, purpose: str, **more: Any) -> argparse.ArgumentParser:
        own = commands.add_parser(action.__name__.strip("_"), help=purpose, description=purpose)
        own.add_argument(argument, metavar=shown_as, **more)
        own.set_defaults(action=action)
        return own

    command(
        _init, "file", "FILE.ini", "write a commented example (default: params.ini)", nargs="?", default="params.ini"
    )
    run = command(_run, "ini", "FILE.ini", "simulate or read data, sample, and write maps, metrics and figures")
    run.add_argument("word", nargs="?", choices=["resume"], help="the same as --resume")
    run.add_argument("--resume", action="store_true", help="continue the run in out_dir")
    command(_check, "ini", "FILE.ini", "validate, and print the settings, the signal-to-noise ratio and the cost")
    simulate = command(_simulate, "ini", "FILE.ini", "write the injection to data.h5")
    mapping = command(_map, "ini", "FILE.ini", "make the maximum-likelihood map from a network's correlations")
    forecast = command(_forecast, "ini", "FILE.ini", "signal-to-noise ratios, N_l and sensitivity curves, without data")
    forecast.add_argument("--overwrite", action="store_true", help="replace the forecast in out_dir")
    for own in (run, simulate, mapping):
        own.add_argument("--overwrite", action="store_true", help="replace the run in out_dir")
    command(_post, "run_dir", "RUN_DIR", "remake the maps, metrics and figures of a run")
    metrics = command(_metrics, "path", "RUN_DIR_OR_MAP.fits", "the resolution metrics SP and TP")
    compare = command(_compare, "run_dirs", "RUN_DIR", "Bayes factors and overlaid posteriors", nargs="+")
    compare.add_argument("--figure", default="compare.png", metavar="FILE", help="its path (default: compare.png)")
    compare.add_argument("--report", metavar="FILE.html", help="its path (default: report.html beside the figure)")
    for own in (metrics, compare):
        own.add_argument("--json", action="store_true", help="print JSON")
    sweep = command(_sweep, "file", "FILE", "make many runs on Dask, and collect them in one table")
    calibrate = command(_calibrate, "ini", "FILE.ini", "fit injections drawn from the prior, and make a P-P plot")
    calibrate.add_argument("--runs", type=int, required=True, metavar="N", help="the number of injections")
    calibrate.add_argument(
        "--overconfidence", type=float, default=1.0, metavar="FACTOR", help="multiply ln L, to see the check fail"
    )
    for own, fits in ((sweep, "runs"), (calibrate, "injections")):
        own.add_argument("--workers", type=int, metavar="N", help="local worker processes (default: one for each core)")
        own.add_argument("--scheduler", metavar="ADDRESS", help="use the workers of this Dask scheduler")
        own.add_argument("--overwrite", action="store_true", help=f"replace the {fits} whose settings have changed")
    return parser


def execute(argv: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    arguments = _parser().parse_args(argv, argparse.Namespace(words=argv))
    logger, handler = logging.getLogger("bayesmap"), logging.StreamHandler()
    handler.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        return arguments.action(arguments)
    except (InputError, OSError) as error:
        print(f"bayesmap: error: {error}", file=sys.stderr)
        return MISTAKE if isinstance(error, InputError) else FAILURE
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        logger.removeHandler(handler)


def main(*command: str) -> int:
    """The program ``bayesmap``, or one `command` of it."""
    with tuned():
        return stoppable(lambda: execute([*command, *sys.argv[1:]]))


def run_blip() -> int:
    """``run_blip FILE.ini [resume]``, which is ``bayesmap run``."""
    return main("run")
