"""How inner loops are compiled, and how they are spread over cores."""

import inspect
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event
from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

_OUR_PACKAGES = ("engine.", "firmware_sim.")
# Fast maths without its promise that no value is NaN or infinite.
_RELAXED = {"nsz", "arcp", "contract", "afn", "reassoc"}

# glibc returns freed memory to the system beyond twice the largest block freed so far, and every frame would
# fault its buffers in anew: a third of a search's time. Freeing one large block, never touched, ends that.
np.empty(30_000_000, np.uint8)


_OPTIONS = {"nogil": True, "fastmath": _RELAXED, "error_model": "numpy"}


def inlined(function: Function) -> Function:
    """A step of an inner loop, which becomes part of the kernels that call it. It cannot make arrays."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)


@cache
def _fingerprint(module: str) -> int:
    """A checksum of a module's source, and of all that it imports from the engine."""
    source = Path(inspect.getfile(sys.modules[module])).read_text("utf-8")
    imported = [
        _fingerprint(f"{parent}.{name}" if f"{parent}.{name}" in sys.modules else parent)
        for parent, name in re.findall(r"^from (engine\S*) import (\S+)", source, re.MULTILINE)
    ]
    return zlib.crc32(f"{source}{imported}".encode())


def kernel(function: Function) -> Function:
    """Compile a function: cached on disk, and free of the interpreter lock so that threads can share work."""
    # numba would miss a change to a callee in another file, but it names its cache files after the function.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    compiled = numba.njit(function, **_OPTIONS)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        compiled.enable_caching()
    return compiled


class _FirstRunNotice(event.Listener):
    """Explains the wait, once, when one of our kernels is not in the cache."""

    told = False

    def on_start(self, started: event.Event) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith(_OUR_PACKAGES):
            self.told = True
            tqdm.write("Compiling for this computer. Only the first run waits for that.", sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _FirstRunNotice())


_all_busy = ContextVar("all_busy", default=False)


def usable_cores() -> int:
    """The cores that this process may use, at most NUMBA_NUM_THREADS; one where the others are busy."""
    if _all_busy.get():
        return 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, numba.config.NUMBA_NUM_THREADS)


@cache
def _helpers(process_id: int) -> ThreadPoolExecutor:  # threads do not survive a fork
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="bananarig")


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> list[Result]:
    """`map` over several threads. The caller works too, so nested calls cannot deadlock."""
    jobs = list(enumerate(items))[::-1]
    results: list[Any] = [None] * len(jobs)
    cores = usable_cores()
    extra = min(threads or cores, len(jobs)) - 1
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

    started = [_helpers(os.getpid()).submit(work) for _ in range(extra)]
    try:
        copy_context().run(work)
    finally:
        jobs.clear()
        for helper in started:
            if not helper.cancel():
                helper.result()
    return results
