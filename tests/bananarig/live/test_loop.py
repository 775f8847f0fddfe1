import json
import time
from contextlib import ExitStack

import cv2
import imagezmq
import numpy as np
import pytest
import zmq

import bananarig
from bananarig.live.client import DetectionClient, Subscriber
from bananarig.live.locator import Locator
from bananarig.live.loop import LiveLoop
from bananarig.live.search import Search
from engine.boxes import overlap
from engine.errors import InputError
from rigs.errors import DeviceTimeout, RigError
from rigs.zeromq.keys import Security, make_keys
from rigs.zeromq.sender import FrameSender, Requester
from tests.bananarig.test_calibration import OVERHEAD
from tests.waiting import free_address, until

SEARCH = Search(60, 200)
WALL = np.full((360, 480, 3), 120, np.uint8)


def shows_the_can(message, sighting):
    boxes = [found["box"] for found in message["detections"] if found["name"] == "can"]
    return bool(boxes) and overlap(np.array(boxes[0], float), np.array(sighting.box, float)) > 0.5


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def start(stack, model_path):
    """Start a loop on a hub. Also gives a function that sends it a frame and returns that frame's message."""

    def started(**settings):
        heard, senders = [], {}
        loop = LiveLoop(model_path, ["hub:0"], search=SEARCH, on_message=heard.append, **settings)
        stack.enter_context(loop)

        def ask(image, camera="cam"):
            if camera not in senders:
                senders[camera] = stack.enter_context(FrameSender(loop.sources[0], camera))
            assert senders[camera].send(image, timeout_s=60)
            return json.loads(until(lambda: heard).pop())

        return loop, ask

    return started


def test_unchanged_imagezmq_senders_in_all_four_modes_at_once(stack, model_path, sightings):
    image, jpeg = sightings[0].image, cv2.imencode(".jpg", sightings[0].image)[1]
    early, late, hub, out = (free_address() for _ in range(4))
    subscriber = stack.enter_context(Subscriber(out))
    raw_publisher = stack.enter_context(imagezmq.ImageSender(early, REQ_REP=False))
    stack.enter_context(LiveLoop(model_path, [early, late, f"hub:{hub}"], publish=out, search=SEARCH))
    jpeg_publisher = stack.enter_context(imagezmq.ImageSender(late, REQ_REP=False))
    raw_requester, jpeg_requester = (stack.enter_context(imagezmq.ImageSender(hub)) for _ in range(2))
    heard = {}

    def all_heard():
        raw_publisher.send_image("raw pub", image)
        jpeg_publisher.send_jpg("jpeg pub", jpeg)
        assert (
            raw_requester.send_image("raw req", image) == jpeg_requester.send_jpg("jpeg req", jpeg) == b"OK"
        )
        while message := subscriber.receive(0.05):
            heard[message["camera"]] = message
        return len(heard) == 4

    until(all_heard)
    assert all(shows_the_can(message, sightings[0]) for message in heard.values())
    assert len({message["detections"][0]["track"] for message in heard.values()}) == 4


def test_every_frame_gives_one_message_with_the_documented_keys(start, sightings):
    loop, ask = start()
    messages = [ask(sighting.image) for sighting in sightings]
    assert [message["frame"] for message in messages] == list(range(len(sightings)))
    assert all(map(shows_the_can, messages, sightings))
    assert {message["detections"][0]["track"] for message in messages} == {1}
    first, found = messages[0], messages[0]["detections"][0]
    assert first["captured_at"] <= first["received_at"] <= first["published_at"] <= time.time()
    same = {
        "version": 1,
        "camera": "cam",
        "source": loop.sources[0],
        "width": 480,
        "height": 360,
        "dropped": 0,
    }
    assert first.items() >= same.items()
    direct = bananarig.load(loop.watched.path).detect(sightings[0].image, 60, 200)[0]
    assert found["view"] == direct.view._asdict()
    for key in ("score", "box", "center", "roll_deg", "scale", "landmarks"):
        assert np.allclose(found[key], getattr(direct, key), atol=0.01), key


def test_junk_is_counted_and_the_next_frame_is_served(start, sightings):
    loop, ask = start()
    with Requester(loop.sources[0].removeprefix("hub:")) as vandal:
        for parts in [b""], [b"{", b"x"], [b'{"msg": 1}', b"x"], [b"a"] * 50:
            assert vandal.request(parts, 60).startswith(b"ERROR")
    assert ask(np.zeros((1, 1), np.uint8))["detections"] == []
    message = ask(sightings[0].image)
    assert message["rejected"] == 4 and shows_the_can(message, sightings[0])


