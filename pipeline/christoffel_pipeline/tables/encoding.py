"""One Arrow column as floats: numbers, vectors and categories. Missing values become NaN."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from christoffel.arrays import Array
from christoffel.errors import InputError
from christoffel_pipeline.tables.buffers import blank, flags, from_strings, is_text, view, whole
from christoffel_pipeline.tables.spelling import parse

Where = Callable[[int], str]


def write_numbers(column: pa.Array | pa.ChunkedArray, out: Array, name: str, where: Where) -> None:
    if is_text(column.type):
        column = parse(whole(column), name, where)
    elif not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        column = column.cast(pa.float64(), safe=False)
    row = 0
    for chunk in getattr(column, "chunks", [column]):
        part = out[row : row + len(chunk)]
        part[:] = view(chunk)
        if chunk.null_count:
            part[flags(chunk.is_null())] = np.nan
        infinite = np.isinf(part)
        if infinite.any():
            part[infinite] = np.nan
        row += len(chunk)


def write_vectors(column: pa.ChunkedArray, out: Array, name: str, where: Where) -> None:
    array, width = whole(column), out.shape[1]
    if array.null_count == len(array):
        out[:] = np.nan
        return
    there = flags(array.is_valid())
    lengths = view(pc.list_value_length(array))
    if (ragged := there & (lengths != width)).any():
        row = int(np.argmax(ragged))
        raise InputError(
            f"{where(row)}, column {name!r} has {lengths[row]} values, not {width}. "
            "Give every list the same length, or name the column in --exclude."
        )
    items = array.flatten()  # Unlike .values, this respects slices and skips null lists.
    values = np.empty(len(items))
    write_numbers(items, values, name, lambda item: where(int(np.flatnonzero(there)[item // width])))
    if array.null_count:
        out[:] = np.nan
        out[there] = values.reshape(-1, width)
    else:
        out[:] = values.reshape(-1, width)


def as_labels(column: pa.ChunkedArray) -> pa.Array:
    """Values as text, so that 1 in a Parquet file and "1" in a CSV file are one category."""
    array = whole(column)
    if pa.types.is_floating(array.type):
        array = blank(array, pc.is_nan(array))
    if array.type == pa.binary(16):  # A UUID, which is no valid text.
        return pa.array([None if value is None else value.hex() for value in array.to_pylist()], pa.string())
    return array.cast(pa.string())


def as_categories(column: pa.ChunkedArray) -> pa.Array:
    """Labels that do not depend on who saved them: pandas writes 1 as 1.0 beside a gap, and true as True."""
    labels = pc.replace_substring_regex(pc.utf8_trim_whitespace(as_labels(column)), r"^(-?\d+)\.0+$", r"\1")
    return pc.if_else(
        pc.match_substring_regex(labels, "^(True|TRUE|False|FALSE)$"), pc.ascii_lower(labels), labels
    )


def write_categories(column: pa.ChunkedArray, out: Array, categories: Sequence[str]) -> None:
    """One-hot. A category that is not among the known ones is all zeros."""
    labels = as_categories(column)
    codes = pc.index_in(labels, from_strings(categories))
    known = np.flatnonzero(flags(codes.is_valid()))
    out[:] = 0.0
    out[known, view(codes)[known]] = 1.0
    if labels.null_count:
        out[flags(labels.is_null())] = np.nan
