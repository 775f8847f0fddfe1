"""The object's mask in one photo before a plain cloth, with no picture of the cloth alone.

The cloth is what can be reached from the photo's border without crossing an edge or leaving the border's
hue. Its colours, their shades and the object's colours then weigh every pixel, and a minimum cut decides.
"""

import cv2
import numpy as np
import scipy

from acquisition.images import shrink
from acquisition.labelling.masking.cut import CERTAIN, NEIGHBOURS, Cutter, pairs

_ROUGH_SIDE_PX = 320
_FINE_SIDE_PX = 720
_MIN_SIDE_PX = 16
_MIN_AREA_SHARE = 0.0005
_MIN_PLAIN_SHARE = 0.6
_MIN_QUALITY = 0.65
_MOST_CONFUSION = 0.1
_BINS = 43
_LEVELS_PER_BIN = 6
_SHADES = np.geomspace(0.42, 1.1, 14)
"""How much darker or brighter than its known parts the cloth may be. Anything darker counts as object."""
_SQUARE = np.ones((3, 3), np.uint8)


def _bins(colours: np.ndarray) -> np.ndarray:
    cells = (np.minimum(colours, 255) / _LEVELS_PER_BIN).astype(np.int32)
    return (cells[..., 0] * _BINS + cells[..., 1]) * _BINS + cells[..., 2]


def _density(colours: np.ndarray, spread_bins: float) -> np.ndarray:
    """For each colour bin, how much likelier it is among these colours than among all."""
    counts = np.bincount(_bins(colours).ravel(), minlength=_BINS**3).astype(np.float32)
    smooth = scipy.ndimage.gaussian_filter(counts.reshape((_BINS,) * 3), spread_bins, truncate=3)
    return smooth.ravel() * (_BINS**3 / max(counts.sum(), 1))


