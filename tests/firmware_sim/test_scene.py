from itertools import islice

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image

from firmware_sim.errors import SimulatorError
from firmware_sim.scene import RigState, Scene, SceneSettings, load_subject
from firmware_sim.scene.table import Part, Sheet, TableScene, flat_part
from firmware_sim.scene.wandering import wandering_frames

SMALL = SceneSettings(size=(240, 180), noise=0)
RED, BLUE = (np.full((9, 16, 3), colour, np.uint8) for colour in ((0, 0, 255), (255, 0, 0)))


@pytest.fixture(scope="module")
def scene():
    return Scene(load_subject(), SMALL)


def colour_of_subject(scene, **state):
    state = RigState(lamps=(1, 1), **state)
    return np.median(scene.render(state)[scene.true_mask(state) == 255], axis=0)


def test_the_true_mask_is_what_hides_the_screen(scene):
    def swing(present):
        red, blue = (scene.render(RigState(screen=each, object_present=present)) for each in (RED, BLUE))
        return cv2.absdiff(red, blue)[..., 2]

    on_screen, mask = swing(False) > 200, scene.true_mask(RigState())
    assert 0.3 < on_screen.mean() < 0.8
    assert ((swing(True) < 165) == (mask > 127))[on_screen].mean() > 0.99
    assert swing(True)[mask == 255].mean() > 1  # the screen spills on the object


def test_each_lamp_casts_a_shadow_away_from_itself(scene):
    def shadow_column(lamps):
        full, empty = (RigState(tilt_deg=50, lamps=lamps, object_present=there) for there in (True, False))
        darkened = (scene.render(full) < 0.8 * scene.render(empty)).all(axis=2)
        return np.nonzero(darkened & (scene.true_mask(full) == 0))[1].mean()

    assert shadow_column((0, 1)) < 105 and shadow_column((1, 0)) > 135


def test_the_cans_print_differs_all_round(scene):
    frames = np.array([scene.render(RigState(angle, lamps=(1, 1))) for angle in range(0, 360, 45)], int)
    inside = frames[:, scene.true_mask(RigState()) == 255]
    differences = np.abs(inside[:, None] - inside).mean(axis=(2, 3))
    assert differences[~np.eye(8, dtype=bool)].min() > 10
    assert np.abs(scene.render(RigState(360, lamps=(1, 1))) - frames[0]).mean() < 0.05


def test_an_off_centre_object_circles_counter_clockwise():
    scene = Scene(load_subject(), SceneSettings(size=(240, 180), top_down=True, off_center_mm=(30, 0)))
    middles = [np.mean(np.nonzero(scene.true_mask(RigState(angle))), axis=1) - (90, 120) for angle in (0, 90)]
    assert middles[0][1] > 15 and middles[1][0] < -15


def test_a_mesh_keeps_its_colour_and_proportions(tmp_path):
    box = trimesh.creation.box((100, 20, 50))
    box.visual.vertex_colors = (200, 90, 40, 255)
    box.export(tmp_path / "böx.PLY", "ply")
    scene = Scene(load_subject(tmp_path / "böx.PLY"), SMALL)
    assert colour_of_subject(scene) == pytest.approx((40, 90, 200), abs=12)
    _, _, width, height = cv2.boundingRect(scene.true_mask(RigState()) >> 7)
    assert width / height == pytest.approx(2, abs=0.06)


def test_a_texture_is_the_right_way_up(tmp_path):
    picture = Image.fromarray(
        np.repeat(np.uint8([[(255, 0, 0)], [(0, 0, 255)]]), 8, axis=0).repeat(8, axis=1)
    )
    uv = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
    visual = trimesh.visual.TextureVisuals(uv, image=picture)
    trimesh.Trimesh(np.insert(uv * 80, 1, 0, axis=1), [(0, 1, 2), (0, 2, 3)], visual=visual).export(
        tmp_path / "a.glb"
    )
    frame = Scene(load_subject(tmp_path / "a.glb"), SMALL).render(RigState(lamps=(1, 1)))
    assert frame[70, 120].argmax() == 2 and frame[110, 120].argmax() == 0


