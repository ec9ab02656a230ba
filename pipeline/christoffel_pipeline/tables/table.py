"""All the input as one table that is read by row range."""

from __future__ import annotations

import bisect
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from christoffel.arrays import Array
from christoffel.errors import InputError
from christoffel_pipeline.tables.buffers import from_numpy, from_strings, is_text
from christoffel_pipeline.tables.pieces import Contents, Piece, plain
from christoffel_pipeline.tables.schemas import common_type, convert
from christoffel_pipeline.tables.spelling import Speller, kept

_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "")
# Rows nearer together than this are fetched in one read.
_NEAR = 512


class Runner(Protocol):
    """Runs tasks, in other processes if it is ``remote``."""

    @property
    def remote(self) -> bool: ...

    def map(self, stage: str, function: Callable[[Any], Any], items: list[Any], /) -> list[Any]: ...

    def compute(self, stage: str, delayed: list[Any], /) -> list[Any]: ...


@dataclass(frozen=True)
class _Placed:
    """A piece that starts at row ``start`` of the table, in an input that starts at row ``origin``."""

    piece: Piece
    name: str
    origin: int
    start: int
    partition: Mapping[str, pa.Array]


@dataclass(frozen=True)
class Span:
    """Rows ``start`` to ``stop`` of a table, with only the pieces that hold them."""

    start: int
    stop: int
    schema: pa.Schema
    parts: tuple[_Placed, ...]

    def where(self, row: int) -> str:
        """The file that holds a row of the table, and the row's number in it."""
        part = self.parts[max(bisect.bisect_right(self.parts, row, key=_start) - 1, 0)]
        return f"{part.name}, row {row - part.origin}"

    def batches(self, columns: Sequence[str], size: int) -> Iterator[pa.Table]:
        """The rows, ``size`` at a time. The last batch may be short."""
        held: list[pa.Table] = []
        count = 0
        for block in self._blocks(list(dict.fromkeys(columns))):
            held.append(block)
            count += len(block)
            while count >= size:
                joined = pa.concat_tables(held)
                yield joined[:size]
                count -= size
                held = [joined[size:]] if count else []
        if count:
            yield pa.concat_tables(held)

    def _blocks(self, columns: list[str]) -> Iterator[pa.Table]:
        schema = pa.schema([self.schema.field(name) for name in columns])
        for part in self.parts:
            row = max(self.start, part.start)
            rows = (row - part.start, min(self.stop - part.start, part.piece.rows))
            for block in part.piece.read([rows], columns):
                if not block.schema.equals(schema):
                    where = functools.partial(self._after, row)
                    found = _columns(block, part, columns)
                    arrays = [convert(found[field.name], field.type, field.name, where) for field in schema]
                    block = pa.Table.from_arrays(arrays, schema=schema)
                yield block
                row += len(block)

    def _after(self, first: int, index: int) -> str:
        return self.where(first + index)


def _start(part: _Placed) -> int:
    return part.start


def _columns(block: pa.Table, part: _Placed, columns: Sequence[str]) -> dict[str, Any]:
    """The named columns from a block or its path, and nulls for those in neither."""
    found = dict(zip(block.column_names, plain(block).columns, strict=True))
    for name in columns:
        if name not in found:
            value = part.partition.get(name)
            found[name] = pa.nulls(len(block)) if value is None else pa.repeat(value[0], len(block))
    return found


