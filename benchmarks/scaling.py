"""How detection scales with cores, objects and pixels; its start-up; and false matches on photos.

    python benchmarks/scaling.py DATA WORK [--quick]

WORK is the folder that `suites.py DATA --keep WORK` filled.
--quick leaves out the false matches.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import cv2
import numba
import numpy as np
from suites import ONE_CORE, bananarig, run, sources

from bananarig import Model, load, read_image
from engine.cores import parallel_map

SEARCH = (75, 180)


def model_of(work: Path, objects: int) -> Model:
    suites = "shelf", "desk", "coke", "lemming"
    return Model(
        [one for suite in suites for one in load(work / f"{suite}.model").detectors.values()][:objects]
    )


def scenes(data: Path, width: int) -> Iterator[np.ndarray]:
    """Large ones are mosaics of the shelf scenes, to keep the clutter."""
    tiles, across = list(map(read_image, sorted((data / "shelf" / "test").iterdir())[:49])), -(-width // 640)
    for first in range(1 + max(3, 98 // across**2)):
        rows = [
            np.hstack([tiles[(first + y * across + x) % 49] for x in range(across)]) for y in range(across)
        ]
        yield np.vstack(rows)[: width * 3 // 4, :width].copy()


def milliseconds(
    model: Model, images: Iterable[np.ndarray], cores: int, search: tuple = SEARCH, pause_s: float = 0
) -> float:
    numba.config.NUMBA_NUM_THREADS, seconds = cores, []
    cv2.setNumThreads(cores)
    for image in images:
        if pause_s:
            time.sleep(pause_s)
        started = time.perf_counter()
        model.detect(image, *search)
        seconds.append(time.perf_counter() - started)
    return 1000 * median(seconds[1:])


def milliseconds_in_bulk(model: Model, images: list[np.ndarray], cores: int) -> float:
    """An image to a core, as `detect` does with a folder or a video."""
    numba.config.NUMBA_NUM_THREADS, started = cores, time.perf_counter()
    cv2.setNumThreads(cores)
    parallel_map(lambda image: model.detect(image, *SEARCH), images)
    return 1000 * (time.perf_counter() - started) / len(images)


def compare(title: str, first: Callable[[], float], second: Callable[[], float], rounds: int = 9) -> None:
    """In turns, so that a busy spell of the machine slows both."""
    pairs = np.array([(first(), second()) for _ in range(rounds)])
    slow, fast = np.median(pairs, axis=0)
    low, ratio, high = np.percentile(pairs[:, 0] / pairs[:, 1], [10, 50, 90])
    print(f"{title}: {slow:.1f} against {fast:.1f} ms, {ratio:.2f} × ({low:.2f} to {high:.2f})", flush=True)


def false_matches(data: Path, work: Path) -> None:
    """Learn with every second background photo, and search the others at the default sizes and threshold."""
    photos = sorted((data / "backgrounds").iterdir())
    with tempfile.TemporaryDirectory() as folder:
        negatives, model, results = (
            Path(folder) / name for name in ("negatives", "shelf.model", "results.json")
        )
        negatives.mkdir()
        for photo in photos[::2]:
            (negatives / photo.name).write_bytes(photo.read_bytes())
        bananarig("learn", *sources(data, "shelf", work), "--negatives", negatives, "--out", model)
        bananarig("detect", model, *photos[1::2], "--results", results)
        count = sum(len(entry["detections"]) for entry in json.loads(results.read_text()))
    print(
        f"False matches of the four shelf objects in {len(photos) // 2} photos kept out of learning: {count}"
    )


def main(data: Path, work: Path) -> None:
    for width in (320, 640, 1920, 4000):  # first, since a child starts from its parent's peak memory
        output, _, megabytes = run(sys.executable, __file__, data, work, width, environment=ONE_CORE)
        rate = float(output) / (0.75e-6 * width**2)
        print(f"{width} px wide: {float(output):.1f} ms, {rate:.1f} a megapixel, {megabytes:.0f} MB")
    images = list(scenes(data, 640))
    ten, one = (partial(milliseconds, model_of(work, objects), images, 1) for objects in (10, 1))
    compare("Ten objects and one", ten, one)
    for timer, width, objects in product((milliseconds, milliseconds_in_bulk), (640, 1920), (1, 4, 10)):
        timed = partial(timer, model_of(work, objects), list(scenes(data, width)))
        title = f"One core and two, {timer.__name__}, {objects} objects, {width} px"
        compare(title, partial(timed, 1), partial(timed, 2))
    for suite in "shelf", "desk", "coke", "lemming", "faces":
        options, paths = (
            json.loads((data / suite / "options.json").read_text()),
            (data / suite / "test").iterdir(),
        )
        model, images = load(work / f"{suite}.model"), list(map(read_image, sorted(paths)))
        search = options["min_size"], options["max_size"], 0
        timed = partial(milliseconds, model, images, search=search)
        compare(f"One core and two, {suite}", partial(timed, 1), partial(timed, 2), rounds=31)
        paced = partial(milliseconds, model, images[:20], search=search, pause_s=0.015)
        compare(f"One core and two, {suite} with pauses", partial(paced, 1), partial(paced, 2))
    image = min((data / "coke" / "test").iterdir())
    for arguments in (["--help"], ["detect", work / "coke.model", image]):
        print(
            f"bananarig {arguments[0]}: {median(bananarig(*arguments)[1] for _ in range(5)):.2f} s",
            flush=True,
        )
    if "--quick" not in sys.argv:
        false_matches(data, work)


if __name__ == "__main__":
    folders = Path(sys.argv[1]), Path(sys.argv[2])
    if sys.argv[-1].isdigit():  # one width, in a process of its own for its peak memory
        print(milliseconds(model_of(folders[1], 1), scenes(folders[0], int(sys.argv[-1])), 1))
    else:
        main(*folders)
