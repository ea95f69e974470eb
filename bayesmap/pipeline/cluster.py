"""Independent jobs on a Dask cluster. This is the only module that imports Dask."""

import logging
import os
import threading
import time
import traceback
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from bayesmap import __version__
from bayesmap.errors import InputError
from bayesmap.process import tuned

log = logging.getLogger(__name__)

MOST_WORKERS = 1024

_CONNECTION_SECONDS = 5
_POLL_SECONDS = 0.5
_LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,  # trimming slows NumPy's temporaries
}
_ONE_AT_A_TIME = threading.Lock()  # the jobs of one process would share their logs
_BARS = threading.RLock()  # tqdm's own is a semaphore, which a stopped worker would leak with a warning


@dataclass(frozen=True)
class Job:
    """A `task` for a worker. Jobs of one `shape` share their compilations, and those of high `cost` go first."""

    name: str
    task: Callable[[], Any]
    shape: Hashable = None
    cost: float = 1.0


@dataclass(frozen=True)
class Outcome:
    """The `value` of a job, or else the `error` in one line and its `trace`."""

    value: Any = None
    error: str = ""
    trace: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class Cluster:
    """Where jobs run: on a `scheduler`, given by its address or a ``distributed.Client``, or else on local `workers`.

    By default there is one of those for each core.
    """

    scheduler: Any = None
    workers: int | None = None

    def __post_init__(self) -> None:
        if self.scheduler is not None and self.workers is not None:
            raise InputError("a scheduler brings its own workers. Give --workers or --scheduler, not both")
        if self.workers is not None and not 1 <= self.workers <= MOST_WORKERS:
            raise InputError(f"--workers {self.workers}: give a number from 1 to {MOST_WORKERS}")

    @contextmanager
    def running(self, jobs: Sequence[Job]) -> Iterator[Iterator[tuple[Job, Outcome]]]:
        """The outcomes of `jobs`, as they finish. They start when the first is asked for, and end with the context."""
        if not jobs:
            yield iter(())
            return
        with ExitStack() as stack:
            cores: list[int] = []
            if self.scheduler is None:
                client, cores = stack.enter_context(_local(self.workers, len(jobs)))
            elif isinstance(self.scheduler, str):
                client = stack.enter_context(_connect(self.scheduler))
            else:
                client = self.scheduler
            dispatcher = _Dispatcher(client, jobs, cores)
            stack.callback(dispatcher.cancel)
            yield dispatcher.outcomes()


def _connect(address: str) -> Any:
    from distributed import Client
    from distributed.comm import get_address_host_port

    try:
        _, port = get_address_host_port(address)  # a client with a malformed address takes long to close
        if not 0 < port < 2**16:
            raise ValueError("there is no such port")
        return Client(address, timeout=_CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"--scheduler {address}: no Dask scheduler answers there ({error}). Give the address that "
            "`dask scheduler` prints, as in tcp://HOST:8786, or leave the option out to use this machine"
        ) from None


@contextmanager
def _local(workers: int | None, jobs: int) -> Iterator[tuple[Any, list[int]]]:
    """The client of a new cluster on loopback, and the cores to pin its workers to if they fill the machine."""
    import dask.config
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster

    count = min(workers or CPU_COUNT, jobs)
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    with (
        dask.config.set(_LOCAL_SETTINGS),
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},  # its health page
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        try:
            yield client, cores if count == len(cores) else []
        except BaseException:
            _stop_workers(cluster)
            raise


def _stop_workers(cluster: Any) -> None:
    """End the workers' processes now. Dask would wait for their jobs, and then report that they are late."""
    from distributed import Status

    for nanny in cluster.workers.values():
        if nanny.process is not None and nanny.process.process is not None:
            nanny.status = Status.closing_gracefully  # or it would start another
            with suppress(RuntimeError, AssertionError):
                cluster.sync(nanny.process.process.kill)


