"""Runs of rows that can be read by range: Parquet files, arrays, and tables in memory."""

from __future__ import annotations

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from christoffel.arrays import Array
from christoffel.errors import InputError
from christoffel_pipeline.tables import limits
from christoffel_pipeline.tables.buffers import from_numpy, whole
from christoffel_pipeline.tables.manifest import File

BLOCK_BYTES = 8 * 2**20


class Piece(Protocol):
    @property
    def rows(self) -> int: ...

    def read(self, ranges: Sequence[tuple[int, int]], columns: Sequence[str]) -> Iterator[pa.Table]:
        """The rows of rising, disjoint ranges, in blocks of any size, with those columns that it has."""


@dataclass
class Contents:
    """What one input turned out to hold.

    Attributes
    ----------
    schemas : the distinct schemas of its pieces.
    votes : for columns read from text, the values that look like numbers less those that do not.
    index : columns that are a saved pandas index.
    gaps : label columns that are known to hold nulls.
    named : whether the columns have names of their own, and not x0, x1, ...
    """

    pieces: list[Piece]
    schemas: list[pa.Schema]
    votes: dict[str, int] = field(default_factory=dict)
    index: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    named: bool = True


def saved_index(schema: pa.Schema) -> list[str]:
    described = json.loads((schema.metadata or {}).get(b"pandas", b"{}"))
    return [name for name in described.get("index_columns", []) if isinstance(name, str)]


def present(columns: Sequence[str], names: Sequence[str]) -> list[str]:
    """The columns among ``names``; at least one, since a table without columns forgets its length."""
    known = set(names)
    return [name for name in columns if name in known] or list(names[:1])


def open_parquet(stream: pa.NativeFile) -> Any:
    from pyarrow.parquet import ParquetFile

    # Without both buffer settings, Arrow holds a whole row group or file in memory.
    return ParquetFile(stream, pre_buffer=False, buffer_size=2**20, page_checksum_verification=True)


def parquet_step(metadata: Any) -> int:
    """Rows in a block. Stored sizes understate what repetitive data grows to, so values are counted."""
    group = metadata.row_group(0)
    values = sum(group.column(index).num_values for index in range(group.num_columns))
    row_bytes = max(8 * values, group.total_byte_size, 1) / max(group.num_rows, 1)
    return 1 << int(np.log2(np.clip(BLOCK_BYTES / row_bytes, 256, 65_536)))


@dataclass(frozen=True)
class ParquetPiece:
    file: File
    rows: int

    def read(self, ranges: Sequence[tuple[int, int]], columns: Sequence[str]) -> Iterator[pa.Table]:
        with self.file.open() as stream:
            reader = open_parquet(stream)
            metadata = reader.metadata
            names, step = present(columns, reader.schema_arrow.names), parquet_step(metadata)
            starts, stops = np.array(ranges).T
            end = 0
            for group in range(metadata.num_row_groups):
                row, end = end, end + metadata.row_group(group).num_rows
                if row == end or not np.any((starts < end) & (stops > row)):
                    continue
                last = stops[starts < end][-1]
                for batch in reader.iter_batches(step, [group], names, use_threads=False):
                    for index in np.flatnonzero((starts < row + len(batch)) & (stops > row)):
                        cut = batch[max(starts[index] - row, 0) : stops[index] - row]
                        yield pa.Table.from_batches([cut])
                    row += len(batch)
                    if row >= last:
                        break


@dataclass(frozen=True)
class MemoryPiece:
    data: Array | pa.Table

    @property
    def rows(self) -> int:
        return len(self.data)

    def read(self, ranges: Sequence[tuple[int, int]], columns: Sequence[str]) -> Iterator[pa.Table]:
        for start, stop in ranges:
            block = self.data[start:stop]
            yield block if isinstance(block, pa.Table) else from_array(block)


def array_schema(shape: tuple[int, ...], dtype: np.dtype[Any], name: str) -> pa.Schema:
    if len(shape) not in (1, 2) or 0 in shape[1:] or (dtype.names and len(shape) != 1):
        raise InputError(f"{name} has shape {shape}, not (rows, columns). Reshape it.")
    if dtype.hasobject or not (dtype.kind in "biuf" or dtype.names):
        raise InputError(f"{name} holds {dtype}, not real numbers. Convert it to floats.")
    limits.check_columns(shape[1] if len(shape) == 2 else 1, name)
    return from_array(np.zeros((1, *shape[1:]), dtype)).schema


