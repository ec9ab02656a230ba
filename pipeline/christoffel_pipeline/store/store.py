"""A store's life: claimed by a plan, filled, and finished by its root ``zarr.json``."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from christoffel import InputError
from christoffel_pipeline import __version__
from christoffel_pipeline.folder import Folder, filesystem
from christoffel_pipeline.store.columns import Column
from christoffel_pipeline.store.metadata import documents, group
from christoffel_pipeline.store.plan import FORMAT, Plan
from christoffel_pipeline.store.work import MARKER, Work

ROOT = "zarr.json"
PLAN = "state/zarr.json"
_WORK = "state/work"
_BLOBS = ("model", "digest")
_ARRAYS = ("leverage", "christoffel", "p_value", "id", "prediction", "density", "log_concave_density")


@dataclass(frozen=True, repr=False)
class Store:
    root: Folder
    options: Mapping[str, Any] | None = None

    @classmethod
    def at(cls, url: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> Store:
        if not isinstance(url, str | os.PathLike) or not os.fspath(url):
            raise InputError(f"A store is named by a path or a URL, not {url!r}.")
        fs, path = filesystem(url, storage_options)
        return cls(Folder(fs, path.rstrip("/") or "/"), storage_options)

    @property
    def name(self) -> str:
        return self.root.name

    @property
    def finished(self) -> bool:
        return self.root.exists(ROOT)

    def plan(self) -> Plan | None:
        """The plan, or None if this is not one of our stores."""
        try:
            saved = json.loads(self.root.read(PLAN))["attributes"]["christoffel"]
            self.require_format(saved["format"])
            return Plan(**saved)
        except InputError:
            raise
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, KeyError, TypeError, ValueError):
            return None

    def require_format(self, format: int) -> None:
        if format > FORMAT:
            raise InputError(
                f"{self.name} has store format {format}, which is newer than the format {FORMAT} that "
                f"version {__version__} knows. Upgrade Christoffel."
            )

    def work(self, plan: Plan) -> Work:
        """Checkpoints hold internal state, so another version starts its own."""
        return Work(self.root / f"{_WORK}/{plan.fingerprint}-{__version__}")

    def require_ours_or_empty(self) -> None:
        if self.plan() is None:
            state = [name for name in (self.root / "state").names() if not name.endswith(".partial")]
            foreign = set(self.root.names()) - {"state"} or set(state) - {"work"}
            # A twin run may have claimed the path meanwhile.
            if (foreign or self.root.fs.isfile(self.root.path)) and self.plan() is None:
                raise InputError(
                    f"{self.name} exists and is not a Christoffel store, so it is never replaced. "
                    "Choose another output path."
                )

    def claim(self, plan: Plan) -> bool:
        """Make the plan this store's, unless another is. Returns whether this call did it."""
        if self.root.create(PLAN, json.dumps(group({"christoffel": asdict(plan)})).encode()):
            return True
        self.require_plan(plan)
        return False

    def require_plan(self, plan: Plan) -> None:
        other = self.plan()
        if other is not None and not other.matches(plan):
            raise InputError(
                f"{self.name} holds another job: {other.differences(plan)}. "
                "Choose another output path, or replace it with --overwrite."
            )

    def holds(self, plan: Plan) -> bool:
        other = self.plan()
        return other is not None and other.matches(plan)

    def clear(self, keep: Work | None = None) -> None:
        """Remove all that we wrote, but ``keep``. At every step the rest is an unfinished store of ours."""
        others = [
            name for name in (self.root / _WORK).names() if not (keep and keep.folder.path.endswith(name))
        ]
        self.root.remove(ROOT)
        for name in others:
            self.close(Work(self.root / f"{_WORK}/{name}"))
        for name in (*_ARRAYS, *(f"state/{blob}" for blob in _BLOBS)):
            self.root.remove(name)
        self._sweep()
        self.root.remove(PLAN)
        self._prune(_WORK, "state", "")

    def close(self, work: Work) -> None:
        """Stop a work folder taking writes, and remove it."""
        work.folder.remove(MARKER)
        with contextlib.suppress(OSError):  # a task that is just finishing may add a file
            self.root.remove(work.folder.path.removeprefix(f"{self.root.path}/"))
        self._prune(_WORK)

    def commit(
        self,
        work: Work,
        columns: Sequence[Column],
        rows: int,
        chunk_rows: int,
        blobs: Mapping[str, bytes],
        attributes: dict[str, Any],
    ) -> None:
        sizes = {name: len(data) for name, data in blobs.items()}
        files = documents(columns, rows, chunk_rows, sizes, {"christoffel": attributes})
        root = files.pop(ROOT)
        files |= {f"state/{name}/c/0": data for name, data in blobs.items()}
        work.require_open()
        for path, data in files.items():
            while not self.root.create(path, data) and self.root.read(path) != data:
                work.require_open()
                self.root.remove(path)
        work.require_open()
        self.root.create(ROOT, root)
        self.tidy(work)

    def tidy(self, work: Work) -> None:
        """Remove what a finished store no longer needs."""
        self.close(work)
        if (plan := self.plan()) is not None:  # an earlier release may have begun it
            for name in (self.root / _WORK).names():
                if name.startswith(plan.fingerprint):
                    self.close(Work(self.root / f"{_WORK}/{name}"))
        self._sweep()

    def _sweep(self) -> None:
        """Remove the temporary files that a kill left behind."""
        for path in self.root.fs.find(self.root.path) if self.root.local else ():
            inside = path.removeprefix(f"{self.root.path}/")
            if inside.endswith(".partial") and not inside.startswith(_WORK):
                self.root.remove(inside)

    def _prune(self, *names: str) -> None:
        for name in names if self.root.local else ():
            with contextlib.suppress(OSError):
                os.rmdir((self.root / name).path)