def _attempt(task: Callable[[], Any], cores: list[int], version: str) -> Outcome:
    """Run `task` in a worker."""
    from distributed import get_worker
    from tqdm import tqdm

    tqdm.set_lock(_BARS)
    began = time.perf_counter()
    try:
        if version != __version__:
            raise InputError(f"a worker has bayesmap {__version__}, and not {version}. Install the same everywhere")
        if cores:  # before JAX starts its threads, which otherwise spin on the other workers' cores
            os.sched_setaffinity(0, {cores[int(str(get_worker().name)) % len(cores)]})
        with _ONE_AT_A_TIME, tuned(), threadpool_limits(1):
            return Outcome(task(), seconds=time.perf_counter() - began)
    except Exception as error:
        return _failure(error, time.perf_counter() - began)


def _failure(error: BaseException, seconds: float = 0.0) -> Outcome:
    words = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return Outcome(None, " ".join(words.split()), "".join(traceback.format_exception(error)), seconds)


def _outcome(future: Any) -> Outcome:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        return Outcome(error="its worker died at every attempt. It may need more memory: use fewer workers")
    except Exception as error:
        return _failure(error)


class Backlog:
    """The jobs that have not started, and which of them suits a worker."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._queues = defaultdict[Hashable, deque[Job]](deque)
        self._shapes: dict[str, Hashable] = {}  # of each worker's latest job
        for job in sorted(jobs, key=lambda job: -job.cost):
            self._queues[job.shape].append(job)

    def __bool__(self) -> bool:
        return bool(self._queues)

    def take(self, worker: str) -> Job:
        """A job of the shape that `worker` last had, or else the longest of a shape that none has, or the longest."""
        if worker not in self._shapes or self._shapes[worker] not in self._queues:
            taken = set(self._shapes.values())
            self._shapes[worker] = max(self._queues, key=lambda s: (s not in taken, self._queues[s][0].cost))
        job = self._queues[self._shapes[worker]].popleft()
        if not self._queues[job.shape]:
            del self._queues[job.shape]
        return job


class _Dispatcher:
    """Gives each idle worker one job. Dask moves the job of a worker that dies to another."""

    def __init__(self, client: Any, jobs: Sequence[Job], cores: list[int]) -> None:
        self._client, self._backlog, self._cores = client, Backlog(jobs), cores
        self._started: dict[Any, tuple[Job, str]] = {}  # by future, with the worker that was asked
        self._workers: int | None = None

    def _idle_workers(self) -> list[str]:
        processing, ours = self._client.processing(), {future.key for future in self._started}
        if len(processing) != self._workers:
            log.info(f"workers: {len(processing)}" if processing else "waiting for workers")
            self._workers = len(processing)
        if not processing and not self._started:
            return [""]  # a waiting job makes an adaptive cluster start a worker
        asked = {worker for _, worker in self._started.values()}
        return [worker for worker, keys in processing.items() if worker not in asked and ours.isdisjoint(keys)]

    def _start(self, worker: str) -> None:
        job = self._backlog.take(worker)
        where = {"workers": [worker], "allow_other_workers": True} if worker else {}
        key = f"bayesmap-{job.name}-{uuid.uuid4().hex}"
        self._started[self._client.submit(_attempt, job.task, self._cores, __version__, key=key, **where)] = job, worker

    def outcomes(self) -> Iterator[tuple[Job, Outcome]]:
        polled = -_POLL_SECONDS
        while self._backlog or self._started:
            if self._client.status != "running":
                raise OSError("the connection to the scheduler was lost. Start again to continue")
            finished = [future for future in self._started if future.done()]
            for future in finished:
                yield self._started.pop(future)[0], _outcome(future)
                future.release()
            if finished or time.monotonic() - polled >= _POLL_SECONDS:
                for worker in self._idle_workers():
                    if self._backlog:
                        self._start(worker)
                polled = time.monotonic()
            time.sleep(0.05)

    def cancel(self) -> None:
        if self._started and self._client.status == "running":
            with suppress(OSError):
                self._client.cancel(list(self._started))
