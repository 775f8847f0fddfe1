"""The kinds of file that commands write, told apart so that --force replaces only like with like."""

import re
from pathlib import Path
from typing import NamedTuple

_HEAD_BYTES = 2**16
_JSON = rb'\{\s*"'
_EXIF = rb"Exif\0\0|eXIf"


class FileKind(NamedTuple):
    name: str
    suffixes: str
    """A pattern for the usual ends of its name."""
    own: bytes | None
    """A pattern that the start of such a file shows, whatever its name."""
    foreign: bytes | None
    """One that shows in other files of those names."""

    def matches(self, path: Path) -> bool:
        """An empty file, or a damaged one of the usual name, counts too: it holds nothing to lose."""
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if not head or (self.own and re.search(self.own, head)):
            return True
        is_foreign = self.foreign and re.search(self.foreign, head)
        return bool(re.fullmatch(self.suffixes, path.suffix.lower())) and not is_foreign


MODEL = FileKind("a model", r"\.model", rb"(?s)\APK\x03\x04.{26}0/[\w/.-]+\.npy", None)
RIG = FileKind("a rig file", r"\.toml", rb"(?im)^(\xef\xbb\xbf)? *\[ *camera *\]", rb"(?m)^\[")
CALIBRATION = FileKind("a calibration", r"\.json", rb'\A\W*format\W+bananarig-calibration"', _JSON)
RESULTS = FileKind("a list of results", r"\.json", rb'\A\[\s*(\]|\{\s*"image(_id)?":)', _JSON)
PICTURE = FileKind("a picture of ours", r"\.(png|jpe?g|bmp|tiff?|webp)", None, _EXIF)
"""Cameras write EXIF, and we never do."""
BOARD = FileKind("the board", r"\.(pdf|png)", rb"\A%PDF\S*\s+% created by Pillow", rb"\A%PDF|" + _EXIF)
