"""Whether two objects of one shape and different print are told apart.

    python benchmarks/look_alikes.py DATA

Each twin has an object's outline in every view, and its print in other colours or upside down. Half the views
are learned from, and the others are put on photos that were not.
"""

import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from pose import scene

import bananarig
from acquisition.images import list_images, read_image_and_alpha
from acquisition.masks import mask_box
from bananarig.learning import learn_objects
from engine.examples import Example, ObjectExamples, View

Part = tuple[np.ndarray, np.ndarray]


def recoloured(colours: np.ndarray, opacity: np.ndarray) -> Part:
    return colours[..., ::-1].copy(), opacity


def upside_down(colours: np.ndarray, opacity: np.ndarray) -> Part:
    _, y, _, height = map(int, mask_box(opacity))
    turned = cv2.inpaint(colours, np.uint8(opacity < 250), 2, cv2.INPAINT_NS)
    turned[y : y + height] = turned[y : y + height][::-1]
    return turned, opacity


def tell_apart(title: str, views: dict[str, list[Part]], photos: list[np.ndarray]) -> None:
    def taught(name: str) -> ObjectExamples:
        some = list(enumerate(views[name]))[::2]
        return ObjectExamples(name, [Example(c, mask_box(o), o, view=View(10 * n)) for n, (c, o) in some])

    model, rng, outcomes = learn_objects(list(map(taught, views))), np.random.default_rng(0), Counter()
    for name, parts in views.items():
        for part in parts[1::2] * 3:
            image, centre = scene(part, photos, rng.uniform(0.8, 1.3), rng.uniform(-12, 12), 0.1, rng)
            named = {f.name for f in model.detect(image, 75, 180) if np.linalg.norm(f.center - centre) < 30}
            outcomes["right" if named == {name} else "wrong" if named else "missed"] += 1
    print(f"{title}: {dict(outcomes)}", flush=True)


def main(data: Path) -> None:
    photos = [bananarig.read_image(path) for path in list_images(data / "backgrounds")]
    for name, change in ("can", recoloured), ("can", upside_down), ("box", upside_down):
        parts = [read_image_and_alpha(path) for path in list_images(data / "objects" / name)]
        twins = [change(*part) for part in parts]
        tell_apart(f"{name}, {change.__name__}", {name: parts, "twin": twins}, photos)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
