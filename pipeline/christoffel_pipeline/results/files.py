"""Writing a result to a file, whole or not at all."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from christoffel import InputError
from christoffel.threads import spread
from christoffel_pipeline.folder import Folder, filesystem
from christoffel_pipeline.results.result import Result
from christoffel_pipeline.tables.buffers import is_text

Path = str | os.PathLike[str]

_ENDINGS = (".parquet", ".csv", ".csv.gz")


def destination(result: Result, output: Path, endings: tuple[str, ...] = _ENDINGS) -> Folder:
    """The file to write, once it is known to be neither an input nor a part of the store."""
    target = Folder(*filesystem(output, result.store.options if "://" in os.fspath(output) else None))
    inputs = [name for name, *_ in (*result.plan.inputs, *result.fitted.folded) if name]
    target.require_apart([result.store.name, *inputs])
    if not target.path.lower().endswith(endings) or target.fs.isdir(target.path):
        raise InputError(f"The output must be a file that ends in {' or '.join(endings)}, not {target.name}.")
    return target


@contextlib.contextmanager
def writing(target: Folder) -> Iterator[Any]:
    temporary = f"{target.path}.{uuid.uuid4().hex}.partial"
    try:
        if target.local:
            os.makedirs(os.path.dirname(target.path), exist_ok=True)
        with target.fs.open(
            temporary, "wb", compression="gzip" if target.path.lower().endswith(".gz") else None
        ) as file:
            yield file
        target.fs.mv(temporary, target.path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            target.fs.rm_file(temporary)


def write_tables(target: Folder, tables: Iterable[pa.Table]) -> None:
    """Write at least one table, all of one schema, as Parquet or CSV."""
    from pyarrow.parquet import ParquetWriter

    tables = iter(tables)
    first = next(tables)
    tables = itertools.chain([first], tables)
    with writing(target) as file:
        if not target.path.lower().endswith(".parquet"):
            for text in spread(_csv, enumerate(tables)):
                file.write(text)
            return
        repetitive = [field.name for field in first.schema if is_text(field.type)]
        with ParquetWriter(file, first.schema, use_dictionary=repetitive) as writer:
            for table in tables:
                writer.write_table(table)


def _csv(item: tuple[int, pa.Table]) -> pa.Buffer:
    from pyarrow import csv

    index, table = item
    names = _inert(pa.array(table.column_names)).to_pylist()
    sink = pa.BufferOutputStream()
    csv.write_csv(
        pa.table(list(map(_inert, table.columns)), names), sink, csv.WriteOptions(include_header=not index)
    )
    return sink.getvalue()


def _inert(column: Any) -> Any:
    """Values that CSV can hold. A quote before a would-be formula makes a spreadsheet show it as text."""
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        return pa.array(
            [None if value is None else json.dumps(value, default=str) for value in column.to_pylist()],
            pa.string(),
        )
    if not is_text(column.type):
        return column
    return pc.replace_substring_regex(column.cast(pa.large_string()), r"^(\s*[=+\-@]|[\t\r])", r"'\1")
