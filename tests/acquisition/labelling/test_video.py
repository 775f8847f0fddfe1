import cv2
import numpy as np
import pytest

from acquisition.labelling import video
from acquisition.labelling.recordings import label_recording
from acquisition.recording import Recording
from engine.boxes import overlap
from engine.clutter import clutter_image

HIDDEN = range(30, 34)


def write_clip(path, count):
    """A card that moves and grows, vanishes, and comes back elsewhere. Returns its boxes."""
    rng = np.random.default_rng(0)
    wall, card = clutter_image(rng, (320, 240)), np.full((80, 60, 3), (40, 210, 240), np.uint8)
    cv2.circle(card, (30, 26), 17, (160, 30, 30), -1)
    cv2.putText(card, "AK", (8, 70), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (0, 0, 0), 2)
    writer, boxes = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, (320, 240)), []
    for n in range(count):
        x, y = (20 + 3 * n, 30 + n) if n < HIDDEN.start else (330 - 3 * n, 150)
        frame, (width, height) = wall.copy(), (42 + n // 4, 56 + n // 3)
        if n not in HIDDEN:
            frame[y : y + height, x : x + width] = cv2.resize(card, (width, height))
        writer.write(frame)
        boxes.append(np.array([x, y, width, height], float))
    writer.release()
    return boxes


def label(run, folder, box="20,30,42,56", status=0):
    return run(
        "label", folder / "clip.avi", "--name", "card", "--box", box, "--out", folder / "card", status=status
    )


@pytest.mark.usefixtures("short_lessons")
def test_the_object_is_found_again_and_frames_without_it_are_left_out(run, tmp_path):
    boxes = write_clip(tmp_path / "clip.avi", 60)
    label(run, tmp_path)
    kept = label_recording(Recording(tmp_path / "card")).kept
    assert len(kept) >= 50 and not {each.pose for each in kept} & set(HIDDEN)
    assert min(overlap(np.array(each.box), boxes[each.pose]) for each in kept) > 0.7


def test_a_box_of_mostly_background_stays_with_the_object(run, tmp_path):
    """A dark T narrows as it turns, and slides slowly over a busy wall."""
    wall, boxes = cv2.add(clutter_image(np.random.default_rng(2), (320, 240)), (70, 70, 70, 0)), []
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (320, 240))
    for n in range(30):
        frame, x, y, width = wall.copy(), 60 + 3 * n, 60 + n, 90 - 2 * n
        frame[y : y + 18, x : x + width] = frame[y : y + 90, x + 6 : x + 22] = (35, 30, 30)
        writer.write(frame)
        boxes.append(np.array([x, y, width, 90], float))
    writer.release()
    label(run, tmp_path, "60,60,90,90")
    kept = label_recording(Recording(tmp_path / "card")).kept
    assert len(kept) >= 27 and min(overlap(np.array(each.box), boxes[each.pose]) for each in kept) > 0.8


def test_a_long_video_is_thinned(run, tmp_path, monkeypatch):
    monkeypatch.setattr(video, "MAX_FRAMES", 5)
    boxes = write_clip(tmp_path / "clip.avi", 10)
    label(run, tmp_path)
    kept = label_recording(Recording(tmp_path / "card")).kept
    np.testing.assert_allclose([each.box for each in kept], boxes[::2], atol=3)


@pytest.mark.parametrize("box", ["300,30,42,56", "20,30,2,56", "1e30,0,50,50"])
def test_a_box_that_is_not_in_the_frame_is_refused(run, tmp_path, box):
    write_clip(tmp_path / "clip.avi", 2)
    assert "within the video's frames (320 × 240)" in label(run, tmp_path, box, status=1).output
    assert not (tmp_path / "card").exists()
