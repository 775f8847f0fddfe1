"""A learned model: finding its objects, saving and loading it."""

from collections.abc import Iterable

import numpy as np

from acquisition.files import check_output, write_atomically
from acquisition.folders import PathName, as_path
from engine import model_file
from engine.detection import Detection
from engine.errors import InputError
from engine.search import AnyDetector, search


class Model:
    """Any number of learned objects. Get one from `learn` or `load`; it may be shared between threads."""

    def __init__(self, detectors: Iterable[AnyDetector]) -> None:
        self.detectors = {detector.name: detector for detector in detectors}

    def __repr__(self) -> str:
        return f"<Model of {', '.join(self.names)}>"

    @property
    def names(self) -> list[str]:
        return list(self.detectors)

    def detect(
        self,
        image: np.ndarray,
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float = 0.5,
        names: Iterable[str] | None = None,
    ) -> list[Detection]:
        """The objects in a BGR or grey uint8 image, best first.

        Sizes are the box's longer side in pixels, by default from a tenth of the image's shorter side to all
        of it. `threshold` is the lowest score returned. `names` limits the search to some of the objects.
        """
        if names is None:
            names = self.names
        elif isinstance(names, str) or not isinstance(names, Iterable):
            names = [names]
        wanted = {detector.name: detector for detector in map(self._detector, names)}
        return search(list(wanted.values()), image, min_size, max_size, threshold)

    def _detector(self, name: str) -> AnyDetector:
        if not isinstance(name, str) or name not in self.detectors:
            raise InputError(f"The model has no object {name!r}; it has {', '.join(self.names)}.")
        return self.detectors[name]

    def detector_of(self, found: Detection) -> AnyDetector:
        """The detector that made a detection."""
        if not isinstance(found, Detection):
            raise InputError(f"Expected one Detection, not {type(found).__name__}.")
        detector = self._detector(found.name)
        graphs, index = detector.graphs, found.graph_index
        if index >= len(graphs) or len(graphs.nodes(index)) != len(found.landmarks):
            raise InputError(f"This detection of {found.name} comes from another model.")
        return detector

    def line_drawing(self, found: Detection) -> list[np.ndarray]:
        """The matched graph's bananas where they lie in the image, as polylines of (x, y) rows."""
        graphs = self.detector_of(found).graphs
        as_complex = np.array([1, 1j])
        nodes, landmarks = graphs.nodes(found.graph_index) @ as_complex, found.landmarks @ as_complex
        shown = np.isfinite(nodes) & np.isfinite(landmarks)
        # The turn and size that best take the graph to its landmarks; what remains is each node's own move.
        centre, ours, theirs = np.array(found.center) @ as_complex, nodes[shown], landmarks[shown]
        turn = (
            np.vdot(ours, theirs - centre) / np.vdot(ours, ours)
            if np.abs(ours).sum() > 0.2
            else max(found.box[2:])
        )
        moved = (landmarks - centre) / turn
        paths = (
            graphs.line_drawing(found.graph_index, np.stack([moved.real, moved.imag], axis=1))
            @ as_complex
            * turn
            + centre
        )
        return [np.stack([path.real, path.imag], axis=1) for path in paths if np.isfinite(path).all()]

    def save(self, path: PathName, force: bool = False) -> None:
        """Write the model file atomically. An existing file is replaced only with `force`."""
        path = as_path(path, "model file")
        check_output(path, force)
        write_atomically(path, model_file.to_bytes(list(self.detectors.values())))


def load(path: PathName) -> Model:
    """Read a model file. It holds only numbers and JSON, so loading one runs no code."""
    path = as_path(path, "model file")
    try:
        with path.open("rb") as file:
            return Model(model_file.from_file(file))
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error
    except InputError as error:
        raise InputError(f"Cannot use the model {path}. {error}") from error
