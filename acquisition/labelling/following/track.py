"""From one box in the first frame to a box in every frame where the object is surely seen.

A follower carries the box through the first frames, and a detector is learned from them. Its sure finds
anchor the track, so that nothing drifts and a hidden object is found again. The follower bridges the gaps
between anchors, which brings in new views; the detector is learned again with those, and looks again.

Where the first box is mostly background, the object's outline takes the follower's place.
"""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from acquisition.labelling.following.extent import Extent
from acquisition.labelling.following.follower import Follower
from acquisition.labelling.following.silhouette import Silhouette
from engine.backgrounds import evenly
from engine.boxes import overlap
from engine.examples import Example, ObjectExamples
from engine.learning import learn_detector
from engine.search import search

ROUNDS = 2
_FIRST_RUN_FRAMES = 10
_FIRST_RUN_MATCH = 0.7
_LOST_MATCH = 0.5
_SURE_SCORE = 0.97
_CERTAIN_SCORE = 0.99
_LIKELY_SCORE = 0.5
_LEAST_CONTRAST = 0.25
_MOST_UNPROVEN_FRAMES = 8
_LEAST_SHARE_OF_USUAL_CONTRAST = 0.7
_ENOUGH_SHARE = 0.9
"""With this share of the frames kept, another round is not worth its time."""
_SAME_PLACE_IOU = 0.5
_AGREEING_IOU = 0.7
_EXAMPLE_COUNT = 48
_ROLL_DEG = 20
_SIZE_MARGIN = 2.2
_STEADY_IOU = 0.6
_MOST_UNPROVEN_GROWTH = 1.4
"""An outline that grows or shrinks by more since its anchor may have joined something, or be half hidden."""


class Sighting(NamedTuple):
    box: np.ndarray
    """x, y, width, height."""
    confidence: float


Track = dict[int, Sighting]
"""By frame number."""
FrameReader = Callable[[int], np.ndarray]


def _first_run(frame: FrameReader, count: int, box: np.ndarray) -> Track:
    follower, track = Follower(frame(0), box), {0: Sighting(box, 1.0)}
    for index in range(1, min(count, _FIRST_RUN_FRAMES)):
        if (match := follower.step(frame(index))) < _FIRST_RUN_MATCH:
            break
        follower.learn()
        track[index] = Sighting(follower.box, min(match, 1.0))
    return track


def _examples(frame: FrameReader, track: Track, count: int) -> list[Example]:
    return [Example(frame(index), tuple(track[index].box.tolist())) for index in evenly(sorted(track), count)]


def _candidates(
    frame: FrameReader, count: int, examples: list[Example], tick: Callable[[], object]
) -> list[list[Sighting]]:
    detector = learn_detector(ObjectExamples("object", [each.compact() for each in examples]), _ROLL_DEG)
    sides = [max(example.box[2:]) for example in examples]
    smallest, largest = max(min(sides) / _SIZE_MARGIN, min(*sides, 24)), max(sides) * _SIZE_MARGIN
    candidates = []
    for index in range(count):
        found = search([detector], frame(index), smallest, largest, _LIKELY_SCORE)
        candidates.append([Sighting(np.array(each.box), each.score) for each in found])
        tick()
    return candidates


def _linked(candidates: Sequence[list[Sighting]], box: np.ndarray) -> Track:
    """One candidate a frame. A look-alike, known by being seen along with the object, is passed over."""
    track: Track = {}
    rivals: list[Sighting] = []
    for index, found in enumerate(candidates):
        ours = [
            one
            for one in found
            if all(overlap(one.box, r.box) <= max(overlap(one.box, box), 0.3) for r in rivals)
        ]
        if ours:
            best = track[index] = max(ours, key=lambda one: one.confidence + overlap(one.box, box))
            if best.confidence >= _SURE_SCORE:
                box, rivals = best.box, [one for one in found if overlap(one.box, best.box) == 0]
    return track


class _Colours:
    """The colours as a witness, trusted as far as they give the boxes that the detector is sure of."""

    def __init__(self, extent: Extent, examples: list[Example]) -> None:
        self._extent = extent
        fits = [self._extent.fit(each.image, np.array(each.box)) for each in examples]
        agreement = np.median(
            [overlap(np.array(each.box), fit[0]) for each, fit in zip(examples, fits, strict=True)]
        )
        self._usual_contrast = float(np.median([contrast for _, contrast in fits]))
        self.helpful = agreement >= _SAME_PLACE_IOU and self._usual_contrast >= _LEAST_CONTRAST
        self.enough_alone = self.helpful and agreement >= _AGREEING_IOU

    def confirm(self, picture: np.ndarray, box: np.ndarray) -> np.ndarray | None:
        """The box by the colours, if it is plain to see and in the same place."""
        if not self.helpful:
            return None
        fitted, contrast = self._extent.fit(picture, box)
        plain = contrast >= _LEAST_SHARE_OF_USUAL_CONTRAST * self._usual_contrast
        return fitted if plain and overlap(box, fitted) >= _SAME_PLACE_IOU else None


