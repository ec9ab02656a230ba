"""Opening one input file: in place where its format allows, else through a staged copy."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence

import pyarrow as pa

from christoffel.errors import InputError
from christoffel_pipeline.folder import Folder
from christoffel_pipeline.tables import delimited, limits
from christoffel_pipeline.tables.dialect import check_distinct
from christoffel_pipeline.tables.listing import format_of
from christoffel_pipeline.tables.manifest import Entry, File
from christoffel_pipeline.tables.pieces import (
    Contents,
    ParquetPiece,
    npy_contents,
    open_parquet,
    parquet_step,
    saved_index,
    zarr_contents,
)
from christoffel_pipeline.tables.spelling import Speller
from christoffel_pipeline.tables.staging import stage, staged

# A row group is decoded from its start, so every task inside a huge one would repeat the work of the last.
GROUP_ROWS = 2**21
GROUP_BYTES = 2**28

_MAGIC = {b"PAR1": "Parquet", b"ARROW1": "Arrow", b"\xff\xff\xff\xff": "Arrow", b"\x93NUMPY": "NumPy"}


def folder_for(scratch: Folder, entry: Entry, labels: frozenset[str]) -> Folder:
    return scratch / hashlib.sha256(repr((entry, sorted(labels))).encode()).hexdigest()[:24]


def open_files(scratch: Folder, labels: frozenset[str], files: Sequence[File]) -> list[Contents]:
    opened = [_open(file, folder_for(scratch, file.entry, labels), labels) for file in files]
    for before, contents in itertools.pairwise(opened):
        if contents.schemas == before.schemas:
            contents.schemas = before.schemas  # One object is pickled once.
    return opened


def _open(file: File, folder: Folder, labels: frozenset[str]) -> Contents:
    if file.members:
        return zarr_contents(file)
    name = file.entry.name
    with file.open() as stream:
        magic = stream.read(6)
    found = next((format for start, format in _MAGIC.items() if magic.startswith(start)), "CSV")
    promised = format_of(name)
    if promised == "CSV" or (found == "CSV" and promised is None):
        return staged(folder) or _stage_csv(file, folder, labels)
    if found == "CSV":
        raise InputError(f"{name} is not a {promised} file: it starts with {magic!r}. Export or rename it.")
    if found == "Parquet":
        return _open_parquet(file, folder, labels)
    return npy_contents(file) if found == "NumPy" else staged(folder) or _stage_arrow(file, folder, labels)


def _described(schema: pa.Schema, name: str) -> Contents:
    limits.check_columns(len(schema), name)
    check_distinct(schema.names, name)
    return Contents([], [schema.remove_metadata()], index=saved_index(schema))


def _open_parquet(file: File, folder: Folder, labels: frozenset[str]) -> Contents:
    with file.open() as stream:
        reader = open_parquet(stream)
    metadata = reader.metadata
    contents = _described(reader.schema_arrow, file.entry.name)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]

    def blocks() -> Iterator[pa.Table]:
        with file.open() as stream:
            for batch in open_parquet(stream).iter_batches(parquet_step(metadata), use_threads=False):
                yield pa.Table.from_batches([batch])

    if any(group.num_rows > GROUP_ROWS or group.total_byte_size > GROUP_BYTES for group in groups):
        return staged(folder) or stage(folder, blocks(), contents, labels)
    contents.pieces.append(ParquetPiece(file, metadata.num_rows))
    for index in range(metadata.num_columns if labels else 0):
        if (column := metadata.schema.column(index).path) in labels:
            statistics = (group.column(index).statistics for group in groups)
            if any(each is not None and each.null_count for each in statistics):
                contents.gaps.append(column)
    return contents


def _stage_arrow(file: File, folder: Folder, labels: frozenset[str]) -> Contents:
    """An Arrow file does not list the lengths of its batches, and they may be of any size."""
    contents = Contents([], [])

    def blocks() -> Iterator[pa.Table]:
        with file.open() as stream:
            seekable = stream.read(6) == b"ARROW1"
            stream.seek(0)
            reader = pa.ipc.open_file(stream) if seekable else pa.ipc.open_stream(stream)
            contents.index = _described(reader.schema, file.entry.name).index
            for batch in map(reader.get_batch, range(reader.num_record_batches)) if seekable else reader:
                yield pa.Table.from_batches([batch])

    return stage(folder, blocks(), contents, labels)


def _stage_csv(file: File, folder: Folder, labels: frozenset[str]) -> Contents:
    dialect = delimited.dialect_of(file)
    if dialect is None:
        return Contents([], [])
    speller = Speller(doubtful=file.entry.name if dialect.delimiter == ";" else None)
    contents = Contents([], [], speller.votes, named=dialect.named)
    return stage(folder, delimited.read_blocks(file, dialect, speller, labels), contents, labels)
