"""``bayesmap run``."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from bayesmap.arrays import on_accelerator, on_cpu
from bayesmap.config.ini import RunConfig
from bayesmap.inference import Likelihood, NestedSettings, NutsSettings, fit, signal_to_noise
from bayesmap.inference.checks import check_fit
from bayesmap.inference.fingerprint import Fingerprint
from bayesmap.inference.glitches import glitches
from bayesmap.inference.journal import Journal
from bayesmap.inference.spectra import spectral_fit
from bayesmap.io.folder import CHECKPOINT, RESULT, SUMMARY, RunFolder
from bayesmap.io.result import Result, Truth, read_result, write_result
from bayesmap.pipeline.claim import claimed, folder_of, refuse_if_used
from bayesmap.pipeline.inputs import Problem, resolve_problem
from bayesmap.pipeline.ratios import baseline_ratios

log = logging.getLogger(__name__)


@contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    """A context whose duration becomes ``seconds[stage]``."""
    began = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - began


@contextmanager
def _journal(config: RunConfig, folder: RunFolder) -> Iterator[Journal]:
    """The sampler's journal, which is saved however the sampling ends."""
    run = config.run_params
    entries = folder.read_checkpoint()
    if entries:
        log.info("resuming from %d stored steps", len(entries))
    journal = Journal(entries, folder.write_checkpoint if run.checkpoint else None, run.checkpoint_interval)
    try:
        yield journal
    finally:
        journal.save()  # the result is still to be made, and finished chains can be extended


def _truth(problem: Problem, freqs: np.ndarray) -> Truth:
    omega = {}
    if injection := problem.data.injection:
        for background in injection.backgrounds:
            spectral, _ = background.split(injection.values(np.empty(0))[background.name])
            omega[background.name] = background.spectrum.omega(freqs, spectral).tolist()
    return Truth(problem.truths, {name: sources.tolist() for name, sources in problem.sources.items()}, omega)


def sampler_settings(config: RunConfig) -> NestedSettings | NutsSettings:
    """The sampler that the ini asks for."""
    run = config.run_params
    if run.sampler == "dynesty":
        return NestedSettings(run.nlive, run.rounds, run.threads, run.show_progress)
    given = {
        "ess": run.ess,
        "chains": run.chains,
        "warmup": run.warmup,
        "draws": run.draws,
        "max_draws": run.max_samples,
    }
    return NutsSettings(**{k: v for k, v in given.items() if v}, threads=run.threads, progress=run.show_progress)


def _continued(config: RunConfig, stored: Result) -> NutsSettings | None:
    """The settings with which finished chains go on, if more draws are asked for or they gave up too early."""
    settings, chains = sampler_settings(config), stored.posterior.chains
    if not (isinstance(settings, NutsSettings) and chains):
        return None
    (count, length), most = chains.order.shape, settings.most_draws
    settings = replace(settings, chains=count)
    if more := config.run_params.additional_samples:
        return replace(settings, draws=length + more, max_draws=max(most, length + more))
    gave_up = stored.posterior.shortfalls and length < most and not chains.crowded
    return replace(settings, draws=max(length, settings.draws)) if gave_up else None


def _infer(problem: Problem, settings: NestedSettings | NutsSettings, folder: RunFolder, began: float) -> Result:
    config, model = problem.data.config, problem.model
    seconds = {"setup": time.perf_counter() - began}
    log.info("fitting %d parameters to %d segments", model.ndim, len(problem.tiling.times))
    with timed(seconds, "data"):
        exact = Likelihood.exact(model, segments := problem.segments())
        fingerprint, peaks = Fingerprint.of(exact), glitches(segments)
        del segments
    with timed(seconds, "sampling"), _journal(config, folder) as journal:
        posterior = fit(exact, config.require("run_params", "seed"), settings, journal)
    if apart := posterior.compression_seconds:
        seconds |= {"compression": apart, "sampling": seconds["sampling"] - apart}
    with timed(seconds, "checks"):
        checks = check_fit(exact, posterior.best, posterior.samples, peaks)
    with timed(seconds, "spectra"):
        spectra = spectral_fit(exact, posterior, checks.scales["boxes"])
        recovered = signal_to_noise(model, posterior.best, problem.tiling)
        injected = problem.injected_snr()
    snr = {"total": recovered if injected is None else injected, "recovered": recovered}
    if problem.tiling.network.pairs:
        best = model.with_values(dict(zip(model.names, posterior.best, strict=True)))
        snr = baseline_ratios(problem.data.injection or best, problem.tiling) | snr
    stretches = [series.stretches.tolist() for series in problem.data.loaded or []]
    truth = _truth(problem, spectra.freqs)
    return Result(
        config.settings(), posterior, spectra, truth, snr, seconds, stretches, config.tables, fingerprint, checks
    )


def run(config: RunConfig, resume: bool = False, overwrite: bool = False, began: float | None = None) -> dict[str, Any]:
    """Fit the model, write all files, and return the summary. `began` is the job's start on ``time.perf_counter``."""
    began, folder = began or time.perf_counter(), folder_of(config)
    if not (resume or overwrite):
        refuse_if_used(config, folder)  # before any long reading
    problem = resolve_problem(config, None if overwrite else folder.seed())
    config, path = problem.data.config, folder.path / RESULT

    with claimed(problem.data, resume, overwrite):
        from bayesmap.pipeline.post import write_products  # Matplotlib is slow to import, and a mistake needs none

        result = read_result(path) if path.exists() else None
        if settings := _continued(config, result) if result else sampler_settings(config):
            if result and not (folder.path / CHECKPOINT).exists():
                log.info("there is no checkpoint, so the chains are drawn again from their start")
            with on_cpu(config.run_params.gpus == 0):
                if (found := on_accelerator()) or config.run_params.gpus:
                    log.info("sampling on a GPU" if found else "JAX finds no GPU, so the CPU is used")
                result = _infer(problem, settings, folder, began)
            (folder.path / SUMMARY).unlink(missing_ok=True)
            folder.remove_figures()  # of any earlier samples
        else:
            log.info("the sampling has already finished")
        assert result
        write_result(path, result := replace(result, settings=config.settings()))  # with any new nside or colours
        if not result.posterior.chains:
            (folder.path / CHECKPOINT).unlink(missing_ok=True)
        return write_products(folder, result, config)
