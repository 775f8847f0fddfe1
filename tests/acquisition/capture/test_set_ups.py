"""Rigs of every build, down to a lazy Susan and a lamp."""

import numpy as np
import pytest
import trimesh

from acquisition.capture.planning import count_prompts
from acquisition.images import write_image
from firmware_sim.scene.subjects import MeshSubject
from rigs.errors import RigError
from rigs.rig_file import read_rig_file
from tests.simulated_rigs import watched_rig


@pytest.mark.parametrize(
    ("hardware", "options", "frames", "prompts"),
    [
        ({"turntable": "ciclop", "lights": "wled"}, {"step_deg": 180, "tilts_deg": (0, 30)}, 36, 4),
        ({"turntable": "marlin", "lights": "pwm"}, {"step_deg": 180, "tilts_deg": (15, 45)}, 36, 2),
        ({"lights": "manual", "backdrop": "manual"}, {"step_deg": 120}, 16, 8),
        ({"turntable": "manual", "lights": "manual", "backdrop": "none"}, {"step_deg": 120}, 8, 8),
        ({"turntable": "manual", "lights": "none"}, {"step_deg": 120}, 24, 4),
        ({"scene": {"top_down": True}}, {}, 18, 3),
        ({"turntable": "none"}, {"poses": 2, "empty_frames": False}, 12, 2),
    ],
)
def test_frames_are_right_and_the_person_is_called_as_foretold(tmp_path, hardware, options, frames, prompts):
    with watched_rig(tmp_path, **hardware) as rig:
        plan = rig.capture(**options).plan
        assert len(rig.check_frames().finished) == len(plan.shots()) == frames
        assert len(rig.simulator.person.errands) == count_prompts(plan, read_rig_file(rig.path)) == prompts


def plain_can(rig):
    """Hide the marks of the plate too, so that nothing shows it turning."""
    render = rig.simulator.scene._arranged
    rig.simulator.scene._arranged = lambda state: render(type(state)(**vars(state) | {"angle_deg": 0.0}))


@pytest.fixture(scope="module")
def cylinder():
    mesh = trimesh.creation.cylinder(radius=33, height=110, sections=96)
    return MeshSubject(np.array(mesh.vertices), np.array(mesh.faces), np.full(mesh.vertices.shape, 180))


@pytest.mark.parametrize("is_featureless", [False, True])
def test_a_round_object_is_not_taken_for_a_stall(tmp_path, cylinder, is_featureless):
    with watched_rig(tmp_path, subject=cylinder, scene={"drift_px": 0.7}) as rig:
        if is_featureless:
            plain_can(rig)
        rig.capture(step_deg=90)
        assert rig.check_frames().complete


def test_a_stall_under_a_round_object_is_found_by_asking(tmp_path, cylinder):
    with watched_rig(tmp_path, "stall@0", subject=cylinder) as rig:
        with pytest.raises(RigError, match="stalled"):
            rig.capture(step_deg=90)
        rig.check_frames()


def test_the_same_capture_gives_the_same_bytes(tmp_path):
    frames = []
    for run in "ab":
        (tmp_path / run).mkdir()
        with watched_rig(tmp_path / run) as rig:
            rig.capture(step_deg=180)
        frames.append([path.read_bytes() for path in sorted((rig.out / "frames").iterdir())])
    assert frames[0] == frames[1]


def test_the_backdrop_shows_the_users_photos(tmp_path):
    stripes = np.uint8(np.indices((90, 160, 3))[1] // 20 % 2 * 200 + 20)
    write_image(tmp_path / "photos" / "stripes.png", stripes)
    with watched_rig(tmp_path, turntable="none", lights="none") as rig:
        rig.content["backdrop"]["photos"] = "photos"
        rig.save()
        recording = rig.capture(poses=1)
    rows = [frame.read()[45, 40:200].mean(axis=1) for frame in recording.empty_frames(0)]
    assert max(np.count_nonzero(np.abs(row[3:] - row[:-3]) > 40) for row in rows) >= 10
