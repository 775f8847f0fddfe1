"""`with` for whatever holds devices, sockets or threads."""

from abc import ABC, abstractmethod
from typing import Self


class Closable(ABC):
    @abstractmethod
    def close(self) -> None:
        """Release everything. Closing twice is harmless."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
