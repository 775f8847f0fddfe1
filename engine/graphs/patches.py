"""Examples as small square patches, centred on the box, with varied background, light and pose."""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import uint32

from engine.examples import Example, ObjectExamples, View
from engine.graphs.settings import GraphSettings
from engine.graphs.symmetry import mirror_partners
from engine.grid import landmark_grid
from engine.jit import kernel
from engine.lighting import photograph, random_colours, random_shading, relight
from engine.pixels import Atlas, octaves_for, paste, turning, unpacked

MAX_EXTENT = 2.0
"""Landmarks widen a patch up to this many times the box."""
ROLL_JITTER_DEG = 3.5
SCALE_JITTER = 0.03
LIGHT_STRENGTH = 0.8


@kernel
def grey_levels(patches: np.ndarray) -> np.ndarray:
    """Packed patches [patch, row, column] as uint8 luminance, by the weights of BT.601."""
    out = np.empty(patches.shape, np.uint8)
    pixels, levels = patches.ravel(), out.ravel()
    for i in range(len(pixels)):
        blue, green, red = pixels[i] & 255, pixels[i] >> 8 & 255, pixels[i] >> 16 & 255
        levels[i] = uint32(3735 * blue + 19235 * green + 9798 * red + (1 << 14)) >> 15
    return out


