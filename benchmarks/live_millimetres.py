"""How exactly `bananarig live` places parts, in the simulator, through a distorting lens.

    python benchmarks/live_millimetres.py [--scenes 30] [--keep DIR]

Three parts are recorded top-down on the simulated screen, labelled and learned. The camera over the 300 mm
table is calibrated from pictures of the printed board. Then the parts are scattered at random.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from live_process import live_process

from acquisition.conditions import backdrop_picture, default_conditions
from acquisition.plan import Plan, Pose
from acquisition.recording import Recording
from bananarig.calibration.board import COLUMNS, ROWS, SHEET_MM, SQUARE_MM
from bananarig.live.client import Subscriber
from firmware_sim.scene import RigState, Scene, SceneSettings
from firmware_sim.scene.table import Part, Sheet, TableScene, flat_part
from rigs.zeromq.sender import FrameSender

TABLE_MM, CAMERA_MM = 300, 600
HEIGHTS_MM = {"bracket": 3, "wedge": 8, "cam": 15}
OUTLINES_MM = {
    "bracket": [(0, 0), (60, 0), (60, 18), (20, 18), (20, 45), (0, 45)],
    "wedge": [(0, 0), (64, 0), (64, 10), (26, 34), (0, 34)],
    "cam": [(0, 14), (16, 0), (40, 0), (56, 22), (34, 28), (30, 46), (8, 40)],
}
COLOURS = {"bracket": (200, 200, 205), "wedge": (60, 150, 210), "cam": (150, 70, 40)}
PARTS = {name: flat_part(OUTLINES_MM[name], HEIGHTS_MM[name], COLOURS[name]) for name in OUTLINES_MM}


def bananarig(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "bananarig", *map(str, arguments)], check=True)


def record(name: str, path: Path) -> None:
    scene = Scene(PARTS[name], SceneSettings(top_down=True, distance_radii=CAMERA_MM / PARTS[name].radius_mm))
    plan = Plan(poses=(Pose(angle_deg=0, tilt_deg=90),), conditions=default_conditions(2))
    recording = Recording.create(path, name, plan, setup="top-down", source="rig")
    for shot in plan.shots():
        condition = plan.conditions[shot.condition]
        screen = backdrop_picture(condition.backdrop)
        state = RigState(lamps=condition.lamps, screen=screen, object_present=shot.pose is not None)
        recording.add(shot, scene.render(state))


def photograph_board(table: TableScene, folder: Path, rng: np.random.Generator) -> None:
    bananarig("calibrate", "--board", folder / "board.png")
    board = cv2.imread(folder / "board.png")
    places = itertools.product((-110, -40, 40, 110), (-70, 0, 70))
    poses = [((x, y, rng.uniform(75, 110)), rng.uniform(-25, 25, 3)) for x, y in places]
    (folder / "views").mkdir()
    for index, pose in enumerate([*poses, ()]):
        cv2.imwrite(folder / "views" / f"{index}.png", table.render(sheet=Sheet(board, SHEET_MM, *pose)))


def scatter(rng: np.random.Generator) -> dict[str, Part]:
    """Anywhere wholly on the table, at any angle, without touching."""
    radius_mm = max(part.radius_mm for part in PARTS.values())
    while True:
        places = rng.uniform(-1, 1, (len(PARTS), 2)) * (TABLE_MM / 2 - radius_mm)
        if all(np.linalg.norm(a - b) > 2 * radius_mm for a, b in itertools.combinations(places, 2)):
            return {
                name: Part(PARTS[name], *place, rng.uniform(-180, 180))
                for name, place in zip(PARTS, places, strict=True)
            }


def measure(folder: Path, scene_count: int) -> None:
    table, model = TableScene(table_mm=TABLE_MM, height_mm=CAMERA_MM), folder / "parts.model"
    if not (folder / "table.json").exists():
        photograph_board(table, folder, np.random.default_rng(0))
        bananarig("calibrate", folder / "views", "--out", folder / "table.json")
    if not model.exists():
        for name in PARTS.keys() - {path.name for path in folder.iterdir()}:
            record(name, folder / name)
        bananarig("learn", *(folder / name for name in PARTS), "--out", model)
    heights = [f"--height={name}={height_mm}" for name, height_mm in HEIGHTS_MM.items()]
    origin_mm = -SQUARE_MM / 2 * np.array([COLUMNS, ROWS])  # the board lay in the table's middle
    errors, extra, rng = {name: [] for name in PARTS}, 0, np.random.default_rng(1)
    with (
        live_process(model, "--source", "hub:0", "--calibration", folder / "table.json", *heights) as live,
        Subscriber(live.publish) as subscriber,
        FrameSender(live.sources[0], "table") as sender,
    ):
        time.sleep(1)
        for _ in range(scene_count):
            parts = scatter(rng)
            sender.send(table.render(list(parts.values())), timeout_s=60)
            for found in subscriber.receive(60)["detections"]:
                if (part := parts.pop(found["name"], None)) is None:
                    extra += 1
                    continue
                miss_mm = origin_mm + np.array([found["x_mm"] - part.x_mm, found["y_mm"] - part.y_mm])
                miss_deg = (found["angle_deg"] - part.angle_deg + 180) % 360 - 180
                errors[found["name"]].append((np.linalg.norm(miss_mm), abs(miss_deg)))
    print("| Part | Height mm | Found | Median mm | Worst mm | Median ° | Worst ° |\n" + "|---" * 7 + "|")
    for name, misses in errors.items():
        (median_mm, median_deg), (worst_mm, worst_deg) = np.percentile(misses or [[np.nan] * 2], [50, 100], 0)
        print(
            f"| {name} | {HEIGHTS_MM[name]} | {len(misses)} of {scene_count} | {median_mm:.2f} "
            f"| {worst_mm:.2f} | {median_deg:.2f} | {worst_deg:.2f} |"
        )
    print(f"Other detections: {extra}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=30)
    parser.add_argument(
        "--keep", type=Path, help="keep recordings, model and calibration here, and reuse them"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        measure(folder, arguments.scenes)


if __name__ == "__main__":
    main()
