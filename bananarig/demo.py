"""The whole main job on the simulator, measured and drawn."""

import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from acquisition.dataset import Dataset, Label, LabelledImage
from acquisition.images import shrink, write_image
from acquisition.labelling.recordings import label_recording
from bananarig.capturing import capture
from bananarig.evaluation.scoring import Found, score_detections
from bananarig.learning import learn
from bananarig.live.client import Subscriber
from bananarig.live.loop import LiveLoop
from bananarig.live.messages import Json
from bananarig.model import Model
from bananarig.pictures.detections import draw_detections
from bananarig.pictures.graphs import match_picture, model_picture
from bananarig.pictures.labels import recording_sheet
from bananarig.pictures.sheets import sheet
from firmware_sim.scene import load_subject
from firmware_sim.scene.wandering import Sighting, wandering_frames
from rigs.errors import DeviceTimeout
from rigs.zeromq.sender import FrameSender

MODEL_FILE = "can.model"
SUMMARY_PICTURE = "3-detections.jpg"
_NAME = "can"
_LIVE_FRAMES = 240
_PATIENCE_S = 120


def _through_live_loop(model_path: Path, frames: list[Sighting]) -> tuple[list[Json], float]:
    """Each frame's message, as a robot would get it over ZeroMQ, and the frames handled per second."""
    with (
        LiveLoop(model_path, ["hub:0"], publish="0") as loop,
        Subscriber(str(loop.publish_address)) as subscriber,
        FrameSender(loop.sources[0], "demo") as camera,
    ):

        def answer(image: np.ndarray, timeout_s: float) -> Json | None:
            camera.send(image, timeout_s=_PATIENCE_S)
            return subscriber.receive(timeout_s)

        # What is published before the subscription lands is lost: wait until a blank frame is answered.
        blank, deadline = np.zeros((48, 48, 3), np.uint8), time.monotonic() + _PATIENCE_S
        while answer(blank, 0.5) is None and time.monotonic() < deadline:
            pass
        while subscriber.receive(0.2) is not None:
            pass
        started, messages = time.perf_counter(), []
        for frame in frames:
            if (message := answer(frame.image, _PATIENCE_S)) is None:
                raise DeviceTimeout(f"The live loop did not answer within {_PATIENCE_S} s.")
            messages.append(message)
        return messages, len(frames) / (time.perf_counter() - started)


def _draw(model: Model, frames: list[Sighting], folder: Path) -> None:
    shown = [(frame.image, model.detect(frame.image)) for frame in frames[12 :: len(frames) // 6]]
    scenes = [shrink(draw_detections(image, found, model), 520) for image, found in shown]
    write_image(folder / SUMMARY_PICTURE, sheet(scenes, columns=3))
    if close_ups := [match_picture(image, found[0], model) for image, found in shown if found]:
        write_image(folder / "4-matched-graphs.jpg", sheet(close_ups, columns=3))


def run_demo(folder: Path) -> Iterator[str]:
    """Work in an empty folder, and yield a line of results after each step."""
    clock = [time.perf_counter()]

    def lap() -> str:
        clock.append(time.perf_counter())
        return f"{clock[-1] - clock[-2]:.1f} s"

    recording = capture("sim", _NAME, folder / "recording")
    yield f"Captured {len(recording.finished)} frames of a can on the simulated rig in {lap()}."
    labelled = label_recording(recording)
    write_image(folder / "1-labels.jpg", recording_sheet(recording.path))
    yield f"Labelled {len(labelled.kept)} poses with mask, box and grid in {lap()}."
    model = learn(recording.path, progress=True)
    model.save(folder / MODEL_FILE)
    write_image(folder / "2-model.png", model_picture(model))
    yield f"Learned a model of {(folder / MODEL_FILE).stat().st_size // 1000} kB in {lap()}."

    frames = list(islice(wandering_frames(load_subject(None), step=2), _LIVE_FRAMES))
    _draw(model, frames, folder)
    messages, frames_per_s = _through_live_loop(folder / MODEL_FILE, frames)
    height, width = frames[0].image.shape[:2]
    truth = Dataset()
    for frame in frames:
        truth.add(LabelledImage(folder, (width, height), [Label(_NAME, frame.box)]))
    found = [
        [Found(one["name"], one["score"], one["box"]) for one in message["detections"]]
        for message in messages
    ]
    (score,) = score_detections(truth, found)
    yield (
        f"Live over ZeroMQ, on {len(frames)} frames of {width} × {height} in new scenes: "
        f"AP50 {score.ap50:.3f}, precision {score.precision:.3f}, recall {score.recall:.3f}, "
        f"{frames_per_s:.0f} frames/s."
    )
