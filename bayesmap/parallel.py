"""Independent pieces of NumPy work on several cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_THREADS = 8  # each holds a piece in memory

_libraries = cache(ThreadpoolController)


def slices(size: int, step: int) -> list[slice]:
    """Consecutive pieces of `step` items, of which the last ends at `size`."""
    return [slice(at, min(at + step, size)) for at in range(0, size, step)]


def in_parallel(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """`function` of each of the `items`, in their order. Only a few results wait in memory."""
    threads, pending = min(_MOST_THREADS, os.cpu_count() or 1), deque[Future[_Result]]()
    with ThreadPoolExecutor(threads) as pool, _libraries().limit(limits=1):
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
