from concurrent.futures import ThreadPoolExecutor

from acquisition.capture.planning import CaptureOptions, make_plan
from acquisition.capture.progress import Progress
from acquisition.capture.runner import Capture
from acquisition.recording import Recording
from rigs.rig import open_rig
from rigs.rig_file import read_rig_file
from tests.simulated_rigs import watched_rig

NAME = "<b>café</b> & co"


def test_the_page_shows_the_camera_and_pauses_the_capture(tmp_path, page):
    with watched_rig(tmp_path) as rig, Progress(NAME, 0) as progress, ThreadPoolExecutor(1) as pool:
        file = read_rig_file(rig.path)
        plan = make_plan(file, CaptureOptions(step_deg=180))

        def run():
            with open_rig(file) as opened:
                return Capture(opened, plan, NAME, progress).start(
                    lambda details: Recording.create(rig.out, NAME, plan, details=details)
                )

        page.goto(progress.page.url)
        page.click("text=Pause")
        page.wait_for_selector("text=Continue")
        capturing = pool.submit(run)
        try:
            page.wait_for_selector("text=0 of 18 frames", timeout=90_000)
            page.wait_for_function("document.querySelector('img').naturalWidth == 240")
            assert page.inner_text("h1") == NAME
            assert not Recording(rig.out).finished
        finally:
            page.click("text=Continue")
        assert capturing.result().complete
        page.wait_for_selector("text=18 of 18 frames")
