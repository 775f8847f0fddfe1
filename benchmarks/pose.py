"""How exact poses are: flat parts under known warps, and the views of turntable objects.

    python benchmarks/pose.py DATA [SHELF_MODEL]

The scenes are made here with OpenCV alone, and on photos that the models did not learn from.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

import bananarig
from acquisition.images import list_images, read_image_and_alpha
from acquisition.masks import mask_box
from bananarig.learning import learn_objects
from engine.examples import Example, ObjectExamples, View

SIZE = (640, 480)


def _plain(opacity: np.ndarray, colour: tuple[int, int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Colours and opacity of a part drawn at 10 × its size."""
    opacity = cv2.resize(opacity, None, fx=0.1, fy=0.1, interpolation=cv2.INTER_AREA)
    return np.full((*opacity.shape, 3), colour, np.uint8), opacity


def bracket() -> tuple[np.ndarray, np.ndarray]:
    """A sheet-metal part with three holes."""
    opacity = np.zeros((1400, 1800), np.uint8)
    corners = [(100, 100), (1700, 100), (1700, 450), (1250, 620), (620, 620), (620, 1300), (100, 1300)]
    cv2.fillPoly(opacity, [np.array(corners)], 255)
    for x, y, radius in ((350, 350, 130), (1400, 300, 80), (360, 1050, 90)):
        cv2.circle(opacity, (x, y), radius, 0, cv2.FILLED)
    return _plain(opacity, (175, 165, 150))


def gear() -> tuple[np.ndarray, np.ndarray]:
    """Only its keyway tells its 14 turns apart, and in some scenes that is half hidden."""
    opacity, angles = np.zeros((1800, 1800), np.uint8), np.linspace(0, 2 * np.pi, 2000)
    radii = 720 + 80 * np.clip(2 * np.sin(14 * angles), -1, 1)
    cv2.fillPoly(opacity, [np.int32(900 + radii * [np.cos(angles), np.sin(angles)]).T], 255)
    cv2.circle(opacity, (900, 900), 220, 0, cv2.FILLED)
    cv2.rectangle(opacity, (900, 830), (1230, 970), 0, cv2.FILLED)
    return _plain(opacity, (120, 130, 135))


def spanner() -> tuple[np.ndarray, np.ndarray]:
    """A thin part, which leaves little to fix its length when one end is hidden."""
    opacity = np.zeros((600, 2400), np.uint8)
    cv2.rectangle(opacity, (300, 230), (2100, 370), 255, cv2.FILLED)
    for x, radius, value in ((300, 220, 255), (2130, 170, 255), (2130, 95, 0)):
        cv2.circle(opacity, (x, 300), radius, value, cv2.FILLED)
    cv2.rectangle(opacity, (0, 205), (330, 395), 0, cv2.FILLED)
    return _plain(opacity, (150, 150, 150))


def hex_key() -> tuple[np.ndarray, np.ndarray]:
    """A shape of so few lines that window frames and railings have it too."""
    opacity = np.zeros((800, 2000), np.uint8)
    cv2.polylines(opacity, [np.array([(150, 150), (1750, 150), (1830, 230), (1830, 650)])], False, 255, 110)
    return _plain(opacity, (45, 45, 45))


def triangle() -> tuple[np.ndarray, np.ndarray]:
    """Any corner of it is also that of a smaller one."""
    opacity = np.zeros((1100, 1600), np.uint8)
    cv2.fillPoly(opacity, [np.array([(100, 100), (1500, 100), (400, 1000)])], 255)
    return _plain(opacity, (90, 110, 140))


def circuit_board() -> tuple[np.ndarray, np.ndarray]:
    """Taught from close up, where its finest details are its strongest."""
    rng, colours = np.random.default_rng(3), np.full((600, 900, 3), (40, 110, 30), np.uint8)
    for start in rng.integers(900, size=(260, 2)):
        way = rng.choice([(1, 0), (0, 1), (1, 1)]) * rng.integers(20, 200)
        cv2.line(colours, start, start + way, (60, 150, 60), 2, cv2.LINE_AA)
    for count, sides_px, level in (150, (4, 14), 200), (16, (25, 90), 25):
        for corner in rng.integers((880, 580), size=(count, 2)):
            cv2.rectangle(colours, corner, corner + rng.integers(*sides_px, 2), (level,) * 3, cv2.FILLED)
    return colours, np.pad(np.full((560, 860), 255, np.uint8), 20)


