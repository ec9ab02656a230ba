"""A finished store."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from christoffel import InputError, Model
from christoffel.arrays import Array
from christoffel.rows import Rows
from christoffel.threads import spread
from christoffel_pipeline.stages.digest import Digest
from christoffel_pipeline.stages.fitted import Fitted
from christoffel_pipeline.stages.reading import Reading
from christoffel_pipeline.store.columns import Column, read_chunk
from christoffel_pipeline.store.packing import DamageError, intact, unpack
from christoffel_pipeline.store.plan import Plan
from christoffel_pipeline.store.store import ROOT, Store


def open(store: str | os.PathLike[str] | Result, storage_options: Mapping[str, Any] | None = None) -> Result:
    """Open a finished store. Nothing of size n is read until it is asked for."""
    return store if isinstance(store, Result) else Result.of(Store.at(store, storage_options))


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """``result["leverage"]`` and ``result.leverage`` are lazy Zarr arrays; add ``[:]`` to load one.

    Attributes
    ----------
    summary
        What ``--json`` prints. Its keys are attributes too, as in ``result.effective_dimension``.
    arrays
        The names of the arrays along ``row``.
    """

    store: Store
    plan: Plan
    summary: dict[str, Any]
    arrays: tuple[str, ...]
    chunk_rows: int

    @classmethod
    def of(cls, store: Store) -> Result:
        plan = store.plan()
        if plan is not None and not store.finished:
            raise InputError(
                f"{store.name} is unfinished. Run the same `christoffel {plan.command}` again to finish it."
            )
        try:
            root = json.loads(store.root.read(ROOT))
            ours = root["attributes"]["christoffel"]
            store.require_format(ours["format"])
            nodes = root["consolidated_metadata"]["metadata"]
            chunk_rows = nodes["leverage"]["chunk_grid"]["configuration"]["chunk_shape"][0]
            if plan is not None:
                arrays = tuple(name for name in nodes if not name.startswith("state"))
                return cls(store, plan, ours["summary"], arrays, chunk_rows)
        except InputError:
            raise
        except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError) as error:
            if plan is None:
                there = store.root.fs.exists(store.root.path)
                raise InputError(
                    f"{store.name} {'is not a Christoffel store' if there else 'does not exist'}. "
                    "Give the output of `christoffel run`."
                ) from error
        raise _damaged(store, "its metadata")

    def __len__(self) -> int:
        return int(self.summary["rows"])

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, name: str) -> Any:
        import zarr

        if name not in self.arrays:
            raise KeyError(f"{self.store.name} has no array {name!r}. It has {', '.join(self.arrays)}.")
        root = self.store.root
        place = (
            Path(root.path)
            if root.local
            else zarr.storage.FsspecStore.from_mapper(root.fs.get_mapper(root.path), True)
        )
        return zarr.open_array(place, path=name, mode="r")

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("arrays", ()):
            return self[name]
        if name in vars(self).get("summary", ()):
            return self.summary[name]
        raise AttributeError(f"This result has no {name!r}.")

    def __repr__(self) -> str:
        from christoffel_pipeline.results.wording import describe

        return describe(self)

    def _repr_html_(self) -> str:
        from christoffel_pipeline.results.wording import describe_html

        return describe_html(self)

    @cached_property
    def fitted(self) -> Fitted:
        fitted: Fitted = self._unpacked("model")
        return fitted

    @property
    def model(self) -> Model:
        """The Christoffel function. It takes scaled rows; ``score`` takes them as they come."""
        return self.fitted.model

    @property
    def reading(self) -> Reading:
        """How this store's input was read."""
        return self._record[0]

    @property
    def digest(self) -> Digest:
        return self._record[1]

    @property
    def sample(self) -> Rows:
        """A weighted sample of this store's own rows, scaled, in which rare rows are favoured."""
        return self.model.sample if self.plan.command == "run" else self.digest.sample.sample()

    @property
    def identity(self) -> str:
        """Tells this store's model from any other."""
        return (
            f"{self.plan.fingerprint}-{self.summary['landmarks']}-{self.summary['effective_dimension']:.6g}"
        )

    def score(self, rows: Any) -> dict[str, Array]:
        """Score a few new rows here, as `apply` would.

        ``rows`` is a data frame, or an array of the used columns in their order and in their own units.
        """
        reading, fitted = self.reading, self.fitted
        if hasattr(rows, "columns"):
            from christoffel_pipeline.results.inputs import matrix_of

            points = matrix_of(rows, fitted.layout)
        else:
            points = np.array(rows, np.float64, ndmin=2)
            if points.shape[1:] != (fitted.layout.width,):
                raise InputError(
                    f"The model has {fitted.layout.width} columns, but the rows have shape {points.shape}."
                )
        return fitted.scores(reading.scale(points))

    def chunks(self, names: Sequence[str]) -> Iterator[dict[str, Array]]:
        """The named arrays, a chunk at a time and checked against their records. "row" numbers the rows."""
        return spread(lambda chunk: self.chunk(chunk, names), range(len(self.digest.checksums)))

    def chunk(self, chunk: int, names: Sequence[str]) -> dict[str, Array]:
        first = chunk * self.chunk_rows
        values = {"row": np.arange(first, min(first + self.chunk_rows, len(self)))}
        for column, expected in zip(self.stored_columns, self.digest.checksums[chunk], strict=True):
            if column.name in names:
                if (data := read_chunk(self.store.root, column.key(chunk), expected)) is None:
                    raise _damaged(self.store, column.key(chunk))
                values[column.name] = column.decode(data, len(values["row"]))
        return values

    def at(self, rows: Array, names: Sequence[str]) -> dict[str, Array]:
        """The named arrays at some rows, in the order given."""
        found = {
            column.name: np.empty(column.shape(len(rows)), object if column.dtype == "str" else column.dtype)
            for column in self.stored_columns
            if column.name in names
        }
        homes, places = np.divmod(rows, self.chunk_rows)

        def fill(chunk: int) -> None:
            values, here = self.chunk(chunk, names), homes == chunk
            for name, array in found.items():
                array[here] = values[name][places[here]]

        list(spread(fill, np.unique(homes).tolist()))
        return found

    def verify(self) -> list[str]:
        """The files that are missing, truncated or changed. It reads the whole store."""
        root, wrong = self.store.root, []
        nodes = json.loads(root.read(ROOT))["consolidated_metadata"]["metadata"]
        for path in (f"state/{name}/c/0" for name in ("model", "digest")):
            if not root.exists(path) or not intact(root.read(path)):
                wrong.append(path)
        if wrong:
            return wrong
        for name in (name for name in nodes if name != "state"):
            try:
                same = json.loads(root.read(f"{name}/{ROOT}")) == nodes[name]
            except (FileNotFoundError, ValueError):
                same = False
            wrong += [f"{name}/{ROOT}"] * (not same)
        records = [
            (column.key(chunk), expected)
            for chunk, sums in enumerate(self.digest.checksums)
            for column, expected in zip(self.stored_columns, sums, strict=True)
        ]
        lost = spread(lambda record: read_chunk(root, *record) is None, records)
        return wrong + [key for (key, _), bad in zip(records, lost, strict=True) if bad]

    @property
    def stored_columns(self) -> tuple[Column, ...]:
        return self._record[2]

    @cached_property
    def _record(self) -> tuple[Reading, Digest, tuple[Column, ...]]:
        record: tuple[Reading, Digest, tuple[Column, ...]] = self._unpacked("digest")
        return record

    def _unpacked(self, name: str) -> Any:
        try:
            return unpack(self.store.root.read(f"state/{name}/c/0"))
        except (FileNotFoundError, DamageError) as error:
            raise _damaged(self.store, f"state/{name}/c/0") from error


def _damaged(store: Store, what: str) -> InputError:
    return InputError(
        f"{store.name} is damaged at {what}. Restore it, or run its job again with --overwrite."
    )
