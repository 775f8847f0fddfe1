"""The TOML file that names a rig's devices. docs/rig-file.md lists its keys."""

import difflib
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from pydantic import BaseModel, Field, ValidationError

from rigs.device import Bench, Section
from rigs.drivers import find_driver
from rigs.errors import RigError

FORMAT_VERSION = 1
MAX_BYTES = 2**15
_ANY_CASE = {"driver": str.lower, "setup": str.lower, "axis": str.upper}

_Model = TypeVar("_Model", bound=BaseModel)


class _Simulator(Section):
    port: int = Field(ge=1, le=65535)


class _Tables(Section):
    version: int = Field(default=FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    setup: Literal["side-on", "top-down"] = "side-on"
    camera: dict[str, Any]
    turntable: dict[str, Any] | None = None
    lights: list[dict[str, Any]] = Field(default=[], max_length=64)
    backdrop: dict[str, Any] | None = None
    simulator: _Simulator | None = None


@dataclass(frozen=True)
class Entry:
    """A driver's class with its validated settings."""

    driver: Any
    settings: Any

    def open(self, bench: Bench) -> Any:
        return self.driver(self.settings, bench)


@dataclass(frozen=True)
class RigFile:
    """A rig as described. It answers what planning needs to know, with no hardware present."""

    setup: Literal["side-on", "top-down"]
    camera: Entry
    turntable: Entry | None
    lights: tuple[Entry, ...]
    backdrop: Entry | None
    simulator_port: int | None

    @property
    def lamp_names(self) -> list[str]:
        return [name for entry in self.lights for name in entry.settings.lamp_names]

    @property
    def lamps_by_hand(self) -> list[bool]:
        return [entry.driver.by_hand for entry in self.lights for _ in entry.settings.lamp_names]

    @property
    def has_motor(self) -> bool:
        return self.turntable is not None and not self.turntable.driver.by_hand

    @property
    def arm(self) -> Any:
        """The settings of the tilt motor, if there is one."""
        return getattr(self.turntable and self.turntable.settings, "tilt", None)


def read_rig_file(path: Path) -> RigFile:
    if not path.is_file():
        raise RigError(f"There is no rig file {path}. `bananarig init` writes one; `sim` needs none.")
    if path.stat().st_size > MAX_BYTES:
        raise RigError(f"{path} is not a rig file: it is larger than {MAX_BYTES // 1024} kB.")
    try:
        text = path.read_text("utf-8-sig").replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
        return parse_rig(tomllib.loads(text), path.parent)
    except UnicodeDecodeError as error:
        raise RigError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from error
    except (ValueError, RecursionError) as error:
        advice = (
            "Text needs straight quotes; a Windows path, single ones: 'C:\\photos'. Decimals take a point."
        )
        raise RigError(f"{path} is not valid TOML: {error}. {advice}") from error
    except RigError as error:
        raise RigError(f"{path}: {error}") from error


def parse_rig(content: dict[str, Any], folder: Path = Path()) -> RigFile:
    """Validate a rig file's contents. Its relative paths count from `folder`."""
    content = _normalised(content)
    version = content.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise RigError(
            f"it has version {version}, and this bananarig reads up to {FORMAT_VERSION}. Upgrade it."
        )
    if isinstance(content.get("lights"), dict):
        content["lights"] = [content["lights"]]
    tables = _validated(_Tables, content, "", folder)

    def entry(kind: str, table: dict[str, Any]) -> Entry:
        table = {"driver": "opencv" if kind == "camera" else ""} | table
        try:
            driver = find_driver(kind, str(table["driver"]))
        except RigError as error:
            raise RigError(f"in [{kind}], {error}") from error
        return Entry(driver, _validated(driver.Settings, table, kind, folder))

    rig = RigFile(
        tables.setup,
        entry("camera", tables.camera),
        None if tables.turntable is None else entry("turntable", tables.turntable),
        tuple(entry("lights", table) for table in tables.lights),
        None if tables.backdrop is None else entry("backdrop", tables.backdrop),
        tables.simulator.port if tables.simulator else None,
    )
    if rig.setup == "top-down" and rig.turntable:
        raise RigError("a top-down rig has no [turntable]: the part lies on the screen.")
    ports = [getattr(each.settings, "port", None) for each in (rig.turntable, *rig.lights) if each]
    if shared := next((port for port in ports if isinstance(port, str) and ports.count(port) > 1), None):
        raise RigError(f"two devices have the port {shared}. List all lamps of one controller in one table.")
    return rig


def _normalised(value: Any, key: str = "") -> Any:
    """Keys, and the names of drivers, set-ups and axes, count in any letter case."""
    if isinstance(value, dict):
        table = {name.lower(): _normalised(inner, name.lower()) for name, inner in value.items()}
        if len(table) < len(value):
            raise RigError("a key is given twice, in different letter case.")
        return table
    if isinstance(value, list):
        return [_normalised(inner) for inner in value]
    return _ANY_CASE.get(key, str)(value.strip()) if isinstance(value, str) else value


def _validated(model: type[_Model], table: dict[str, Any], section: str, folder: Path) -> _Model:
    try:
        return model.model_validate(table, context={"folder": folder})
    except ValidationError as error:
        # A misspelt key also shows as a missing one; the spelling is the cause.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        keys = [part for part in problem["loc"] if isinstance(part, str)]
        where, key = f"in [{section}], " if section else "", ".".join(keys)[:80]
        if problem["type"] == "extra_forbidden":
            known = _known_keys(model, keys[:-1])
            close = difflib.get_close_matches(keys[-1][:80], known, n=1)
            advice = f"Did you mean `{close[0]}`?" if close else f"The keys are {', '.join(known)}."
            raise RigError(f"{where}`{key}` is not a known key. {advice}") from error
        if problem["type"] == "missing":
            raise RigError(f"{where}`{key}` is missing.") from error
        reason = re.sub("^(Value error, |Input )", "", problem["msg"])
        subject = f"`{key}` = {repr(problem['input'])[:60]}: " if key else ""
        raise RigError(f"{where}{subject}{reason}.") from error


def _known_keys(model: Any, path: list[str]) -> list[str]:
    for key in path:
        annotation = model.model_fields[key].annotation
        inner = (each for each in (annotation, *get_args(annotation)) if hasattr(each, "model_fields"))
        model = next(inner, model)
    return list(model.model_fields)
