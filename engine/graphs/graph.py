"""An object's graphs as flat arrays: what kernels read and the model file stores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import Field, ValidationError

from engine.errors import InputError
from engine.examples import View
from engine.graphs.features import Reading
from engine.graphs.patches import Geometry
from engine.graphs.settings import GraphSettings
from engine.wavelets.plant import Frozen
from engine.wavelets.responses import Recipe, recipe_of

MAX_VALUE = 1e4
_DRAWN_PATH = np.linspace(-1.4, 1.4, 7)
"""As far as the envelope keeps over a third of its height."""
Description = TypeVar("Description", bound=Frozen)


class Arrays(NamedTuple):
    """Graph g owns the rows starts[g] to starts[g + 1] of a table.

    Points are pixels from the patch's centre.
    """

    starts: np.ndarray
    """[graph + 1, 4]: into the nodes, the features, the strokes and the members."""
    levels: np.ndarray
    """[graph, 2]: the similarity of the background, and of the graph's own examples."""
    nodes: np.ndarray
    """[node, 2]: x and y; NaN for a landmark that this view does not show."""
    biases: np.ndarray
    """[node, alternative]."""
    features: np.ndarray
    """[feature, 4]: node within its graph (ascending), wavelet, and the row and column of its cell."""
    weights: np.ndarray
    """[feature, alternative]."""
    strokes: np.ndarray
    """[stroke, 7]: what the published clustering kept, as points of the banana space, then their nodes."""
    members: np.ndarray
    """[member, 7], the views that share a graph: angle and tilt (NaN if unknown), box width and height as
    shares of the longer side, 1 for a mirror image, the index of one example of it, and the longer side
    in pixels of the photos."""
    appearances: np.ndarray
    """[member, feature within its graph]: the features' mean values in that view, from 0 to 255."""


NODES, FEATURES, STROKES, MEMBERS = range(4)
_STORED = Arrays(*map(np.dtype, ["i4", "f4", "f4", "f4", "i2", "f2", "f2", "f4", "u1"]))  # type: ignore[arg-type]
_WORKING = Arrays(*map(np.dtype, ["i8", "f4", "f4", "f4", "i8", "f4", "f4", "f8", "u1"]))  # type: ignore[arg-type]


class Matching(NamedTuple):
    """All that matching reads of an object's graphs, in the form that kernels take."""

    arrays: Arrays
    wavelets: np.ndarray
    recipe: Recipe
    reading: Reading
    patch_px: int
    box_px: float
    most_nodes: int
    reach: int
    stiffness: float


class _Description(Frozen):
    settings: GraphSettings
    patch_px: int = Field(ge=8, le=1024)
    box_px: float = Field(ge=4, le=1024)


