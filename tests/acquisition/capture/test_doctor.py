import pytest

from acquisition.capture.doctor import examine
from rigs.rig_file import read_rig_file
from tests.simulated_rigs import watched_rig


def complaints(rig):
    findings = list(examine(read_rig_file(rig.path)))
    return {finding.subject: finding.verdict for finding in findings if finding.verdict != "ok"}


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ([], {}),
        (["blur", "screen-drift"], {"sharpness": "warning", "screen brightness": "warning"}),
        (["flicker"], {"flicker": "warning"}),
        (["overexposed"], {"exposure": "warning"}),
        (["wrong-gear", "lamp-dies@0"], {"turntable": "fault", "DMX channel 1": "fault"}),
        (["stall@0"], {"turntable": "fault", "tilt": "fault"}),
    ],
)
def test_it_finds_what_is_wrong_and_nothing_else(tmp_path, faults, expected):
    with watched_rig(tmp_path, *faults) as rig:
        assert complaints(rig) == expected
        assert rig.lamps_are_off()


def test_one_dead_device_does_not_hide_another(tmp_path, run):
    with watched_rig(tmp_path, "boots-locked", "camera-lost@0") as rig:
        output = run("doctor", rig.path, status=1).output
    assert "At fault: camera, turntable." in output
    assert "unlock = true" in output