def array_step(shape: tuple[int, ...]) -> int:
    """Rows in a block. Each column of each block costs a call, so wide blocks stay fairly tall."""
    return max(BLOCK_BYTES // (8 * int(np.prod(shape[1:]))), 256)


def from_array(block: Array) -> pa.Table:
    if block.dtype.names:
        return pa.Table.from_arrays(
            [from_numpy(block[name]) for name in block.dtype.names], block.dtype.names
        )
    if isinstance(block, np.ma.MaskedArray):
        block = np.ma.filled(block.astype(np.float64), np.nan)
    block = np.asarray(block[:, None] if block.ndim == 1 else block)
    columns = np.empty(block.shape[::-1], block.dtype)
    for start in range(0, len(block), 1024):  # A transpose in tiles stays in the cache.
        columns[:, start : start + 1024] = block[start : start + 1024].T
    return pa.Table.from_arrays(list(map(from_numpy, columns)), [f"x{i}" for i in range(len(columns))])


@dataclass(frozen=True)
class NpyPiece:
    file: File
    offset: int
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]

    @property
    def rows(self) -> int:
        return self.shape[0]

    def read(self, ranges: Sequence[tuple[int, int]], columns: Sequence[str]) -> Iterator[pa.Table]:
        width, step, size = int(np.prod(self.shape[1:])), array_step(self.shape), self.dtype.itemsize
        with self.file.open() as stream:

            def values(first: int, count: int) -> Array:
                stream.seek(self.offset + first * size)
                buffer = stream.read_buffer(count * size)
                if len(buffer) < count * size:
                    raise EOFError("it is shorter than its header says")
                return np.frombuffer(buffer, self.dtype)

            for start, stop in ranges:
                for row in range(start, stop, step):
                    count = min(step, stop - row)
                    if self.fortran:
                        yield from_array(
                            np.array([values(i * self.rows + row, count) for i in range(width)]).T
                        )
                    else:
                        yield from_array(values(row * width, count * width).reshape(count, *self.shape[1:]))


def npy_contents(file: File) -> Contents:
    with file.open() as stream:
        head = io.BytesIO(stream.read(2**16))
    try:
        first = np.lib.format.read_magic(head) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(head)
    except ValueError as error:
        raise InputError(f"{file.entry.name} has a damaged header. Save it again with numpy.save.") from error
    schema = array_schema(shape, dtype, file.entry.name)
    return Contents([NpyPiece(file, head.tell(), shape, fortran, dtype)], [schema], named=bool(dtype.names))


def _open_zarr(fs: Any, path: str) -> Any:
    import zarr
    from fsspec.implementations.local import LocalFileSystem

    if isinstance(fs, LocalFileSystem):
        return zarr.open(path, mode="r")
    return zarr.open(zarr.storage.FsspecStore.from_mapper(fs.get_mapper(path), read_only=True), mode="r")


@dataclass(frozen=True, repr=False)
class ZarrPiece:
    """Whole chunks from row ``first`` on. ``files`` hold them and the array's metadata."""

    name: str
    path: str
    files: tuple[File, ...]
    first: int
    rows: int

    def read(self, ranges: Sequence[tuple[int, int]], columns: Sequence[str]) -> Iterator[pa.Table]:
        low = ranges[0][0]
        try:
            block = _open_zarr(self.files[0].fs, self.path)[self.first + low : self.first + ranges[-1][1]]
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{self.name} has a damaged chunk ({error}). Write it again.") from error
        finally:
            for file in self.files:
                file.check()
        for start, stop in ranges:
            yield from_array(block[start - low : stop - low])


def zarr_contents(file: File) -> Contents:
    name = file.entry.name
    try:
        array = _open_zarr(file.fs, file.path)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{name} is not a readable Zarr array ({error}). Write it again.") from error
    if not hasattr(array, "shape"):
        inside = ", ".join(sorted(array.array_keys())[:10]) or "none"
        raise InputError(f"{name} is a Zarr group. Add the name of one of its arrays to the path: {inside}.")
    schema = array_schema(array.shape, array.dtype, name)
    chunk, stored = array.chunks[0], (array.shards or array.chunks)[0]
    step = chunk * max(array_step(array.shape) // chunk, 1)
    files: defaultdict[int, list[File]] = defaultdict(list)
    for member in file.members:
        key = re.match(r"(?:c[/.])?(\d+)", member.path[len(file.path) + 1 :])
        files[int(key[1]) if key else -1].append(member)
    pieces: list[Piece] = []
    for first in range(0, array.shape[0], step):
        rows = min(step, array.shape[0] - first)
        touched = [-1, *range(first // stored, (first + rows - 1) // stored + 1)]
        pieces.append(ZarrPiece(name, file.path, tuple(f for i in touched for f in files[i]), first, rows))
    return Contents(pieces, [schema], named=bool(array.dtype.names))


def plain(table: pa.Table) -> pa.Table:
    """The table without dictionaries and extension types, which differ from file to file."""
    for index, kind in enumerate(table.schema.types):
        if isinstance(kind, pa.BaseExtensionType):
            table = table.set_column(index, table.field(index).name, whole(table.column(index)).storage)
        elif pa.types.is_dictionary(kind):
            table = table.set_column(
                index, table.field(index).name, table.column(index).cast(kind.value_type)
            )
    return table
