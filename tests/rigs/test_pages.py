"""The page server's guards, and the backdrop page in a real browser."""

import http.client
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import cv2
import numpy as np
import pytest

from rigs.backdrops.screen import ScreenBackdrop
from rigs.device import Bench
from rigs.errors import DeviceTimeout, RigError
from rigs.pages import PageServer
from rigs.person import Person

TOKEN = "0123456789abcdef"


def status(server, path="/", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request(
        "GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()}
    )
    code = connection.getresponse().status
    connection.close()
    return code


@pytest.fixture
def assets(tmp_path):
    (tmp_path / "index.html").write_text("hello")
    return tmp_path


def test_other_sites_are_refused(assets):
    with PageServer(assets) as server:
        assert status(server) == status(server, Origin=server.url.rstrip("/")) == 200
        assert status(server, Host="other.example") == 403
        assert status(server, Origin="http://other.example") == 403
        assert status(server, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="image") == 403
        with pytest.raises(RigError, match="Cannot serve"):
            PageServer(assets, port=server.port)


def test_beyond_loopback_a_token_is_needed(assets):
    with PageServer(assets, host="0.0.0.0") as server:
        assert server.url.endswith(f"?token={server.token}") and "█" in server.qr_code()
        assert status(server) == status(server, "/?token=guess") == status(server, "/?token=%C3%A9") == 403
        assert status(server, f"/?token={server.token}") == 200
        assert status(server, f"/?token={server.token}", Host="other.example") == 403


class Messenger(Person):
    def __init__(self):
        super().__init__()
        self.urls = Queue()

    def open_page(self, text, page):
        self.urls.put(page.url)


@pytest.mark.parametrize("has_wake_lock", [True, False])
def test_the_backdrop_page_confirms_what_it_has_painted(page, has_wake_lock):
    person = Messenger()
    lock = "{request: async () => ({})}" if has_wake_lock else "undefined"
    page.add_init_script(f"Object.defineProperty(navigator, 'wakeLock', {{value: {lock}}})")
    with ThreadPoolExecutor(1) as pool:
        settings = ScreenBackdrop.Settings(port=0, token=TOKEN, open_timeout_s=90, timeout_s=60)
        opening = pool.submit(ScreenBackdrop, settings, Bench(person))
        page.goto(person.urls.get(timeout=30))
        page.click("main")
    with opening.result() as backdrop:
        for colour in ((200, 30, 90), (10, 240, 120)):
            backdrop.show(str(colour), lambda colour=colour: np.full((72, 128, 3), colour, np.uint8))
            shown = cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), cv2.IMREAD_COLOR)
            assert np.abs(shown.astype(int) - colour).max() <= 3
        page.wait_for_selector(f"html[data-awake={'lock' if has_wake_lock else 'video'}]", state="attached")
        page.goto("about:blank")
        backdrop.settings = settings.model_copy(update={"timeout_s": 0.2})
        with pytest.raises(DeviceTimeout, match="did not confirm"):
            backdrop.show("late", lambda: shown)


def test_a_page_that_nobody_opens_times_out():
    with pytest.raises(DeviceTimeout, match="nobody opened"):
        ScreenBackdrop(ScreenBackdrop.Settings(port=0, open_timeout_s=0.1), Bench(Messenger()))
