"""The paper's experiments on our data: `python benchmarks/paper.py DATA [PART...]`.

PART is table2, table3, method or ideas; all of them by default. Times are CPU time on one thread.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
from bunch_graph import BunchGraph
from threadpoolctl import threadpool_limits

from acquisition.dataset import Dataset, LabelledImage
from acquisition.formats import read_labels
from acquisition.labelling.recordings import recording_dataset
from acquisition.sources import load_objects
from bananarig import paper
from bananarig.evaluation.scoring import ObjectScore, score_detections
from bananarig.learning import learn_objects, read_negatives
from bananarig.model import Model
from engine.boxes import overlaps
from engine.examples import Box, Example, ObjectExamples
from engine.graphs.background import generated_background
from engine.graphs.detector import learn_detector
from engine.graphs.learning import learn_graphs
from engine.graphs.matching import match_banked
from engine.graphs.scanning import rigid_similarities
from engine.graphs.settings import LEARNED_SIZES, PLAIN, PLAIN_SIZES, GraphSettings
from engine.pixels import Atlas

CROP_PX = 160
CROP_SIZES = (38, 75)
"""In a crop, the object's longer side lies within this range, as in the paper's small pictures."""
MAX_CROPS = 100

Finder = Callable[[np.ndarray], tuple[str, Box]]
"""The name and box of an image's best match."""
Crop = tuple[np.ndarray, str, np.ndarray]
"""An image, the name of the object in it, and the boxes of all its instances there."""


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, printed as the rows come."""
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least of several runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def with_plant(sizes: Sequence[GraphSettings], /, **changes: object) -> list[GraphSettings]:
    plant = paper.Plant(**{**dict(sizes[0].transform.plant), **changes})
    return [one.changed(transform=one.transform.model_copy(update={"plant": plant})) for one in sizes]


def straightened(sizes: Sequence[GraphSettings]) -> dict[str, Sequence[GraphSettings]]:
    return {
        "all": sizes,
        "no curvature": with_plant(sizes, curvatures=1),
        "no curvature, no size": with_plant(sizes, curvatures=1, sizes=1),
    }


def changed(sizes: Sequence[GraphSettings], **changes: object) -> list[GraphSettings]:
    return [one.changed(**changes) for one in sizes]


def on_grid(things: Sequence[ObjectExamples]) -> list[ObjectExamples]:
    return [replace(thing, examples=[replace(e, landmarks=None) for e in thing.examples]) for thing in things]


class Suite:
    """What to learn from and what to test on."""

    def __init__(self, folder: Path, things: list[ObjectExamples] | None = None) -> None:
        self.name, self.options = folder.name, json.loads((folder / "options.json").read_text())
        self.things = things or load_objects([folder / "train.json"])
        self.test: Dataset = read_labels(folder / "test.json")
        self.sizes = self.options["min_size"], self.options["max_size"]

    def learn(self, sizes: Sequence[GraphSettings], things: Sequence[ObjectExamples] = ()) -> Model:
        roll, mirror = self.options["roll"], self.options["mirror"]
        return Model(learn_detector(thing, sizes, roll, mirror) for thing in things or self.things)

    def score(self, model: Model) -> ObjectScore:
        """For a model of one object."""
        found = [model.detect(image.read(), *self.sizes, threshold=0) for image in self.test.images]
        return score_detections(self.test, found, names=model.names)[0]

    @cached_property
    def crops(self) -> list[Crop]:
        """Parts of the test images, each with an object at a random place and size."""
        names, rng = {thing.name for thing in self.things}, np.random.default_rng(0)
        places: list[tuple[LabelledImage, str, Box]] = [
            (image, label.name, label.box)
            for image in self.test.images
            for label in image.labels
            if label.name in names and not label.crowd
        ]
        crops = []
        for index in rng.permutation(len(places))[:MAX_CROPS]:
            image, name, box = places[index]
            zoom = rng.uniform(1.05 * CROP_SIZES[0], 0.95 * CROP_SIZES[1]) / max(box[2:])
            zoomed = cv2.resize(
                image.read(),
                None,
                fx=zoom,
                fy=zoom,
                interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR,
            )
            spare = CROP_PX - zoom * np.array(box[2:])
            corner = zoom * np.array(box[:2]) - spare * rng.uniform(0.15, 0.85, 2)
            left, top = corner.clip(0, np.maximum(np.array(zoomed.shape[1::-1]) - CROP_PX, 0)).astype(int)
            boxes = zoom * np.array([label.box for label in image.labels if label.name == name]) - (
                left,
                top,
                0,
                0,
            )
            crops.append((zoomed[top : top + CROP_PX, left : left + CROP_PX], name, boxes))
        return crops

    def found(self, finder: Finder) -> str:
        """The paper's measure: how often the best match lies on the object."""
        hits = [
            overlaps(np.array([finder(image)[1]], float), boxes).max() >= 0.5
            for image, _, boxes in self.crops
        ]
        return f"{100 * np.mean(hits):.0f} %"

    def told_apart(self, finder: Finder) -> str:
        """Frontal faces called frontal, and turned ones called turned."""
        calls = np.array(
            [(name == "frontal", finder(image)[0] == "frontal") for image, name, _ in self.crops]
        )
        return " and ".join(
            f"{(calls == kind).all(axis=1).sum()} of {(calls[:, 0] == kind).sum()}" for kind in (True, False)
        )


