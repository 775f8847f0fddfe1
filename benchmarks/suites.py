"""Accuracy, learning time, detection time and peak memory on the real suites, beside the peers.

    python benchmarks/suites.py DATA [SUITE...] [--no-negatives] [--no-peers] [--keep DIR]

`shelf` and `desk` are learned from recordings of the simulated rig. Each step is a process of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

SUITES = ("shelf", "desk", "coke", "lemming", "cars", "faces")
PEERS = ("linemod", "correlation", "dlib")
PEER_PACKAGES = ("opencv-contrib-python-headless", "dlib-bin", "pycocotools")
ONE_CORE = {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}


def run(*command: Any, environment: dict[str, str] | None = None) -> tuple[str, float, float]:
    """A command's output, seconds and peak megabytes."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        variables = os.environ | (environment or {})
        child = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, stderr=errors, text=True, env=variables
        )
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-3000:]}")
    return (
        output,
        time.perf_counter() - started,
        usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    )


def bananarig(*arguments: Any) -> tuple[str, float, float]:
    return run(sys.executable, "-m", "bananarig", *arguments)


def sources(data: Path, suite: str, work: Path) -> list[Path]:
    if (data / suite / "train.json").exists():
        return [data / suite / "train.json"]
    names = [
        category["name"] for category in json.loads((data / suite / "test.json").read_text())["categories"]
    ]
    for name in names:
        subject, mesh = data / "objects" / name, data / "objects" / f"{name}.ply"
        if not (work / name).exists():
            rig = [f"sim:{mesh}", "--tilts", "15,30,45,60,75"] if mesh.exists() else [f"sim:{subject}"]
            bananarig("capture", *rig, "--name", name, "--out", work / name)
            bananarig("label", work / name)
    return [work / name for name in names]


def measure_detection(model_path: Path, suite: Path) -> dict[str, Any]:
    """Runs in a process that is limited to one core."""
    from acquisition.formats import read_labels
    from bananarig import Model, load
    from bananarig.evaluation.scoring import mean_ap50, score_detections

    model, labels = load(model_path), read_labels(suite / "test.json")
    options = json.loads((suite / "options.json").read_text())
    search = options["min_size"], options["max_size"], 0
    model.detect(labels.images[0].read(), *search)
    found, seconds = [], []
    for entry in labels.images:
        image = entry.read()
        started = time.perf_counter()
        found.append(model.detect(image, *search))
        seconds.append(time.perf_counter() - started)
    scores = score_detections(labels, found)
    plain = Model(replace(detector, graph_weight=0) for detector in model.detectors.values())
    return {
        "ap50": mean_ap50(scores),
        "each": [round(score.ap50, 2) for score in scores],
        "without_graph": mean_ap50(
            score_detections(labels, [plain.detect(e.read(), *search) for e in labels.images])
        ),
        "precision": sum(score.precision for score in scores) / len(scores),
        "recall": sum(score.recall for score in scores) / len(scores),
        "seconds": median(seconds),
    }


def peer_python(work: Path) -> Path:
    """The peers need another OpenCV build, and so an environment of their own."""
    python = work / "peers" / "bin" / "python"
    if not python.exists():
        venv.create(work / "peers", with_pip=True)
        run(python, "-m", "pip", "install", *PEER_PACKAGES)
    return python


def measure_peer(python: Path, script: Path, data: Path, peer: str, suite: str) -> tuple[float, float]:
    """AP50, and seconds an image."""
    code = (
        "import pathlib, runpy, sys\n"
        "print(*runpy.run_path(sys.argv[1])['run'](pathlib.Path(sys.argv[2]), *sys.argv[3:]))"
    )
    ap50, seconds = run(python, "-c", code, script, data, peer, suite, environment=ONE_CORE)[0].split()[-2:]
    return float(ap50), float(seconds)


def report(arguments: argparse.Namespace, suite: str, work: Path) -> None:
    data, model = arguments.data, work / f"{suite}.model"
    options = json.loads((data / suite / "options.json").read_text())
    switches = [
        "--roll",
        options["roll"],
        "--seed",
        arguments.seed,
        *(["--mirror"] if options["mirror"] else []),
    ]
    switches += [] if arguments.no_negatives else ["--negatives", data / "backgrounds"]
    _, learning_s, learning_mb = bananarig(
        "learn", *sources(data, suite, work), "--out", model, "--force", *switches
    )
    output, _, detection_mb = run(
        sys.executable, __file__, data, suite, "--measure", model, environment=ONE_CORE
    )
    ours = json.loads(output)
    objects = len(ours["each"])
    print(
        f"{suite}: AP50 {ours['ap50']:.3f} {ours['each']}, without the graph {ours['without_graph']:.3f}; "
        f"precision {ours['precision']:.2f}, recall {ours['recall']:.2f}\n"
        f"  learn {learning_s / objects:.1f} s an object, {learning_mb:.0f} MB; "
        f"model {model.stat().st_size / objects / 1000:.0f} kB an object; "
        f"detect {ours['seconds'] * 1000:.1f} ms an image, {detection_mb:.0f} MB",
        flush=True,
    )
    for peer in () if arguments.no_peers else arguments.peer or PEERS:
        script = arguments.peer_script or data.resolve().parent / "tools" / "peers.py"
        ap50, seconds = measure_peer(peer_python(work), script, data, peer, suite)
        print(
            f"  {peer}: AP50 {ap50:.3f}, {seconds * 1000:.1f} ms, {seconds / ours['seconds']:.1f} × our time",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("suites", nargs="*", default=SUITES)
    parser.add_argument("--no-negatives", action="store_true", help="learn without the background photos")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--peer", action="append", choices=PEERS, help="run only this peer; may be repeated")
    parser.add_argument(
        "--peer-script", type=Path, help="the peers' script, by default tools/peers.py beside DATA"
    )
    parser.add_argument("--keep", type=Path, help="keep recordings, models and the peers' environment here")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure_detection(arguments.measure, arguments.data / arguments.suites[0])))
        return
    with tempfile.TemporaryDirectory() as scratch:
        work = arguments.keep or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        for suite in arguments.suites:
            report(arguments, suite, work)


if __name__ == "__main__":
    main()
