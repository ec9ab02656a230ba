"""A store's arrays as a Parquet or CSV file."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from christoffel import InputError
from christoffel_pipeline.results.files import Path, destination, write_tables
from christoffel_pipeline.results.inputs import beside, input_table, score_columns
from christoffel_pipeline.results.result import Result, open
from christoffel_pipeline.tables import Table
from christoffel_pipeline.tables.buffers import is_number


def export(
    store: Path | Result, output: Path, *, with_input: bool = False, source: Any = None
) -> dict[str, Any]:
    """Write every row's results to a .parquet, .csv or .csv.gz file, a chunk at a time.

    ``with_input`` adds the input's columns. If the input was a Python object, give it again as ``source``.
    """
    result = open(store)
    target = destination(result, output)
    with contextlib.ExitStack() as stack:
        table = stack.enter_context(input_table(result, source)) if with_input else None
        write_tables(target, _tables(result, table))
    return {"output": target.name, "rows": len(result)}


def _tables(result: Result, table: Table | None) -> Iterator[pa.Table]:
    if not len(result):
        none = np.empty(0, np.int64)
        yield pa.table(score_columns(result, {"row": none, **result.at(none, result.arrays)}))
        return
    scores = (score_columns(result, chunk) for chunk in result.chunks(result.arrays))
    if table is None:
        yield from map(pa.table, scores)
        return
    names = [name for name in table.schema.names if name != "id" or result.reading.layout.id != "id"]
    batches = _with_words(table, dict(result.reading.layout.left_out).keys() - {*result.reading.layout.needs})
    for ours, theirs in zip(
        scores, batches.span(0, table.rows).batches(names, result.chunk_rows), strict=True
    ):
        yield beside(ours, {name: theirs[name] for name in names})


def _with_words(table: Table, unread: set[str]) -> Table:
    """A number column that the run never read may hold a stray word. It is then exported as text."""
    schema = table.schema
    for index, field in enumerate(table.schema):
        if field.name in unread and is_number(field.type):
            try:
                for _ in table.span(0, table.rows).batches([field.name], 2**20):
                    pass
            except InputError:
                schema = schema.set(index, field.with_type(pa.large_string()))
    return replace(table, schema=schema)
