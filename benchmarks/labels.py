"""Labels of simulated recordings against the simulator's truth, and what labelling costs.

python -m benchmarks.labels DATA [accuracy] [rigs] [cost]
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import psutil

from acquisition.labelling.recordings import label_recording
from acquisition.plan import Pose, full_turn
from acquisition.recording import Recording
from firmware_sim.scene import Scene, SceneSettings, Subject, load_subject
from tests.acquisition.labelling.staging import box_error_px, cheap_webcam, mask_iou, record

_OTHER_RIGS: dict[str, dict[str, Any]] = {
    "off centre, camera drifts 3 px": {"off_center_mm": (20, 10), "drift_px": 3},
    "cheap webcam": {"webcam": True, "drift_px": 1.5},
    "soft boxes": {"lamp_softness": 0.2},
    "black plate": {"plate_shade": 0.2},
    "white plate, dim room, double noise": {"plate_shade": 0.85, "room_light": 0.15, "noise": 2},
    "one lamp": {"lamp_count": 1},
    "no lamps": {"lamp_count": 0},
    "cards and lamps by hand": {"screen_glows": False, "dimmable": False},
    "no screen": {"has_screen": False},
    "no screen, no lamps": {"has_screen": False, "lamp_count": 0},
}


def _score(
    title: str,
    subjects: Sequence[Subject],
    poses: Sequence[Pose],
    webcam: bool = False,
    dimmable: bool = True,
    **settings: Any,
) -> None:
    """Doubtful poses count in every figure but the last."""
    rows = []
    for subject in subjects:
        with tempfile.TemporaryDirectory() as folder:
            scene, camera = Scene(subject, SceneSettings(**settings)), cheap_webcam() if webcam else None
            recording, truth = record(Path(folder, "thing"), scene, poses, dimmable=dimmable, camera=camera)
            for label in label_recording(recording).labels:
                true = truth[label.pose]
                rows.append((mask_iou(label, true), box_error_px(label, true), bool(label.doubt)))
    iou, error_px, doubted = np.array(rows).T
    print(
        f"| {title} | {len(iou)} | {iou.mean():.3f} | {iou.min():.3f} | {(error_px <= 2).mean():.1%} "
        f"| {error_px.max():.0f} | {doubted.sum():.0f} | {iou[doubted == 0].min(initial=1):.3f} |",
        flush=True,
    )


def _cost(title: str, size: tuple[int, int], step_deg: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "can")
        _, truth = record(path, Scene(load_subject(), SceneSettings(size=size)), full_turn(step_deg))
        start_s, peak_bytes, cpu_s = time.perf_counter(), 0, 0.0
        process = psutil.Popen([sys.executable, "-m", "bananarig", "label", path], stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak_bytes, cpu_s = max(peak_bytes, process.memory_info().rss), sum(process.cpu_times()[:2])
            time.sleep(0.01)
        if process.returncode:
            raise click.ClickException(f"labelling failed: {title}")
        seconds = time.perf_counter() - start_s
        labels = label_recording(Recording(path)).labels
        iou = np.mean([mask_iou(label, truth[label.pose]) for label in labels])
    print(f"| {title} | {seconds:.1f} | {cpu_s:.1f} | {peak_bytes / 1e6:.0f} | {iou:.3f} |", flush=True)


def _poses(step_deg: float, tilts_deg: Sequence[float], first_deg: float = 0) -> list[Pose]:
    return [
        Pose(angle_deg=first_deg + angle, tilt_deg=tilt)
        for tilt in tilts_deg
        for angle in full_turn(step_deg)
    ]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(["accuracy", "rigs", "cost"]))
def main(data: Path, parts: tuple[str, ...]) -> None:
    parts = parts or ("accuracy", "rigs", "cost")
    paths = sorted((data / "objects").iterdir())
    solids = [load_subject(), *(load_subject(path) for path in paths if path.is_file())]
    subjects = solids + [load_subject(path) for path in paths if path.is_dir()]
    if {"accuracy", "rigs"} & set(parts):
        print("| Rig | Poses | Mean IoU | Worst | Boxes within 2 px | Worst, px | Doubted | Worst IoU kept |")
        print("|---" * 8 + "|")
    if "accuracy" in parts:
        _score("side-on", subjects, _poses(15, [0]))
        _score("top-down", subjects, _poses(45, [90], 10), top_down=True)
        _score("meshes and can, tilts 15° to 75°", solids, _poses(90, [15, 30, 45, 60, 75], 25))
    if "rigs" in parts:
        for title, settings in _OTHER_RIGS.items():
            _score(title, subjects, _poses(180, [10], 40) + _poses(360, [40], 100), **settings)
    if "cost" in parts:
        print("\n| Recording | Seconds | CPU seconds | Peak MB | Mean IoU |\n" + "|---" * 5 + "|")
        _cost("640 × 480, 24 poses", (640, 480), 15)
        _cost("640 × 480, 240 poses", (640, 480), 1.5)
        _cost("4000 × 3000, 4 poses", (4000, 3000), 90)


if __name__ == "__main__":
    main()
