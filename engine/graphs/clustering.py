"""From the significant features of many examples to the few that matter at a landmark (paper §5)."""

from itertools import pairwise

import numpy as np

from engine.graphs.settings import GraphSettings
from engine.jit import kernel
from engine.wavelets.space import Metric, add_difference, move_to_centres, squared_distance

LBG_ROUNDS = 12
METRIC_FREEDOM = 1.5
"""A learned unit of the metric stays within this factor of the given one."""


@kernel
def nearest(points: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each point, the index of the closest centre."""
    owners = np.zeros(len(points), np.int64)
    for i in range(len(points)):
        least = np.inf
        for j in range(len(centres)):
            distance = squared_distance(points, i, centres, j, weights)
            if distance < least:
                least, owners[i] = distance, j
    return owners


def quantise(pool: np.ndarray, count: int, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The LBG algorithm: a codebook of `count` vectors, started from random members of the pool."""
    codebook, before = pool[rng.permutation(len(pool))[:count]], b""
    for _ in range(LBG_ROUNDS):
        owners = nearest(pool, codebook, weights)
        if owners.tobytes() == before:
            break
        before = owners.tobytes()
        move_to_centres(pool, owners, codebook, weights)
    return codebook


@kernel
def _close_groups(codebook: np.ndarray, radius: float, weights: np.ndarray) -> np.ndarray:
    """For each vector, the first one still standing that lies within `radius`; it may be itself."""
    leaders = np.arange(len(codebook))
    for i in range(len(codebook)):
        for j in range(i):
            if leaders[j] == j and squared_distance(codebook, i, codebook, j, weights) < radius**2:
                leaders[i] = j
                break
    return leaders


def merge(codebook: np.ndarray, radius: float, weights: np.ndarray) -> np.ndarray:
    """Replace vectors closer than `radius` by their centre of gravity, until no such pair is left."""
    while True:
        leaders = _close_groups(codebook, radius, weights)
        standing = leaders == np.arange(len(codebook))
        if standing.all():
            return codebook
        centres = codebook.copy()
        move_to_centres(codebook, leaders, centres, weights)
        codebook = centres[standing]


@kernel
def support(
    codebook: np.ndarray, pool: np.ndarray, sources: np.ndarray, radius: float, weights: np.ndarray
) -> np.ndarray:
    """How many examples have a feature within `radius` of each vector. `sources` must be sorted."""
    counts = np.zeros(len(codebook), np.int64)
    for j in range(len(codebook)):
        counted = -1
        for i in range(len(pool)):
            if sources[i] != counted and squared_distance(pool, i, codebook, j, weights) <= radius**2:
                counts[j] += 1
                counted = sources[i]
    return counts


def important_features(
    pool: np.ndarray,
    sources: np.ndarray,
    examples: int,
    settings: GraphSettings,
    metric: Metric,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """One landmark's codebook after LBG and merging, and the share of the examples that supports each vector.

    `sources` gives each pooled feature's example, in ascending order. We depart from the paper twice: support
    counts examples rather than features, and the codebook is never smaller than one example's share of the
    pool, which p1 alone would make it with under ten examples.
    """
    weights = metric.units() ** -2
    count = int(np.ceil(len(pool) * max(settings.p1, 1 / examples)))
    codebook = merge(quantise(pool, count, weights, rng), settings.r1, weights)
    return codebook, support(codebook, pool, sources, settings.r2, weights) / examples


@kernel
def _steps(points: np.ndarray, partners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    steps = np.zeros(points.shape)
    for i in range(len(points)):
        add_difference(partners, i, points, i, weights, steps)
    return steps


def learn_metric(features: list[np.ndarray], metric: Metric) -> Metric:
    """Stretch the metric along the coordinates in which a feature wanders most from example to example.

    Each example's features are paired with the nearest of the next example. The volume of a unit ball is
    kept, so r1 and r2 keep their meaning. Coordinates that hardly count in `metric` are left alone.
    """
    units = metric.units()
    pairs = [(a, b) for a, b in pairwise(features) if len(a) and len(b)]
    if not pairs:
        return metric
    steps = np.concatenate([_steps(a, b[nearest(a, b, units**-2)], units**-2) for a, b in pairs]) / units
    close = steps[np.linalg.norm(steps, axis=1) < 2]
    spread = np.sqrt((close**2).sum(axis=0) / max(1, len(close)))
    counts = spread > 0.25 * spread.max()
    if counts.any():
        stretch = spread[counts] / np.exp(np.log(spread[counts]).mean())
        units[counts] *= stretch.clip(1 / METRIC_FREEDOM, METRIC_FREEDOM)
    return metric.model_copy(update=dict(zip(Metric.model_fields, units.tolist(), strict=True)))
