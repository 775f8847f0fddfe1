"""`bananarig live` as its own process, for the live benchmarks."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil


@dataclass
class Live:
    process: psutil.Process
    sources: list[str]
    publish: str


@contextmanager
def live_process(*arguments: object, one_core: bool = False) -> Iterator[Live]:
    """Yields once it runs. With `one_core`, all its threads share the first core, and we keep off it."""
    command = [sys.executable, "-m", "bananarig", "live", *map(str, arguments), "--publish", "0"]
    ourselves = psutil.Process()
    cores = ourselves.cpu_affinity() if one_core else []
    if one_core:
        ourselves.cpu_affinity(cores[:1])  # the child inherits it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        try:
            if one_core:
                ourselves.cpu_affinity(cores[1:] or cores)
            lines = []
            while not (line := child.stderr.readline()).startswith("Running"):
                if not line:
                    raise SystemExit(f"live did not start: {''.join(lines)}")
                lines.append(line)
            threading.Thread(target=sys.stderr.writelines, args=[child.stderr], daemon=True).start()
            sources = [line.split()[-1] for line in lines if line.startswith("Source")]
            publish = next(line.split()[-1] for line in lines if line.startswith("Publishing"))
            yield Live(psutil.Process(child.pid), sources, publish)
        finally:
            child.terminate()
            child.wait(30)
            if one_core:
                ourselves.cpu_affinity(cores)
