"""A model that follows its file."""

import logging
import threading
from pathlib import Path

from bananarig.model import Model, load
from engine.search import warm_up
from rigs.closable import Closable

_POLL_S = 0.25

log = logging.getLogger(__name__)


class WatchedModel(Closable):
    """Loads a replaced file on a thread of its own, and swaps it in only once it has proved to work."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problem = ""
        """Why the file as it is now was refused."""
        self.reloads = 0
        self._tried = self._fingerprint()
        self.model = self._load()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="model watcher", daemon=True)
        self._thread.start()

    def _load(self) -> Model:
        model = load(self.path)
        warm_up(list(model.detectors.values()))
        return model

    def _fingerprint(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _watch(self) -> None:
        previous = self._tried
        while not self._closing.wait(_POLL_S):
            current = self._fingerprint()
            if current == previous != self._tried:  # changed, and no longer being written
                self._tried = current
                self._reload()
            previous = current

    def _reload(self) -> None:
        try:
            self.model = self._load()
        except Exception as error:  # whatever is wrong with the new file, the robot goes on with the old
            self.problem = f"The new model file was refused, and the old model kept: {error}"
            log.warning("%s", self.problem)
        else:
            self.problem = ""
            self.reloads += 1
            log.info("Reloaded %s: %s.", self.path, ", ".join(self.model.names))

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
