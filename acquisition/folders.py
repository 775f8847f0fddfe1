"""Listing and naming the files in users' folders."""

import os
import re
from pathlib import Path

from engine.errors import InputError

PathName = str | os.PathLike[str]


def as_path(name: PathName, what: str) -> Path:
    """A path from a caller of the public API. `what` says in the message which argument it was."""
    if not isinstance(name, str | os.PathLike) or "\0" in str(name):
        raise InputError(f"The {what} must be a path, not {name!r:.60}.")
    return Path(name)


def natural_order(path: Path) -> list[str | int]:
    """Sort key under which 2.png comes before 10.png."""
    parts = re.split(r"([0-9]+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def list_files(folder: Path, suffixes: set[str], recursive: bool = False) -> list[Path]:
    """The folder's files with these suffixes in any letter case, less hidden ones, in natural order."""
    found = (path for path in folder.glob("**/*" if recursive else "*") if path.suffix.lower() in suffixes)
    shown = (path for path in found if not any(part[0] == "." for part in path.relative_to(folder).parts))
    return sorted((path for path in shown if not path.is_dir()), key=natural_order)


def file_name_for(text: str) -> str:
    """Text as a file name that every system accepts, and that cannot lead out of its folder."""
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]|^\.|[. ]$', "_", text[:60])
    return re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", r"\1_", name)  # Windows' devices


def real_path(path: Path) -> Path:
    """Absolute and without links. Unlike `Path.resolve`, it leaves a loop of links to whoever opens it."""
    return Path(os.path.realpath(path))


def check_not_within(source: Path, out: Path) -> None:
    """Refuse to replace the very input, or a folder that holds it."""
    if real_path(source).is_relative_to(real_path(out)):
        raise InputError(f"Writing {out} would replace the input {source}. Choose another name.")
