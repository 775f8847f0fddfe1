"""Collecting views of the board from photos, a video or a running camera."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from acquisition.images import list_images, read_image, video_frames
from bananarig.calibration.board import SQUARE_MM, BoardView, find_board
from bananarig.calibration.fit import coverage, fit
from bananarig.frame_sources import Sources
from engine.errors import InputError

_MAX_VIEWS = 60
_WANTED_VIEWS, _WANTED_COVERAGE = 15, 0.6
_NEW_POSE = 0.03  # of the picture's diagonal, like the next
_STILL = 0.002
_PATIENCE_S = 40
_NO_BOARD = "Print it with `bananarig calibrate --board board.pdf`, and show it sharp and without glare."


class ViewCollector:
    """Keeps the views that add something: many of one pose would only outweigh the rest."""

    def __init__(self) -> None:
        self._views: list[BoardView] = []
        self.last: BoardView | None = None
        """What the latest picture showed."""

    @property
    def views(self) -> list[BoardView]:
        return self._views[:: 1 + len(self._views) // _MAX_VIEWS]

    def add(self, image: np.ndarray, only_if_still: bool) -> bool:
        """True if the picture was kept. A moving board is blurred, and bent by a rolling shutter."""
        previous, self.last = self.last, find_board(image)
        view, diagonal_px = self.last, np.hypot(*image.shape[:2])
        if view is None:
            return False
        if only_if_still and (previous is None or view.distance_px(previous) > _STILL * diagonal_px):
            return False
        # Photos were each taken on purpose; only a copy adds nothing.
        apart_px = _NEW_POSE * diagonal_px if only_if_still else 1
        is_new = all(view.distance_px(kept) > apart_px for kept in self._views)
        if is_new:
            self._views.append(view)
        return is_new


def board_in_photo(path: Path) -> BoardView:
    view = find_board(read_image(path))
    if view is None:
        raise InputError(f"{path} does not show the board. {_NO_BOARD}")
    return view


def views_in_files(source: Path) -> ViewCollector:
    """From a folder of photos, in the order of their names, or from a video."""
    images = map(read_image, list_images(source)) if source.is_dir() else video_frames(source)
    collector = ViewCollector()
    for image in tqdm(images, "Finding the board", unit=" pictures", disable=None, leave=False):
        collector.add(image, only_if_still=not source.is_dir())
    if not collector.views:
        raise InputError(
            f"No picture in {source} shows the board{'' if source.is_dir() else ' at rest'}. {_NO_BOARD}"
        )
    return collector


def views_from_camera(camera: Sources, tell: Callable[[str], None]) -> list[BoardView]:
    """Watch until there are enough views, or until no new one has come for a long while."""
    tell("Show the board tilted this way and that, and near each corner. Pause at each pose.")
    collector, deadline_s = ViewCollector(), time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline_s:
        frame = camera.take(0.2)
        if frame is not None and collector.add(frame.image, only_if_still=True):
            views, deadline_s = collector.views, time.monotonic() + _PATIENCE_S
            tell(
                f"{len(views)} views (wanted: {_WANTED_VIEWS}) cover {coverage(views):.0%} of the picture "
                f"(wanted: {_WANTED_COVERAGE:.0%})."
            )
            if len(views) >= _WANTED_VIEWS and coverage(views) >= _WANTED_COVERAGE:
                try:  # better to hear what is missing while the board is still in hand
                    fit(views[1:], views[0], SQUARE_MM, plane_is_certain=True)
                    break
                except InputError as error:
                    tell(str(error))
    if not collector.views:
        raise InputError(f"{camera.names[0]} showed no board in {_PATIENCE_S} s. {_NO_BOARD}")
    return collector.views


def resting_board(camera: Sources) -> BoardView:
    """The board once it has lain quite still for several frames."""
    first, count = None, 0
    for view in map(find_board, _frames_from_now(camera)):
        if view is None or first is None or view.distance_px(first) > 0.5:
            first, count = view, 0
        elif (count := count + 1) == 5:
            return view
    raise InputError(f"{camera.names[0]} did not show the board lying still within {_PATIENCE_S} s.")


def _frames_from_now(camera: Sources) -> Iterator[np.ndarray]:
    deadline_s = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline_s:
        if (frame := camera.take(0.2)) is not None:
            yield frame.image