@dataclass(frozen=True, eq=False)
class ObjectGraphs:
    """One graph per group of similar views of an object, all learned at one size."""

    settings: GraphSettings
    geometry: Geometry
    arrays: Arrays

    def __len__(self) -> int:
        return len(self.arrays.levels)

    def rows(self, graph: int, table: int) -> slice:
        """Where a graph lies in the table of NODES, FEATURES, STROKES or MEMBERS."""
        return slice(*self.arrays.starts[graph : graph + 2, table].tolist())

    @cached_property
    def wavelets(self) -> np.ndarray:
        """[graph, wavelet]: whether the graph reads it."""
        used = np.zeros((len(self), self.settings.channels), bool)
        graphs = np.repeat(np.arange(len(self)), np.diff(self.arrays.starts[:, FEATURES]))
        used[graphs, self.arrays.features[:, 1]] = True
        return used

    @cached_property
    def matching(self) -> Matching:
        return Matching(
            self.arrays,
            self.wavelets,
            recipe_of(self.settings.transform),
            Reading.of(self.settings),
            self.geometry.patch_px,
            float(self.geometry.box_px),
            int(np.diff(self.arrays.starts[:, NODES]).max()),
            self.settings.reach,
            self.settings.stiffness,
        )

    def nodes(self, graph: int) -> np.ndarray:
        """(count, 2) from the box's centre, in units of its longer side."""
        return self.arrays.nodes[self.rows(graph, NODES)] / self.geometry.box_px

    def middle_member(self, graph: int) -> int:
        """The member that stands for a graph as a whole."""
        return int(self.arrays.starts[graph, MEMBERS])

    def view(self, member: int) -> View | None:
        angle_deg, tilt_deg = self.arrays.members[member, :2].tolist()
        return None if math.isnan(angle_deg) else View(angle_deg, tilt_deg)

    def box_shape(self, member: int | np.ndarray) -> np.ndarray:
        """Width and height, as shares of the longer side."""
        return self.arrays.members[member, 2:4]

    def mirrored(self, member: int) -> bool:
        return bool(self.arrays.members[member, 4])

    def example(self, member: int) -> int:
        """The index of an example that shows this member."""
        return int(self.arrays.members[member, 5])

    def learned_side_px(self, member: int) -> float:
        """The box's longer side in the photos that this member was learned from."""
        return float(self.arrays.members[member, 6])

    def line_drawing(self, graph: int, nodes: np.ndarray | None = None) -> np.ndarray:
        """The paths of the graph's bananas (§2.4), as (strokes, points, 2) in the units of `nodes()`.

        Given moved `nodes` in those units, each stroke follows its node.
        """
        strokes = self.arrays.strokes[self.rows(graph, STROKES)]
        paths = self.settings.transform.plant.paths(strokes[:, 2:6], _DRAWN_PATH) + strokes[:, None, :2]
        paths /= self.geometry.box_px
        if nodes is not None:
            paths += (nodes - self.nodes(graph))[strokes[:, 6].astype(int), None]
        return paths

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A description for JSON, and named arrays."""
        description = _Description(settings=self.settings, **vars(self.geometry)).model_dump(mode="json")
        return description, _converted(self.arrays, _STORED)._asdict()

    @classmethod
    def from_stored(cls, description: Any, arrays: Mapping[str, np.ndarray]) -> "ObjectGraphs":
        """The inverse of `to_stored`. Kernels check no index, so everything they rely on is checked here."""
        known = validated(_Description, description)
        for name, dtype in _STORED._asdict().items():
            if name not in arrays or arrays[name].dtype != dtype or arrays[name].ndim != 2:
                raise InputError(f"The graphs' {name} are missing or of the wrong type.")
        working = _converted(Arrays(*(arrays[name] for name in Arrays._fields)), _WORKING)
        graphs = cls(known.settings, Geometry(known.patch_px, known.box_px), working)
        damaged = graphs._first_fault()
        if damaged:
            raise InputError(f"The graphs' {damaged} are damaged.")
        return graphs

    def _first_fault(self) -> str | None:
        a, settings = self.arrays, self.settings
        if a.starts.shape != (len(a.levels) + 1, 4) or not 0 < len(a.levels) <= 1024:
            return "starts"
        counts = np.diff(a.starts, axis=0)
        if a.starts[0].any() or (counts < [1, 0, 0, 1]).any():
            return "starts"
        nodes, features, strokes, members = a.starts[-1].tolist()
        kinds, widest = int(np.clip(a.weights.shape[1], 1, 4)), int(counts[:, FEATURES].max())
        shapes = (len(self), 2), (nodes, 2), (nodes, kinds), (features, 4), (features, kinds), (strokes, 7)
        for name, shape in zip(Arrays._fields[1:], (*shapes, (members, 7), (members, widest)), strict=True):
            table = getattr(a, name)
            may_be_nan = {"nodes": 2, "members": 2}.get(name, 0)
            limit = np.inf if name == "members" else MAX_VALUE
            if (
                table.shape != shape
                or (np.abs(table) >= limit).any()
                or np.isnan(table[:, may_be_nan:]).any()
            ):
                return name
        cells, reach = self.geometry.patch_px // settings.transform.step_px, settings.reach
        if self.geometry.patch_px % settings.transform.step_px or cells <= 2 * reach:
            return "sizes"
        owners = np.repeat(np.arange(len(self)), counts[:, FEATURES])
        node, wavelet, place = a.features[:, 0], a.features[:, 1], a.features[:, 2:]
        if (
            ((node < 0) | (node >= counts[owners, NODES])).any()
            or (np.diff(node + a.starts[owners, NODES]) < 0).any()
            or ((wavelet < 0) | (wavelet >= settings.channels)).any()
            or ((place < reach) | (place >= cells - reach)).any()
        ):
            return "features"
        stroke_nodes = np.repeat(counts[:, NODES], counts[:, STROKES])
        if ((a.strokes[:, 6] < 0) | (a.strokes[:, 6] >= stroke_nodes) | (a.strokes[:, 2] <= 0)).any():
            return "strokes"
        if (
            (a.members[:, [2, 3, 6]] <= 0).any()
            or (a.members[:, 2:4] > 1).any()
            or (a.members[:, 5] < 0).any()
        ):
            return "members"
        return "levels" if (a.levels[:, 1] <= a.levels[:, 0]).any() else None


def validated(kind: type[Description], description: Any) -> Description:
    """JSON from a model file as a `kind`."""
    try:
        return kind.model_validate(description)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"The graphs' settings are damaged: {place}: {first['msg']}.") from error


def _converted(arrays: Arrays, types: Arrays) -> Arrays:
    return Arrays(*(np.array(table, dtype, order="C") for table, dtype in zip(arrays, types, strict=True)))


def join(parts: list[Arrays]) -> Arrays:
    """Single graphs, whose `starts` hold just their counts, as one set, rounded as the model file will be."""
    widest = max(part.appearances.shape[1] for part in parts)
    padded = [
        p._replace(appearances=np.pad(p.appearances, ((0, 0), (0, widest - p.appearances.shape[1]))))
        for p in parts
    ]
    joined = Arrays(*(np.concatenate(tables) for tables in zip(*padded, strict=True)))
    starts = np.vstack([np.zeros(4, int), joined.starts.cumsum(axis=0)])
    return _converted(_converted(joined._replace(starts=starts), _STORED), _WORKING)
