import json
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest

from bananarig.frame_sources import Sources
from bananarig.live.client import Subscriber
from rigs.zeromq.keys import Security
from rigs.zeromq.receiver import FrameReceiver
from tests.waiting import free_address, until


@pytest.fixture(scope="module")
def video(sightings, tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "can é.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, (480, 360))
    for sighting in sightings:
        writer.write(sighting.image)
    writer.release()
    return path


def test_with_no_other_options_videos_are_printed_to_their_end(run, model_path, video, sightings):
    result = run("live", model_path, "--source", video, video)
    messages = [json.loads(line) for line in result.stdout.splitlines()]
    last = {message["camera"]: message for message in messages}
    assert [message["frame"] for message in last.values()] == [len(sightings) - 1] * 2
    assert last[str(video)]["detections"][0]["name"] == "can"
    assert f"Handled {len(messages)} frames" in result.stderr


def test_the_simulator_is_published_until_the_process_is_told_to_stop(model_path):
    address = free_address()
    command = [sys.executable, "-m", "bananarig", "live", model_path, "--source", "sim", "--publish", address]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as live,
        Subscriber(address) as subscriber,
    ):
        try:
            assert any(line.startswith("Running") for line in live.stderr)
            assert until(lambda: (subscriber.receive(1) or {}).get("detections"))[0]["name"] == "can"
        finally:
            live.terminate()
        if sys.platform != "win32":  # which has no polite way to ask
            assert "Handled" in live.stderr.read() and live.wait(60) == 0


def test_a_camera_sends_a_video_to_a_hub_with_keys(run, video, sightings, tmp_path):
    assert "server" in run("keys", tmp_path, "door").stdout
    with FrameReceiver("hub:0", Security(tmp_path / "server")) as hub:
        arguments = "camera", video, "--publish", hub.source, "--keys", tmp_path / "door", "--name", "door"
        camera = threading.Thread(target=run, args=arguments)
        camera.start()
        last = until(lambda: (frame := hub.receive(1)) and frame.camera == "door" and frame)
        while camera.is_alive():
            last = hub.receive(0.1) or last
    assert cv2.PSNR(last.image, sightings[-1].image) > 28


def test_a_network_camera_may_start_late_and_its_password_stays_private(video, caplog):
    host, port = free_address().removeprefix("tcp://").split(":")
    with Sources([f"http://user:secret@{host}:{port}/can%20%C3%A9.avi"]) as sources:
        until(lambda: "Still trying" in caplog.text)
        handler = partial(SimpleHTTPRequestHandler, directory=video.parent)
        with ThreadingHTTPServer((host, int(port)), handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            frame = sources.take(60)
            server.shutdown()
    assert frame.image.shape == (360, 480, 3)
    assert "secret" not in frame.camera + frame.source + caplog.text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--source", "missing.mp4"], "no such file"),
        (["--source", "ipc://file"], "not a source"),
        (["--source", "tcp://nowhere"], "not an address"),
        (["--source", "sim:missing"], "missing"),
        (["--source", "hub:tcp://*:0"], "--insecure"),
        (["--source", "hub:0", "--publish", "tcp://0.0.0.0:0"], "--insecure"),
        (["--source", "hub:0", "--serve", "tcp://*:0"], "--insecure"),
        (["--source", "hub:0", "--web", "0.0.0.0:0"], "--insecure"),
        (["--source", "hub:0", "--web", "70000"], "not an address"),
        (["--source", "hub:0", "--keys", "."], "no secret key"),
        (["--source", "hub:0", "--min-size", "90", "--max-size", "80"], "--min-size 90"),
        (["--source", "hub:0", "--height", "can=nan"], "finite"),
        (["--source", "hub:0", "--height", "3"], "needs --calibration"),
        (["--source", "hub:0", "--calibration", __file__], "Invalid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named(run, model_path, arguments, cause):
    status = 2 if "--height" in arguments else 1
    assert cause in run("live", model_path, *arguments, status=status).stderr