def _anchors(frame: FrameReader, sure: Track, colours: _Colours) -> Track:
    """A detector can be sure of a mere part of the object, when it knows no view like the whole."""
    anchors = Track()
    for index, (box, score) in sure.items():
        if (fitted := colours.confirm(frame(index), box)) is not None:
            anchors[index] = Sighting((box + fitted) / 2, score)
        elif not colours.helpful or score >= _CERTAIN_SCORE:
            anchors[index] = sure[index]
    return anchors


def _bridge(
    frame: FrameReader, start: int, count: int, anchors: Track, found: Track, colours: _Colours
) -> Track:
    """The frames from an anchor to the next in which the detector or the colours bear the follower out."""
    follower, bridge, last_proven = Follower(frame(start), anchors[start].box), Track(), start
    for index in takewhile(lambda index: index not in anchors, range(start + 1, count)):
        picture = frame(index)
        match = follower.step(picture)
        detected = index in found and overlap(follower.box, found[index].box) >= _AGREEING_IOU
        if (fitted := colours.confirm(picture, follower.box)) is not None:
            follower.box = follower.box + (0.7 if colours.enough_alone else 0.5) * (fitted - follower.box)
        if detected and not colours.enough_alone:
            follower.box = (follower.box + found[index].box) / 2
        if (detected or colours.enough_alone) and (fitted is not None or not colours.helpful):
            bridge[index] = Sighting(follower.box, _SURE_SCORE * float(np.clip(match, _LOST_MATCH, 1)))
            last_proven = index
        elif match < _LOST_MATCH or index - last_proven > _MOST_UNPROVEN_FRAMES:
            break
        follower.learn()
    return bridge


def _sure(found: Track) -> Track:
    return {index: one for index, one in found.items() if one.confidence >= _SURE_SCORE}


def _bridged(frame: FrameReader, count: int, first_run: Track, found: Track) -> Track:
    sure = _sure(found)
    known = _examples(frame, sure | first_run, _EXAMPLE_COUNT // 2)
    colours = _Colours(Extent(_examples(frame, first_run, _FIRST_RUN_FRAMES), known), known)
    anchors = _anchors(frame, sure, colours) | first_run
    track = dict(anchors)
    for start in anchors:
        if start + 1 not in anchors:
            track |= _bridge(frame, start, count, anchors, found, colours)
    return track


def _traced(frame: FrameReader, count: int, silhouette: Silhouette, sure: Track, known: Track) -> Track:
    """`known`, the sure finds that the outline bears out, and the frames that it leads to from those."""
    track = dict(known)
    for start in sorted(sure.keys() - known.keys()):
        box = sure[start].box
        for index in takewhile(lambda index: index not in track, range(start, count)):
            outline = silhouette.find(frame(index), box)
            if outline is None or overlap(outline.box, box) < _STEADY_IOU:
                break
            box = outline.box
            if abs(np.log(max(box[2:]) / max(sure[start].box[2:]))) > np.log(_MOST_UNPROVEN_GROWTH):
                break
            track[index] = Sighting(box, _SURE_SCORE)
    return track


def _follow_outline(
    frame: FrameReader, count: int, track: Track, silhouette: Silhouette, tick: Callable[[], object]
) -> tuple[Track, Track]:
    """The detector learns the object cut out, and no frame is kept on its word alone."""
    found = Track()
    for _ in range(ROUNDS):
        if len(track) >= _ENOUGH_SHARE * count:
            break
        examples = [
            Example(each.image, tuple(outline.box.tolist()), outline.mask)
            for each in _examples(frame, track, _EXAMPLE_COUNT)
            if (outline := silhouette.find(each.image, np.array(each.box)))
        ]
        if not examples:
            break
        found = _linked(_candidates(frame, count, examples, tick), track[0].box)
        track = _traced(frame, count, silhouette, _sure(found), track)
    return track, found


def follow(
    frame: FrameReader, count: int, box: np.ndarray, tick: Callable[[], object]
) -> tuple[Track, Track]:
    """The frames to keep, and the detector's guesses, which cover some of the others.

    `tick` is called once for each frame in each of the `ROUNDS`.
    """
    if (silhouette := Silhouette(frame(0), box)).needed:
        first = {0: Sighting(box, 1.0)}
        track = _traced(frame, count, silhouette, first, {}) | first
        # An outline that is soon lost was of some colour on the object, not of the object.
        if len(track) >= min(count, _FIRST_RUN_FRAMES):
            return _follow_outline(frame, count, track, silhouette, tick)
    track = first_run = _first_run(frame, count, box)
    found = Track()
    for _ in range(ROUNDS):
        if len(track) >= _ENOUGH_SHARE * count:
            break
        # The first frames weigh more, being closest to the box that the user drew.
        examples = _examples(frame, first_run, _FIRST_RUN_FRAMES)
        examples += _examples(
            frame, {i: one for i, one in track.items() if i not in first_run}, _EXAMPLE_COUNT
        )
        found = _linked(_candidates(frame, count, examples, tick), box)
        track = _bridged(frame, count, first_run, found) | track  # an earlier round is closer to the source
    return track, found
