"""Writing outputs so that nothing is overwritten by accident or left half written."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from engine.errors import InputError


def check_output(path: Path, force: bool) -> None:
    """Refuse an output that exists, before any work is done. An empty folder holds nothing to lose."""
    if not force and path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} already exists. Choose another name, or replace it with --force.")


def check_output_file(path: Path, force: bool) -> None:
    """As `check_output`, and also refuse a place where no file can be written."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    check_output(path, force)
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex[:12]}.part")


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds either its old content or all of the new."""
    partial = _beside(path)
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path, force: bool, marker: str) -> Iterator[Path]:
    """Yield a folder to fill; it becomes `path` only when the block ends without an error.

    Even with `force`, only an earlier output is replaced, known by a file matching the pattern `marker`:
    a mistyped path must not cost the user a folder of their own.
    """
    check_output(path, force)
    if path.exists() and not (path.is_dir() and (not any(path.iterdir()) or any(path.glob(marker)))):
        raise InputError(f"{path} is not an earlier output of this command, so --force does not replace it.")
    path = path.resolve()
    partial, old = _beside(path), _beside(path)
    partial.mkdir()
    try:
        yield partial
        if path.exists():
            path.rename(old)
        partial.rename(path)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
