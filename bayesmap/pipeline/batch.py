"""What sweeps and calibrations share: a folder that remembers its seed, a log, and reports of progress."""

import json
import logging
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from bayesmap.config.ini import RunConfig
from bayesmap.errors import InputError
from bayesmap.io.atomic import write_text
from bayesmap.io.log import LogFile
from bayesmap.pipeline.claim import folder_of
from bayesmap.pipeline.cluster import Job, Outcome

log = logging.getLogger(__name__)

RECORD = "batch.json"
CONVERGED, NOT_CONVERGED, FAILED, PENDING = "converged", "not converged", "failed", "pending"


class Batch:
    """The `out_dir` of `config`, in which the `command` keeps many fits and writes the files `outputs`."""

    def __init__(self, config: RunConfig, command: str, outputs: Sequence[str]) -> None:
        self._config, self._command, self._outputs = config, command, outputs
        self._folder = folder_of(config)
        self.path = self._folder.path
        self.record = self._read()
        run = config.run_params
        if run.fix_seed:
            config.require("run_params", "seed", "FixSeed = 1 asks for it")
        drawn = self.record.get("seed", secrets.randbelow(2**31))
        self.seed: int = drawn if run.seed is None or run.fix_seed is False else run.seed

    def _read(self) -> dict[str, Any]:
        """What an earlier start recorded. A folder with anything else in the way is an error."""
        with self._config.blame("run_params", "out_dir"):
            if not (path := self.path / RECORD).exists():
                if used := [
                    *self._folder.outputs(),
                    *(p for name in self._outputs if (p := self.path / name).exists()),
                ]:
                    raise InputError(f"this folder already holds {used[0].name}, from something else. Choose another")
                return {}
            try:
                record = json.loads(path.read_text(encoding="utf-8"))
                command = record["command"]
            except (ValueError, KeyError, TypeError):
                raise InputError(f"its {RECORD} is damaged. Choose another folder") from None
            if command != self._command:
                raise InputError(f"this folder belongs to `bayesmap {command}`. Choose another")
            return record

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A context in which the folder exists and is ours alone."""
        with ExitStack() as stack:
            with self._config.blame("run_params", "out_dir"):
                stack.enter_context(self._folder.locked())
                if self._read() != self.record:
                    raise InputError("another command has just written to this folder. Start again")
            yield

    @contextmanager
    def recorded(self, **more: Any) -> Iterator[None]:
        """Record the seed and `more`, and keep the log, with the tracebacks of failures, within the context."""
        write_text(self.path / RECORD, json.dumps({"command": self._command, "seed": self.seed, **more}, indent=1))
        handler = LogFile(self.path / f"{self._command}.log")
        with ExitStack() as stack:
            logger = logging.getLogger("bayesmap.pipeline")
            stack.callback(handler.close)
            stack.callback(logger.removeHandler, handler)
            stack.callback(logger.setLevel, logger.level)
            logger.addHandler(handler)
            logger.setLevel(logging.DEBUG)
            log.info("seed: %d", self.seed)
            yield


def on_one_core(config: RunConfig) -> RunConfig:
    """`config` as a worker runs it."""
    return config.updated("run_params", threads=1, show_progress=False)


def status_of(converged: bool) -> str:
    """The status of a fit that has finished."""
    return CONVERGED if converged else NOT_CONVERGED


def with_progress(
    outcomes: Iterator[tuple[Job, Outcome]], jobs: Sequence[Job], total: int, converged: Callable[[Any], bool]
) -> Iterator[tuple[Job, Outcome]]:
    """Pass on the `outcomes` of `jobs`, which are those left of `total`, and log a line for each."""
    began, spent, cost = time.perf_counter(), 0.0, sum(job.cost for job in jobs)
    log.info("%d to run, %d already finished", len(jobs), total - len(jobs))
    for count, (job, outcome) in enumerate(outcomes, total - len(jobs) + 1):
        yield job, outcome
        spent += job.cost
        line = f"{FAILED}: {outcome.error}" if outcome.error else status_of(converged(outcome.value))
        if not outcome.error:
            left = (time.perf_counter() - began) * (cost - spent) / spent
            line += f" in {outcome.seconds:.0f} s" + f", about {left / 60:.0f} min to go" * (left > 60)
        log.info("[%d/%d] %s %s", count, total, job.name, line)
        if outcome.trace:
            log.debug("%s", outcome.trace)
