"""Learning an object's graphs (paper §5, and the outlook's weights, metric and alternatives)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.errors import InputError
from engine.examples import ObjectExamples
from engine.graphs.background import Background, generated_background
from engine.graphs.clustering import important_features, learn_metric
from engine.graphs.features import Features
from engine.graphs.graph import Arrays, ObjectGraphs, join
from engine.graphs.grouping import find_poses, group_samples
from engine.graphs.patches import Samples, grey_levels
from engine.graphs.settings import LEARNED, GraphSettings
from engine.graphs.weights import alternatives, background_spread, discriminant
from engine.wavelets.space import Metric

FEWEST_PATCHES = 12
MOST_PATCHES = 240
PATCHES_PER_ALTERNATIVE = 12
VIEW_FEATURES = 24
FEWEST_STROKES = 12
"""If p2 leaves a graph fewer features than this, it keeps the best supported."""
_CHUNK = 8


class Learned(NamedTuple):
    """The graphs, and how the examples were shared out among them."""

    graphs: ObjectGraphs
    member_of_example: np.ndarray
    """[mirrored, example]; a single row unless mirror images count."""


class Teacher:
    """What the graphs of one object share at all sizes: its examples, their groups and the background."""

    def __init__(
        self, thing: ObjectExamples, settings: GraphSettings, mirror: bool, negatives: Sequence[np.ndarray]
    ) -> None:
        if not thing.examples:
            raise InputError(f"There is no example of {thing.name} to learn from.")
        self.samples = Samples(thing, mirror, settings.object_px)
        self.groups = group_samples(self.samples, settings)
        self.poses, self.firsts = find_poses(self.samples)
        photos = [*negatives, *thing.negatives]
        self.background = Background(photos) if photos else generated_background()

    def learn(self, settings: GraphSettings, rng: np.random.Generator) -> Learned:
        """Graphs of the size `settings.object_px`, from the same frames rescaled (§7.1.2)."""
        lesson = _Lesson(self, settings, rng)
        members, parts = np.empty(len(self.samples), int), list[Arrays]()
        for group in range(self.groups.max() + 1):
            samples = np.flatnonzero(self.groups == group)
            arrays, own = lesson.graph(samples)
            members[samples] = own + sum(len(part.members) for part in parts)
            parts.append(arrays)
        graphs = ObjectGraphs(settings, lesson.geometry, join(parts))
        return Learned(graphs, members.reshape(-1, len(self.samples.examples)))


class _Lesson:
    """Learning at one size."""

    def __init__(self, teacher: Teacher, settings: GraphSettings, rng: np.random.Generator) -> None:
        self.teacher, self.samples, self.settings, self.rng = teacher, teacher.samples, settings, rng
        self.geometry = self.samples.geometry(settings)
        self.backdrops = teacher.background.patches(160, self.geometry.patch_px, rng)
        greys = np.array([0, 255, 30, 190], np.uint32) * np.uint32(0x010101)
        self.plain_backdrops = np.tile(greys[:, None, None], self.backdrops.shape[1:])
        self.step, self.middle = settings.transform.step_px, self.geometry.patch_px / 2
        self.cells = self.geometry.patch_px // self.step
        self.metric: Metric = settings.metric
        if settings.scoring == "learned" and settings.learn_metric:
            largest = np.flatnonzero(teacher.groups == np.bincount(teacher.groups).argmax())
            nodes, area = self.samples.layout(largest, self.geometry)
            patches, _ = self._patches(rng.choice(largest, 24), nodes, for_clustering=True)
            self.metric = learn_metric(self._significant(patches, area), settings.metric)

    def graph(self, group: np.ndarray) -> tuple[Arrays, np.ndarray]:
        """One group's graph, and each of its samples' member."""
        settings = self.settings
        drawn = self._draw(group)
        nodes, area = self.samples.layout(group, self.geometry)
        pooled, moves = self._patches(drawn[: settings.pooled_examples], nodes, for_clustering=True)
        strokes = self._strokes(self._significant(pooled, area), nodes, moves)
        patches, moves = self._patches(drawn, nodes)
        features = self._candidates(strokes, nodes, area)
        values, misplaced = self._values(patches, features, moves)
        members, appearances, own = self._members(group, drawn, values)
        if settings.scoring == "learned":
            chosen, weights, biases = self._learned_weights(features, values, misplaced, len(nodes))
            # The chosen features are what the views share. A few more, of no weight, tell them apart.
            telling = _most_varying(appearances, features) if len(members) > 1 else chosen[:0]
            chosen, weights = np.append(chosen, telling), np.pad(weights, ((0, len(telling)), (0, 0)))
            order, floor = np.argsort(features[chosen, 0], kind="stable"), 0.0
            chosen, weights = chosen[order], weights[order]
            features, values, appearances = features[chosen], values[:, chosen], appearances[:, chosen]
        else:
            counts = np.bincount(features[:, 0])  # equation 13: the mean over nodes of each node's mean
            weights = 1 / (counts[features[:, :1]] * np.count_nonzero(counts))
            biases, empty = np.zeros((len(nodes), 1)), grey_levels(self.backdrops[:_CHUNK])
            usual = self._values(empty, features, np.zeros((len(empty), len(nodes), 2)))[0].mean(axis=0)
            floor = float(usual @ weights[:, 0])
        level = max(values.mean(axis=0) @ weights.mean(axis=1) + biases.mean(axis=1).sum(), floor + 0.01)
        counts = np.array([[len(nodes), len(features), len(strokes), len(members)]])
        levels = np.array([[floor, level]])
        return Arrays(counts, levels, nodes, biases, features, weights, strokes, members, appearances), own

    def _draw(self, group: np.ndarray) -> np.ndarray:
        """The group's share of the patches, as samples in random order. No view is left out."""
        settings, poses = self.settings, self.teacher.poses
        share = settings.patches * len(group) // len(self.samples)
        most = MOST_PATCHES if settings.scoring == "learned" else settings.pooled_examples
        drawn = np.resize(self.rng.permutation(group), min(max(share, FEWEST_PATCHES), most))
        if self.samples.view(group[0]) is None:
            return drawn
        return np.append(drawn, self.teacher.firsts[np.setdiff1d(poses[group], poses[drawn])])

    def _patches(
        self, drawn: np.ndarray, nodes: np.ndarray, for_clustering: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Varied copies of samples, and how far each one's landmarks lie from the nodes.

        Clustering sees masked objects nearly still, before plain backdrops that show their whole outline.
        """
        backdrops, jitter = (self.plain_backdrops, 0.4) if for_clustering else (self.backdrops, 1.0)
        patches, marks = self.samples.varied(drawn, self.geometry, backdrops, self.rng, jitter)
        if marks is None or marks.shape[1] != len(nodes):
            return patches, np.zeros((len(drawn), len(nodes), 2))
        return patches, np.nan_to_num(marks - nodes)

    def _significant(self, patches: np.ndarray, area: np.ndarray) -> list[np.ndarray]:
        """Each patch's significant features on the object, from the patch's centre."""
        found = []
        for start in range(0, len(patches), _CHUNK):
            for points in Features(patches[start : start + _CHUNK], self.settings).significant():
                points = points[area[points[:, 1].astype(int), points[:, 0].astype(int)]]
                points[:, :2] -= self.middle
                found.append(points)
        return found

    def _strokes(self, significant: list[np.ndarray], nodes: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The published learning: pool each node's features, positions relative to it, and cluster them."""
        sources = np.repeat(np.arange(len(significant)), [len(points) for points in significant])
        pool = np.concatenate(significant)
        owners = _nearest_node(pool[:, None, :2] - moves[sources], nodes)
        pool[:, :2] -= moves[sources, owners]
        found = [np.empty((0, 8))]
        for node in np.unique(owners):
            own = owners == node
            codebook, shares = important_features(
                pool[own], sources[own], len(significant), self.settings, self.metric, self.rng
            )
            found.append(np.column_stack([codebook, np.full(len(shares), node), shares]))
        strokes = np.concatenate(found)
        enough = np.sort(strokes[:, 7])[-FEWEST_STROKES:].min(initial=self.settings.p2)
        return strokes[strokes[:, 7] >= enough, :7]

    def _candidates(self, strokes: np.ndarray, nodes: np.ndarray, area: np.ndarray) -> np.ndarray:
        """Rows of (node, wavelet, row, column).

        They are the strokes and, for learned scoring, the Gabor wavelets and the shade all over the object.
        """
        plant, reach = self.settings.transform.plant, self.settings.reach
        cells = np.rint((strokes[:, 1::-1] + self.middle - 0.5) / self.step)
        features = np.column_stack([strokes[:, 6], plant.nearest(strokes[:, 2:6]), cells]).astype(np.int64)
        if self.settings.scoring == "learned":
            cells = np.argwhere(area[:: self.step, :: self.step])
            owners = _nearest_node(cells[:, None, ::-1] * self.step + 0.5 - self.middle, nodes)
            wavelets = (
                np.append(plant.gabor_indices(), plant.count)
                if self.settings.shade
                else plant.gabor_indices()
            )
            lattice = np.column_stack([owners, np.zeros(len(cells), int), cells]).repeat(
                len(wavelets), axis=0
            )
            lattice[:, 1] = np.tile(wavelets, len(cells))
            # Smoothed values change little from cell to cell, so each orientation takes every second one.
            alternate = np.tile(np.arange(len(wavelets)), len(cells))
            features = np.concatenate(
                [features, lattice[(lattice[:, 2] + lattice[:, 3] + alternate) % 2 == 0]]
            )
        return features[((features[:, 2:] >= reach) & (features[:, 2:] < self.cells - reach)).all(axis=1)]

    def _values(self, patches: np.ndarray, features: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """[2, patch, feature]: each read where its node lies in that patch, and with the graph off centre."""
        wavelets, slots = np.unique(features[:, 1], return_inverse=True)
        reach = self.settings.reach
        offsets = np.rint(moves / self.step).clip(-reach, reach).astype(int) @ (1, self.cells)
        places = (slots * self.cells + features[:, 2]) * self.cells + features[:, 3]
        values = np.empty((2, len(patches), len(features)), np.float32)
        angles = self.rng.uniform(0, 2 * np.pi, len(patches))
        spans = np.ptp(features[:, 2:], axis=0) if len(features) else 0
        strays = (
            np.column_stack([np.sin(angles), np.cos(angles)])
            * spans
            * self.rng.uniform(0.25, 0.5, (len(patches), 1))
        )
        for start in range(0, len(patches), _CHUNK):
            maps = Features(patches[start : start + _CHUNK], self.settings).normalised(wavelets)
            for index, one in enumerate(maps, start):
                values[0, index] = one.take(places + offsets[index][features[:, 0]])
                values[1, index] = np.roll(one, np.rint(strays[index]).astype(int), axis=(1, 2)).take(places)
        return values

    def _learned_weights(
        self, features: np.ndarray, values: np.ndarray, misplaced: np.ndarray, nodes: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The chosen features, by node; their weights; and biases that give the background similarity 0."""
        settings, statistics = self.settings, self.teacher.background.statistics(self.settings)
        chosen, shared, covariance = discriminant(
            features[:, 1:].copy(), values, misplaced, statistics, settings.features
        )
        order = np.argsort(features[chosen, 0], kind="stable")
        chosen, shared, covariance = chosen[order], shared[order], covariance[np.ix_(order, order)]
        owners, kinds = features[chosen, 0], settings.alternatives
        weights = np.tile(shared[:, None], kinds)
        biases = np.tile(
            -np.bincount(owners, shared * statistics.mean[features[chosen, 1]], nodes)[:, None], kinds
        )
        if kinds > 1 and len(values) >= kinds * PATCHES_PER_ALTERNATIVE:
            for node in np.flatnonzero(np.bincount(owners) > 1):
                own = slice(*np.searchsorted(owners, [node, node + 1]))
                more_weights, more_biases = alternatives(
                    values[:, chosen[own]],
                    covariance[own, own],
                    statistics.mean[features[chosen[own], 1]],
                    kinds,
                )
                weights[own] += more_weights
                biases[node] += more_biases
        spread = background_spread(features[chosen, 1:].copy(), shared, statistics)
        return chosen, weights / spread, biases / spread

    def _members(
        self, group: np.ndarray, drawn: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The group's views, the most typical first; their appearances; each sample's view among them."""
        samples, poses = self.samples, self.teacher.poses
        viewed = samples.view(group[0]) is not None
        kinds = np.unique(poses[drawn]) if viewed else poses[drawn[:1]]
        shown = poses[drawn] == kinds[:, None] if viewed else np.ones((1, len(drawn)), bool)
        appearances = shown @ values / shown.sum(axis=1, keepdims=True)
        order = np.argsort(np.linalg.norm(appearances - values.mean(axis=0), axis=1), kind="stable")
        members, own = [], np.zeros(len(group), int)
        for index, k in enumerate(order):
            first = self.teacher.firsts[kinds[k]]
            view = samples.view(first) or (np.nan, np.nan)
            shape = samples.shapes[drawn[shown[k]]].mean(axis=0)
            side_px = samples.photo_sides_px[drawn[shown[k]]].mean()
            members.append(
                [*view, *shape / shape.max(), samples.mirrored[first], samples.example[first], side_px]
            )
            own[poses[group] == kinds[k]] = index
        return np.array(members), np.rint(255 * appearances[order]), own


def _most_varying(appearances: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The features that differ most between views, no two from the same 2 × 2 cells."""
    order = np.argsort(-appearances.var(axis=0), kind="stable")[: 8 * VIEW_FEATURES]
    firsts = np.unique(features[order, 2:] // 2 @ (1 << 16, 1), return_index=True)[1]
    return np.asarray(order[np.sort(firsts)[:VIEW_FEATURES]])


def _nearest_node(points: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """For points [point, node or 1, 2]. Absent nodes own nothing."""
    offsets = points - np.nan_to_num(nodes, nan=1e6)
    return np.asarray((offsets[..., 0] ** 2 + offsets[..., 1] ** 2).argmin(axis=1))


def learn_graphs(
    thing: ObjectExamples,
    settings: GraphSettings = LEARNED,
    mirror: bool = False,
    negatives: Sequence[np.ndarray] = (),
    seed: int = 0,
) -> Learned:
    """A graph per group of similar views, on the examples' landmarks or else on the grid."""
    return Teacher(thing, settings, mirror, negatives).learn(settings, np.random.default_rng(seed))
