"""The model file: a ZIP archive of `model.json` and NumPy arrays. See docs/file-formats.md."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from engine import detector_storage
from engine.detector import Detector
from engine.errors import InputError
from engine.graphs.detector import GraphDetector
from engine.search import AnyDetector

FORMAT = "bananarig model"
FORMAT_VERSION = 2
MAX_OBJECTS = 500
MAX_UNPACKED_BYTES = 1_000_000_000
_MAX_MEMBER_BYTES = 16_000_000
_INDEX = "model.json"
_READERS: dict[str, Callable[..., AnyDetector]] = {
    "finder": detector_storage.from_stored,
    "graph": GraphDetector.from_stored,
}


class _Entry(BaseModel):
    name: str = Field(min_length=1)
    method: Literal["finder", "graph"]
    description: dict[str, Any]


class _Index(BaseModel):
    version: int
    objects: list[_Entry] = Field(min_length=1, max_length=MAX_OBJECTS)


def to_bytes(detectors: Sequence[AnyDetector]) -> bytes:
    """Equal detectors give equal bytes."""
    if not 1 <= len(detectors) <= MAX_OBJECTS:
        raise InputError(f"A model holds from 1 to {MAX_OBJECTS} objects, not {len(detectors)}.")
    buffer, entries = io.BytesIO(), []
    with zipfile.ZipFile(buffer, "w") as archive:

        def store(name: str, content: bytes) -> None:
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

        for index, detector in enumerate(detectors):
            if isinstance(detector, Detector):
                method, (description, arrays) = "finder", detector_storage.to_stored(detector)
            else:
                method, (description, arrays) = "graph", detector.to_stored()
            entries.append({"name": detector.name, "method": method, "description": description})
            for name, array in arrays.items():
                content = io.BytesIO()
                np.save(content, array, allow_pickle=False)
                store(f"{index}/{name}.npy", content.getvalue())
        store(
            _INDEX,
            json.dumps({"format": FORMAT, "version": FORMAT_VERSION, "objects": entries}, indent=1).encode(),
        )
    return buffer.getvalue()


def _read_index(archive: zipfile.ZipFile) -> _Index:
    sizes = [member.file_size for member in archive.infolist()]
    if _INDEX not in archive.namelist():
        raise InputError("It is not a bananarig model.")
    if sum(sizes) > MAX_UNPACKED_BYTES or max(sizes) > _MAX_MEMBER_BYTES:
        raise InputError(f"It unpacks to {sum(sizes) // 10**6} MB, far more than a model does.")
    document = json.loads(_read(archive, _INDEX))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("It is not a bananarig model.")
    if document.get("version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"Its format version is {document.get('version')!r:.20}, not 1 to {FORMAT_VERSION}. "
            "It comes from a newer bananarig: upgrade to use it."
        )
    return _Index.model_validate(document)


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(_MAX_MEMBER_BYTES + 1)  # bounded, whatever size the archive declares


def _arrays(archive: zipfile.ZipFile, index: int) -> Mapping[str, np.ndarray]:
    prefix = f"{index}/"
    return {
        name[len(prefix) : -len(".npy")]: np.lib.format.read_array(
            io.BytesIO(_read(archive, name)), allow_pickle=False
        )
        for name in archive.namelist()
        if name.startswith(prefix)
    }


def _detectors(archive: zipfile.ZipFile) -> Iterator[AnyDetector]:
    index = _read_index(archive)
    for number, entry in enumerate(index.objects):
        arrays = _arrays(archive, number)
        if index.version == 1 and entry.method == "finder":
            arrays = detector_storage.from_version_1(arrays)
        yield _READERS[entry.method](entry.name, entry.description, arrays)


def from_file(file: IO[bytes]) -> list[AnyDetector]:
    try:
        with zipfile.ZipFile(file) as archive:
            return list(_detectors(archive))
    except InputError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"It is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        RuntimeError,
        ValueError,
        MemoryError,
    ) as error:
        raise InputError(f"It is not a model, or it is damaged or cut short ({error}).") from error
