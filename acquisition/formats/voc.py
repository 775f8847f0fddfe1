"""Pascal VOC: one XML file per image. Pixels count from 1, and a box includes its far edge."""

from pathlib import Path
from xml.etree.ElementTree import Element

from acquisition.dataset import Label
from acquisition.formats.collector import Collector
from acquisition.formats.reading import corner_box, entry, is_true, number, object_name


def _label(element: Element, zero_based: bool, where: str) -> Label:
    corners = {child.tag: child.text for child in element.findall("bndbox/*")}
    left, top = number(corners["xmin"]), number(corners["ymin"])
    if not zero_based:  # a 0 can only mean the image's edge
        left, top = left and left - 1, top and top - 1
    box = corner_box(left, top, corners["xmax"], corners["ymax"])
    return Label(
        object_name(element.findtext("name")), box, crowd=is_true(element.findtext("difficult")), entry=where
    )


def read(path: Path, root: Element, collector: Collector) -> None:
    labels = []
    for index, element in enumerate(root.findall("object"), 1):
        with entry(path, f"object {index}"):
            labels.append(_label(element, collector.options.zero_based, f"object {index}"))
    name = (root.findtext("filename") or path.stem).strip()
    # Files are often renamed in pairs, which leaves the name inside stale.
    names = [name, path.stem] if Path(name).stem == path.stem else [path.stem, name]
    declared = root.findtext("size/width"), root.findtext("size/height")
    collector.add(path, collector.find(path, *names), labels, declared)
