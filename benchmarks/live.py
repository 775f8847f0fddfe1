"""Frame rate, latency and tracking of `bananarig live` on the coke clip, over loopback.

    python benchmarks/live.py DATA [--model MODEL] [--seconds 20]

The loop runs as its own process on one core; senders and the subscriber share the other cores.
"""

import argparse
import itertools
import json
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import zmq
from live_process import live_process

import bananarig
from acquisition.images import video_frames
from bananarig.live.client import Subscriber
from engine.boxes import overlap
from rigs.zeromq import wire
from rigs.zeromq.endpoint import Endpoint
from rigs.zeromq.sender import FrameSender


def stream(
    live_arguments: list, clip: list[list[bytes]], cameras: int, rate_hz: float, seconds: float
) -> None:
    """Publish the clip, forwards and backwards in turn, and print what comes back."""
    clip = clip + clip[-2:0:-1]
    count = int(rate_hz * seconds)
    with ExitStack() as stack:
        senders = [stack.enter_context(Endpoint(zmq.PUB, "0", bind=True)) for _ in range(cameras)]
        addresses = [sender.address for sender in senders]
        live = stack.enter_context(live_process(*live_arguments, "--source", *addresses, one_core=True))
        subscriber = stack.enter_context(Subscriber(live.publish))
        time.sleep(1)

        def send() -> None:
            for number in range(count):
                time.sleep(max(0, started_s + number / rate_hz - time.monotonic()))
                for index, sender in enumerate(senders):  # all at the same instant: the worst case
                    header, payload = clip[(number + 70 * index) % len(clip)]
                    stamp = {"msg": f"camera {index}", "frame": number, "captured_at": time.time()}
                    sender.send([json.dumps(json.loads(header) | stamp).encode(), payload])

        started_s, cpu_s = time.monotonic(), sum(live.process.cpu_times()[:2])
        sending = threading.Thread(target=send)
        sending.start()
        latencies_ms = []
        while message := subscriber.receive(2):
            latencies_ms.append(1000 * (time.time() - message["captured_at"]))
            span_s = time.monotonic() - started_s
        sending.join()
        cpu_ms = 1000 * (sum(live.process.cpu_times()[:2]) - cpu_s) / len(latencies_ms)
    sent, handled = cameras * count, len(latencies_ms)
    median, worst = np.percentile(latencies_ms, [50, 99])
    print(
        f"| {cameras} × {rate_hz:g} | {handled / span_s:.1f} | {sent - handled} of {sent} "
        f"| {median:.1f} | {worst:.1f} | {cpu_ms:.2f} |",
        flush=True,
    )


def tracking(live_arguments: list, frames: list[np.ndarray], true_boxes: np.ndarray) -> None:
    """Send the clip at its 30 frames/s through a hub, which drops none, and score its second half."""
    with (
        live_process(*live_arguments, "--source", "hub:0") as live,
        Subscriber(live.publish) as subscriber,
        FrameSender(live.sources[0], "clip") as sender,
    ):
        time.sleep(1)
        for frame in frames:
            sender.send(frame, timeout_s=30)
            time.sleep(1 / 30)
        messages = [subscriber.receive(30) for _ in frames][len(frames) // 2 :]
    hits, others = [], 0
    for message in messages:
        truth = true_boxes[message["frame"]]
        on_can = [found for found in message["detections"] if overlap(np.array(found["box"]), truth) >= 0.5]
        hits += [found["track"] for found in on_can[:1]]
        others += len(message["detections"]) - len(on_can[:1])
    changes = sum(a != b for a, b in itertools.pairwise(hits))
    print(
        f"Second half of the clip: boxed in {len(hits)} of {len(messages)} frames "
        f"({len(hits) / len(messages):.1%}), {changes} track changes, {others} other boxes."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, help="a model of coke/train.json, to save learning it")
    parser.add_argument("--seconds", type=float, default=20, help="per row; 0 for tracking alone")
    arguments = parser.parse_args()
    suite = arguments.data / "coke"
    options = json.loads((suite / "options.json").read_text())
    frames = list(video_frames(suite / "clip.mp4"))
    with tempfile.TemporaryDirectory() as folder:
        model = arguments.model or Path(folder, "coke.model")
        if arguments.model is None:
            negatives = arguments.data / "backgrounds"
            bananarig.learn([suite / "train.json"], negatives=negatives, roll=options["roll"]).save(model)
        live_arguments = [model, "--min-size", options["min_size"], "--max-size", options["max_size"]]
        tracking(
            live_arguments, frames, np.loadtxt(suite / "clip-boxes.csv", delimiter=",", skiprows=1)[:, 1:]
        )
        for kind, quality in [("JPEG", 90), ("Raw", None)] if arguments.seconds else []:
            print(
                f"\n| {kind}: cameras × frames/s | Handled/s | Dropped | Median ms | 99 % ms | CPU ms/frame |"
            )
            print("|---|---|---|---|---|---|")
            clip = [wire.encode("", frame, jpeg_quality=quality) for frame in frames]
            for cameras, rate_hz in (1, 120), (4, 30), (1, 1200):
                stream(live_arguments, clip, cameras, rate_hz, arguments.seconds)


if __name__ == "__main__":
    main()