@kernel
def outside_cells(
    matrices: np.ndarray, size: np.ndarray, height: int, width: int, step_px: int
) -> np.ndarray:
    """[patch, row, column]: the cells of patches, cut with `matrices`, that lie beyond an image of `size`."""
    outside = np.empty((len(matrices), -(-height // step_px), -(-width // step_px)), np.bool_)
    for patch in range(len(matrices)):
        (a, b, c), (d, e, f) = matrices[patch, 0], matrices[patch, 1]
        for row in range(outside.shape[1]):
            for column in range(outside.shape[2]):
                x, y = column * step_px + 0.5, row * step_px + 0.5
                u, v = a * x + b * y + c, d * x + e * y + f
                outside[patch, row, column] = (u < 0) | (v < 0) | (u > size[0]) | (v > size[1])
    return outside


@kernel
def patch_matrices(poses: np.ndarray, signs: np.ndarray, box_px: float, middle: float) -> np.ndarray:
    """As `Geometry.matrices`; a sign of -1 flips a patch."""
    out = np.empty((len(poses), 2, 3))
    for n in range(len(poses)):
        zoom, roll = poses[n, 2] / box_px, poses[n, 3] * np.pi / 180
        cosine, sine = zoom * np.cos(roll), zoom * np.sin(roll)
        out[n, 0, 0], out[n, 0, 1], out[n, 1, 0], out[n, 1, 1] = (
            signs[n] * cosine,
            sine,
            -signs[n] * sine,
            cosine,
        )
        for axis in range(2):
            out[n, axis, 2] = poses[n, axis] - middle * (out[n, axis, 0] + out[n, axis, 1])
    return out


@dataclass(frozen=True)
class Geometry:
    """How an object lies in the patch that its graphs read: upright, its box's centre at the patch's."""

    patch_px: int
    """The patch's side."""
    box_px: float
    """The box's longer side."""

    def matrices(self, poses: np.ndarray, flipped: np.ndarray | bool = False) -> np.ndarray:
        """From patch to image, for poses (centre x, centre y, longer side, roll in degrees)."""
        signs = np.empty(len(poses))
        signs[:] = 1 - 2 * flipped
        return patch_matrices(
            np.ascontiguousarray(poses, np.float64), signs, float(self.box_px), self.patch_px / 2
        )

    def cut(
        self, atlas: Atlas, images: np.ndarray, poses: np.ndarray, flipped: np.ndarray | bool = False
    ) -> np.ndarray:
        """Packed patches at these poses in the atlas's images."""
        return atlas.cut(images, self.matrices(poses, flipped), (self.patch_px, self.patch_px))


def _cut_out(example: Example, reach: float, longest_px: float) -> tuple[np.ndarray, np.ndarray]:
    """The example's surroundings as BGRA, halved while that loses nothing, and its pose in them."""
    x, y, width, height = example.box
    centre, side = np.array([x + width / 2, y + height / 2]), max(width, height)
    last = np.array(example.image.shape[1::-1]) - 1
    left, top = np.clip(centre - reach * side, 0, last).astype(int)
    right, bottom = np.clip(centre + reach * side, 0, last).astype(int) + 1
    planes = [plane[top:bottom, left:right] for plane in (example.image, example.mask) if plane is not None]
    pose = np.array([*(centre - (left, top)), side, 0])
    while pose[2] > 2 * longest_px and min(planes[0].shape[:2]) > 1:
        rows, columns = (length // 2 for length in planes[0].shape[:2])
        planes = [
            cv2.resize(p[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
            for p in planes
        ]
        pose /= 2
    pixels = cv2.cvtColor(planes[0], cv2.COLOR_BGR2BGRA)
    if example.mask is not None:
        pixels[..., 3] = planes[1]
        # Sampling repeats the border, which must not smear an object that touches it.
        pixels = cv2.copyMakeBorder(pixels, 1, 1, 1, 1, cv2.BORDER_CONSTANT)
        pose[:2] += 1
    return pixels, pose


class Samples:
    """An object's examples, followed by their mirror images if those count.

    Lengths are in units of the box's longer side, and points are relative to the box's centre.
    """

    def __init__(self, thing: ObjectExamples, mirror: bool, longest_px: float) -> None:
        self.examples = examples = thing.examples
        copies = 2 if mirror else 1
        self.example = np.tile(np.arange(len(examples)), copies)
        self.mirrored = np.arange(len(self.example)) >= len(examples)
        boxes = np.array([example.box for example in examples], float)
        sides = boxes[:, 2:].max(axis=1)
        self.shapes = (boxes[:, 2:] / sides[:, None])[self.example]
        self.photo_sides_px = (sides / [example.zoom for example in examples])[self.example]
        self.masked = np.array([example.mask is not None for example in examples])[self.example]
        count = max((len(e.landmarks) for e in examples if e.landmarks is not None), default=0)
        marks = np.full((len(examples), count, 2), np.nan)
        for row, example, box, side in zip(marks, examples, boxes, sides, strict=True):
            if example.landmarks is not None:
                row[: len(example.landmarks)] = (example.landmarks - box[:2] - box[2:] / 2) / side
        placed = np.isfinite(marks).all(axis=2)
        marks = np.where(placed[..., None], marks.clip(-2 * MAX_EXTENT, 2 * MAX_EXTENT), np.nan)
        self.extent = 1.0
        if placed.any():
            self.extent = float(np.clip(2 * np.percentile(np.abs(marks[placed]), 95), 1, MAX_EXTENT))
        cut_outs = [_cut_out(example, 0.7 * self.extent + 0.3, longest_px) for example in examples]
        self.atlas = Atlas([pixels for pixels, _ in cut_outs], octaves_for(2 * longest_px / 16))
        self.poses = np.array([pose for _, pose in cut_outs])[self.example]
        self.landmarks: np.ndarray | None = None
        """[sample, landmark, 2], NaN where missing; None if the grid is to be used."""
        if placed.any():
            self.landmarks = marks
            if mirror:
                few = np.arange(len(examples))[:: -(-len(examples) // 100)]
                pictures = grey_levels(Geometry(32, 28).cut(self.atlas, few, self.poses[few]))
                partners = mirror_partners(thing.landmark_names, marks, pictures)
                self.landmarks = np.concatenate([marks, marks[:, partners] * (-1, 1)])

    def __len__(self) -> int:
        return len(self.example)

    def view(self, sample: int) -> View | None:
        return self.examples[self.example[sample]].view

    def geometry(self, settings: GraphSettings) -> Geometry:
        """Landmarks outside the box are made room for half by a smaller box and half by a larger patch."""
        box_px, step = settings.object_px / self.extent**0.5, settings.transform.step_px
        half = box_px * self.extent / 2 + 4 + settings.reach * step
        return Geometry(2 * step * int(np.ceil(half / step)), box_px)

    def still(self, samples: np.ndarray, geometry: Geometry) -> np.ndarray:
        """The samples as packed patches, unchanged."""
        return geometry.cut(self.atlas, self.example[samples], self.poses[samples], self.mirrored[samples])

    def varied(
        self,
        samples: np.ndarray,
        geometry: Geometry,
        backdrops: np.ndarray,
        rng: np.random.Generator,
        jitter: float = 1.0,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Grey patches, moved a little and relit, masked ones on the backdrops; and their landmarks."""
        count, poses = len(samples), self.poses[samples]
        shift = jitter * rng.uniform(-0.8, 0.8, (count, 2))
        scale, roll = (
            np.exp(rng.normal(0, jitter * SCALE_JITTER, count)),
            rng.normal(0, jitter * ROLL_JITTER_DEG, count),
        )
        sign = np.where(self.mirrored[samples], -1, 1)
        poses[:, :2] -= shift * np.column_stack([sign, np.ones(count)]) * poses[:, 2:3] / geometry.box_px
        poses[:, 2] /= scale
        poses[:, 3] = -roll * sign
        objects = geometry.cut(self.atlas, self.example[samples], poses, self.mirrored[samples])
        relight(
            objects, random_colours(rng, count, LIGHT_STRENGTH), random_shading(rng, count, LIGHT_STRENGTH)
        )
        patches = backdrops[(rng.integers(len(backdrops)) + np.arange(count)) % len(backdrops)]
        paste(patches, np.arange(count), objects, objects)
        photograph(patches, rng)
        if self.landmarks is None:
            return grey_levels(patches), None
        linear = turning(roll) * (scale * geometry.box_px)[:, None, None]
        return grey_levels(patches), self.landmarks[samples] @ linear.transpose(0, 2, 1) + shift[:, None]

    def layout(self, members: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
        """A group's nodes from the patch's centre, NaN for unseen landmarks; and the pixels of the object."""
        size = self.shapes[members].mean(axis=0) * geometry.box_px
        middle, few = geometry.patch_px / 2, members[:: -(-len(members) // 24)]
        offsets = np.abs(np.arange(geometry.patch_px) + 0.5 - middle)
        area = (offsets[:, None] <= size[1] / 2) & (offsets <= size[0] / 2)
        if self.masked[members].all():
            solid = unpacked(self.still(few, geometry))[..., 3].mean(axis=0) > 64
            if solid.any():
                area = (
                    cv2.dilate(solid.astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
                    > 0
                )
        if self.landmarks is not None:
            marks = self.landmarks[members]
            seen = np.isfinite(marks[..., :1]).sum(axis=0)
            if seen.any():
                nodes = np.nansum(marks, axis=0) / np.where(seen, seen, np.nan) * geometry.box_px
                y, x = np.mgrid[: geometry.patch_px, : geometry.patch_px] + 0.5 - middle
                near = (
                    np.hypot(x[..., None] - nodes[:, 0], y[..., None] - nodes[:, 1]) <= 0.1 * geometry.box_px
                )
                return nodes, area | near.any(axis=2)
        box = middle - size[0] / 2, middle - size[1] / 2, size[0], size[1]
        grid = landmark_grid(box, 255 * area.astype(np.uint8)) - middle
        grid = grid if np.isfinite(grid).any() else landmark_grid(box) - middle
        return grid[np.isfinite(grid[:, 0])], area
