"""Ctrl-C and SIGTERM, which end a command within moments, whatever its threads are doing."""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

INTERRUPTED = 130
_THREADS = "bayesmap-pool"
_GRACE = 2.0  # [s] in which another signal does not interrupt the saving of the checkpoint


@contextmanager
def thread_pool(threads: int | None) -> Iterator[ThreadPoolExecutor]:
    """A pool that an interruption leaves at once. Its running jobs are abandoned, so they must write no files."""
    pool, wait = ThreadPoolExecutor(threads, _THREADS), True
    try:
        yield pool
    except KeyboardInterrupt:
        wait = False
        raise
    finally:
        pool.shutdown(wait, cancel_futures=True)


def stoppable(command: Callable[[], int]) -> int:
    """The exit status of a process's `command`. SIGTERM, a batch system's time limit, acts on it as Ctrl-C does."""
    report, received = sys.unraisablehook, list[float]()

    def interrupt(number: int, frame: Any) -> None:
        if not received or time.monotonic() > received[-1] + _GRACE:
            received.append(time.monotonic())
            raise KeyboardInterrupt

    def repeat(lost: Any) -> None:  # Python ignores what is raised in a callback of its collector, and JAX has one
        if issubclass(lost.exc_type, KeyboardInterrupt):
            received.append(-math.inf)
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGTERM]).start()
        else:
            report(lost)

    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as it is for a script's job in the background
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = repeat
    try:
        status = command()
    except BaseException:
        if not received:  # an import that is interrupted may fail with any error
            raise
        status = INTERRUPTED
    if status != INTERRUPTED:
        return status
    print("bayesmap: interrupted", file=sys.stderr, flush=True)
    if any(thread.name.startswith(_THREADS) for thread in threading.enumerate()):
        os._exit(status)  # Python would wait for them
    return status
