import json
import threading

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from acquisition.kinds import CALIBRATION
from bananarig.calibration.board import SHEET_MM, find_board
from bananarig.calibration.fit import fit
from bananarig.calibration.geometry import Calibration, Place, load_calibration
from bananarig.calibration.placing import fit_edges
from engine.errors import InputError
from firmware_sim.scene.table import Part, Sheet, TableScene, flat_part
from rigs.zeromq.sender import FrameSender
from tests.waiting import free_address

ORIGIN_MM = np.array([-125, -87.5])  # the board's marked corner, when it lies in the table's middle
POSES = [
    ((x, y, 70), (tilt * np.sign(y), -tilt * np.sign(x), turn))
    for x, y in [(-90, -60), (90, -60), (90, 60), (-90, 60)]
    for tilt, turn in [(18, 8), (-16, -5)]
]
OVERHEAD = Calibration(
    format="bananarig-calibration",
    version=1,
    image_size=(640, 480),
    focal_px=(500, 500),
    principal_point_px=(319.5, 239.5),
    distortion=(0, 0, 0, 0, 0),
    rotation=(np.pi, 0, 0),
    translation_mm=(0, 0, 1000),
    error_px=0.1,
)


@pytest.fixture(scope="module")
def scene():
    return TableScene(size=(800, 600))


@pytest.fixture(scope="module")
def photos(run, scene, tmp_path_factory):
    """The sheet that the command wrote, held in several poses and then laid on the table."""
    folder = tmp_path_factory.mktemp("photos")
    run("calibrate", "--board", folder / ".board.png")
    sheet = cv2.resize(
        cv2.imread(folder / ".board.png"), None, fx=1 / 3, fy=1 / 3, interpolation=cv2.INTER_AREA
    )
    for index, pose in enumerate([*POSES, ()]):
        cv2.imwrite(folder / f"{index + 5}.png", scene.render(sheet=Sheet(sheet, SHEET_MM, *pose)))
    return folder


@pytest.fixture(scope="module")
def views(photos):
    return [find_board(cv2.imread(photos / f"{index + 5}.png")) for index in range(len(POSES) + 1)]


def test_the_board_prints_at_its_true_size(run, tmp_path):
    run("calibrate", "--board", tmp_path / "board.png")
    with Image.open(tmp_path / "board.png") as sheet:
        mm_per_px = 25.4 / sheet.info["dpi"][0]
    view = find_board(cv2.imread(tmp_path / "board.png"))
    assert np.ptp(view.points_px, axis=0) * mm_per_px == pytest.approx([200, 125], abs=0.05)
    run("calibrate", "--board", tmp_path / "board.PDF")
    assert b"/MediaBox [ 0 0 790.8" in (tmp_path / "board.PDF").read_bytes()  # 279 mm in points
    assert "--force" in run("calibrate", "--board", tmp_path / "board.png", status=1).stderr


def test_photos_give_the_lens_and_true_millimetres(run, scene, photos, tmp_path):
    assert "600 mm above" in run("calibrate", photos, "--out", tmp_path / "table.json").stdout.replace(
        "599", "600"
    )
    calibration = load_calibration(tmp_path / "table.json")
    assert CALIBRATION.matches(tmp_path / "table.json")
    assert calibration.focal_px == pytest.approx([scene.focal_px] * 2, rel=0.01)
    for x_mm, y_mm in [(-140, -140), (140, 130), (0, 0)]:
        tile = Part(flat_part([(0, 0), (12, 0), (12, 12), (0, 12)], 0.01, (9, 9, 9)), x_mm, y_mm, 20)
        moments = cv2.moments(scene.true_mask(tile))
        center = np.array([[moments["m10"], moments["m01"]]]) / moments["m00"] + 0.5
        assert calibration.to_plane(center)[0] + ORIGIN_MM == pytest.approx([x_mm, y_mm], abs=0.2)


