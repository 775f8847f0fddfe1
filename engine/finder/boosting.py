"""Growing a cascade's trees.

Each tree is grown on a small draw of the samples that are still hard, and of the features. That is what makes
learning take a second where a general boosting library takes a minute.
"""

import numpy as np

from engine.finder.cascade import BLOCK, DEPTH, LEAVES, repeated, signed, tree_answers
from engine.jit import kernel
from engine.vectors import store

_BINS = 32
_BIN_WIDTH = 256 // _BINS
_DRAWN_SAMPLES = 2500
_DRAWN_FEATURES = 160
_LEARNING_RATE = 0.35
_LEAF_NUMBERS = repeated(np.arange(LEAVES, dtype=np.int8))


@kernel
def _grow(
    values: np.ndarray, drawn: np.ndarray, positive: np.ndarray, offered: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The features and thresholds of one tree, each split minimising Σ √(positives · negatives)."""
    features, thresholds = np.zeros(LEAVES, np.int16), np.zeros(LEAVES, np.uint8)
    slots = np.empty((len(offered), len(drawn)), np.uint8)  # 2 · bin + class
    classes = positive[drawn].astype(np.uint8)
    for f in range(len(offered)):
        row, out = values[offered[f]], slots[f]
        for i in range(len(drawn)):
            out[i] = row[np.uint64(drawn[i])] // _BIN_WIDTH * 2 + classes[i]
    nodes = np.zeros(len(drawn), np.uint16)  # each sample's node on this level, times 2 · _BINS
    counts, below = np.empty(LEAVES * _BINS, np.int32), np.empty((2, _BINS), np.float32)
    costs = np.empty(_BINS, np.float32)
    for level in range(DEPTH):
        width = 1 << level
        lowest, chosen = np.full(width, np.inf), np.zeros(width, np.int64)
        for f in range(len(offered)):
            counts[: width * 2 * _BINS] = 0
            row = slots[f]
            for i in range(len(drawn)):
                counts[np.uint64(nodes[i]) + np.uint64(row[i])] += 1
            for node in range(width):
                no = yes = 0
                for b in range(_BINS):
                    below[0, b], below[1, b] = no, yes
                    no += counts[(node * _BINS + b) * 2]
                    yes += counts[(node * _BINS + b) * 2 + 1]
                one, all_no, all_yes = np.float32(1), np.float32(no + 1), np.float32(yes + 1)
                for b in range(_BINS):
                    above = (all_no - below[0, b]) * (all_yes - below[1, b])
                    costs[b] = np.sqrt((below[0, b] + one) * (below[1, b] + one)) + np.sqrt(above)
                for b in range(_BINS):
                    if costs[b] < lowest[node]:
                        lowest[node], chosen[node] = costs[b], f
                        features[width + node], thresholds[width + node] = offered[f], b * _BIN_WIDTH
        for i in range(len(drawn)):
            node = nodes[i] // (2 * _BINS)
            odd = slots[chosen[node], i] // 2 * _BIN_WIDTH >= thresholds[width + node]
            nodes[i] = (2 * node + odd) * 2 * _BINS
    return features, thresholds


@kernel
def _walk(values: np.ndarray, offsets: np.ndarray, limits: np.ndarray) -> np.ndarray:
    reached = np.empty(values.shape[1] + BLOCK, np.int8)
    for first in range(0, values.shape[1], BLOCK):
        store(reached, first, tree_answers(values, first, offsets, limits, _LEAF_NUMBERS, 0))
    return reached[:-BLOCK]


def _leaves_reached(values: np.ndarray, features: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """For `signed` values."""
    return _walk(values, features.astype(np.uint32) * values.shape[1], repeated(thresholds ^ 128))


class Booster:
    """Adds trees that tell positive from negative windows, given as uint8 [feature, sample]."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self.features: list[np.ndarray] = []
        self.thresholds: list[np.ndarray] = []
        self.leaves: list[np.ndarray] = []

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each sample's score under the trees so far."""
        total, values = np.zeros(values.shape[1], np.float32), signed(values)
        for features, thresholds, leaves in zip(self.features, self.thresholds, self.leaves, strict=True):
            total += leaves[_leaves_reached(values, features, thresholds)]
        return total

    def grow(self, positives: np.ndarray, negatives: np.ndarray, total_trees: int) -> None:
        values = np.concatenate([positives, negatives], axis=1)
        positive = np.arange(values.shape[1]) < positives.shape[1]
        signs = np.where(positive, 1, -1).astype(np.float32)
        sums, with_sign = self.sums(values), signed(values)
        # New negatives are those that scored high: recentre, or the next trees would just lower every score.
        sums -= (np.quantile(sums[positive], 0.15) + np.quantile(sums[~positive], 0.85)) / 2
        while len(self.leaves) < total_trees:
            # Logistic, so that hopeless samples do not take over.
            weights = 1 / (1 + np.exp(np.minimum(signs * sums, 30)))
            cumulative = np.cumsum(weights, dtype=np.float64)
            marks = (np.arange(_DRAWN_SAMPLES) + self._rng.random()) * cumulative[-1] / _DRAWN_SAMPLES
            drawn = np.minimum(np.searchsorted(cumulative, marks), len(weights) - 1)
            # Every window meets the first trees, so they are worth a wider choice.
            offered = self._rng.permutation(len(values))[
                : _DRAWN_FEATURES * (4 if len(self.leaves) < 8 else 1)
            ]
            features, thresholds = _grow(values, drawn, positive, offered)
            reached = _leaves_reached(with_sign, features, thresholds)
            mass = (
                np.bincount(2 * reached + positive, weights, 2 * LEAVES).reshape(LEAVES, 2)
                + cumulative[-1] / 400
            )
            leaves = (_LEARNING_RATE * np.log(mass[:, 1] / mass[:, 0])).astype(np.float32)
            sums += leaves[reached]
            self.features.append(features)
            self.thresholds.append(thresholds)
            self.leaves.append(leaves)