def best_of(model: Model) -> Finder:
    def find(image: np.ndarray) -> tuple[str, Box]:
        best = model.detect(image, *CROP_SIZES, threshold=0)[0]
        return best.name, best.box

    return find


def best_bunch(things: Sequence[ObjectExamples]) -> Finder:
    graphs = [BunchGraph(thing) for thing in things]

    def find(image: np.ndarray) -> tuple[str, Box]:
        (_, box), name = max((graph.find(image, *CROP_SIZES), graph.name) for graph in graphs)
        return name, box

    return find


class Experiments:
    def __init__(self, data: Path, scratch: Path) -> None:
        self.data, self.scratch = data, scratch
        self.cars, self.faces, self.poses = (Suite(data / name) for name in ("cars", "faces", "poses"))

    @cached_property
    def recording(self) -> Path:
        """The shelf's can, captured through the simulated rig."""
        path, rig = self.scratch / "can", f"sim:{self.data / 'objects' / 'can'}"
        command = [sys.executable, "-m", "bananarig", "capture", rig, "--name", "can", "--out", str(path)]
        subprocess.run(command, check=True, capture_output=True, timeout=900)
        return path

    @cached_property
    def can(self) -> Suite:
        return Suite(self.data / "shelf", load_objects([self.recording]))

    def table2(self) -> None:
        photos = [image.read() for image in self.poses.test.images[::10] + self.faces.test.images[::13]]
        squares = [photo[: min(photo.shape[:2]), -min(photo.shape[:2]) :] for photo in photos]
        images = [cv2.resize(square, (128, 128), interpolation=cv2.INTER_AREA) for square in squares]

        def quality(rule: str, v1: float, v2: float) -> list[object]:
            way = paper.Approximation(rule=rule, v1=v1, v2=v2)
            q2 = np.mean(
                [paper.response_error(image, paper.Transform(approximation=way)) for image in images]
            )
            return [rule, f"{v1:g}", f"{v2:g}", paper.kernel_error(paper.Plant(), way), float(q2)]

        ways = [("fitted", 1, 1), *(("envelope", *v) for v in ((1, 1), (1, 2), (0.5, 2), (2, 2)))]
        table("Table 2: approximation", ["Rule", "v1", "v2", "q1", "q2"], (quality(*way) for way in ways))

        graphs = learn_graphs(self.poses.things[0], PLAIN.changed(max_graphs=1)).graphs
        grey, rows, exact_s = cv2.cvtColor(images[0], cv2.COLOR_BGR2GRAY), [], None
        for mode in ("exact", "approximated", "virtual"):
            own = replace(graphs, settings=graphs.settings.changed(transform=paper.Transform(mode=mode)))
            seconds = cpu_seconds(partial(rigid_similarities, own, grey), 15)
            tracemalloc.start()
            best = rigid_similarities(own, grey).max()
            peak_mb, exact_s = tracemalloc.get_traced_memory()[1] / 1e6, exact_s or seconds
            tracemalloc.stop()
            rows.append(
                [mode, f"{1e3 * seconds:.1f}", f"{exact_s / seconds:.1f}", f"{peak_mb:.1f}", float(best)]
            )
        title = f"Table 2: 128 × 128 px, transformed and searched for {len(graphs.arrays.features)} bananas"
        table(title, ["Mode", "ms", "Speed-up", "MB", "Best similarity"], rows)

    def table3(self) -> None:
        def row(
            task: str, suite: Suite, things: Sequence[ObjectExamples], measure: Callable[[Finder], str]
        ) -> list[str]:
            finders = [best_of(suite.learn(sizes, things)) for sizes in (PLAIN_SIZES, LEARNED_SIZES)]
            return [task, *map(measure, [*finders, best_bunch(things)])]

        def rows() -> Iterable[list[str]]:
            # One class of all poses, since this task is to find the face.
            examples = [example for thing in self.poses.things for example in thing.examples]
            tasks = [
                (
                    "Face, plain ground",
                    self.poses,
                    [replace(self.poses.things[0], examples=examples)],
                    self.poses.found,
                ),
                ("Face, clutter", self.faces, self.faces.things, self.faces.found),
                ("Frontal and turned told apart", self.poses, self.poses.things, self.poses.told_apart),
            ]
            for task, suite, things, measure in tasks:
                yield row(f"{task}, given landmarks", suite, things, measure)
                yield row(f"{task}, grid", suite, on_grid(things), measure)
            yield row("Can, clutter, given landmarks", self.can, [self._can_with_landmarks()], self.can.found)
            yield row("Can, clutter, grid", self.can, self.can.things, self.can.found)

        table("Table 3: matching", ["Task", "Plain", "Learned", "Bunch graph"], rows())

    def _can_with_landmarks(self) -> ObjectExamples:
        """The can has no landmarks of its own, so we give it its box's corners, edge midpoints and middle."""
        spots = np.stack(np.meshgrid(*[[0.05, 0.5, 0.95]] * 2), axis=-1).reshape(-1, 2)
        thing = self.can.things[0]
        return replace(
            thing, examples=[replace(e, landmarks=e.box[:2] + spots * e.box[2:]) for e in thing.examples]
        )

    def method(self) -> None:
        def row(suite: Suite) -> list[object]:
            score = suite.score(suite.learn(LEARNED_SIZES))
            generated_background.cache_clear()
            seconds = cpu_seconds(partial(suite.learn, LEARNED_SIZES))
            single = suite.learn(
                LEARNED_SIZES, [replace(suite.things[0], examples=suite.things[0].examples[:1])]
            )
            return [
                suite.name,
                score.ap50,
                score.precision,
                score.recall,
                f"{seconds:.1f}",
                suite.score(single).ap50,
            ]

        header = [
            "Suite",
            "AP50",
            "Precision at 0.5",
            "Recall at 0.5",
            "Learning, s",
            "AP50 from one example",
        ]
        table("--method graph", header, map(row, (self.cars, self.faces, self.can)))
        variants = {
            "learned": LEARNED_SIZES,
            "learned, nodes held still": changed(LEARNED_SIZES, stiffness=1e6),
            "plain": PLAIN_SIZES,
        }
        header = ["Scoring", "Right pose", "Landmark error, share of the box's side"]
        table(
            "Poses and landmarks", header, ([name, *self._poses(sizes)] for name, sizes in variants.items())
        )

        graphs, atlas = learn_graphs(self.can.things[0]).graphs, Atlas([self.can.test.images[0].read()])
        place = np.array([[320.0, 240, 120, 0]]), np.arange(3)[None] % len(graphs)
        seconds = cpu_seconds(
            partial(match_banked, atlas.pixels, atlas.table[0], graphs.matching, *place), 300
        )
        print(f"The default detector's graph stage, with 3 graphs: {1e6 * seconds:.0f} µs a candidate")

    def _poses(self, sizes: Sequence[GraphSettings]) -> list[float]:
        model, right, errors = self.poses.learn(sizes), [], []
        for image in self.poses.test.images:
            best, label = model.detect(image.read(), *self.poses.sizes, threshold=0)[0], image.labels[0]
            right.append(best.name == label.name)
            errors.append(
                np.linalg.norm(best.landmarks - label.landmarks, axis=1).mean() / max(label.box[2:])
            )
        return [float(np.mean(right)), float(np.mean(errors))]

    def ideas(self) -> None:
        table("Learned scoring, AP50", ["Ideas", "cars", "faces", "can"], self._learned_ideas())
        table("Plain scoring, found in crops", ["Ideas", "faces", "can"], self._plain_ideas())
        header = ["Frames", "Masks", "Plain, found", "Learned, AP50"]
        table("Backdrop and light, can", header, self._conditions())
        table("The default detector, AP50", ["Suite", "With the graph stage", "Without"], self._graph_stage())

    def _learned_ideas(self) -> Iterable[list[object]]:
        variants = {
            **straightened(LEARNED_SIZES),
            "no shade": changed(LEARNED_SIZES, shade=False),
            "no alternatives": changed(LEARNED_SIZES, alternatives=1),
            "no learned metric": changed(LEARNED_SIZES, learn_metric=False),
        }
        for name, sizes in variants.items():
            yield [
                name,
                *(suite.score(suite.learn(sizes)).ap50 for suite in (self.cars, self.faces, self.can)),
            ]

    def _plain_ideas(self) -> Iterable[list[object]]:
        for name, sizes in straightened(PLAIN_SIZES).items():
            yield [name, *(suite.found(best_of(suite.learn(sizes))) for suite in (self.faces, self.can))]

    def _conditions(self) -> Iterable[list[object]]:
        """With a mask the learner varies the background itself; without, only the rig does."""
        by_pose: dict[str, list[Example]] = {}
        for image in recording_dataset(self.recording).images:
            label = image.labels[0]
            example = Example(image.read(), label.box, label.mask.draw(image.size), view=image.view)
            by_pose.setdefault(image.group, []).append(example)
        for masked in (False, True):
            for frames, count in (("one condition", 1), ("all conditions", None)):
                examples = [
                    e if masked else replace(e, mask=None) for own in by_pose.values() for e in own[:count]
                ]
                plain, learned = (
                    self.can.learn(sizes, [ObjectExamples("can", examples)])
                    for sizes in (PLAIN_SIZES, LEARNED_SIZES)
                )
                yield [
                    frames,
                    "used" if masked else "not used",
                    self.can.found(best_of(plain)),
                    self.can.score(learned).ap50,
                ]

    def _graph_stage(self) -> Iterable[list[object]]:
        negatives = read_negatives(self.data / "backgrounds")
        for suite in (
            self.cars,
            self.faces,
            self.can,
            Suite(self.data / "coke"),
            Suite(self.data / "lemming"),
        ):
            model = learn_objects(suite.things, negatives, suite.options["roll"], suite.options["mirror"])
            without = Model(replace(detector, graph_weight=0) for detector in model.detectors.values())
            yield [suite.name, suite.score(model).ap50, suite.score(without).ap50]


def main() -> None:
    parts = ["table2", "table3", "method", "ideas"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="part")
    arguments = parser.parse_args()
    if set(arguments.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        experiments = Experiments(arguments.data.resolve(), Path(scratch))
        for part in arguments.parts or parts:
            getattr(experiments, part)()


if __name__ == "__main__":
    main()
