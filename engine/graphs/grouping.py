"""Which examples share a graph: those that one graph matches well."""

import numpy as np
import scipy

from engine.graphs.features import Features
from engine.graphs.patches import Geometry, Samples, grey_levels
from engine.graphs.settings import LEARNED, GraphSettings
from engine.pixels import paste

FAR_POSE_SHARE = 0.5
"""The share of the allowed distance that is added for opposite poses, so that neighbours join first."""
SHAPE_DISTANCE = 0.7
"""Added per unit of difference in the box's sides."""
PHOTO_DISTANCE = 0.8
"""Photos without views that differ by more show different sides."""
PHOTOS_PER_GRAPH = 30
MAX_PHOTO_GRAPHS = 12
MAX_COMPARED = 1000
_GEOMETRY = Geometry(48, 40)


def find_poses(samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's pose, and each pose's first sample. A sample without a view is a pose of its own."""
    keys: dict[object, int] = {}
    poses = []
    for sample, (index, mirrored) in enumerate(zip(samples.example, samples.mirrored, strict=True)):
        example = samples.examples[index]
        key = sample if example.view is None else (example.view, example.round_index, mirrored)
        poses.append(keys.setdefault(key, len(keys)))
    return np.array(poses), np.unique(poses, return_index=True)[1]


def _descriptions(samples: Samples, chosen: np.ndarray) -> np.ndarray:
    """Unit vectors that say which orientations stand out where. Masked objects lie on black and on white."""
    objects, total = samples.still(chosen, _GEOMETRY), np.zeros(())
    for colour in (0, 0xFFFFFF) if samples.masked[chosen].any() else (0,):
        patches = np.full_like(objects, colour)
        paste(patches, np.arange(len(chosen)), objects, objects)
        maps = Features(grey_levels(patches), LEARNED).normalised(LEARNED.transform.plant.gabor_indices())
        total = total + maps[..., 2:-1:2, 2:-1:2]
    vectors = (total - total.mean(axis=1, keepdims=True)).reshape(len(chosen), -1)
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6))


def _pose_distances(samples: Samples, firsts: np.ndarray) -> np.ndarray:
    """From 0 for the same pose to 1 for the opposite one, another round or the mirror image."""
    examples = [samples.examples[index] for index in samples.example[firsts]]
    angle, tilt = np.array([example.view for example in examples], float).T
    rounds = 2 * np.array([example.round_index for example in examples]) + samples.mirrored[firsts]
    apart = np.hypot((angle[:, None] - angle + 180) % 360 - 180, tilt[:, None] - tilt) / 180
    return np.where(rounds[:, None] == rounds, np.minimum(apart, 1), 1)


def _cut_tree(distances: np.ndarray, method: str, limit: float, fewest: int, most: int) -> np.ndarray:
    if len(distances) == 1:
        return np.zeros(1, int)
    tree = scipy.cluster.hierarchy.linkage(
        scipy.spatial.distance.squareform(np.maximum(distances, 0), checks=False), method
    )
    count = np.clip(1 + (tree[:, 2] > limit).sum(), min(fewest, most), most)
    return np.asarray(scipy.cluster.hierarchy.fcluster(tree, count, "maxclust"))


def _group(samples: Samples, firsts: np.ndarray, viewed: bool, limit: float, most: int) -> np.ndarray:
    vectors = np.concatenate(
        [_descriptions(samples, part) for part in np.array_split(firsts, -(-len(firsts) // 64))]
    )
    few = slice(None, None, -(-len(firsts) // MAX_COMPARED))
    shapes = samples.shapes[firsts]
    distances = 1 - vectors @ vectors[few].T
    for side in shapes.T:
        distances += SHAPE_DISTANCE * np.abs(side[:, None] - side[few])
    if viewed:
        apart = distances[few] + FAR_POSE_SHARE * limit * _pose_distances(samples, firsts[few])
        labels = _cut_tree(apart, "complete", limit, 1, most)
    else:
        # Ward's rule keeps groups large, so that photos of different members of a class average out.
        kinds = _cut_tree(distances[few], "average", PHOTO_DISTANCE, 1, most).max()
        count = min(max(kinds, len(firsts) // PHOTOS_PER_GRAPH), MAX_PHOTO_GRAPHS, most)
        labels = _cut_tree(np.sqrt(np.maximum(distances[few], 0)), "ward", np.inf, count, max(count, 1))
    return labels if len(labels) == len(firsts) else labels[distances.argmin(axis=1)]


def group_samples(samples: Samples, settings: GraphSettings) -> np.ndarray:
    """Each sample's graph. Graphs are numbered in the order in which they first appear."""
    poses, firsts = find_poses(samples)
    viewed = np.array([samples.view(first) is not None for first in firsts])
    labels = np.zeros(len(firsts), int)
    for kind in np.unique(viewed):
        part = viewed == kind
        most = max(1, int(settings.max_graphs * part.mean()))
        labels[part] = 2 * _group(samples, firsts[part], bool(kind), settings.view_distance, most) + kind
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first))[inverse][poses])
