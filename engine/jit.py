"""How inner loops are compiled."""

import inspect
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event
from tqdm import tqdm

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


def kernel(function: Function, inline: str = "never") -> Function:
    """Compile a function: cached on disk, and free of the interpreter lock so that threads can share work."""
    # numba would miss a change to a callee in another file, but it names its cache files after the function.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    compiled = numba.njit(function, inline=inline, **_OPTIONS)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        compiled.enable_caching()
    return compiled


def chained(function: Function) -> Function:
    """A kernel that mostly calls others. It merges with its callers: each level compiles all below anew."""
    return kernel(function, "always")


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