def test_the_nearest_cut_out_is_shown(tmp_path):
    colours = {"000.png": (200, 40, 40), "180.PNG": (40, 200, 40), "000_60.png": (40, 40, 200)}
    for name, colour in colours.items():
        disc = cv2.circle(np.zeros((64, 64, 4), np.uint8), (32, 32), 25, (*colour, 255), cv2.FILLED)
        cv2.imwrite(str(tmp_path / name), disc)
    scene = Scene(load_subject(tmp_path), SMALL)
    for (angle, tilt), colour in zip([(350, 0), (150, 10), (90, 50)], colours.values(), strict=True):
        assert colour_of_subject(scene, angle_deg=angle, tilt_deg=tilt) == pytest.approx(colour, rel=0.25)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ply", b"", "a.ply"),
        ("a.txt", b"hello", "cannot be read as a mesh"),
        ("a.obj", b"v 0 0 0\n", "no triangles"),
        ("a.obj", b"v 0 0 nan\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "no triangles"),
        ("a.obj", b"v 0 0 1e10\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "no triangles"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9\n", "a.obj"),
        ("photos/front.png", b"", "holds no cut-outs"),
        ("photos/000.png", b"\x89PNG", "cannot be read as a picture"),
        ("photos/000.png", cv2.imencode(".png", np.zeros((1, 1, 4), np.uint8))[1].tobytes(), "transparent"),
    ],
)
def test_an_unusable_subject_is_named(tmp_path, name, content, cause):
    (tmp_path / "photos").mkdir()
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SimulatorError, match=cause):
        load_subject(tmp_path / name.split("/")[0])


@pytest.mark.parametrize("shape", [(1, 1), (8, 900), (900, 8)])
def test_cut_outs_of_any_shape_render(tmp_path, shape):
    cv2.imwrite(str(tmp_path / "0.png"), np.full((*shape, 4), 255, np.uint8))
    assert Scene(load_subject(tmp_path), SMALL).true_mask(RigState()).any()


def test_the_wandering_subject_is_where_its_box_says():
    magenta = flat_part([(0, 0), (60, 0), (60, 60), (0, 60)], 80, (255, 0, 255))
    sightings = list(islice(wandering_frames(magenta, (320, 240), step=25), 6))
    for image, (x, y, width, height) in sightings:
        blue, green, red = cv2.split(image[y : y + height, x : x + width].astype(np.float32))
        assert (np.minimum(blue, red) > green + 60).mean() > 0.7
    assert np.ptp([box for _, box in sightings], axis=0).min() > 5


def test_the_tables_lens_agrees_with_opencvs_model():
    distortion, place_mm = (-0.22, 0.08, 0.001, -0.0005), (130.0, 120.0)
    table = TableScene((400, 300), lean_deg=0, distortion=distortion)
    lens = np.array([[table.focal_px, 0, 199.5], [0, table.focal_px, 149.5], [0, 0, 1]])
    point = np.array([(place_mm[0], -place_mm[1], 600.0)])
    expected = cv2.projectPoints(point, np.zeros(3), np.zeros(3), lens, np.array(distortion))[0].ravel()
    tile = flat_part([(0, 0), (10, 0), (10, 10), (0, 10)], 0.01, (0, 0, 255))
    paper = table.render(sheet=Sheet(np.full((90, 90, 3), 255, np.uint8), (10, 10), (*place_mm, 0)))
    for blob in table.true_mask(Part(tile, *place_mm, 30)), cv2.subtract(paper[..., 1], 150):
        moments = cv2.moments(blob)
        assert np.divide((moments["m10"], moments["m01"]), moments["m00"]) == pytest.approx(
            expected, abs=0.25
        )
