"""The record that lets a killed run continue to the same samples, without storing any sampler object."""

import time
from collections.abc import Callable, Iterable

import numpy as np


class Journal:
    """The results of a seeded computation's expensive steps, in order.

    A computation that starts again with the `entries` of an earlier one gets them back in place of computing them, so
    it soon stands exactly where that one stood. `store` is called with all entries every `interval` seconds.
    """

    def __init__(
        self,
        entries: Iterable[np.ndarray] = (),
        store: Callable[[list[np.ndarray]], None] | None = None,
        interval: float = 0.0,
    ) -> None:
        self._entries, self._store, self._interval = list(entries), store, interval
        self._position, self._stored_at = 0, time.monotonic()

    def step(self, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """The next entry, from the record or else from `compute`."""
        if self._store is None and self._position >= len(self._entries):
            return compute()
        if self._position == len(self._entries):
            self._entries.append(compute())
            if time.monotonic() - self._stored_at >= self._interval:
                self.save()
        self._position += 1
        return self._entries[self._position - 1]

    def save(self) -> None:
        """Store the entries now."""
        if self._store is not None and self._entries:
            self._store(self._entries)
        self._stored_at = time.monotonic()
