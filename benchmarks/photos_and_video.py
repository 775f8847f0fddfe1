"""How well `label PHOTOS` and `label VIDEO` agree with published labels, and how long they take.

python benchmarks/photos_and_video.py DATA
"""

import tempfile
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import click
import cv2
import numpy as np

from acquisition.formats import read_labels
from acquisition.labelling.photos import label_photos
from acquisition.labelling.recordings import label_recording
from acquisition.labelling.video import label_video
from engine.boxes import overlap
from firmware_sim.scene import load_subject
from firmware_sim.scene.wandering import wandering_frames


def mask_iou(ours: np.ndarray, true: np.ndarray) -> float:
    return float((ours & true).sum() / (ours | true).sum())


def grabcut(photo: np.ndarray) -> np.ndarray:
    """OpenCV's GrabCut, told what we assume too: that the photo's border is cloth."""
    height, width = photo.shape[:2]
    margin, states = min(width, height) // 20, np.zeros((height, width), np.uint8)
    cv2.setRNGSeed(0)
    inside = margin, margin, width - 2 * margin, height - 2 * margin
    cv2.grabCut(photo, states, inside, np.zeros((1, 65)), np.zeros((1, 65)), 5, cv2.GC_INIT_WITH_RECT)
    return np.isin(states, (cv2.GC_FGD, cv2.GC_PR_FGD))


def measure_photos(data: Path, scratch: Path) -> None:
    print(f"{'cloth':8}{'IoU':>8}{'GrabCut':>9}{'kept':>6}{'CPU s/photo':>13}{'GrabCut':>9}")
    means = []
    for truth in sorted((data / "cloth").glob("*.json")):
        images = read_labels(truth).images
        true_masks = [image.labels[0].mask.draw(image.size) > 0 for image in images]
        started = time.process_time()
        labelled = label_recording(label_photos(truth.with_suffix(""), truth.stem, scratch / truth.stem))
        between = time.process_time()
        theirs = [grabcut(image.read()) for image in images]
        seconds = np.diff([started, between, time.process_time()]) / len(images)
        ours = [label.found and label.mask.draw(label.size) >= 128 for label in labelled.labels]
        means.append([np.mean(list(map(mask_iou, masks, true_masks))) for masks in (ours, theirs)])
        figures = (
            f"{means[-1][0]:8.3f}{means[-1][1]:9.3f}{len(labelled.kept):6}{seconds[0]:13.2f}{seconds[1]:9.2f}"
        )
        print(f"{truth.stem:8}{figures}")
    for title, (ours_iou, their_iou) in {
        "mean": np.mean(means, axis=0),
        "worst": np.min(means, axis=0),
    }.items():
        print(f"{title:8}{ours_iou:8.3f}{their_iou:9.3f}")


def measure_video(title: str, video: Path, boxes: Sequence[np.ndarray], scratch: Path) -> None:
    started = time.perf_counter()
    kept = label_recording(label_video(video, title, tuple(map(float, boxes[0])), scratch / title)).kept
    ious = np.array([overlap(np.array(label.box), boxes[label.pose]) for label in kept])
    print(
        f"{title}: {len(kept)} of {len(boxes)} frames kept ({len(kept) / len(boxes):.0%}), "
        f"{(ious >= 0.5).mean():.1%} of them with IoU 0.5 or more, mean IoU {ious.mean():.2f}, "
        f"{time.perf_counter() - started:.0f} s"
    )


def write_clip(path: Path, frames: Sequence[np.ndarray]) -> None:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()


def lemming_clip(data: Path, path: Path) -> list[np.ndarray]:
    """The suite's frames, about every tenth of their video, as one jerky clip. Returns its boxes."""
    images = [
        image for part in ("train", "test") for image in read_labels(data / f"lemming/{part}.json").images
    ]
    write_clip(path, [image.read() for image in images])
    return [np.array(image.labels[0].box) for image in images]


def drill_clip(data: Path, path: Path) -> list[np.ndarray]:
    """A simulated drill, whose box is mostly background, turns before changing shelves. Returns its boxes."""
    sightings = list(islice(wandering_frames(load_subject(data / "objects/drill.ply"), seed=1), 150))
    write_clip(path, [each.image for each in sightings])
    return [np.array(each.box, float) for each in sightings]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", type=click.Choice(["photos", "video"]))
def main(data: Path, only: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if only != "video":
            measure_photos(data, scratch)
        if only != "photos":
            boxes = np.loadtxt(data / "coke/clip-boxes.csv", delimiter=",", skiprows=1)[:, 1:]
            measure_video("coke", data / "coke/clip.mp4", list(boxes), scratch)
            for title, make_clip in {"drill": drill_clip, "lemming": lemming_clip}.items():
                clip = scratch / f"{title}.avi"
                measure_video(title, clip, make_clip(data, clip), scratch)


if __name__ == "__main__":
    main()