def test_a_replaced_model_is_taken_and_a_broken_one_refused(start, model_path, sightings):
    loop, ask = start()
    good, first = model_path.read_bytes(), loop.watched.model
    model_path.write_bytes(good[: len(good) // 2])
    assert "old model kept" in until(lambda: loop.watched.problem)
    assert loop.watched.model is first and shows_the_can(ask(sightings[0].image), sightings[0])
    first.save(model_path, force=True)
    until(lambda: loop.watched.reloads)
    assert loop.watched.model is not first and not loop.watched.problem
    assert ask(sightings[1].image)["detections"][0]["track"] == 1


def test_the_request_socket_answers_every_kind_of_client(start, stack, sightings):
    loop, _ = start(serve="0")
    image = sightings[0].image
    client = stack.enter_context(DetectionClient(loop.serve_address))
    plain = stack.enter_context(Requester(loop.serve_address))
    unchanged = stack.enter_context(imagezmq.ImageSender(loop.serve_address))
    with pytest.raises(InputError, match="uint8"):
        client.detect(image.astype(float), timeout_s=60)
    assert "neither JPEG nor PNG" in json.loads(plain.request([b"junk"], 60))["error"]
    assert shows_the_can(client.detect(image, timeout_s=60), sightings[0])
    assert shows_the_can(json.loads(plain.request([cv2.imencode(".png", image)[1]], 60)), sightings[0])
    assert shows_the_can(json.loads(unchanged.send_image("cam", image)), sightings[0])


def test_keys_guard_the_outputs_while_a_plain_source_still_works(stack, model_path, sightings, tmp_path):
    server, robot = make_keys(tmp_path / "keys", ["robot"])
    loop = LiveLoop(
        model_path, ["plain:hub:0"], publish="0", serve="0", search=SEARCH, security=Security(server)
    )
    stack.enter_context(loop)
    sender = stack.enter_context(FrameSender(loop.sources[0], "cam"))
    stranger = stack.enter_context(Subscriber(loop.publish_address))
    listed = stack.enter_context(Subscriber(loop.publish_address, keys=robot))
    until(lambda: sender.send(WALL) and listed.receive(0.1))
    assert stranger.receive(0.1) is None
    with DetectionClient(loop.serve_address, str(robot)) as client:
        assert client.detect(WALL, timeout_s=60)["detections"] == []
    with DetectionClient(loop.serve_address) as client, pytest.raises(DeviceTimeout, match="keys"):
        client.detect(WALL, timeout_s=0.2)


def test_a_fresh_message_skips_the_backlog(start, stack):
    loop, ask = start(publish="0")
    subscriber = stack.enter_context(Subscriber(loop.publish_address))
    until(lambda: ask(WALL) and subscriber.receive(0.1))
    backlog = [ask(WALL)["frame"] for _ in range(5)]
    assert subscriber.receive(0.2, fresh=True) is None
    assert until(lambda: ask(WALL) and subscriber.receive(0.1))["frame"] > backlog[-1]


@pytest.mark.parametrize(("text", "cause"), [(b'{"version": 2}', "version 2"), (b"[", "right port")])
def test_the_subscriber_names_what_it_cannot_read(text, cause):
    with zmq.Context() as context, context.socket(zmq.PUB) as publisher:
        port = publisher.bind_to_random_port("tcp://127.0.0.1")
        with Subscriber(str(port)) as subscriber, pytest.raises(RigError, match=cause):
            until(lambda: publisher.send_multipart([b"detections", text]) or subscriber.receive(0.05))


def test_millimetres_are_given_only_where_the_calibration_holds(start, sightings):
    calibration = OVERHEAD.model_copy(update={"image_size": (480, 360)})
    loop, ask = start(locator=Locator({None: calibration}, {"can": 250}))
    image = sightings[0].image
    found = ask(image)["detections"][0]
    x, y = found["center"]
    expected = 1.5 * (x - 320), 1.5 * (240 - y), found["roll_deg"], 250
    assert [found[key] for key in ("x_mm", "y_mm", "angle_deg", "height_mm")] == pytest.approx(
        expected, abs=3
    )
    assert "x_mm" not in ask(image[:, :-2])["detections"][0] and "480 × 360" in loop.locator.problem
    assert "x_mm" not in ask(image, "other")["detections"][0] and "CAMERA=FILE" in loop.locator.problem
    _, ask = start(locator=Locator({"left": calibration}, {None: 0}))
    assert (
        "x_mm" not in ask(image, "right")["detections"][0] and "x_mm" in ask(image, "left")["detections"][0]
    )
    with pytest.raises(InputError, match="'cna'"):
        start(locator=Locator({None: calibration}, {"cna": 5}))
    with pytest.raises(InputError, match="--height NAME=MM"):
        start(locator=Locator({None: calibration}, {}))
