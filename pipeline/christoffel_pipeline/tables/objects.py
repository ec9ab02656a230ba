"""Input that is a Python object: NumPy arrays, pandas frames, Arrow tables and Dask collections."""

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa

from christoffel.errors import InputError
from christoffel_pipeline.folder import Folder
from christoffel_pipeline.tables import limits
from christoffel_pipeline.tables.dialect import check_distinct
from christoffel_pipeline.tables.manifest import Entry
from christoffel_pipeline.tables.pieces import (
    Contents,
    MemoryPiece,
    array_schema,
    array_step,
    from_array,
    saved_index,
)
from christoffel_pipeline.tables.spelling import Speller
from christoffel_pipeline.tables.staging import stage, staged
from christoffel_pipeline.tables.table import Runner

MEMORY, DASK = "<memory>", "<dask>"


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "to_delayed") and hasattr(data, "ndim")


def identify(data: Any) -> Entry:
    if is_dask(data):
        from dask.base import tokenize

        return Entry(DASK, 0, tokenize(data))
    digest, size = hashlib.sha256(), 0
    for piece in _contents(data, frozenset(), MEMORY).pieces:
        assert isinstance(piece, MemoryPiece)
        if isinstance(piece.data, pa.Table):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, piece.data.schema) as writer:
                writer.write_table(piece.data.combine_chunks())
            content = sink.getvalue()
        else:
            digest.update(repr((piece.data.dtype, piece.data.shape)).encode())
            if isinstance(piece.data, np.ma.MaskedArray):
                digest.update(np.ma.getmaskarray(piece.data).tobytes())
            content = piece.data.tobytes()
        digest.update(content)
        size += len(content)
    return Entry(MEMORY, size, digest.hexdigest()[:32])


def open_object(data: Any, folder: Folder, run: Runner, labels: frozenset[str]) -> Contents:
    if not is_dask(data):
        return _stage(data, folder, labels, MEMORY) if run.remote else _contents(data, labels, MEMORY)
    from dask.delayed import delayed

    if hasattr(data, "chunks"):
        array_schema(data.shape, data.dtype, DASK)
        blocks = list((data.rechunk({1: -1}) if data.ndim == 2 else data).to_delayed().ravel())
    else:
        blocks = data.to_delayed()
    parts = [staged(folder / str(index)) for index in range(len(blocks))]
    tasks = [
        delayed(_stage)(block, delayed(folder / str(index), traverse=False), labels, DASK)
        for index, block in enumerate(blocks)
        if parts[index] is None
    ]
    fresh = iter(run.compute("convert", tasks) if tasks else ())
    return _joined([part or next(fresh) for part in parts])


def _joined(parts: list[Contents]) -> Contents:
    joined = Contents([], [], index=parts[0].index, named=parts[0].named)
    for part in parts:
        joined.pieces += part.pieces
        joined.schemas += [schema for schema in part.schemas if part.pieces and schema not in joined.schemas]
        joined.gaps += part.gaps
        for name, votes in part.votes.items():
            joined.votes[name] = joined.votes.get(name, 0) + votes
    return joined


def _stage(data: Any, folder: Folder, labels: frozenset[str], name: str) -> Contents:
    if done := staged(folder):
        return done
    contents = _contents(data, labels, name)
    blocks = (block for piece in contents.pieces for block in piece.read([(0, piece.rows)], ()))
    return stage(folder, blocks, contents, labels)


def _contents(data: Any, labels: frozenset[str], name: str) -> Contents:
    if isinstance(data, np.ndarray):
        array_schema(data.shape, data.dtype, name)
        schema = from_array(data[:1]).schema
        contents = Contents([], [schema], named=bool(data.dtype.names))
    else:
        data, contents = _table(data, labels, name)
        limits.check_columns(data.num_columns, name)
        check_distinct(data.column_names, name)
        contents.schemas = [data.schema.remove_metadata()]
        contents.gaps = [label for label in labels.intersection(data.column_names) if data[label].null_count]
    step = array_step(tuple(max(length, 1) for length in data.shape))
    contents.pieces = [MemoryPiece(data[start : start + step]) for start in range(0, len(data), step)]
    return contents


def _table(data: Any, labels: frozenset[str], name: str) -> tuple[pa.Table, Contents]:
    if hasattr(data, "iloc"):
        return _from_pandas(data.to_frame() if data.ndim == 1 else data, labels)
    if not hasattr(data, "__arrow_c_stream__"):
        raise InputError(
            f"Cannot read an input of type {type(data).__name__}. Give a path, a list of paths, "
            "a NumPy array, a pandas frame, an Arrow table or a Dask collection."
        )
    table = data if isinstance(data, pa.Table) else pa.table(data)
    return table, Contents([], [], index=saved_index(table.schema))


def _from_pandas(frame: Any, labels: frozenset[str]) -> tuple[pa.Table, Contents]:
    speller = Speller()

    def convert(name: str, values: Any) -> pa.Array:
        if values.dtype.kind != "c":
            try:
                return pa.array(values, from_pandas=True)
            except (pa.ArrowException, OverflowError):
                pass
        # Numbers mixed with words are judged like a column of a CSV file.
        cells = [
            None if missing else str(value) for value, missing in zip(values, values.isna(), strict=True)
        ]
        text = pa.array(cells, pa.string())
        return text if name in labels else speller.column(name, text)

    columns = [(str(name), values) for name, values in frame.items()]
    taken = {name for name, _ in columns}
    levels = [(str(name), level) for level, name in enumerate(frame.index.names) if name is not None]
    index = [(name, frame.index.get_level_values(level)) for name, level in levels if name not in taken]
    names = [name for name, _ in columns + index]
    table = pa.Table.from_arrays([convert(*column) for column in columns + index], names)
    return table, Contents([], [], speller.votes, [name for name, _ in index])
