"""Fixtures shared by all tests."""

import os
import shutil

import pytest
from click.testing import CliRunner
from filelock import FileLock
from hypothesis import settings

from bananarig.cli import cli
from engine.finder import judge_learning, lessons

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def run():
    """Run a command in this process; any traceback fails the test."""

    def invoke(*arguments, status=0, input=None):
        result = CliRunner().invoke(cli, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH for the browser tests")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
        chromium = playwright.chromium.launch(executable_path=path, args=quiet)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A browser tab. A script error on the page fails the test."""
    tab, errors = browser.new_page(), []
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    tab.close()
    assert not errors


@pytest.fixture
def short_lessons(monkeypatch):
    """A third of the judge's lessons makes no task easier, and saves half the time."""
    for module, budget in (lessons, "POSITIVES"), (lessons, "NEGATIVES"), (judge_learning, "STEPS"):
        monkeypatch.setattr(module, budget, getattr(module, budget) // 3)


@pytest.fixture(scope="session")
def can_model_path(tmp_path_factory, run):
    """A model of the built-in can, taught through the simulated rig once per run, also under xdist."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
    with FileLock(shared / "can.lock", timeout=280):
        if not (shared / "can.model").exists():
            run("teach", "sim", "--name", "can", "--out", shared / "can.model")
    return shared / "can.model"
