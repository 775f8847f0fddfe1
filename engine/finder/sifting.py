"""From the judge's answers to the few places that go on. Evidence is in the judge's log odds."""

import numpy as np

from engine.boxes import overlap, suppress
from engine.finder.judge import BOX, BOX_SIZE, CENTRE, SCORE
from engine.jit import kernel

_SECOND_LOOK_WEIGHT = 0.65
_SAME_OBJECT, _VOTE_SHARPNESS = 0.4, 0.15
KNOBS = np.array([0.6, 2.0, -3.0, -100.0, 8.0, 1.0, 0.0])


@kernel
def _worth_pursuing(evidence: np.ndarray, K: np.ndarray) -> int:
    """How many of the best places go on: all likely ones, a few doubtful ones, and the very best."""
    likely = hopeful = possible = 0
    for value in evidence:
        likely, hopeful, possible = (
            likely + (value > K[5]),
            hopeful + (value > K[2]),
            possible + (value > K[3]),
        )
    return max(min(possible, 1), min(hopeful, likely + 1 + len(evidence) // int(K[4])))


@kernel
def after_first_look(
    answers: np.ndarray, cascade_scores: np.ndarray, K: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that are worth a second look, and for each the judge's logit and the further evidence.

    Each box is the mean of those that overlap it. Their number is evidence too: an object draws the looks
    from all around to one box, and clutter scatters them.
    """
    boxes, evidence = answers[:, BOX:CENTRE].copy(), answers[:, SCORE] + K[0] * cascade_scores
    chosen = suppress(boxes, evidence, 0.45, 2.0, _worth_pursuing(evidence, K))
    means, findings = np.zeros((len(chosen), 4)), np.empty((len(chosen), 2))
    for n, index in enumerate(chosen):
        votes = 0.0
        for voter in range(len(boxes)):
            if voter == index or overlap(boxes[index], boxes[voter]) > _SAME_OBJECT:
                weight = np.exp(_VOTE_SHARPNESS * min(evidence[voter] - evidence[index], 0.0))
                votes += weight
                for k in range(4):
                    means[n, k] += weight * boxes[voter, k]
        for k in range(4):
            means[n, k] /= votes
        findings[n, 0], findings[n, 1] = evidence[index], K[1] * np.log(votes) - K[6]
    return means, findings


@kernel
def after_second_look(
    answers: np.ndarray, boxes: np.ndarray, findings: np.ndarray, min_px: float, max_px: float, K: np.ndarray
) -> np.ndarray:
    """The answers that are worth posing, best first, with both looks' box and all evidence as the score."""
    evidence, merged = np.empty(len(answers)), np.empty_like(boxes)
    for n in range(len(answers)):
        for k in range(4):
            answers[n, BOX + k] = merged[n, k] = boxes[n, k] + _SECOND_LOOK_WEIGHT * (
                answers[n, BOX + k] - boxes[n, k]
            )
        logit = findings[n, 0] + _SECOND_LOOK_WEIGHT * (answers[n, SCORE] - findings[n, 0])
        # A box is only an estimate, so one beyond the size range fades out rather than being cut off.
        side_px = max(answers[n, BOX_SIZE], answers[n, BOX_SIZE + 1])
        excess = max(min_px / side_px, side_px / max_px)
        answers[n, SCORE] = evidence[n] = logit + findings[n, 1] - 12 * np.log(max(excess / 1.1, 1))
    return answers[suppress(merged, evidence, 0.35, 0.7, _worth_pursuing(evidence, K))]
