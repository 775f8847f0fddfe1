""".pts: the landmarks of one object, in a file named after its image. Pixels count from 1."""

import re
from pathlib import Path

from acquisition.dataset import Label
from acquisition.formats.collector import Collector
from acquisition.formats.reading import entry, numbers, object_name, read_text
from acquisition.masks import points_box


def _label(path: Path, collector: Collector) -> Label:
    header, _, rest = read_text(path).partition("{")
    body, closed, _ = rest.partition("}")
    count = re.search(r"n_points\s*:\s*(\d+)", header, re.IGNORECASE)
    if not (count and closed):
        raise ValueError("expected n_points, and then points within braces")
    points = numbers(body.split(), 2) + (0.5 if collector.options.zero_based else -0.5)
    if len(points) != int(count[1]) or len(points) < 2:
        raise ValueError(f"it announces {count[1]} points and holds {len(points)}; at least 2 are needed")
    return Label(
        object_name(collector.options.default_name), points_box(points), None, points, entry=path.name
    )


def read(paths: list[Path], collector: Collector) -> None:
    by_image: dict[Path, tuple[Path, list[Label]]] = {}
    for path in paths:
        with entry(path):
            # Several objects in a.jpg are a_1.pts, a_2.pts and so on.
            image = collector.find(path, path.stem, re.sub(r"_\d+$", "", path.stem))
            by_image.setdefault(image, (path, []))[1].append(_label(path, collector))
    for image, (path, labels) in by_image.items():
        with entry(path):
            collector.add(path, image, labels)
