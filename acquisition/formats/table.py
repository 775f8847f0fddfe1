"""CSV: a row per box. There is no standard, so columns are known by their headers."""

import csv
import io
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from acquisition.dataset import Label
from acquisition.formats.collector import Collector, labelled_size
from acquisition.formats.reading import corner_box, entry, is_true, number, object_name, read_text
from acquisition.images import IMAGE_SUFFIXES

HEADERS = {
    "image": "image filename file path imagepath filepath imagename img imageid photo",
    "name": "label class labelname classname name category annotationtag tag object",
    "xmin": "xmin x1 left xtl upperleftcornerx x bboxx",
    "ymin": "ymin y1 top ytl upperleftcornery y bboxy",
    "xmax": "xmax x2 right xbr lowerrightcornerx",
    "ymax": "ymax y2 bottom ybr lowerrightcornery",
    "width": "bboxwidth boxwidth w width",
    "height": "bboxheight boxheight h height",
    "crowd": "iscrowd crowd isgroupof difficult ignore",
}
"""The headers that each column goes by, the likeliest first."""

_HEADERLESS = {"image": 0, "xmin": 1, "ymin": 2, "xmax": 3, "ymax": 4, "name": 5}  # keras-retinanet
_MAX_TITLE_ROWS = 20

Row = tuple[int, dict[str, str]]


def _key(header: str) -> str:
    """X Min, x_min and "xmin (px)" are one header."""
    return re.sub(r"\([^()]*\)|[\W_]", "", header.casefold())


def _columns(cells: list[str], chosen: dict[str, str]) -> dict[str, int] | None:
    """Each column's index, if this row is a header that is enough to read boxes by."""
    keys, columns = [_key(cell) for cell in cells], {}
    taken = {_key(header) for header in chosen.values()}
    if not taken <= set(keys):
        return None
    for column, usual in HEADERS.items():
        wanted = [_key(chosen[column])] if column in chosen else [k for k in usual.split() if k not in taken]
        if key := next((key for key in wanted if key in keys), None):
            if keys.count(key) > 1:
                raise ValueError(f"two columns are headed {cells[keys.index(key)]}")
            columns[column] = keys.index(key)
    has_far_corner = {"xmax", "ymax"} <= columns.keys() or {"width", "height"} <= columns.keys()
    return columns if has_far_corner and {"image", "xmin", "ymin"} <= columns.keys() else None


def _rows(text: str, chosen: dict[str, str]) -> tuple[list[Row], str]:
    """The rows with their line numbers, under the first separator that makes sense of the file."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise ValueError(f"line {reader.line_num} is not CSV: {error}") from error
        lines = [(line, cells) for line, cells in lines if any(cells)]
        for start, (_, cells) in enumerate(lines[:_MAX_TITLE_ROWS]):
            if columns := _columns(cells, chosen):
                body = [(line, row) for line, row in lines[start + 1 :] if row != cells]
            elif start == 0 and len(cells) == 6 and Path(cells[0]).suffix.lower() in IMAGE_SUFFIXES:
                columns, body = _HEADERLESS, lines
            else:
                continue
            for line, row in body:
                if any(row[len(cells) :]):
                    raise ValueError(f"line {line} has {len(row)} fields where {len(cells)} are expected")
            return [
                (line, {column: row[at] if at < len(row) else "" for column, at in columns.items()})
                for line, row in body
            ], separator
    raise ValueError(
        "no header names the image and the box. Expected image, label, xmin, ymin, xmax, ymax (or x, y, "
        "width, height); name other headers with --column, as in --column image=Photo"
    )


@dataclass
class _Image:
    line: int
    labels: list[Label] = field(default_factory=list)
    declared: tuple[float, float] = (0, 0)


def _add_row(row: dict[str, str], where: str, image: _Image, decimal_mark: str, default_name: str) -> None:
    def values(*columns: str) -> list[float]:
        return [number(row[column].replace(decimal_mark, ".")) for column in columns]

    if "xmax" in row and "ymax" in row:
        box = corner_box(*values("xmin", "ymin", "xmax", "ymax"))
        # Beside two corners, width and height are the image's, unless they just repeat the box.
        if row.get("width") and row.get("height"):
            width, height = values("width", "height")
            if max(abs(width - box[2]), abs(height - box[3])) > 1:
                image.declared = width, height
    else:
        x, y, width, height = values("xmin", "ymin", "width", "height")
        box = x, y, width, height
    name = object_name(row.get("name", default_name))
    image.labels.append(Label(name, box, crowd=is_true(row.get("crowd")), entry=where))


def read(path: Path, collector: Collector) -> None:
    rows, separator = _rows(read_text(path), collector.options.columns)
    images: dict[Path, _Image] = {}
    for line, row in rows:
        with entry(path, f"line {line}"):
            if not row["image"]:
                raise ValueError("the image's name is missing")
            image = images.setdefault(collector.find(path, row["image"]), _Image(line))
            if row["xmin"] or row["ymin"] or row.get("name"):  # a row without them marks a negative
                decimal_mark = "." if separator == "," else ","
                _add_row(row, f"line {line}", image, decimal_mark, collector.options.default_name)
    # Open Images gives fractions of the image; no data set has only boxes of a pixel or less.
    in_fractions = all(max(label.box) <= 1 for image in images.values() for label in image.labels)
    for file, image in images.items():
        with entry(path, f"line {image.line}"):
            scale = labelled_size(file, image.declared) * 2 if in_fractions else (1, 1, 1, 1)
            labels = [
                replace(label, box=tuple(np.multiply(label.box, scale).tolist())) for label in image.labels
            ]
            collector.add(path, file, labels, image.declared)
