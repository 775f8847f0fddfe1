"""A soak of `bananarig live`: senders are killed and restarted, and malformed messages are mixed in.

    python benchmarks/live_soak.py MODEL [--minutes 15] [--malformed 10000] [--rate 10]

Two unchanged imagezmq senders show the simulator's can: one publishes JPEG, one sends raw frames to the hub.
Half of the malformed messages go to the hub, and half come from a third publisher.
"""

import argparse
import itertools
import multiprocessing
import random
import threading
import time
from collections import Counter
from pathlib import Path

import cv2
import imagezmq
import numpy as np
import zmq
from live_process import live_process

from bananarig.live.client import Subscriber
from firmware_sim.scene import load_subject
from firmware_sim.scene.wandering import wandering_frames
from rigs.zeromq.endpoint import Endpoint
from rigs.zeromq.sender import Requester

WARM_UP_S = 60


def send_frames(address: str, jpegs: list[bytes], rate_hz: float) -> None:
    to_hub = address.startswith("hub:")
    sender = imagezmq.ImageSender(address.removeprefix("hub:"), REQ_REP=to_hub)
    for jpeg in itertools.cycle(jpegs):
        if to_hub:
            sender.send_image("requester", cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR))
        else:
            sender.send_jpg("publisher", jpeg)
        time.sleep(1 / rate_hz)


def malformed(rng: random.Random, jpeg: bytes) -> list[bytes]:
    named, size_at = b'{"msg": "publisher"}', jpeg.index(b"\xff\xc0") + 5
    if rng.random() < 0.002:
        return [named, bytes(130 * 2**20)]
    return rng.choice(
        [
            [rng.randbytes(rng.randrange(100))],
            [rng.randbytes(rng.randrange(1, 9000)), jpeg],
            [named, b"x" + rng.randbytes(rng.randrange(100_000))],
            [named, jpeg[: rng.randrange(len(jpeg) - 2)]],
            [named, jpeg[:size_at] + b"\x75\x30\x75\x30" + jpeg[size_at + 4 :]],  # 30,000 × 30,000
            [named, jpeg, b"extra"],
            [b"[" * 4000, jpeg],
            [b'{"msg": "x", "dtype": "object", "shape": [1, 1]}', bytes(8)],
            [b'{"msg": "x", "dtype": "uint8", "shape": [480, 640, 3]}', bytes(rng.randrange(900_000))],
            [b'{"msg": "x", "captured_at": NaN}', jpeg],
        ]
    )


def send_malformed(publisher: Endpoint, hub: str, jpeg: bytes, count: int, seconds: float) -> None:
    rng, started_s = random.Random(0), time.monotonic()
    with Requester(hub.removeprefix("hub:")) as requester:
        for number in range(count):
            time.sleep(max(0, started_s + seconds * number / count - time.monotonic()))
            if number % 2:
                publisher.send(malformed(rng, jpeg))
            elif not (requester.request(malformed(rng, jpeg), 30) or b"").startswith(b"ERROR"):
                print("A malformed request was not refused.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="such as from: bananarig teach sim --name can --out MODEL")
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--malformed", type=int, default=10_000)
    parser.add_argument("--rate", type=float, default=10, help="frames/s of each sender")
    arguments = parser.parse_args()
    seconds, rng = 60 * arguments.minutes, random.Random(0)
    scenes = itertools.islice(wandering_frames(load_subject(None)), 120)
    jpegs = [cv2.imencode(".jpg", scene.image)[1].tobytes() for scene in scenes]
    with Endpoint(zmq.PUB, "0", bind=True) as probe:
        camera_address = probe.address

    def start(address: str) -> multiprocessing.Process:
        process = multiprocessing.get_context("spawn").Process(
            target=send_frames, args=[address, jpegs, arguments.rate], daemon=True
        )
        process.start()
        return process

    with (
        Endpoint(zmq.PUB, "0", bind=True, queue_length=1000) as vandal,
        live_process(arguments.model, "--source", camera_address, "hub:0", vandal.address) as live,
        Subscriber(live.publish) as subscriber,
    ):
        senders = {"publisher": start(camera_address), "requester": start(live.sources[1])}
        addresses = dict(zip(senders, live.sources, strict=False))
        message = subscriber.receive(60)
        junk = vandal, live.sources[1], jpegs[0], arguments.malformed, seconds - 5
        threading.Thread(target=send_malformed, args=junk, daemon=True).start()
        started_s = heard_s = sampled_s = time.monotonic()
        kill_s, restarted_s = started_s + 10, {}
        handled, comebacks_s, longest_gap_s, memory_mb, kills = Counter(), [], 0.0, [], 0
        while (now_s := time.monotonic()) < started_s + seconds:
            if received := subscriber.receive(0.5):
                message, now_s = received, time.monotonic()
                longest_gap_s, heard_s = max(longest_gap_s, now_s - heard_s), now_s
                handled[message["camera"]] += 1
                if message["received_at"] > restarted_s.get(message["camera"], np.inf) + 0.2:
                    comebacks_s.append(time.time() - restarted_s.pop(message["camera"]))
            if kill_s < now_s < started_s + seconds - 30 and not restarted_s:  # the last one is back
                name = rng.choice(list(senders))
                senders[name].kill()
                senders[name].join()
                restarted_s[name], kill_s, kills = time.time(), now_s + rng.uniform(10, 25), kills + 1
                threading.Thread(
                    target=lambda name=name: senders.update({name: start(addresses[name])})
                ).start()
            if now_s > max(sampled_s + 1, started_s + WARM_UP_S):
                sampled_s = now_s
                memory_mb.append(live.process.memory_info().rss / 2**20)
        longest_gap_s = max(longest_gap_s, time.monotonic() - heard_s)
        alive = live.process.status() != "zombie"
    minutes_mb = [np.median(part) for part in np.array_split(memory_mb, max(1, len(memory_mb) // 60))]
    print(f"Still running: {alive}. Frames handled: {dict(handled)}. Longest silence: {longest_gap_s:.2f} s.")
    print(f"Senders killed: {kills}; heard again: {len(comebacks_s)}, within {max(comebacks_s):.1f} s.")
    print(f"Malformed messages sent: {arguments.malformed}; counted: {message['rejected']}.")
    print(
        f"MB, median of each minute after the first: {np.round(minutes_mb, 1).tolist()}, "
        f"within {max(minutes_mb) / min(minutes_mb) - 1:.1%}; highest sample {max(memory_mb):.0f} MB."
    )


if __name__ == "__main__":
    main()
