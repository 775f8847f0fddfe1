"""What a line from GRBL or one of its forks means. No I/O here."""

import re
from dataclasses import dataclass

_ERRORS = {
    "1": "a word lacks its letter",
    "2": "bad number",
    "3": "unknown setting",
    "4": "negative value",
    "7": "the EEPROM cannot be read",
    "8": "not possible while moving",
    "9": "the board is locked by an alarm",
    "11": "the line is too long",
    "15": "the move goes beyond the machine's travel",
    "20": "unsupported command or axis",
    "22": "no feed rate",
}
_ALARMS = {
    "1": "a limit switch closed",
    "2": "the move goes beyond a soft limit",
    "3": "the board was reset in mid-move",
    **dict.fromkeys("6789", "homing failed"),
    "10": "emergency stop",
    **dict.fromkeys(("11", "14"), "the board wants to be homed"),
}
_NUMBER = r"-?[0-9]{1,12}(?:\.[0-9]{1,9})?"
_STATUS = re.compile(r"<([A-Za-z]+(?::[0-9]{1,3})?)([|,].*)>")
_COORDINATES = re.compile(rf"[|,](MPos|WPos|WCO):({_NUMBER}(?:,{_NUMBER})*)(?=\||,[A-Za-z]|$)")
_SETTING = re.compile(rf"\$([0-9]{{1,4}})=({_NUMBER})(?: .*)?")
_BANNER = re.compile(r"(?<![\[:])\b(Grbl|GrblHAL|Horus) [0-9]")


@dataclass(frozen=True)
class Ok:
    pass


@dataclass(frozen=True)
class Refusal:
    meaning: str


@dataclass(frozen=True)
class Alarm:
    meaning: str


@dataclass(frozen=True)
class Banner:
    firmware: str


@dataclass(frozen=True)
class Status:
    state: str
    coordinates: dict[str, tuple[float, ...]]
    """Whichever of MPos, WPos and WCO the report holds."""


def parse_reply(line: str) -> Ok | Refusal | Alarm | Banner | Status | None:
    """None for messages, settings and noise."""
    if line == "ok":
        return Ok()
    kind, _, code = line.partition(":")
    if kind == "error":
        return Refusal(line[:80] + (f" ({_ERRORS[code]})" if code in _ERRORS else ""))
    if kind == "ALARM":
        return Alarm(line[:80] + (f" ({_ALARMS[code]})" if code in _ALARMS else ""))
    if status := _STATUS.fullmatch(line):
        found = {name: tuple(map(float, text.split(","))) for name, text in _COORDINATES.findall(status[2])}
        return Status(status[1], found) if found.keys() & {"MPos", "WPos"} else None
    if not line.startswith("[") and (banner := _BANNER.search(line)):
        return Banner(banner[1])
    return None


def parse_settings(lines: list[str]) -> dict[int, float]:
    """The answer to `$$`."""
    return {int(match[1]): float(match[2]) for match in map(_SETTING.fullmatch, lines) if match}
