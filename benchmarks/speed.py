"""Time the paper's case, stage by stage and as whole commands, beside the uncompressed likelihood and BLIP's.

    python benchmarks/speed.py [stages] [blip] [commands]

Without arguments it runs all three. Run it on an otherwise idle machine.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from pathlib import Path

import numpy as np

from bayesmap.arrays import jax
from bayesmap.config.ini import parse_ini, read_ini
from bayesmap.inference import Likelihood, SkyPosterior, fast_likelihood
from bayesmap.inference.fitting import target_of
from bayesmap.instrument import YEAR
from bayesmap.pipeline.inputs import resolve_data, resolve_problem

ROOT = Path(__file__).resolve().parents[1]
CASES = {4: ROOT / "params/paper_la4.ini", 16: ROOT / "params/paper_la16.ini"}
BLIP_CALLS = 1.2e6  # that BLIP's dynesty needs at l_a = 4 with 800 live points, extrapolated from smaller runs


def seconds(action: Callable[[], object], repeats: int = 0) -> float:
    """The time of a first call or, with `repeats`, the median of that many calls after it."""
    times = []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        jax.block_until_ready(action())
        times.append(time.perf_counter() - began)
    return float(np.median(times[1:] or times))


def report(title: str, value: float, remark: str = "") -> None:
    shown = f"{value:.3g} s" if value >= 1 else f"{1e3 * value:.3g} ms" if value >= 1e-3 else f"{1e6 * value:.3g} µs"
    print(f"{title:62} {shown:>10}  {remark}", flush=True)


def uncompressed_call(exact: Likelihood) -> float:
    """The baseline: one compiled call with a term for every segment and frequency."""
    theta = exact.model.prior_transform(np.full(exact.model.ndim, 0.4))
    return seconds(lambda: exact(theta), 30)


def likelihood_calls(l_a: int, exact: Likelihood) -> None:
    baseline, fast = uncompressed_call(exact), fast_likelihood(exact)
    report(f"l_a = {l_a}: uncompressed likelihood (baseline)", baseline)
    function, z = target_of(fast).log_likelihood, np.random.default_rng(0).standard_normal((200, 32, fast.model.ndim))
    values = jax.jit(lambda f, z: jax.lax.map(jax.vmap(f), z))
    gradients = jax.jit(lambda f, z: jax.lax.map(jax.vmap(jax.grad(f)), z))
    theta = fast.model.prior_transform(np.full(fast.model.ndim, 0.4))
    for title, value in {
        "compressed, in the sampler's batches of 32": seconds(lambda: values(function, z), 9) / 6400,
        "its gradient, likewise": seconds(lambda: gradients(function, z), 9) / 6400,
        "compressed, one call from Python": seconds(lambda: fast(theta), 500),
    }.items():
        report(f"l_a = {l_a}: {title}", value, f"{baseline / value:.0f} x baseline")


def stages() -> None:
    config = read_ini(CASES[16])
    year = resolve_data(config.updated("params", duration=YEAR))
    report("simulating a year, compilation included", seconds(year.series))
    problem = resolve_problem(config)
    exact, model = problem.likelihood(), problem.model
    draws = model.prior_transform(np.random.default_rng(0).random((2000, model.ndim)))
    sky = SkyPosterior(model.backgrounds[0], model.values(draws)["powerlaw_sph"])

    def response_and_coupling() -> object:
        return exact.function.covariance(draws[0]), sky.background.sky.multipoles(draws[0, 4:], 16)

    report("l_a = 16: response and coupling for all segments and bins", seconds(response_and_coupling))
    report("l_a = 16: SP and TP of 2,000 draws, healpy's import included", seconds(lambda: sky.resolution))
    likelihood_calls(4, resolve_problem(read_ini(CASES[4])).likelihood())
    likelihood_calls(16, exact)


def blip() -> float | None:
    """One call of BLIP's likelihood at l_a = 4, whose cost depends neither on nside nor on the injected sky."""
    if importlib.util.find_spec("blip") is None:
        print("BLIP is not importable, so it is not timed")
        return None
    from blip.config import parse_config
    from blip.run_blip import LISA

    text = """[params]\nfmin=2e-4\nfmax=1e-2\nduration=7.9e6\nnside=2\nlmax=2\nmodel=noise+powerlaw_sph
[inj]\ndoInj=1\ninjection=noise+powerlaw_isgwb
truevals={'noise':{'Np':9e-42,'Na':3.6e-49},'powerlaw_isgwb':{'alpha':0.667,'omega0':1e-11}}
[run_params]\nsampler=dynesty\nFixSeed=1\nseed=1\nout_dir=."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stdout(sys.stderr):
        Path("blip.ini").write_text(text)
        model = LISA(*parse_config("blip.ini", False)[:2]).Model
        theta = model.prior(np.full(12, 0.4))
        call = seconds(lambda: model.likelihood(theta), 20)
    report("l_a = 4: BLIP's likelihood", call)
    return call


def command(verb: str, text: str) -> tuple[float, float, dict]:
    """Seconds, peak gigabytes and the summary of a whole process on an ini's `text`, with nothing compiled before."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("case.ini").write_text(text)
        began, environment = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
        arguments, quiet = [sys.executable, "-m", "bayesmap", verb, "case.ini"], subprocess.DEVNULL
        _, status, usage = os.wait4(subprocess.Popen(arguments, env=environment, stdout=quiet, stderr=quiet).pid, 0)
        elapsed = time.perf_counter() - began
        if status:
            raise SystemExit(f"bayesmap {verb} failed on:\n{text}")
        summaries = [json.loads(path.read_text()) for path in Path().rglob("summary.json")]
    return elapsed, usage.ru_maxrss / 1e6, summaries[0] if summaries else {}


def commands(with_blip: bool) -> None:
    small, large = (path.read_text() for path in CASES.values())
    runs = {
        "quick start": (ROOT / "params.ini").read_text(),
        "l_a = 4": small,
        "l_a = 16": large,
        "two sources": (ROOT / "params/two_sources.ini").read_text(),
        "l_a = 4, four years": small.replace("31557600 / 4", "31557600 * 4").replace("fs = 0.25", "fs = 0.05"),
        "l_a = 4, to 0.1 Hz": small.replace("fmax = 1e-2", "fmax = 0.1"),
    }
    measured = {title: command("run", text) for title, text in runs.items()}
    elapsed, memory, _ = command("simulate", large.replace("31557600 / 4", "31557600"))
    report("bayesmap simulate: a year, written to a file", elapsed, f"{memory:.2f} GB")
    blip_call = blip() if with_blip else None
    for title, (elapsed, memory, summary) in measured.items():
        calls, sp = summary["diagnostics"]["likelihood_calls"], summary["skies"]["powerlaw_sph"]["sp"]["mean"]
        baseline = calls * uncompressed_call(resolve_problem(parse_ini(runs[title])).likelihood())
        ratios = f"{baseline / elapsed:.0f} x the same calls uncompressed"
        if blip_call and title == "l_a = 4":
            ratios += f", {BLIP_CALLS * blip_call / elapsed:.0f} x BLIP (extrapolated)"
        report(f"{title}: whole run", elapsed, f"{memory:.2f} GB, SP {sp:.4f}, {ratios}")
        report(f"{title}: all sampling time over its {calls:.2g} calls", summary["seconds"]["sampling"] / calls)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["commands", "stages", "blip"]
    if "commands" in parts:  # first, because a child process starts out with its parent's peak memory
        commands("blip" in parts)
    elif "blip" in parts:
        blip()
    if "stages" in parts:
        stages()
