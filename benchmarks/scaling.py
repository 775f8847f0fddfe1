"""How detection scales with cores, objects and pixels; its start-up; and false matches on photos.

    python benchmarks/scaling.py DATA WORK [--quick]

WORK is the folder that `suites.py DATA shelf desk coke lemming --keep WORK` filled.
--quick leaves out the false matches.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from suites import ONE_CORE, bananarig, run, sources

SEARCH = (75, 180)


def seconds_per_image(data: Path, work: Path, objects: int, width: int) -> float:
    """Runs in a process of its own. Large images are mosaics of the shelf scenes, to keep the clutter."""
    import numpy as np

    from bananarig import Model, load, read_image

    detectors = [
        one
        for suite in ("shelf", "desk", "coke", "lemming")
        for one in load(work / f"{suite}.model").detectors.values()
    ]
    model, scenes = (
        Model(detectors[:objects]),
        [read_image(path) for path in sorted((data / "shelf" / "test").iterdir())[:49]],
    )
    across, seconds = -(-width // 640), []
    for first in range(1 + max(3, 60 // across**2)):
        rows = [
            np.hstack([scenes[(first + y * across + x) % 49] for x in range(across)]) for y in range(across)
        ]
        image = np.vstack(rows)[: width * 3 // 4, :width].copy()
        started = time.perf_counter()
        model.detect(image, *SEARCH)
        seconds.append(time.perf_counter() - started)
    return median(seconds[1:])


def measure(
    data: Path, work: Path, objects: int, width: int = 640, one_core: bool = True
) -> tuple[float, float]:
    """Milliseconds and peak megabytes."""
    output, _, megabytes = run(
        sys.executable, __file__, data, work, objects, width, environment=ONE_CORE if one_core else None
    )
    return 1000 * float(output), megabytes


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
    one, ten = measure(data, work, 1)[0], measure(data, work, 10)[0]
    print(f"One object {one:.1f} ms, ten {ten:.1f} ms: {ten / one:.1f} ×")
    for objects, width in ((1, 640), (4, 640), (4, 1920)):
        single, double = (measure(data, work, objects, width, one_core)[0] for one_core in (True, False))
        print(
            f"{objects} objects, {width} px: {single:.1f} ms, all cores {double:.1f}: {single / double:.2f} ×"
        )
    for width in (320, 640, 1920, 4000):
        milliseconds, megabytes = measure(data, work, 1, width)
        rate = milliseconds / (0.75e-6 * width**2)
        print(f"{width} px wide: {milliseconds:.1f} ms, {rate:.1f} a megapixel, {megabytes:.0f} MB")
    image = min((data / "coke" / "test").iterdir())
    for arguments in (["--help"], ["detect", work / "coke.model", image]):
        print(
            f"bananarig {arguments[0]}: {median(bananarig(*arguments)[1] for _ in range(5)):.2f} s",
            flush=True,
        )
    if "--quick" not in sys.argv:
        false_matches(data, work)


if __name__ == "__main__":
    if len(sys.argv) == 5:
        print(seconds_per_image(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])))
    else:
        main(Path(sys.argv[1]), Path(sys.argv[2]))
