"""The checkpoints of one plan. Each is written once, and the first writer's stands."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Any

from christoffel_pipeline.folder import Folder
from christoffel_pipeline.store.packing import DamageError, intact, pack, unpack

MARKER = "open"

_cached: dict[tuple[str, str, bytes], Any] = {}
_loading = threading.Lock()


class ClosedError(Exception):
    """This process does not see the work folder's marker: the run is over, or the path is not shared."""


@dataclass(frozen=True, repr=False)
class Work:
    """A folder that takes writes only while it holds its marker, which makes a late task harmless."""

    folder: Folder

    def require_open(self) -> None:
        if not self.folder.exists(MARKER):
            raise ClosedError

    def find(self, name: str) -> bytes | None:
        """A checkpoint's bytes. A damaged one is removed, so that it is made again."""
        try:
            data = self.folder.read(name)
        except FileNotFoundError:
            return None
        if intact(data):
            return data
        self.folder.remove(name)
        return None

    def load(self, name: str) -> Any:
        if (data := self.find(name)) is None:
            self.require_open()
            raise DamageError(f"The checkpoint {self.folder.name}/{name} was lost or damaged.")
        return unpack(data)

    def save(self, name: str, value: Any) -> bytes:
        """Returns the bytes that stand, which are another run's if that came first."""
        self.require_open()
        data = pack(value)
        while not self.folder.create(name, data, durable=False):
            if (other := self.find(name)) is not None:
                return other
        return data

    def share(self, name: str, data: bytes) -> Shared:
        """A handle on a saved checkpoint, given its bytes."""
        return Shared(self, name, data[-4:])


@dataclass(frozen=True, repr=False)
class Shared:
    """A value that many tasks need. It travels by path, so it outlives a worker. A process loads it once."""

    work: Work
    name: str
    stamp: bytes

    @property
    def key(self) -> tuple[str, str, bytes]:
        return self.work.folder.path, self.name, self.stamp

    def get(self) -> Any:
        with _loading:
            if self.key not in _cached:
                _cached.clear()
                _cached[self.key] = self.work.load(self.name)
            return _cached[self.key]


def forget() -> None:
    """Free the value that this process keeps for its tasks."""
    with _loading:
        _cached.clear()
