"""From recordings, label files and cut-outs to a model."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from tqdm import tqdm

from acquisition.folders import PathName, as_path
from acquisition.formats.reading import ReadOptions
from acquisition.images import list_images, read_image
from acquisition.sources import NEGATIVE_SIDE_PX, load_objects
from bananarig.live.negatives import negatives_folder
from bananarig.model import Model
from engine import learning
from engine.backgrounds import MAX_PHOTOS, evenly
from engine.cores import parallel_map
from engine.errors import InputError
from engine.examples import ObjectExamples
from engine.graphs import detector as graphs_alone
from engine.graphs.settings import LEARNED_SIZES, PLAIN_SIZES
from engine.model_file import MAX_OBJECTS
from engine.search import AnyDetector

DEFAULT_ROLL_DEG = 15.0
METHODS = ("finder", "graph", "plain-graph")

log = logging.getLogger(__name__)


def negative_paths(folder: Path) -> list[Path]:
    paths = list_images(folder, recursive=True) if folder.is_dir() else []
    if not paths:
        raise InputError(f"{folder} is not a folder with images, which the negatives must be.")
    return evenly(paths, MAX_PHOTOS)


def read_negatives(folder: Path) -> list[np.ndarray]:
    return parallel_map(lambda path: read_image(path, max_side_px=NEGATIVE_SIDE_PX), negative_paths(folder))


def check_new(name: str, known: Sequence[str]) -> None:
    if name in known:
        raise InputError(f"The model already has {name!r}. To learn it anew, give --force as well.")


def _without_flawed(subject: ObjectExamples) -> ObjectExamples:
    flaws = [example.flaw() for example in subject.examples]
    kept = [example for example, flaw in zip(subject.examples, flaws, strict=True) if not flaw]
    why = " or ".join(sorted(set(filter(None, flaws))))
    if not kept:
        raise InputError(f"Cannot learn {subject.name}: every example of it is {why}.")
    if why:
        log.warning(
            "%s: leaving out %d of its %d examples as %s.",
            subject.name,
            len(flaws) - len(kept),
            len(flaws),
            why,
        )
    return replace(subject, examples=kept)


def read_subjects(
    sources: PathName | Iterable[PathName], read_options: ReadOptions | None = None
) -> list[ObjectExamples]:
    """The objects in the sources, with the examples that can be learned from."""
    given = [sources] if isinstance(sources, str | PathLike) else sources
    paths = list(given) if isinstance(given, Iterable) else []
    if not paths or not all(isinstance(path, str | PathLike) for path in paths):
        raise InputError(
            "The sources must be one or more paths of recordings, label files or cut-out folders."
        )
    return [_without_flawed(subject) for subject in load_objects(map(Path, paths), read_options)]


def check_options(roll: float | None, seed: int) -> None:
    if roll is not None and not (isinstance(roll, int | float | np.number) and 0 <= roll <= 180):
        raise InputError(f"The roll must be from 0 to 180 degrees, not {roll!r}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")


def learn_objects(
    subjects: Sequence[ObjectExamples],
    negatives: Sequence[np.ndarray] = (),
    roll: float | None = None,
    mirror: bool = False,
    method: str = "finder",
    seed: int = 0,
    progress: bool = False,
) -> Model:
    """As `learn`, from examples in memory."""
    if len(subjects) > MAX_OBJECTS:
        raise InputError(f"The sources hold {len(subjects)} objects, and a model at most {MAX_OBJECTS}.")

    def learn_one(subject: ObjectExamples) -> AnyDetector:
        roll_deg = float(roll if roll is not None else 180 if subject.top_down else DEFAULT_ROLL_DEG)
        detector: AnyDetector
        if method == "finder":
            others = [other for other in subjects if other is not subject]
            detector = learning.learn_detector(subject, roll_deg, mirror, negatives, others, seed)
        else:
            sizes = LEARNED_SIZES if method == "graph" else PLAIN_SIZES
            detector = graphs_alone.learn_detector(subject, sizes, roll_deg, mirror, negatives, seed)
        return detector

    hidden = None if progress else True  # None: shown only on a terminal
    return Model(map(learn_one, tqdm(subjects, "Learning", unit="object", disable=hidden, leave=False)))


def learn(
    sources: PathName | Iterable[PathName],
    *,
    negatives: PathName | None = None,
    roll: float | None = None,
    mirror: bool = False,
    method: str = "finder",
    seed: int = 0,
    corrections: PathName | None = None,
    spared: Sequence[str] = (),
    read_options: ReadOptions | None = None,
    progress: bool = False,
) -> Model:
    """Learn every object in the sources: recordings, label files, or folders of cut-outs.

    `negatives` is a folder of photos without the objects. `roll` is the rotation to expect, ± in degrees: by
    default 15, and 180 for a top-down recording. With `mirror`, mirror images count as the object.
    `method` is "finder", "graph" (graphs alone) or "plain-graph" (with the paper's own scoring).
    `corrections` is an earlier model's path: the false matches marked on its live page are learned too.
    The same sources and `seed` give the same model.
    """
    if method not in METHODS:
        raise InputError(f"The method must be one of {', '.join(METHODS)}, not {method!r}.")
    check_options(roll, seed)
    photos = [] if negatives is None else read_negatives(as_path(negatives, "negatives"))
    earlier = None if corrections is None else as_path(corrections, "corrections")
    subjects = read_subjects(sources, read_options)
    for subject in subjects:
        check_new(subject.name, spared)
        folder = None if earlier is None else negatives_folder(earlier, subject.name)
        if folder is not None and folder.is_dir():
            subject.false_matches = [read_image(path) for path in evenly(list_images(folder), MAX_PHOTOS)]
    return learn_objects(subjects, photos, roll, mirror, method, int(seed), progress)
