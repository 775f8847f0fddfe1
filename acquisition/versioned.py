"""Reading our own JSON files, each of which states its format's version."""

import codecs
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from engine.errors import InputError

MAX_BYTES = 256 * 2**20

Content = TypeVar("Content", bound=BaseModel)


class _AnyVersion(BaseModel):
    version: int = 1


def read_versioned(path: Path, model: type[Content], newest: int, advice: str = "") -> Content:
    """The validated file. `advice` says what to do if it is damaged."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB.")
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)  # as Notepad saves it
    try:
        if (version := _AnyVersion.model_validate_json(content).version) > newest:
            raise InputError(
                f"{path} has format version {version}, and this bananarig reads up to {newest}. "
                "Upgrade bananarig."
            )
        return model.model_validate_json(content)
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {first_problem(error)}. {advice}".strip()) from error


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
