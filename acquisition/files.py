"""Writing outputs so that nothing is overwritten by accident or left half written."""

import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from acquisition.folders import check_not_within, real_path
from acquisition.kinds import FileKind
from engine.errors import InputError


def check_output(path: Path, force: bool) -> None:
    """Refuse an output that exists, before any work is done. An empty folder holds nothing to lose."""
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} is a link that leads nowhere. Choose another name.")
    if not force and path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} already exists. Choose another name, or replace it with --force.")


def check_output_file(path: Path, force: bool, kind: FileKind) -> None:
    """As `check_output`, and also refuse a file of another kind, or a place where none can be written."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not kind.matches(path):
        raise InputError(
            f"{path} already exists and is not {kind.name}, so not even --force replaces it. "
            "Choose another name."
        )
    check_output(path, force)
    nearest = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def check_output_folder(path: Path, force: bool, marker: str) -> None:
    """Even `force` replaces only an earlier output, known by a file that matches the pattern `marker`."""
    if path.exists() and not (path.is_dir() and (not any(path.iterdir()) or any(path.glob(marker)))):
        raise InputError(
            f"{path} already exists and is not an earlier output of this command, so not even --force "
            "replaces it. Choose another name."
        )
    check_output(path, force)


def check_not_replaced(inputs: Iterable[Path], out: Path) -> None:
    """Refuse an output that is one of the inputs, or holds one. Not even --force may cost an input."""
    if out.exists():
        for source in inputs:
            check_not_within(source, out)


@contextmanager
def _scratch(path: Path, folder: Path) -> Iterator[Path]:
    """A free name in `folder`, to prepare `path` under. Errors name `path`, which the user knows."""
    scratch = folder / f".{uuid.uuid4().hex[:12]}.part"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(errno.ENOTDIR, f"{error.filename} is not a folder", str(path)) from error
    try:
        yield scratch
    except OSError as error:
        if scratch.name not in str(error.filename):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds either its old content or all of the new."""
    with _scratch(path, path.parent) as partial:
        try:
            with partial.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        except OSError as error:  # a failed write names no file
            raise OSError(error.errno, error.strerror, str(path)) from error
        finally:
            with suppress(OSError):
                partial.unlink()


def _rename_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """All or none. Windows refuses to rename what another program has open."""
    with ExitStack() as undo:
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()


@contextmanager
def new_folder(path: Path, force: bool, marker: str) -> Iterator[Path]:
    """Yield a folder to fill; it becomes `path` only when the block ends without an error."""
    check_output_folder(path, force, marker)
    real = real_path(path)
    # A mount point cannot be renamed, and a shell would be left behind in the old working folder.
    stays = os.path.ismount(real) or real == Path.cwd()
    with _scratch(path, real if stays else real.parent) as partial:
        old = partial.with_suffix(".old")
        partial.mkdir()
        try:
            yield partial
            if stays:
                moves = [(each, old / each.name) for each in real.iterdir() if each != partial]
                old.mkdir()
                _rename_all(moves + [(each, real / each.name) for each in partial.iterdir()])
            else:
                _rename_all([(real, old)] * real.exists() + [(partial, real)])
            shutil.rmtree(old, ignore_errors=True)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
