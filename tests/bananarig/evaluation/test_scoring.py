import contextlib
import io
import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from acquisition.dataset import Dataset, Label, LabelledImage
from acquisition.formats import coco
from bananarig.evaluation.scoring import Found, mean_ap50, score_detections
from engine.detection import Detection


def dataset_of(folder, labels_by_image):
    dataset = Dataset()
    for n, labels in enumerate(labels_by_image):
        dataset.add(LabelledImage(folder / f"{n}.png", (100, 100), labels))
    return dataset


@pytest.mark.parametrize("seed", range(8))
def test_ap_equals_that_of_pycocotools(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def things(most):
        for _ in range(rng.integers(most)):
            yield (
                str(rng.choice(["mug", "can"])),
                tuple(rng.integers([0, 0, 20, 20], [25, 25, 40, 40]).tolist()),
            )

    dataset = dataset_of(
        tmp_path, [[Label(*t, crowd=rng.random() < 0.2) for t in things(5)] for _ in range(12)]
    )
    detections = [
        [
            Detection(name, round(rng.random(), 1), box, (0, 0), 0, 1, None, np.ones((1, 2)), 0)
            for name, box in things(9)
        ]
        for _ in dataset.images
    ]
    coco.write(tmp_path, dataset, {})
    coco.write_results(tmp_path / "results.json", dataset, detections)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(tmp_path / "annotations.json")
        judge = COCOeval(truth, truth.loadRes(json.loads((tmp_path / "results.json").read_text())), "bbox")
        judge.evaluate(), judge.accumulate(), judge.summarize()
    assert 0 < judge.stats[1] < 1
    assert mean_ap50(score_detections(dataset, detections)) == pytest.approx(judge.stats[1], abs=1e-9)


def test_precision_and_recall_count_what_reaches_the_threshold():
    a, b, c, crowd = (0, 0, 10, 10), (20, 0, 10, 10), (40, 0, 10, 10), (0, 50, 100, 50)
    dataset = dataset_of(
        Path(), [[Label("mug", a), Label("mug", b), Label("mug", c), Label("mug", crowd, crowd=True)]]
    )
    found = [
        Found("mug", 0.9, a),
        Found("mug", 0.5, a),
        Found("mug", 0.8, (5, 60, 10, 10)),
        Found("mug", 0.3, b),
    ]
    mug, can = score_detections(dataset, [found], 0.5, ["mug", "can"])
    assert (mug.precision, mug.recall, mug.label_count) == (0.5, pytest.approx(1 / 3), 3)
    assert [(case.score, case.box) for case in mug.misses] == [(0, c), (0.3, b)]
    assert [case.score for case in mug.false_matches] == [0.5]
    assert np.isnan(can.ap50) and mean_ap50([mug, can]) == mug.ap50
