"""A weighted subset of a store's rows, drawn by leverage."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from christoffel import InputError
from christoffel.basis import Basis
from christoffel.rows import Reservoir, Rows
from christoffel_pipeline.results.files import Path, destination, write_tables
from christoffel_pipeline.results.inputs import beside, columns_of, input_table, score_columns, unscaled
from christoffel_pipeline.results.result import Result, open

# Keeps the draw apart from the keys that the fit used with the same seed.
_STREAM = 2**40


def sample(
    store: Path | Result,
    size: int | None = None,
    output: Path | None = None,
    *,
    seed: int = 0,
    landmarks: bool = False,
    source: Any = None,
) -> Any:
    """Draw ``size`` distinct rows by leverage, as a pandas frame, and write them if there is an ``output``.

    Σ weight × f(row) is unbiased for the sum of f over the table, each row counted by its own weight. With
    ``landmarks``, the model's landmarks are given instead, in the input's units. If the input was a Python
    object, give it again as ``source``.
    """
    return subset(open(store), size, output, seed, landmarks, source).to_pandas(integer_object_nulls=True)


def subset(
    result: Result, size: int | None, output: Path | None, seed: int, landmarks: bool, source: Any = None
) -> pa.Table:
    target = None if output is None else destination(result, output)
    if not (landmarks and size is None) and not (isinstance(size, Integral) and size >= 1):
        raise InputError(f"--size must be a whole number from 1 up, not {size!r}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"--seed must be a whole number from 0 up, not {seed!r}.")
    table = _landmarks(result, size, seed) if landmarks else _drawn(result, size or 0, seed, source)
    if target is not None:
        write_tables(target, [table])
    return table


def _drawn(result: Result, size: int, seed: int, source: Any) -> pa.Table:
    _require_size(size, len(result) - result.summary["rows_skipped"], "scored rows")
    none = np.empty(0)
    reservoir = Reservoir.of(Rows.of(np.empty((0, 0)), none, 0), none, size)
    for chunk in result.chunks(["leverage"]):
        count = len(chunk["row"])
        rows = Rows.of(np.empty((count, 0)), np.ones(count), seed + _STREAM, int(chunk["row"][0]))
        reservoir = reservoir.merge(Reservoir.of(rows, np.nan_to_num(chunk["leverage"]), size, reservoir.cut))
    drawn, layout = reservoir.sample(), result.reading.layout
    _require_size(size, len(drawn), "rows with any leverage")
    with input_table(result, source) as table:
        batch = table.take(drawn.positions, table.schema.names)
        weights = drawn.weights * layout.weights(batch, 0, table.span(0, table.rows))
    scores = {"row": drawn.positions, "weight": weights, "leverage": reservoir.importance}
    return beside(score_columns(result, scores), {name: batch[name] for name in batch.column_names})


def _landmarks(result: Result, size: int | None, seed: int) -> pa.Table:
    points = result.model.landmarks
    if size is not None and size != len(points):
        _require_size(size, len(points), "landmarks")
        empty = Basis.empty(result.model.kernel, points.shape[1])
        points = empty.extended(points, np.ones(len(points)), 0, size, np.random.default_rng(seed))[
            0
        ].landmarks
    return pa.table(columns_of(result.fitted.layout, unscaled(result, points)))


def _require_size(size: int, available: int, what: str) -> None:
    if size > available:
        raise InputError(f"--size is {size:,}, but the store has only {available:,} {what}. Ask for fewer.")
