"""A store's input rows: read again from the files, or rebuilt from the values that the store keeps."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from christoffel import InputError
from christoffel.arrays import Array
from christoffel_pipeline.engine.engine import Engine
from christoffel_pipeline.folder import Folder, filesystem
from christoffel_pipeline.progress import Progress
from christoffel_pipeline.results.result import Result
from christoffel_pipeline.tables import Entry, Layout, Source, Table, locate, reopen


@contextlib.contextmanager
def input_table(result: Result, source: Any = None) -> Iterator[Table]:
    """The very rows that were scored. ``source`` gives them again if they were a Python object."""
    entries = [Entry(*entry) for entry in result.plan.inputs]
    found = reopen(entries, result.store.options) if source is None else locate(source, result.store.options)
    if list(found.entries) != entries:
        raise InputError(
            f"That source is not the input of {result.store.name}. Give the same rows, unchanged."
        )
    with _opened(found, result.reading.layout) as table:
        yield table


def matrix_of(frame: Any, layout: Layout) -> Array:
    """The unscaled matrix of a data frame."""
    with _opened(locate(frame), layout) as table:
        layout, span = (
            replace(layout, id=None, weight=None, targets=()).for_table(table),
            table.span(0, table.rows),
        )
        return layout.matrix(next(span.batches(layout.needs, table.rows)), 0, span)


def columns_of(layout: Layout, matrix: Array) -> dict[str, pa.Array]:
    """The table columns behind an unscaled matrix."""
    columns = {}
    for group in layout.groups:
        block = matrix[:, group.columns]
        if group.kind == "number":
            columns[group.name] = pa.array(block[:, 0], from_pandas=True)
        elif group.kind == "vector":
            columns[group.name] = pa.FixedSizeListArray.from_arrays(block.ravel(), block.shape[1])
        else:
            labels = np.array(group.categories)[block.argmax(axis=1)]
            columns[group.name] = pa.array(labels, pa.string(), mask=~(block.max(axis=1) > 0.999))
    return columns


def unscaled(result: Result, points: Array) -> Array:
    """Scaled rows in the input's units, without the rounding that would turn 58.9 into 58.900000000000006."""
    scaling = result.fitted.scaling
    values = points * scaling.scale + scaling.centre
    unit = 10.0 ** np.clip(np.floor(np.log10(np.abs(values) + np.abs(scaling.centre) + 1e-300)) - 13, -22, 22)
    tidy: Array = np.where(unit < 1, np.round(values / unit) / np.round(1 / unit).clip(1), values)
    return np.where(
        np.abs(tidy - values) <= 1e-13 * np.abs(scaling.scale) + 1e-15 * np.abs(values), tidy, values
    )


def beside(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> pa.Table:
    """Results and then input columns. An input column that has a result's name gets a prefix."""
    columns = dict(ours)
    for name, values in theirs.items():
        label = name
        while label in columns or (label != name and label in theirs):
            label = f"input_{label}"
        columns[label] = values
    return pa.table(columns)


def score_columns(result: Result, scores: Mapping[str, Array]) -> dict[str, pa.Array]:
    """Arrays of a store as table columns, with a column for each target, and nulls for skipped rows."""
    columns: dict[str, pa.Array] = {}
    for name in sorted(scores, key=lambda name: (name != "row", name != "id")):
        values = scores[name]
        if values.ndim == 2:
            targets = zip(result.reading.layout.targets, values.T, strict=True)
            columns |= {f"{name}_{target}": pa.array(column, from_pandas=True) for target, column in targets}
        else:
            columns[name] = pa.array(
                values, pa.string() if values.dtype == object else None, from_pandas=True
            )
    return columns


@contextlib.contextmanager
def _opened(source: Source, layout: Layout) -> Iterator[Table]:
    labels = [group.name for group in layout.groups if group.kind == "category"] + [layout.id or ""]
    with (
        tempfile.TemporaryDirectory(prefix="christoffel-") as scratch,
        Engine(Progress(quiet=True)) as engine,
    ):
        yield source.open(Folder(*filesystem(scratch)), engine, filter(None, labels))
