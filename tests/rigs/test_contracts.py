"""One contract per kind of device, over every driver and its simulator."""

import math
from contextlib import contextmanager

import numpy as np
import pytest

from rigs.errors import DeviceError
from rigs.rig import open_bench
from rigs.rig_file import parse_rig
from tests.simulated_rigs import watched_rig

BOARDS = ["grbl", "grblhal", "fluidnc", "ciclop", "marlin"]


@contextmanager
def opened(rig, kind, **settings):
    table = rig.content[kind][0] if kind == "lights" else rig.content[kind]
    table |= settings
    file = parse_rig(rig.content)
    with open_bench(file) as bench:
        if table["driver"] == "pwm":
            bench.turntable = file.turntable.open(bench)
        with (file.lights[0] if kind == "lights" else getattr(file, kind)).open(bench) as device:
            yield device
        device.close()
        if bench.turntable:
            bench.turntable.close()


@pytest.mark.parametrize("board", [*BOARDS, "manual"])
def test_a_turntable_is_there_when_the_move_returns(tmp_path, board):
    # The replies go astray in short moves, since the driver waits out a move's time before it asks again.
    faults = ["boot-noise", "split-output", "lost-reply@2", "garbled-reply@4"]
    with watched_rig(tmp_path, *faults, turntable=board, gear_ratio=3, timeout_s=0.7) as rig:
        with opened(rig, "turntable", **({} if board == "manual" else {"speed_deg_s": 900})) as table:
            for angle_deg in (3, 0.4, 2, 1, 370, 369, -20):
                table.turn_to(angle_deg)
                assert rig.world.angle_deg == pytest.approx(angle_deg, abs=0.04)
            assert table.by_hand or not any(map(rig.world.faults.strikes, ["lost-reply", "garbled-reply"]))
            if table.arm:
                table.move_arm_to(30)
                assert rig.world.tilt_deg == pytest.approx(30, abs=0.12)
            with pytest.raises(DeviceError, match="not an angle"):
                table.turn_to(math.nan)
        with pytest.raises(DeviceError, match="closed"):
            table.turn_to(1)


@pytest.mark.parametrize(
    ("board", "fault", "message"),
    [
        *[(board, "power-dip", "restarted") for board in ("fluidnc", "ciclop", "marlin")],
        *[(board, "rejected", "refused `G1 X10") for board in ("grblhal", "ciclop", "marlin")],
        ("ciclop", "abort", "Abort during cycle"),
        ("marlin", "abort", "Printer stopped"),
        ("grbl", "feed-hold", "state Hold:0"),
        ("ciclop", "feed-hold", "state Queue"),
        ("marlin", "halt", "Printer halted"),
        ("grbl", "halt", "did not answer"),
        ("marlin", "unplug", "connection was lost"),
    ],
)
def test_a_failed_move_names_its_cause_and_loses_the_angle(tmp_path, board, fault, message):
    with (
        watched_rig(tmp_path, f"{fault}@1", turntable=board, timeout_s=0.7) as rig,
        opened(rig, "turntable") as table,
    ):
        with pytest.raises(DeviceError, match=f"turntable on socket://.*{message}"):
            table.turn_to(10)
        with pytest.raises(DeviceError, match="angle is unknown"):
            table.turn_to(20)


@pytest.mark.parametrize("board", ["grblhal", "ciclop", "marlin"])
def test_a_locked_board_is_unlocked_only_on_request(tmp_path, board):
    with watched_rig(tmp_path, "boots-locked", turntable=board) as rig:
        with pytest.raises(DeviceError, match="unlock = true"), opened(rig, "turntable") as table:
            table.turn_to(10)
        with opened(rig, "turntable", unlock=True, reverse=True) as table:
            table.turn_to(10)
        assert rig.world.angle_deg == pytest.approx(-10, abs=0.1)


@pytest.mark.parametrize("board_settings", [{100: 250.0, 110: 500.0, 120: 10.0}, {10: 2, 13: 1}])
def test_grbl_works_with_whatever_is_stored_in_it(tmp_path, board_settings):
    with watched_rig(tmp_path) as rig:
        rig.simulator.ports["turntable"].board.settings |= board_settings
        with opened(rig, "turntable", steps_per_turn=3200) as table:
            table.turn_to(90)
        assert rig.world.angle_deg == pytest.approx(90, abs=0.12)


@pytest.mark.parametrize(
    ("lights", "board"),
    [("dmx", "none"), ("wled", "none"), ("pwm", "grbl"), ("pwm", "marlin"), ("manual", "none")],
)
def test_lights_take_their_levels_and_go_off(tmp_path, lights, board):
    with watched_rig(tmp_path, lights=lights, turntable=board) as rig:
        with opened(rig, "lights") as lamps:
            for levels in ((1, 0), (0, 1), (1, 1)) if lamps.by_hand else ((0.494, 0), (0, 0.906), (1, 0.2)):
                levels = levels[: len(rig.world.lamp_targets)]
                lamps.set(levels)
                rig.simulator.settle()
                assert rig.world.lamp_targets == pytest.approx(levels, abs=0.004)
            with pytest.raises(DeviceError, match="levels from 0 to 1"):
                lamps.set([1.5] * len(levels))
        assert lamps.by_hand or rig.lamps_are_off()


def test_pwm_lights_refuse_laser_mode(tmp_path):
    with watched_rig(tmp_path, lights="pwm") as rig:
        rig.simulator.ports["turntable"].board.settings[32] = 1
        with pytest.raises(DeviceError, match="laser mode"), opened(rig, "lights"):
            pass


@pytest.mark.parametrize("backdrop", ["screen", "manual"])
def test_a_backdrop_has_its_picture_when_show_returns(tmp_path, backdrop):
    with watched_rig(tmp_path, backdrop=backdrop) as rig, opened(rig, "backdrop") as device:
        for name, shade in (("light", 235), ("dark", 25), ("light", 235)):
            device.show(name, lambda shade=shade: np.full((9, 16, 3), shade, np.uint8))
            rig.world.now_s += 0.05
            assert rig.world.state().screen.mean() == pytest.approx(shade, abs=2)


@pytest.mark.parametrize("camera", ["usb", "mjpeg", "zeromq"])
def test_a_camera_gives_no_stale_frame_and_reports_its_loss(tmp_path, camera):
    settings = {} if camera == "usb" else {"timeout_s": 3, "latency_s": 0.6}
    with (
        watched_rig(tmp_path, "zeromq-junk", camera=camera) as rig,
        opened(rig, "camera", **settings) as device,
    ):

        def brightness_with(level):
            with rig.simulator.lock:
                rig.world.set_lamp(0, level)
            return device.fresh_frame(0.05).mean()

        device.lock()
        dark = brightness_with(0)
        assert brightness_with(1) > dark + 3
        rig.world.faults.add("camera-glitch@0")
        assert brightness_with(0) == pytest.approx(dark, abs=1)
        rig.world.faults.add("camera-lost@0")
        with pytest.raises(DeviceError, match=r"camera .*(lost|no frame)"):
            brightness_with(1)


def test_a_locked_camera_is_handed_back_automatic(tmp_path):
    with watched_rig(tmp_path) as rig:
        with opened(rig, "camera", exposure=90) as camera:
            assert camera.lock() == {"exposure": 90, "focus": 30, "white_balance": 4600}
        assert rig.simulator.webcam.get(21) == 3  # V4L2's automatic exposure
