"""From the judge's answers to the few places that go on. Evidence is in the judge's log odds."""

import math

import numpy as np

from engine.boxes import intersection, overlap, suppress
from engine.finder.judge import BOX, BOX_SIZE, CENTRE, SCORE
from engine.jit import kernel

_CASCADE_WEIGHT, _SECOND_LOOK_WEIGHT = 1.2, 0.65
_SAME_OBJECT, _MOSTLY_INSIDE = 0.45, 0.7
_VOTING_OVERLAP, _VOTE_SHARPNESS, _EVIDENCE_PER_LOG_VOTE = 0.4, 0.15, 2.0
_BORROWING, _MOST_BORROWED = 1.5, 8.0
_LIKELY, _PLACES_PER_DOUBTFUL = 3.0, 5


def share_of_effort(objects: int) -> float:
    """What each of a model's objects gets of a lone one's search, since most are absent from any image.

    Beyond ten, less would lose too many that are there.
    """
    return 1 / math.sqrt(min(objects, 10))


def hopeless_evidence(objects: int) -> float:
    """Below this a place is given up."""
    return -4 - 4 * math.log(share_of_effort(objects))


@kernel
def _worth_pursuing(evidence: np.ndarray, hopeless: float) -> int:
    """How many of the best places go on: all likely ones, and a few doubtful ones."""
    likely = hopeful = 0
    for value in evidence:
        likely, hopeful = likely + (value > _LIKELY), hopeful + (value > hopeless)
    return min(hopeful, likely + 1 + len(evidence) // _PLACES_PER_DOUBTFUL)


@kernel
def after_first_look(answers: np.ndarray, places: np.ndarray, hopeless: float) -> np.ndarray:
    """What is worth a second look, as rows of a box, its evidence, and that of its votes.

    Each box is the mean of those that overlap it. Their number is evidence too: an object draws the looks
    from all around to one box, and clutter scatters them.
    """
    boxes, evidence = answers[:, BOX:CENTRE].copy(), np.empty(len(answers))
    for n in range(len(answers)):
        evidence[n] = answers[n, SCORE] + _CASCADE_WEIGHT * places[n, 4]
    chosen = suppress(boxes, evidence, _SAME_OBJECT, 2.0, _worth_pursuing(evidence, hopeless))
    rows = np.zeros((len(chosen), 6))
    for n, index in enumerate(chosen):
        votes = 0.0
        for voter in range(len(boxes)):
            if voter == index or overlap(boxes[index], boxes[voter]) > _VOTING_OVERLAP:
                weight = np.exp(_VOTE_SHARPNESS * min(evidence[voter] - evidence[index], 0.0))
                votes += weight
                for k in range(4):
                    rows[n, k] += weight * boxes[voter, k]
        for k in range(4):
            rows[n, k] /= votes
        rows[n, 4], rows[n, 5] = evidence[index], _EVIDENCE_PER_LOG_VOTE * np.log(votes)
    return rows


@kernel
def after_second_look(
    answers: np.ndarray, earlier: np.ndarray, min_px: float, max_px: float, hopeless: float
) -> np.ndarray:
    """The answers that are worth posing, with both looks' box, and all evidence as the score."""
    evidence, boxes = np.empty(len(answers)), np.empty((len(answers), 4))
    for n in range(len(answers)):
        for k in range(4):
            boxes[n, k] = earlier[n, k] + _SECOND_LOOK_WEIGHT * (answers[n, BOX + k] - earlier[n, k])
            answers[n, BOX + k] = boxes[n, k]
        evidence[n] = (
            earlier[n, 4] + _SECOND_LOOK_WEIGHT * (answers[n, SCORE] - earlier[n, 4]) + earlier[n, 5]
        )
        # A box is only an estimate, so one beyond the size range fades out rather than being cut off.
        side_px = max(answers[n, BOX_SIZE], answers[n, BOX_SIZE + 1])
        evidence[n] -= 12 * np.log(max(min_px / side_px / 1.1, side_px / max_px / 1.1, 1))
    kept = suppress(boxes, evidence, _SAME_OBJECT, _MOSTLY_INSIDE, _worth_pursuing(evidence, hopeless))
    for rank, n in enumerate(kept):  # a faint find that reaches into a clear one has borrowed from it
        borrowed = 0.0
        for better in kept[:rank]:
            share = intersection(boxes[n], boxes[better]) / max(boxes[n, 2] * boxes[n, 3], 1e-9)
            borrowed = max(borrowed, share * min(evidence[better] - evidence[n], _MOST_BORROWED))
        answers[n, SCORE] = evidence[n] - _BORROWING * borrowed
    return answers[kept[answers[kept, SCORE] > hopeless]]
