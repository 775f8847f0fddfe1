import socket
import threading
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import cv2
import pytest
from playwright.sync_api import expect

from bananarig.live.loop import LiveLoop
from bananarig.live.negatives import negatives_folder
from bananarig.live.search import Search
from bananarig.live.web import serve_page
from rigs.zeromq.keys import LOOPBACK_ONLY
from rigs.zeromq.sender import FrameSender
from tests.waiting import until

CAMERA = "<img src=x onerror=boom()> é"
COUNT_PIXELS = """(colour) => {
    const canvas = document.querySelector('.view canvas');
    const {data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((_, i) => i % 4 == 0 && colour.every((value, c) => data[i + c] == value)).length;
}"""

expect.set_options(timeout=60_000)


@pytest.fixture
def served(model_path, sightings):
    """A loop whose camera keeps sending the can, and its page's server."""
    with ExitStack() as stack:
        loop = stack.enter_context(LiveLoop(model_path, ["hub:0"], search=Search(60, 200)))
        sender = stack.enter_context(FrameSender(loop.sources[0], CAMERA))
        done = threading.Event()

        def send():
            while not done.wait(0.1):
                sender.send(sightings[0].image)

        sending = threading.Thread(target=send)
        sending.start()
        stack.callback(sending.join)
        stack.callback(done.set)
        yield loop, stack.enter_context(serve_page(loop, "0", LOOPBACK_ONLY))


def test_a_person_watches_marks_a_false_match_and_moves_the_threshold(page, served, model_path, sightings):
    loop, server = served
    requested = set()
    page.on("request", lambda request: requested.add(request.url))
    page.goto(server.url)
    expect(page.locator("h2")).to_have_text(CAMERA)
    expect(page.locator(".match strong")).to_have_text("can #1")
    expect(page.locator(".stages li")).to_contain_text(["wait", "decode", "detect", "track", "publish"])
    assert float(page.inner_text(".latency")) > 0 and page.inner_text(".dropped") == "0"
    assert page.evaluate(COUNT_PIXELS, [255, 210, 63]) > 500
    with_lines = page.evaluate(COUNT_PIXELS, [255, 255, 255])
    page.get_by_label("Line drawings").uncheck()
    until(lambda: page.evaluate(COUNT_PIXELS, [255, 255, 255]) < with_lines)

    page.get_by_role("button", name="Not the object").click()
    expect(page.locator("#toast")).to_contain_text("Saved")
    (saved,) = negatives_folder(model_path, "can").iterdir()
    assert max(cv2.imread(saved).shape) > 1.3 * max(sightings[0].box[2:])
    page.get_by_role("button", name="Undo").click()
    until(lambda: not saved.exists())

    page.mouse.move(0, 0)
    page.get_by_label("Threshold").first.fill("1")
    expect(page.locator(".match")).to_have_count(0)
    assert loop.search == Search(60, 200, 1)
    model_path.write_bytes(b"")
    expect(page.locator("#problems")).to_contain_text("old model kept")
    assert all(url.startswith(server.url) for url in requested)
    server.close()
    expect(page.locator("#link")).to_have_text("No connection")
    expect(page.locator(".camera")).to_have_count(0)


def test_a_viewer_that_never_reads_holds_up_neither_the_loop_nor_other_viewers(served):
    loop, server = served
    until(lambda: loop.handled)
    with socket.create_connection(("127.0.0.1", server.port)) as stuck:
        stuck.sendall(b"GET /cameras/1 HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" * 200)
        handled = loop.handled
        until(lambda: loop.handled > handled + 5)
        assert b'"lines"' in urlopen(f"{server.url}cameras/1", timeout=60).read()


def test_bad_and_foreign_requests_change_nothing(served, model_path):
    loop, server = served
    for path, body, headers, status in [
        ("threshold", b'{"threshold": 0.1}', {"Origin": "http://other.example"}, 403),
        ("threshold", b'{"threshold": 0.1}', {"Host": "other.example"}, 403),
        ("threshold", b'{"threshold": NaN}', {}, 400),
        ("threshold", b"[" * 100_000, {}, 400),
        ("negatives", b'{"picture": 99, "track": 1}', {}, 410),
        ("cameras/99", None, {}, 404),
    ]:
        with pytest.raises(HTTPError) as refusal:
            urlopen(Request(server.url + path, body, headers), timeout=60)
        assert refusal.value.code == status
    assert loop.search.threshold == 0.5 and not negatives_folder(model_path, "can").exists()