def _shade_density(colours: np.ndarray) -> np.ndarray:
    return _density(colours[:: 1 + len(colours) // 3000] * _SHADES[:, None, None], 1.2)


def _spread(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The image as its known pixels nearby suggest it, everywhere."""
    weights = known.astype(np.float32)
    levels = [np.dstack([image * weights[..., None], weights])]
    while max(levels[-1].shape[:2]) > 1:
        levels.append(cv2.pyrDown(levels[-1]))
    total = levels.pop()
    for level in reversed(levels):
        total = level + 0.02 * cv2.pyrUp(total, dstsize=level.shape[1::-1])
    return total[..., :3] / np.maximum(total[..., 3:], 1e-30)


def _border(shape: tuple[int, ...]) -> np.ndarray:
    band = np.ones(shape[:2], bool)
    depth = max(1, min(shape[:2]) // 40)
    band[depth:-depth, depth:-depth] = False
    return band


def _reachable_cloth(image: np.ndarray) -> np.ndarray:
    """Pixels that are surely cloth, soft shadows and folds included."""
    smooth = cv2.GaussianBlur(image, (0, 0), 1.0)
    border = _border(image.shape)
    hues = 300 * (smooth[border] + 20) / (smooth[border] + 20).sum(axis=1, keepdims=True)
    commonness = _density(hues, 2.0)[_bins(hues)]
    border[border] = commonness > 0.15 * commonness.max()  # less the room, and an object cut by the border
    plausible = _shade_density(smooth[border])[_bins(smooth)] > 1
    slope = np.hypot(*(cv2.Sobel(smooth, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))).max(axis=2)
    even = cv2.erode((slope < max(2.5, 3 * np.median(slope[border]))).view(np.uint8), _SQUARE) > 0
    parts = cv2.connectedComponents((plausible & even | border).view(np.uint8), connectivity=4)[1]
    return np.isin(parts, parts[border])


def _ties(image: np.ndarray, known: np.ndarray) -> list[np.ndarray]:
    """Parting two pixels is cheap where they differ by much more than neighbours on the cloth do."""
    steps = [np.square(image[here] - image[there]).sum(axis=2) for here, there in map(pairs, NEIGHBOURS)]
    usual = 200 + 4 * steps[0][known[:, 1:]].sum() / known.sum()
    return [
        (0.3 + 2.5 / (1 + step / usual)) / np.hypot(*offset)
        for step, offset in zip(steps, NEIGHBOURS, strict=True)
    ]


def _evidence(image: np.ndarray, cloth: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Tempered log odds for the object, against the cloth nearby, the cloth anywhere, and its shades."""
    bins, residuals = _bins(image), np.square(image - _spread(image, cloth)).sum(axis=2)
    variance = 4 + 2 * residuals[cloth].mean() / 3
    like_nearby = np.exp(-np.minimum(residuals / (2 * variance), 50)) * 256**3 / (2 * np.pi * variance) ** 1.5
    like_any = (0.4 * _density(image[cloth], 0.7) + 0.1 * _shade_density(image[cloth]))[bins]
    like_object = 1.0 + (_density(image[inside], 1.5)[bins] if inside.any() else 10)
    odds = np.log(like_object / (0.5 * like_nearby + like_any + 1e-3))
    # What edges fence off from the border leans to the object, which saves a grey one on a white cloth.
    return np.clip(0.6 * odds + 0.4 * ~cloth, -CERTAIN, CERTAIN)


def _main_object(is_object: np.ndarray) -> np.ndarray:
    """The largest part near the middle, with what lies close to it."""
    count, parts, stats, centres = cv2.connectedComponentsWithStats(is_object.view(np.uint8))
    if count == 1:
        return is_object
    offsets = np.linalg.norm(centres[1:] / is_object.shape[::-1] - 0.5, axis=1)
    main = 1 + int(np.argmax(stats[1:, cv2.CC_STAT_AREA] * np.exp(-16 * offsets**2)))
    gaps = cv2.distanceTransform((parts != main).view(np.uint8), cv2.DIST_L2, 3)
    near = np.bincount(parts[gaps < 0.04 * stats[main, 2:4].max()], minlength=count) > 0
    kept = near & (stats[:, cv2.CC_STAT_AREA] > 0.002 * stats[main, cv2.CC_STAT_AREA])
    kept[parts[_border(parts.shape)]] = False
    kept[0], kept[main] = False, True
    return kept[parts]


def _without_false_holes(image: np.ndarray, solid: np.ndarray, cloth: np.ndarray) -> np.ndarray:
    """Fill the holes that do not show the cloth: print or reflections of much its colour."""
    count, holes = cv2.connectedComponents((scipy.ndimage.binary_fill_holes(solid) & ~solid).view(np.uint8))
    if count == 1:
        return solid
    likeness = _density(image[cloth], 0.7)[_bins(image)] > 40
    shown = np.bincount(holes.ravel(), likeness.ravel()) / np.bincount(holes.ravel())
    return solid | (holes > 0) & (shown < 0.3)[holes]


def _core(region: np.ndarray, depth_px: int) -> np.ndarray:
    return cv2.erode(region.view(np.uint8), _SQUARE, iterations=depth_px) > 0


def _separate(
    image: np.ndarray, cloth: np.ndarray, solid: np.ndarray, rounds: int
) -> tuple[np.ndarray, np.ndarray]:
    """The object, and the evidence for it. Each round learns the object's colours from the one before."""
    cutter = Cutter(image.astype(np.uint8), _ties(image, cloth))
    for _ in range(rounds):
        evidence = _evidence(image, cloth, _core(solid, 1))
        solid = _without_false_holes(image, _main_object(cutter.exactly(evidence)), cloth)
    return solid, evidence


def _opacity(image: np.ndarray, solid: np.ndarray) -> tuple[np.ndarray, float]:
    """Unmix the outline's pixels. Also returns the share of the outline at which the two sides differ."""
    inner, outer = _core(solid, 1), _core(~solid, 1)
    band = ~(inner | outer)
    thin = solid & ~(cv2.dilate(inner.view(np.uint8), _SQUARE, iterations=2) > 0)
    back = _spread(image, outer)[band]
    # The object's own colour is that of the pixel nearby which best explains the mixture.
    offsets = np.mgrid[-3:4, -3:4].reshape(2, -1, 1)
    rows, columns = np.clip(
        np.array(band.nonzero())[:, None] + offsets, 0, np.array(band.shape)[:, None, None] - 1
    )
    spans, mixtures = image[rows, columns] - back, image[band] - back
    powers = np.square(spans).sum(axis=2) + 1e-6
    shares = np.clip((spans * mixtures).sum(axis=2) / powers, 0, 1)
    misfits = np.linalg.norm(mixtures - shares[..., None] * spans, axis=2) + 3 * np.hypot(*offsets)
    best = np.where((inner | thin)[rows, columns], misfits, np.inf).argmin(axis=0)[None]
    share, power = (np.take_along_axis(each, best, axis=0)[0] for each in (shares, powers))
    trust = power / (power + 20**2)
    opacity = solid.astype(np.float32)
    opacity[band] += trust * (share - opacity[band])
    return opacity, float((power > 15**2).mean())


def _confusion(image: np.ndarray, solid: np.ndarray, cloth: np.ndarray) -> float:
    """How much of the object could be shaded cloth, times how much of the mask rests on colour alone.

    That is so for what edges fence off with the object but is left out, and for outline that follows no edge.
    """
    like_cloth = (_shade_density(image[cloth])[_bins(image)] > 10)[_core(solid, 1)].mean()
    fenced = cv2.morphologyEx((~cloth).view(np.uint8), cv2.MORPH_OPEN, _SQUARE, iterations=4)
    parts = cv2.connectedComponents(fenced)[1]
    left_out = _core(np.isin(parts, parts[solid]) & (parts > 0), 3) & _core(~solid, 1)
    smooth = cv2.GaussianBlur(image, (0, 0), 0.7)
    step, wide_step = (
        cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, _SQUARE, iterations=reach_px).max(axis=2)
        for reach_px in (1, 3)
    )
    off_edges = _core(step <= np.maximum(12, 0.55 * wide_step), 1)  # a shadow's edge is a long slope
    return float(like_cloth * (left_out.sum() / solid.sum() + off_edges[solid & ~_core(solid, 1)].mean()))


def _closer_look(
    photo: np.ndarray, cloth: np.ndarray, solid: np.ndarray
) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray]:
    """Separate again around the object, in finer pixels. Returns that region, its picture and the object."""
    x, y, width, height = cv2.boundingRect(solid.view(np.uint8))
    margin = 4 + max(width, height) // 8
    near = np.maximum([y - margin, x - margin], 0)
    far = np.minimum([y + height + margin, x + width + margin], solid.shape)
    (top, left), (bottom, right) = np.rint(np.array([near, far]) / solid.shape * photo.shape[:2]).astype(int)
    region = np.s_[top:bottom, left:right]
    image = shrink(photo[region], _FINE_SIDE_PX).astype(np.float32)
    cloth, solid = (
        cv2.resize(each[near[0] : far[0], near[1] : far[1]].astype(np.float32), image.shape[1::-1]) > 0.5
        for each in (cloth, solid)
    )
    return region, image, _separate(image, cloth, solid, rounds=1)[0] if cloth.any() else solid


def cut_from_cloth(photo: np.ndarray) -> tuple[np.ndarray, float, str | None]:
    """The object's opacity in a BGR photo, a quality from 0 to 1, and a reason for doubt if there is one."""
    mask = np.zeros(photo.shape[:2], np.uint8)
    image = shrink(photo, _ROUGH_SIDE_PX).astype(np.float32)
    if min(image.shape[:2]) < _MIN_SIDE_PX:
        return mask, 0.0, "the photo is too small"
    cloth = _reachable_cloth(image)
    solid, evidence = _separate(image, cloth, np.zeros_like(cloth), rounds=2)
    if _core(solid, 1).mean() < _MIN_AREA_SHARE:
        return mask, 0.0, "no object stands out from the cloth"
    around = scipy.ndimage.binary_fill_holes(solid)
    reach_px = int(0.3 * np.sqrt(around.sum()))
    unsure = (np.abs(evidence) < 0.7) & ~cloth & ~_core(~around, reach_px)
    decided = max(0.0, 1 - float(_core(unsure, 1).sum() / around.sum()))
    doubt = None
    if cloth.sum() < _MIN_PLAIN_SHARE * (~around).sum():
        doubt = "the background is not one plain cloth"
    elif solid[[0, -1]].any() or solid[:, [0, -1]].any():
        doubt = "the object touches the edge of the photo"
    elif (confusion := _confusion(image, solid, cloth)) > _MOST_CONFUSION:
        doubt = "parts of the object look like the cloth or its shadows; use a cloth of another colour"
        decided *= max(0.0, 1 - confusion)
    region = np.s_[:, :]
    if image.shape != photo.shape:
        region, image, solid = _closer_look(photo, cloth, solid)
    opacity, distinct = _opacity(image, solid)
    mask[region] = cv2.resize(cv2.convertScaleAbs(opacity, alpha=255), mask[region].shape[::-1])
    quality = distinct * decided
    return (
        mask,
        quality,
        doubt or ("the object looks too much like the cloth" if quality < _MIN_QUALITY else None),
    )