@dataclass(frozen=True, eq=False)
class Table:
    """Every input, one after another.

    Attributes
    ----------
    schema : every column of any input, in order of first appearance.
    absent : for a column that some input lacks, the first such input.
    incidental : columns that are not used unless asked for, with the reason.
    gaps : label columns that are known to hold nulls.
    named : whether the columns have names of their own, and not x0, x1, ...
    name : what to call the table in a message.
    """

    rows: int
    schema: pa.Schema
    parts: tuple[_Placed, ...]
    absent: Mapping[str, str]
    incidental: Mapping[str, str]
    gaps: frozenset[str]
    named: bool
    name: str

    @classmethod
    def of(cls, inputs: Sequence[tuple[str, Mapping[str, str], Contents]], labels: frozenset[str]) -> Table:
        """Join inputs, each given by its name, the ``key=value`` folders of its path and its contents."""
        title = inputs[0][0] if len(inputs) == 1 else "The input"
        kinds: defaultdict[str, set[pa.DataType]] = defaultdict(set)
        votes: Counter[str] = Counter()
        paths: defaultdict[str, set[str]] = defaultdict(set)
        holders: dict[frozenset[str], str] = {}
        parts: list[_Placed] = []
        incidental: dict[str, str] = {}
        gaps: set[str] = set()
        rows, named = 0, False
        previous: list[pa.Schema] = []
        own: frozenset[str] = frozenset()
        for name, folders, contents in inputs:
            if not any(piece.rows for piece in contents.pieces):
                continue
            if contents.schemas != previous:
                previous = contents.schemas
                own = frozenset(column for schema in previous for column in schema.names)
                for field in (field for schema in previous for field in schema):
                    kinds[field.name].add(field.type)
            speller = Speller()
            partition = {}
            for key in (key for key in folders if key not in own):
                paths[key].add(folders[key])
                partition[key] = _folder_value(key, folders[key], speller, key in labels)
                kinds[key].add(partition[key].type)
                gaps.update([key] if partition[key].null_count else [])
            votes.update(contents.votes)
            votes.update(speller.votes)
            holders.setdefault(own.union(partition), name)
            incidental |= dict.fromkeys(contents.index, "a saved pandas index")
            gaps.update(contents.gaps)
            named |= contents.named
            origin = rows
            for piece in (piece for piece in contents.pieces if piece.rows):
                parts.append(_Placed(piece, name, origin, rows, partition))
                rows += piece.rows
        incidental |= {key: "the same folder name for every file" for key in paths if len(paths[key]) == 1}
        absent = {key: name for held, name in reversed(holders.items()) for key in kinds.keys() - held}
        schema = pa.schema([(key, common_type(kinds[key], votes.get(key), key in labels)) for key in kinds])
        return cls(rows, schema, tuple(parts), absent, incidental, frozenset(gaps), named, title)

    def span(self, start: int, stop: int) -> Span:
        stop = min(stop, self.rows)
        first = bisect.bisect_right(self.parts, start, key=_start) - 1
        last = bisect.bisect_left(self.parts, stop, key=_start)
        return Span(start, stop, self.schema, self.parts[first:last] if start < stop else ())

    def take(self, rows: Array, columns: Sequence[str]) -> pa.Table:
        """The given rows. A number column comes back as text if one of them holds a word in it."""
        columns = list(dict.fromkeys(columns))
        distinct, order = np.unique(np.asarray(rows, np.int64), return_inverse=True)
        if len(distinct) and not 0 <= distinct[0] <= distinct[-1] < self.rows:
            raise InputError(
                f"Rows {distinct[0]} to {distinct[-1]} are not all among the {self.rows:,} rows."
            )
        cuts = np.searchsorted(distinct, [part.start for part in self.parts[1:]])
        blocks = [
            _columns(block, part, columns)
            for part, wanted in zip(self.parts, np.split(distinct, cuts), strict=False)
            if len(wanted)
            for block in _fetch(part.piece, wanted - part.start, columns)
        ]
        arrays = []
        for name in columns:
            kind, chunks = self.schema.field(name).type, [block[name] for block in blocks]
            try:
                arrays.append(_joined(chunks, kind))
            except InputError:
                texts = [chunk if _printable(chunk.type) else pa.nulls(len(chunk)) for chunk in chunks]
                arrays.append(_joined(texts, pa.large_string()))
        return pa.Table.from_arrays(arrays, columns).take(from_numpy(order))


def _printable(kind: pa.DataType) -> bool:
    return is_text(kind) or bool(pa.types.is_primitive(kind))


def _joined(chunks: list[Any], kind: pa.DataType) -> pa.ChunkedArray:
    arrays = [convert(chunk, kind, "", str) for chunk in chunks]
    return pa.chunked_array([each for array in arrays for each in getattr(array, "chunks", [array])], kind)


def _fetch(piece: Piece, rows: Array, columns: Sequence[str]) -> Iterator[pa.Table]:
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > _NEAR) + 1)
    ranges = [(int(run[0]), int(run[-1]) + 1) for run in runs]
    offsets = np.cumsum([0, *(stop - start for start, stop in ranges)])
    places = np.concatenate([run - run[0] + offset for run, offset in zip(runs, offsets, strict=False)])
    seen = 0
    for block in piece.read(ranges, columns):
        first, last = np.searchsorted(places, [seen, seen + len(block)])
        yield block.take(from_numpy(places[first:last] - seen))
        seen += len(block)


def _folder_value(key: str, value: str, speller: Speller, label: bool) -> pa.Array:
    if value in _NO_VALUE:
        return pa.nulls(1)
    return kept(from_strings([value])) if label else speller.column(key, from_strings([value]))
