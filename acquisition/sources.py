"""From whatever a user names (recordings, label files, cut-outs) to what the engine learns from."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from acquisition.cutouts import read_cutouts
from acquisition.dataset import GRID_NAMES, Dataset, Label, LabelledImage
from acquisition.formats import find_labels, read_labels
from acquisition.formats.reading import ReadOptions
from acquisition.images import IMAGE_SUFFIXES, shrink
from acquisition.labelling.recordings import recording_dataset
from acquisition.recording import is_recording
from engine.cores import parallel_map
from engine.errors import InputError
from engine.examples import Example, ObjectExamples

MAX_EXAMPLE_BYTES = 600 * 2**20
"""For all sources together. Past it, a random share of the examples is used."""
MAX_EXAMPLES_PER_OBJECT = 3000
MAX_NEGATIVES_PER_OBJECT = 60
NEGATIVE_SIDE_PX = 800
MIN_SIDE_PX = 2
MIN_SHARE_INSIDE = 0.5

log = logging.getLogger(__name__)


def read_source(path: Path, options: ReadOptions | None = None, for_learning: bool = False) -> Dataset:
    """The labelled images of any source. `for_learning` takes a recording's backdrops out of its outlines."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if is_recording(path):
        return recording_dataset(path, for_learning)
    if not path.is_dir():
        return read_cutouts(path) if path.suffix.lower() in IMAGE_SUFFIXES else read_labels(path, options)
    return find_labels(path, options) or read_cutouts(path)


def _example(label: Label, image: LabelledImage, pixels: np.ndarray, keep_landmarks: bool) -> Example:
    mask = label.mask.draw(image.size) if label.mask else None
    has_landmarks = keep_landmarks and label.landmarks is not None and np.isfinite(label.landmarks).any()
    others = (other.box for other in image.labels if other is not label and other.name == label.name)
    return Example(
        pixels,
        label.box,
        mask if mask is not None and mask.max() >= 128 else None,
        label.landmarks if has_landmarks else None,
        image.view,
        image.round_index,
        tuple(others),
    ).compact()


def _usable(image: LabelledImage) -> list[Label]:
    single = (label for label in image.labels if not label.crowd and min(label.box[2:]) >= MIN_SIDE_PX)
    return [label for label in single if image.share_inside(label.box) >= MIN_SHARE_INSIDE]


def objects_of(dataset: Dataset, max_bytes: int = MAX_EXAMPLE_BYTES) -> list[ObjectExamples]:
    """Each object's examples and negatives, reading no more images than fit in `max_bytes`."""
    counts = Counter(label.name for image in dataset.images for label in _usable(image))
    objects = {
        name: ObjectExamples(name, [], dataset.top_down) for name in dataset.categories if counts[name]
    }
    for name, points in dataset.landmark_names.items():
        if name in objects and points != GRID_NAMES:  # the engine lays its own grid
            objects[name].landmark_names = points
    chosen: dict[str, list[tuple[int, Example]]] = {name: [] for name in objects}
    spent: Counter[str] = Counter()

    def has_room(name: str) -> bool:
        return spent[name] < max_bytes / len(objects) and len(chosen[name]) < MAX_EXAMPLES_PER_OBJECT

    def wanting_negative(image: LabelledImage) -> list[ObjectExamples]:
        absent = objects.keys() - {label.name for label in image.labels}
        return [objects[name] for name in absent if len(objects[name].negatives) < MAX_NEGATIVES_PER_OBJECT]

    def is_useful(index: int) -> bool:
        image = dataset.images[index]
        return bool(wanting_negative(image)) or any(has_room(label.name) for label in _usable(image))

    def useful_images() -> Iterator[tuple[int, np.ndarray]]:
        """In random order, so that stopping early leaves a fair sample. A few are decoded side by side."""
        order = filter(is_useful, np.random.default_rng(0).permutation(len(dataset.images)).tolist())
        while some := list(islice(order, 4)):
            yield from zip(some, parallel_map(lambda index: dataset.images[index].read(), some), strict=True)

    for index, pixels in useful_images():
        image = dataset.images[index]
        wanting = wanting_negative(image)
        negative = shrink(pixels, NEGATIVE_SIDE_PX) if wanting else pixels
        for wanted in wanting:
            wanted.negatives.append(negative)
        shared = False
        for label in _usable(image):
            if has_room(label.name):
                example = _example(label, image, pixels, bool(objects[label.name].landmark_names))
                chosen[label.name].append((index, example))
                spent[label.name] += 0 if shared and example.image is pixels else example.image.nbytes
                spent[label.name] += 0 if example.mask is None else example.mask.nbytes
                shared |= example.image is pixels
    for name, examples in chosen.items():
        objects[name].examples = [example for _, example in sorted(examples, key=lambda pair: pair[0])]
        if len(examples) < counts[name]:
            log.warning("%s: using a random %d of its %d examples.", name, len(examples), counts[name])
    return list(objects.values())


def _merge(known: ObjectExamples, more: ObjectExamples, path: Path) -> None:
    if known.landmark_names and more.landmark_names and known.landmark_names != more.landmark_names:
        if sorted(known.landmark_names) != sorted(more.landmark_names):
            raise InputError(f"{path} gives {more.name} other landmarks than an earlier source does.")
        order = [more.landmark_names.index(point) for point in known.landmark_names]
        more.examples = [
            e if e.landmarks is None else replace(e, landmarks=e.landmarks[order]) for e in more.examples
        ]
    first_round = 1 + max(example.round_index for example in known.examples)
    known.examples += [
        replace(example, round_index=first_round + example.round_index) for example in more.examples
    ]
    known.negatives = (known.negatives + more.negatives)[:MAX_NEGATIVES_PER_OBJECT]
    known.top_down |= more.top_down
    known.landmark_names = known.landmark_names or more.landmark_names


def merged_objects(sources: dict[Path, Dataset]) -> list[ObjectExamples]:
    """Sources that use the same name add to one object, each in rounds of its own."""
    objects: dict[str, ObjectExamples] = {}
    for path, dataset in sources.items():
        found = objects_of(dataset, MAX_EXAMPLE_BYTES // len(sources))
        if not found:
            raise InputError(
                f"{path} holds no labelled object to learn from. One counts if it is at least "
                f"{MIN_SIDE_PX} px wide and high, lies mostly inside its image, and is no crowd region."
            )
        for more in found:
            if objects.setdefault(more.name, more) is not more:
                _merge(objects[more.name], more, path)
    return list(objects.values())


def load_objects(paths: Iterable[Path | str], options: ReadOptions | None = None) -> list[ObjectExamples]:
    """The objects in recordings, label files, folders of label files, and cut-outs."""
    return merged_objects({path: read_source(path, options, for_learning=True) for path in map(Path, paths)})
