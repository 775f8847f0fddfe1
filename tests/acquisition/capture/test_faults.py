"""Every fault ends in recovery or in a message, with the lights off and no frame under a wrong name."""

import pytest

from rigs.errors import RigError
from tests.simulated_rigs import watched_rig


@pytest.mark.parametrize(
    ("faults", "hardware"),
    [
        (["slow-boot", "boot-noise", "split-output", "light-lag", "camera-glitch"], {}),
        (["no-reset", "lost-reply@2", "garbled-reply", "stale-frames", "camera-ignores-settings"], {}),
        (["light-lag@2", "screen-lag@3"], {"lights": "wled", "turntable": "marlin"}),
    ],
)
def test_a_capture_rides_out(tmp_path, faults, hardware):
    with watched_rig(tmp_path, *faults, timeout_s=1.0, **hardware) as rig:
        rig.capture(step_deg=90)
        assert rig.check_frames().complete
        assert rig.lamps_are_off()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("power-dip", "grbl turntable on socket.*restarted"),
        ("abort", "grbl turntable.*ALARM:3"),
        ("limit", "grbl turntable.*limit switch"),
        ("unplug", "grbl turntable.*connection was lost"),
        ("stall", "grbl turntable.*stalled"),
        ("slip", "grbl turntable.*lost steps"),
        ("lamp-dies", "DMX channel 1 does not change the picture"),
        ("screen-freezes", "backdrop does not change the picture"),
        ("camera-lost", "camera 0.*lost"),
        ("camera-bumped", "camera 0 has been moved"),
    ],
)
def test_a_capture_stops_with_the_cause_and_resumes_after_the_repair(tmp_path, fault, message):
    with watched_rig(tmp_path, f"{fault}@2") as rig:
        with pytest.raises(RigError, match=message):
            rig.capture(step_deg=90)
        assert rig.lamps_are_off()
        assert 6 <= len(rig.check_frames().finished) < 24
        if fault == "power-dip":
            rig.world.faults.clear()
            rig.capture(resume=True)
            assert rig.check_frames().complete


@pytest.mark.parametrize(("fault", "message"), [("stall@0", "stalled"), ("wrong-gear", "gear_ratio")])
def test_a_table_that_is_wrong_from_the_start_keeps_only_its_first_pose(tmp_path, fault, message):
    with watched_rig(tmp_path, fault) as rig:
        with pytest.raises(RigError, match=message):
            rig.capture(step_deg=120)
        assert {shot.pose for shot in rig.check_frames().finished} == {0}


@pytest.mark.parametrize("fault", ["slip@1", "stall@1"])
def test_no_frame_is_taken_from_a_wrong_tilt(tmp_path, fault):
    with watched_rig(tmp_path, fault) as rig, pytest.raises(RigError, match="arm is not where"):
        rig.capture(tilts_deg=(30,))
    assert not rig.out.exists()


def test_an_exposure_that_cannot_be_locked_is_a_warning(tmp_path, caplog):
    with watched_rig(tmp_path, "camera-ignores-settings", turntable="none", lights="none") as rig:
        assert rig.capture(poses=1).details["camera"] == {}
    assert "exposure cannot be locked" in caplog.text


def test_an_unplugged_lamp_controller_is_named(tmp_path):
    with watched_rig(tmp_path, "lights-unplug@2") as rig:
        with pytest.raises(RigError, match=r"dmx.*lost"):
            rig.capture(step_deg=90)
        assert not rig.check_frames().complete