def scene(
    part: tuple[np.ndarray, np.ndarray],
    photos: list[np.ndarray],
    scale: float,
    roll_deg: float,
    hidden: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The part on a photo with a share of it hidden, and its box's centre. Drawn at 4 × the size."""
    colours, opacity = part
    x, y, width, height = mask_box(opacity)
    side_px = scale * max(width, height)
    reach = int(0.75 * side_px) + 4
    size = np.maximum(SIZE, 2 * reach + 100)
    centre = rng.uniform(reach, size - reach)
    left, top = corner = centre.astype(int) - reach
    matrix = cv2.getRotationMatrix2D((0, 0), roll_deg, 4 * scale)
    matrix[:, 2] = 4 * (centre - corner) - 0.5 - matrix[:, :2] @ (x + width / 2 - 0.5, y + height / 2 - 0.5)
    share = opacity[..., None] / np.float32(255)
    layer = cv2.warpAffine(np.dstack([colours * share, share]), matrix, (8 * reach, 8 * reach))
    layer = cv2.resize(layer, (2 * reach, 2 * reach), interpolation=cv2.INTER_AREA)
    image, front = (cv2.resize(photos[i], size).astype(np.float32) for i in rng.integers(len(photos), size=2))
    window = np.s_[top : top + 2 * reach, left : left + 2 * reach]
    image[window] = image[window] * (1 - layer[..., 3:]) + layer[..., :3] * rng.uniform(0.75, 1.15)
    if hidden:
        rows, columns = np.ogrid[: size[1], : size[0]]
        spot = centre + 0.6 * side_px * cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1)[0, :2]
        distance = np.hypot(columns - spot[0], rows - spot[1])
        cover = distance < np.quantile(distance[window][layer[..., 3] > 0.5], hidden)
        image[cover] = front[cover]
    image += 4 * rng.standard_normal(image.shape, np.float32)
    return np.clip(image, 0, 255).astype(np.uint8), centre


def flat_part(
    name: str, part: tuple[np.ndarray, np.ndarray], photos: list[np.ndarray], zoom: float = 1
) -> None:
    """`zoom` is the part's usual size in the scenes, relative to its cut-out."""
    box, rng, errors = mask_box(part[1]), np.random.default_rng(11), []
    model = learn_objects([ObjectExamples(name, [Example(part[0], box, part[1], view=View(0))])], roll=180)
    side_px = zoom * max(box[2:])
    sizes_px = 0.6 * side_px, 1.6 * side_px
    for _ in range(100):
        scale, roll_deg = zoom * rng.uniform(0.8, 1.25), rng.uniform(-180, 180)
        image, centre = scene(part, photos, scale, roll_deg, 0.2, rng)
        for found in model.detect(image, *sizes_px):
            off_px = np.linalg.norm(found.center - centre)
            if off_px < 0.25 * side_px:
                errors.append(
                    (off_px, (found.roll_deg - roll_deg + 180) % 360 - 180, 100 * (found.scale / scale - 1))
                )
                break
    off_px, off_deg, off_percent = np.sqrt(np.mean(np.square(errors), axis=0))
    typical = np.median(np.abs(errors), axis=0).round(3).tolist()
    false_matches = sum(len(model.detect(cv2.resize(photo, SIZE), *sizes_px)) for photo in photos)
    print(
        f"{name}, {side_px:.0f} px: found {len(errors)} of 100; "
        f"RMS error {off_px:.3f} px, {off_deg:.3f}°, {off_percent:.3f} % "
        f"(medians {typical}; {sum(e[0] > 1 or abs(e[1]) > 1 for e in errors)} beyond 1 px or 1°); "
        f"{false_matches} false matches in {len(photos)} photos without it",
        flush=True,
    )


def views(model: bananarig.Model, data: Path, photos: list[np.ndarray]) -> None:
    rng = np.random.default_rng(2)
    for name in model.names:
        errors = []
        for path in list_images(data / "objects" / name) * 3:
            image, centre = scene(
                read_image_and_alpha(path),
                photos,
                rng.uniform(0.8, 1.4),
                rng.uniform(-12, 12),
                rng.choice([0, 0.2]),
                rng,
            )
            near = [
                f
                for f in model.detect(image, 75, 180, names=[name])
                if np.linalg.norm(f.center - centre) < 30
            ]
            errors.append(abs((near[0].view.angle_deg - float(path.stem) + 180) % 360 - 180) if near else 180)
        print(
            f"{name}: view within 15° in {np.mean(np.array(errors) <= 15):.0%} of {len(errors)} scenes",
            flush=True,
        )


def main(data: Path, shelf_model: Path | None = None) -> None:
    photos = [bananarig.read_image(path) for path in list_images(data / "backgrounds")]
    if shelf_model is not None:
        views(
            bananarig.load(shelf_model),
            data,
            [bananarig.read_image(path) for path in list_images(data / "desk" / "test")],
        )
    for drawn in (bracket, gear, spanner, hex_key, triangle):
        flat_part(f"plain {drawn.__name__}", drawn(), photos)
    flat_part("circuit board", circuit_board(), photos, zoom=0.2)
    for name in ("drill", "watering_can", "ape"):
        flat_part(f"plain {name}", read_image_and_alpha(data / "desk/views" / name / "120_15.png"), photos)
    for name in ("lucky_cat", "box", "can", "bottle"):
        flat_part(f"printed {name}", read_image_and_alpha(data / "objects" / name / "000.png"), photos)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