def test_a_running_camera_is_calibrated_by_showing_it_the_board(run, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("bananarig.calibration.views._WANTED_VIEWS", len(POSES))
    monkeypatch.setattr("bananarig.calibration.views._NEW_POSE", 0.002)
    hub, done = f"hub:{free_address()}", threading.Event()

    def show_the_board():
        with FrameSender(hub, "cam") as sender:
            sent = 0
            while not done.is_set():  # each pose twice, which is holding it still
                sent += sender.send(cv2.imread(photos / f"{min(sent // 2, len(POSES)) + 5}.png"), timeout_s=2)

    sending = threading.Thread(target=show_the_board)
    sending.start()
    try:
        result = run("calibrate", hub, "--out", tmp_path / "live.json", input="\n")
    finally:
        done.set()
        sending.join()
    assert "press Enter" in result.stderr
    assert load_calibration(tmp_path / "live.json").camera_position_mm[2] == pytest.approx(600, rel=0.02)


def test_square_size_and_backing_are_allowed_for(views):
    plain, thick = fit(views[:-1], views[-1], 25), fit(views[:-1], views[-1], 50, thickness_mm=4)
    assert thick.camera_position_mm == pytest.approx(2 * plain.camera_position_mm + (0, 0, 4), abs=0.05)


@pytest.mark.parametrize(("x_mm", "y_mm", "angle_deg"), [(-115, 110, 35), (120, -60, -140), (10, 20, 179.8)])
def test_a_tall_part_is_placed_by_its_face_although_its_walls_show(scene, views, x_mm, y_mm, angle_deg):
    calibration, outline = fit(views[:-1], views[-1], 25), [(0, 0), (64, 0), (64, 10), (26, 34), (0, 34)]
    image = scene.render([Part(flat_part(outline, 18, (150, 70, 40)), x_mm, y_mm, angle_deg)])
    corners = (np.array(outline) @ [1, -1j] - (32 - 17j)) / 64  # as taught: y down, in lengths
    sides = np.roll(corners, -1) - corners
    places = (corners + np.outer(np.linspace(0.1, 0.9, 20), sides)).ravel()
    inwards = np.tile(-1j * sides / abs(sides), 20)
    edges = np.column_stack([places.real, places.imag, inwards.real, inwards.imag, np.zeros((100, 3))])
    truth = np.array([x_mm, y_mm]) - ORIGIN_MM
    side_px = 66 * scene.focal_px / 582
    for off in 1, 4:
        rough = Place(*truth + off * np.array([0.9, -0.7]), angle_deg + 1.5 * off)
        place = fit_edges(calibration, image, edges, side_px, rough, 18)
        assert place[:2] == pytest.approx(truth, abs=0.3)
        assert abs((place.angle_deg - angle_deg + 180) % 360 - 180) < 0.4
    assert fit_edges(calibration, scene.render(), edges, side_px, rough, 18) is None


def test_views_that_would_mislead_are_refused(views):
    with pytest.raises(InputError, match="at least 5"):
        fit(views[:2], views[-1], 25)
    with pytest.raises(InputError, match="Tilt it"):
        fit([views[-1]] * 6, views[-1], 25)
    with pytest.raises(InputError, match="beneath it"):
        fit(views[1:], views[0], 25)


def test_pictures_without_the_board_are_named(run, tmp_path):
    cv2.imwrite(tmp_path / "wall.png", np.zeros((1, 1), np.uint8))
    assert "No picture in" in run("calibrate", tmp_path, "--out", tmp_path / "out", status=1).stderr
    assert "--board" in run("calibrate", tmp_path, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_height_and_angle_follow_the_plain_geometry():
    assert OVERHEAD.locate((420, 190), 30) == pytest.approx((200, 100, 30))
    assert OVERHEAD.locate((420, 190), -170, height_mm=250) == pytest.approx((150, 75, -170))
    assert OVERHEAD.locate((420, 190), 0, height_mm=1001) is None


@given(st.floats(-250, 250), st.floats(-250, 250), st.floats(0, 80), st.floats(-0.35, 0.1))
def test_locating_undoes_opencvs_projection(x_mm, y_mm, height_mm, k1):
    lens = {"distortion": (k1, 0.1, 0.002, -0.003, -0.01), "rotation": (2.8, 0.4, 0.1)}
    camera = Calibration(**OVERHEAD.model_dump() | lens)
    matrix = np.array([[500, 0, 319.5], [0, 500, 239.5], [0, 0, 1]])
    pose = map(np.array, (camera.rotation, camera.translation_mm, matrix, camera.distortion))
    pixel = cv2.projectPoints(np.array([[x_mm, y_mm, height_mm]]), *pose)[0].reshape(1, 2) + 0.5
    assert camera.to_image(np.array(complex(x_mm, y_mm)), height_mm) == pytest.approx(complex(*pixel[0]))
    assert camera.to_plane(pixel, height_mm)[0] == pytest.approx([x_mm, y_mm], abs=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2, "new": 1}, "version 2"),
        ({"format": "other"}, "format"),
        ({"focal_px": [float("nan"), 1e3]}, "focal_px"),
        ({"rotation": [1e300, 0, 0]}, "rotation"),
        ({"translation_mm": [0, 0, -5]}, "below the work plane"),
    ],
)
def test_a_bad_calibration_file_is_refused_by_cause(tmp_path, change, cause):
    (tmp_path / "bad.json").write_text(json.dumps(OVERHEAD.model_dump() | change))
    with pytest.raises(InputError, match=cause):
        load_calibration(tmp_path / "bad.json")


def test_a_calibration_saved_by_notepad_still_loads(tmp_path):
    (tmp_path / "table.json").write_text(OVERHEAD.model_dump_json(indent=2), "utf-8-sig", newline="\r\n")
    assert load_calibration(tmp_path / "table.json").model_dump() == OVERHEAD.model_dump()
