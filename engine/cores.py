"""Spreading work over the cores.

Waking a sleeping thread takes as long as a small stage of a search. So a helper stays awake for a moment
after its work, watching a flag without the interpreter lock, and the caller waits for it in the same way.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np

from engine.jit import kernel
from engine.vectors import current

Item = TypeVar("Item")
Result = TypeVar("Result")

_WATCHES = 600_000
"""How often a flag is read before a thread sleeps: about 0.15 ms. Longer would hold up a crowded computer."""
_HEAD_START = 45_000
"""Further reads, for the few microseconds in which the caller enters its own kernel and frees the lock."""

_all_busy = ContextVar("all_busy", default=False)


def usable_cores() -> int:
    """The cores that this process may use, at most NUMBA_NUM_THREADS; one where the others are busy."""
    if _all_busy.get():
        return 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, numba.config.NUMBA_NUM_THREADS)


def _flag() -> np.ndarray:
    return np.zeros(1, np.uint8)


@kernel
def _raise_and_watch(raised: np.ndarray, watched: np.ndarray, further: int) -> None:
    """A flag raised in here finds the interpreter lock free. Flags only save time; none is relied on."""
    raised[0] = 1
    for _ in range(_WATCHES):
        if current(watched, 0):
            break
    for _ in range(further):
        current(watched, 0)


class _Offer:
    """Work for one helper, which the caller withdraws if it has done all by then."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work, self._taken, self.served = work, threading.Lock(), _flag()
        self._error: BaseException | None = None

    def serve(self) -> None:
        if self._taken.acquire(blocking=False):
            try:
                self._work()
            except BaseException as error:
                self._error = error
            self._taken.release()

    def settle(self) -> None:
        if not self._taken.acquire(blocking=False):
            _raise_and_watch(_flag(), self.served, 0)
            self._taken.acquire()
        if self._error:
            raise self._error


class _Team:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="bananarig")
        self._offers: list[_Offer] = []
        self._awake: dict[int, np.ndarray] = {}
        """The flags of helpers without work. Whoever takes one out has that helper's next turn."""

    def offer(self, work: Callable[[], None]) -> _Offer:
        self._offers.append(offer := _Offer(work))
        try:
            self._awake.popitem()[1][0] = 1
        except KeyError:
            self._threads.submit(self._help)
        return offer

    def _help(self) -> None:
        me, called = threading.get_ident(), True
        while called:
            offer = self._offers.pop()
            offer.serve()
            self._awake[me] = call = _flag()
            _raise_and_watch(offer.served, call, _HEAD_START)
            called = self._awake.pop(me, None) is None


@cache
def _team(process_id: int) -> _Team:  # threads do not survive a fork
    return _Team()


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> list[Result]:
    """`map` over several threads. The caller works too, so nested calls cannot deadlock."""
    jobs = list(enumerate(items))[::-1]
    results: list[Any] = [None] * len(jobs)
    cores = usable_cores()
    # With jobs enough for every core, splitting each one further would only make threads wait for each other.
    crowded = _all_busy.get() or len(jobs) >= 2 * cores

    def work() -> None:
        _all_busy.set(crowded)
        while True:
            try:
                index, item = jobs.pop()
            except IndexError:
                return
            results[index] = function(item)

    offers = [_team(os.getpid()).offer(work) for _ in range(min(threads or cores, len(jobs)) - 1)]
    try:
        copy_context().run(work)
    finally:
        jobs.clear()
        for offer in offers:
            offer.settle()
    return results
