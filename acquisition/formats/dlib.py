"""dlib's imglab: one XML file for all images. Its tools ignore EXIF, so labels lie on the stored pixels."""

from pathlib import Path
from xml.etree.ElementTree import Element

from acquisition.dataset import Label
from acquisition.formats.collector import Collector
from acquisition.formats.reading import box_corners, entry, is_true, number, numbers, object_name
from acquisition.masks import points_box


def _as_typed(text: str) -> str:
    """imglab declares ISO-8859-1 whatever bytes it writes, and today those are UTF-8."""
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:
        return text


def _label(element: Element, collector: Collector, where: str) -> Label:
    name = object_name(_as_typed(element.findtext("label", "").strip()) or collector.options.default_name)
    left, top, width, height = (number(element.attrib[key]) for key in ("left", "top", "width", "height"))
    box = left, top, width, height
    if angle_rad := number(element.get("angle", 0)):
        box = points_box(box_corners(box, angle_rad))
    parts = {
        object_name(_as_typed(part.attrib["name"])): numbers([part.attrib["x"], part.attrib["y"]], 2)[0] + 0.5
        for part in element.findall("part")
    }
    return Label(
        name, box, None, collector.named_landmarks(name, parts), is_true(element.get("ignore")), where
    )


def read(path: Path, root: Element, collector: Collector) -> None:
    for index, image in enumerate(root.findall("images/image"), 1):
        where = f"image {image.get('file', index)}"
        labels = []
        for count, element in enumerate(image.findall("box"), 1):
            with entry(path, f"{where}, box {count}"):
                labels.append(_label(element, collector, f"{where}, box {count}"))
        with entry(path, where):
            collector.add(
                path, collector.find(path, _as_typed(image.attrib["file"])), labels, stored_pixels=True
            )
