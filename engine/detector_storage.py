"""The default detector as JSON and arrays. Kernels check no index, so loading checks them all."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from engine.detector import Detector
from engine.errors import InputError
from engine.finder.cascade import LEAVES, Cascade
from engine.finder.channels import CHANNELS
from engine.finder.judge import CELLS, DEPTH, PATCH_PX, Judge, output_count
from engine.finder.network import Layer, Network
from engine.finder.products import LANES
from engine.graphs.graph import ObjectGraphs
from engine.pixels import Frame
from engine.refining.shapes import Shapes

_Cells = Annotated[int, Field(ge=1, le=32)]
_Pixels = Annotated[float, Field(ge=32, le=256)]
_GRAPHS = "graphs/"


class _Description(BaseModel):
    colourless: bool
    max_roll_deg: float = Field(ge=0, le=180)
    object_px: _Pixels
    window: tuple[_Cells, _Cells]
    floor: float = Field(allow_inf_nan=False)
    typical_score: float = Field(allow_inf_nan=False)
    typical_logit: float = Field(ge=-1e4, le=1e4)
    zoom: tuple[_Pixels, _Pixels]
    layers: list[tuple[_Cells, _Cells]] = Field(min_length=1, max_length=8)
    """Side and stride."""
    graphs: dict[str, Any]


def to_stored(detector: Detector) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    cascade, judge, shapes = detector.cascade, detector.judge, detector.shapes
    layers = list(judge.network.layers())
    graphs, graph_arrays = detector.graphs.to_stored()
    description = _Description(
        colourless=detector.colourless,
        max_roll_deg=judge.max_roll_deg,
        object_px=cascade.object_px,
        window=cascade.window,
        floor=cascade.floor,
        typical_score=cascade.typical_score,
        typical_logit=judge.typical_logit,
        zoom=judge.frame.zoom,
        layers=[(layer.side, layer.stride) for layer in layers],
        graphs=graphs,
    )
    arrays = {
        "cascade/features": cascade.features,
        "cascade/thresholds": cascade.thresholds,
        "cascade/leaves": cascade.leaves,
        "judge/means": judge.means,
        "judge/gains": judge.gains,
        **{f"judge/weights{i}": layer.weights.astype(np.float16) for i, layer in enumerate(layers)},
        **{f"judge/bias{i}": layer.bias for i, layer in enumerate(layers)},
        "shapes/outlines": shapes.outlines.astype(np.float16),
        "shapes/edges": shapes.edges.astype(np.float16),
        "shapes/edge_counts": shapes.edge_counts,
        "shapes/pictures": shapes.pictures,
        "shapes/picture_boxes": shapes.picture_boxes,
        **{_GRAPHS + name: array for name, array in graph_arrays.items()},
    }
    return description.model_dump(mode="json"), arrays


def from_version_1(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """That version kept no pictures. A part without them is fitted by its edge points alone."""
    none = {
        "shapes/pictures": np.empty((0, 1, 1, 4), np.uint8),
        "shapes/picture_boxes": np.empty((0, 3), "f4"),
    }
    return {**arrays, **none}


def from_stored(name: str, description: Any, arrays: Mapping[str, np.ndarray]) -> Detector:
    def require(sound: Any, part: str) -> None:
        if not sound:
            raise InputError(f"It is damaged: {part} of {name!r}.")

    def take(key: str, dtype: str, *shape: int | None, limit: float = 1e4) -> np.ndarray:
        """An array of this type and shape, None standing for any length."""
        array = arrays.get(key, np.empty(0, bool))
        require(array.dtype == dtype and array.ndim == len(shape), key)
        require(all(wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)), key)
        array = np.array(array, np.float32 if dtype == "f2" else dtype, order="C")
        require((np.abs(array) <= limit).all(), key)
        return array

    known = _Description.model_validate(description)
    graphs = ObjectGraphs.from_stored(
        known.graphs, {key.removeprefix(_GRAPHS): array for key, array in arrays.items()}
    )
    require(graphs.settings.scoring == "learned" and len(graphs.matching.recipe.bank), "the graphs")
    views = len(graphs.arrays.members)

    features = take("cascade/features", "u1", None, LEAVES, 3)
    trees = len(features)
    require(0 < trees <= 4096 and (features < (CHANNELS, *known.window[::-1])).all(), "the cascade")
    thresholds, leaves = (
        take("cascade/thresholds", "u1", trees, LEAVES),
        take("cascade/leaves", "f4", trees, LEAVES),
    )
    cascade = Cascade(
        known.object_px,
        known.window,
        features,
        thresholds,
        leaves,
        known.floor,
        known.typical_score,
    )

    layers, cells, depth = [], CELLS, DEPTH
    for index, (side, stride) in enumerate(known.layers):
        weights = take(f"judge/weights{index}", "f2", side * side * depth, None, limit=100)
        require(side <= cells and weights.size and weights.shape[1] % LANES == 0, "the judge")
        cells, depth = (cells - side) // stride + 1, weights.shape[1]
        layers.append(Layer(weights, take(f"judge/bias{index}", "f4", depth), side, stride))
    require(cells == 1 and depth == output_count(known.max_roll_deg, views), "the judge")
    means, gains = take("judge/means", "f4", DEPTH), take("judge/gains", "f4", DEPTH, limit=1)
    judge = Judge(
        Network.of(layers, CELLS),
        means,
        gains,
        Frame((PATCH_PX, PATCH_PX), known.zoom),
        known.max_roll_deg,
        views,
        known.typical_logit,
    )

    pictures = take("shapes/pictures", "u1", None, None, None, 4)
    boxes = take("shapes/picture_boxes", "f4", len(pictures), 3, limit=1e5)
    require(
        len(pictures) in (0, views) and all(pictures.shape[1:]) and (boxes[:, 2] > 0.01).all(), "the pictures"
    )
    shapes = Shapes(
        take("shapes/outlines", "f2", views, None, 2),
        take("shapes/edges", "f2", views, None, 7),
        take("shapes/edge_counts", "i4", views),
        pictures,
        boxes,
    )
    require(shapes.outlines.size, "the shapes")
    return Detector(name, cascade, judge, graphs, shapes, known.colourless)
