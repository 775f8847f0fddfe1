"""Reading a subject from a mesh file or a folder of cut-outs."""

import os
import re
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from firmware_sim.errors import SimulatorError
from firmware_sim.scene.can import built_in_can
from firmware_sim.scene.subjects import CutOutSubject, MeshSubject, Subject

MAX_MESH_BYTES = 200_000_000
MAX_CUT_OUT_PIXELS = 50_000_000
_KEPT_CUT_OUT_PX = 512
_KEPT_TEXTURE_PX = 2048
_CUT_OUT_NAME = re.compile(r"(-?\d+(?:\.\d+)?)(?:_(-?\d+(?:\.\d+)?))?\.png", re.IGNORECASE)


def load_subject(path: Path | str | None = None) -> Subject:
    """A mesh (mm, z up), a folder of ANGLE.png or ANGLE_TILT.png cut-outs, or for None the built-in can."""
    if path is None:
        return built_in_can()
    # No shell expands the ~ in sim:~/part.ply.
    path = Path(os.path.expanduser(path))  # noqa: PTH111  (never raises)
    if not path.exists():
        raise SimulatorError(f"{path} does not exist. Give a mesh file or a folder of cut-outs.")
    return _cut_outs(path) if path.is_dir() else _mesh(path)


def _mesh(path: Path) -> MeshSubject:
    import trimesh  # takes half a second, which the built-in can need not wait for

    if path.stat().st_size > MAX_MESH_BYTES:
        raise SimulatorError(f"{path} is larger than {MAX_MESH_BYTES // 10**6} MB. Simplify the mesh.")
    try:
        mesh = trimesh.load(path, force="mesh")
    except Exception as error:  # each of trimesh's many parsers fails in its own way
        raise SimulatorError(f"{path} cannot be read as a mesh (PLY, OBJ, STL, GLB): {error}") from error
    if not (len(mesh.faces) and 1e-6 < np.ptp(mesh.vertices, axis=0).max() < 1e9):
        raise SimulatorError(f"{path} holds no triangles of a usable size.")
    vertices, faces, visual = np.asarray(mesh.vertices), np.asarray(mesh.faces), mesh.visual
    if visual.kind != "texture":
        colours = visual.vertex_colors[:, 2::-1] if visual.kind else np.full(vertices.shape, (60, 130, 215))
        return MeshSubject(vertices, faces, np.asarray(colours))
    material = visual.material
    picture = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    if picture is None or visual.uv is None:
        return MeshSubject(vertices, faces, np.full(vertices.shape, material.main_color[2::-1]))
    picture = picture.convert("RGB")
    picture.thumbnail((_KEPT_TEXTURE_PX, _KEPT_TEXTURE_PX))
    texels = (visual.uv * (1, -1) + (0, 1)) * np.subtract(picture.size, 1)
    return MeshSubject(vertices, faces, texels, cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2BGRA))


def _cut_outs(folder: Path) -> CutOutSubject:
    names = {path: _CUT_OUT_NAME.fullmatch(path.name) for path in sorted(folder.iterdir())}
    photos = {(float(name[1]), float(name[2] or 0)): _cut_out(path) for path, name in names.items() if name}
    if not photos:
        raise SimulatorError(
            f"{folder} holds no cut-outs named ANGLE.png or ANGLE_TILT.png, such as 015_30.png."
        )
    return CutOutSubject(photos)


def _cut_out(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as opened:
            if opened.width * opened.height > MAX_CUT_OUT_PIXELS:
                raise SimulatorError(f"{path} has more than {MAX_CUT_OUT_PIXELS // 10**6} megapixels.")
            picture = opened.convert("RGBA")
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise SimulatorError(f"{path} cannot be read as a picture: {error}") from error
    picture.thumbnail((_KEPT_CUT_OUT_PX, _KEPT_CUT_OUT_PX))
    photo = cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGBA2BGRA)
    if photo[..., 3].max() < 128:
        raise SimulatorError(f"{path} is transparent all over.")
    return photo
