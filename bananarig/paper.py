"""Each part of the published method, for a reader who has the paper open.

N. Krüger, G. Peters, C. von der Malsburg: Object Recognition with a Sparse and Autonomously Learned
Representation Based on Banana Wavelets, 1996. Section numbers are the paper's. Images are BGR or grey uint8.
A feature is a row of x, y, frequency, angle, curvature and size.
"""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from acquisition.folders import PathName
from bananarig.learning import DEFAULT_ROLL_DEG, check_options, read_subjects
from bananarig.model import Model
from bananarig.pictures import wavelets as _pictures
from bananarig.pictures.graphs import match_picture, model_picture
from engine.errors import InputError
from engine.graphs.clustering import important_features
from engine.graphs.detector import learn_detector
from engine.graphs.features import Features
from engine.graphs.settings import LEARNED, LEARNED_SIZES, PLAIN, GraphSettings
from engine.search import checked_image
from engine.wavelets.approximation import Approximation, kernel_error
from engine.wavelets.plant import Plant
from engine.wavelets.responses import Responses, Transform
from engine.wavelets.space import Metric, neighbours

__all__ = [
    "LEARNED",
    "LEARNED_SIZES",
    "PLAIN",
    "Approximation",
    "GraphSettings",
    "Metric",
    "Plant",
    "Transform",
    "cluster",
    "features_picture",
    "kernel_error",
    "learn",
    "match_picture",
    "model_picture",
    "neighbours",
    "normalised_responses",
    "plant_picture",
    "response_error",
    "responses",
    "responses_picture",
    "significant_features",
]


def _grey(image: np.ndarray) -> np.ndarray:
    image = checked_image(image)
    return image if image.ndim == 2 else np.asarray(cv2.cvtColor(image[..., :3], cv2.COLOR_BGR2GRAY))


def responses(image: np.ndarray, transform: Transform = PLAIN.transform) -> Responses:
    """The image's responses (§2.3, §3), in the mode that `transform` names. Ask them for `magnitudes()`."""
    return Responses(_grey(image), transform)


def response_error(image: np.ndarray, transform: Transform = PLAIN.transform) -> float:
    """q2 (§3.3): the mean relative L2 error of the response maps against the exact ones."""
    exact = responses(image, transform.model_copy(update={"mode": "exact"})).magnitudes()
    errors = np.linalg.norm(responses(image, transform).magnitudes() - exact, axis=(1, 2))
    return float(np.mean(errors / np.maximum(np.linalg.norm(exact, axis=(1, 2)), 1.0)))


def significant_features(image: np.ndarray, settings: GraphSettings = PLAIN) -> np.ndarray:
    """The strong local maxima of one image in the banana space (§4)."""
    return Features(_grey(image)[None], settings).significant()[0]


def cluster(examples: Sequence[np.ndarray], settings: GraphSettings = PLAIN, seed: int = 0) -> np.ndarray:
    """The features that most examples share (§5), from each one's features around the same landmark."""
    if not len(examples) or any(np.ndim(one) != 2 or np.shape(one)[1] != 6 for one in examples):
        raise InputError("Clustering needs, for each example, an array of features with six columns.")
    pool = np.concatenate(examples).astype(np.float64)
    if not np.isfinite(pool).all():
        raise InputError("The features hold values that are not finite.")
    sources, rng = np.repeat(np.arange(len(examples)), list(map(len, examples))), np.random.default_rng(seed)
    codebook, shares = important_features(pool, sources, len(examples), settings, settings.metric, rng)
    return codebook[shares >= settings.p2]


def normalised_responses(image: np.ndarray, settings: GraphSettings = PLAIN) -> np.ndarray:
    """[wavelet, row, column] after the ramp from θ1·E(x) to θ2·E(x) (§6)."""
    return np.asarray(
        Features(_grey(image)[None], settings).normalised(np.arange(settings.transform.plant.count))[0]
    )


def learn(
    sources: PathName | Iterable[PathName],
    sizes: Sequence[GraphSettings] = (PLAIN,),
    *,
    roll: float = DEFAULT_ROLL_DEG,
    mirror: bool = False,
    seed: int = 0,
) -> Model:
    """As `bananarig.learn` with graphs alone, but with your own settings: one for each size (§7.1.2)."""
    check_options(roll, seed)
    objects = read_subjects(sources)
    return Model(learn_detector(thing, sizes, roll, mirror, seed=seed) for thing in objects)


def plant_picture(plant: Plant = PLAIN.transform.plant) -> np.ndarray:
    """Every wavelet of the plant (figure 4)."""
    return _pictures.plant_picture(plant)


def responses_picture(
    image: np.ndarray, wavelets: Sequence[int], transform: Transform = PLAIN.transform
) -> np.ndarray:
    """The image and its responses to some wavelets, given as indices into the plant (figure 7)."""
    return _pictures.responses_picture(_grey(image), transform, wavelets)


def features_picture(image: np.ndarray, settings: GraphSettings = PLAIN) -> np.ndarray:
    """The image and its significant features (figure 12)."""
    return _pictures.features_picture(_grey(image), settings)
