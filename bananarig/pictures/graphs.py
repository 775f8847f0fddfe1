"""The paper's pictures of a learned representation (its figure 8c) and of a matched graph (23)."""

import numpy as np

from bananarig.model import Model
from bananarig.pictures.sheets import (
    ACCENT,
    INK,
    PAPER,
    blank,
    captioned,
    close_up,
    draw_dots,
    draw_lines,
    sheet,
)
from engine.detection import Detection
from engine.graphs.graph import MEMBERS, STROKES, ObjectGraphs
from engine.search import checked_image

_VIEW_PX = 200
_MATCH_PX = 480
_COLUMNS = 6


def _widths(graphs: ObjectGraphs, graph: int) -> np.ndarray:
    """Wider for lower frequency."""
    frequencies = graphs.arrays.strokes[graphs.rows(graph, STROKES), 2]
    return np.asarray(2 * (graphs.settings.transform.plant.f_max / frequencies).clip(1, 2) ** 2)


def _edges(nodes: np.ndarray) -> np.ndarray:
    """Pairs of nodes with no third inside the circle that they span, which on a grid gives the lattice."""
    squared = ((nodes[:, None] - nodes) ** 2).sum(axis=2)
    pairs = np.argwhere(np.triu(squared > 0))
    between = [np.count_nonzero(squared[a] + squared[b] < 1.01 * squared[a, b]) for a, b in pairs]
    return np.asarray(pairs[np.array(between, int) <= 2])


def _caption(graphs: ObjectGraphs, graph: int) -> str:
    member, own = graphs.middle_member(graph), graphs.rows(graph, MEMBERS)
    view, others = graphs.view(member), own.stop - own.start - 1
    if view is None:
        return f"graph {graph + 1}"
    text = f"{view.angle_deg:.0f} deg" + (f", tilt {view.tilt_deg:.0f}" if view.tilt_deg else "")
    return text + " mirrored" * graphs.mirrored(member) + (f" (+{others} views)" if others else "")


def view_picture(graphs: ObjectGraphs, graph: int, side_px: int = _VIEW_PX) -> np.ndarray:
    """One graph as a line drawing, over its nodes."""
    picture, nodes = blank(side_px, side_px), graphs.nodes(graph)
    zoom = 0.43 * side_px / max(0.5, float(np.abs(np.nan_to_num(nodes)).max()))
    draw_lines(picture, nodes[_edges(nodes)] * zoom + side_px / 2, (228, 228, 228), 1)
    draw_dots(picture, nodes * zoom + side_px / 2, ACCENT, side_px / 50)
    widths = _widths(graphs, graph) * side_px / _VIEW_PX
    draw_lines(picture, graphs.line_drawing(graph) * zoom + side_px / 2, INK, widths)
    return picture


def model_picture(model: Model, most_views: int = 72) -> np.ndarray:
    """Each object's graphs as line drawings, one per group of views; an even selection if there are more."""
    blocks, most = [], max(_COLUMNS, min(most_views, 600 // len(model.names)))
    for name, detector in model.detectors.items():
        graphs = detector.graphs
        shown = np.linspace(0, len(graphs) - 1, min(len(graphs), most)).round().astype(int)
        tiles = [captioned(view_picture(graphs, graph), _caption(graphs, graph)) for graph in shown]
        tiles += [blank(_VIEW_PX, 1)] * (2 - len(tiles))  # room for the title
        title = f"{name}: {len(graphs)} graph{'s' * (len(graphs) > 1)}"
        blocks.append(captioned(sheet(tiles, _COLUMNS), title, 0.7))
    return sheet(blocks, 1)


def match_picture(image: np.ndarray, found: Detection, model: Model) -> np.ndarray:
    """A close-up of a detection with its graph: nodes, edges, and the bananas that they carry."""
    graphs = model.detector_of(found).graphs
    zoom = _MATCH_PX / (1.7 * max(found.box[2:]))
    shift = _MATCH_PX / 2 - zoom * np.array(found.center)
    picture = close_up(checked_image(image), zoom, shift, _MATCH_PX, (0, 0, 0))
    landmarks, strokes = found.landmarks * zoom + shift, np.array(model.line_drawing(found)) * zoom + shift
    draw_lines(picture, landmarks[_edges(graphs.nodes(found.graph_index))], ACCENT, 1)
    draw_lines(picture, strokes, INK, 4)
    draw_lines(picture, strokes, PAPER, 2)
    draw_dots(picture, landmarks, ACCENT, 7)
    return captioned(picture, f"{found.name} {found.score:.2f}", 0.6)
