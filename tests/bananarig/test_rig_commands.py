"""init, sim and capture, as a user types them."""

import signal
import subprocess
import sys

import pytest

from acquisition.recording import Recording
from rigs.rig_file import read_rig_file
from tests.simulated_rigs import watched_rig


def test_init_then_a_dry_run_needs_no_hardware(run, tmp_path):
    rig = tmp_path / "rig.toml"
    assert "Serial ports:" in run("init", rig, "--example", "by-hand").output
    assert "already exists" in run("init", rig, status=1).output
    output = run("capture", rig, "--name", "mug", "--out", tmp_path / "r", "--step", 30, "--dry-run").stdout
    assert "12 poses × 6 conditions + 6 of the empty rig = 78 frames\nPrompts: 13\n" in output
    assert not (tmp_path / "r").exists()


def test_a_rig_served_by_another_process(run, tmp_path):
    rig, out = tmp_path / "rig.toml", tmp_path / "r"
    serve = [sys.executable, "-m", "bananarig", "sim", "--setup", "top-down", "--out", rig]
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as simulator:
        try:
            simulator.stdout.readline()
            assert read_rig_file(rig).setup == "top-down"
            assert "12 frames" in run("capture", rig, "--name", "can", "--out", out, "--poses", 1).stdout
        finally:
            simulator.send_signal(signal.SIGTERM)
    assert Recording(out).setup == "top-down"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["sim", "--step", "nan"], 2, "finite"),
        (["sim", "--tilts", "15;30"], 2, "--tilts"),
        (["sim", "--tilts", "15,15"], 1, "listed twice"),
        (["sim", "--tilts", "120"], 1, "from 0° to 90°"),
        (["sim", "--poses", "3"], 1, "without a turntable"),
        (["sim", "--name", " "], 1, "name needs"),
        (["sim:nothing.ply"], 1, "does not exist"),
        (["sim:~nobody-at-all"], 1, "does not exist"),
        (["nothing.toml"], 1, "no rig file"),
    ],
)
def test_bad_arguments_leave_nothing_behind(run, tmp_path, arguments, status, message):
    assert message in run("capture", "--name", "a", "--out", tmp_path / "r", *arguments, status=status).output
    assert not list(tmp_path.iterdir())


def test_a_person_at_the_terminal_is_prompted(run, tmp_path):
    with watched_rig(tmp_path, camera="mjpeg", turntable="none", lights="none", backdrop="none") as rig:
        del rig.content["simulator"]
        rig.save()
        arguments = [
            "capture",
            rig.path,
            "--name",
            "Ann",
            "--out",
            rig.out,
            "--poses",
            2,
            "--no-empty-frames",
        ]
        stopped = run(*arguments, input="\n", status=1).stderr
        assert "Put Ann in view. Then press Enter." in stopped
        assert "holds 1 of 2 frames" in stopped and "needs a person" in stopped
        assert "Next pose" in run(*arguments, "--resume", input="\n").stderr
    assert Recording(rig.out).complete
