"""Between Arrow and NumPy, by buffer.

``pa.array``, ``pa.scalar`` and ``to_numpy`` import pandas, which would cost every worker a third of a second.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from christoffel.arrays import Array


def is_number(kind: pa.DataType) -> bool:
    types = pa.types
    return bool(
        types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind) or types.is_boolean(kind)
    )


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column in one piece."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)


def view(array: pa.Array) -> Array:
    """The integers or floats of an array, not copied. What stands in a null's place is arbitrary."""
    letter = (
        "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    )
    dtype = np.dtype(f"{letter}{array.type.byte_width}")
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def flags(array: pa.Array) -> Array:
    """Booleans, with false for null."""
    return view(pc.and_kleene(array, array.is_valid()).cast(pa.uint8())).view(np.bool_)


def from_numpy(values: Array) -> pa.Array:
    if values.dtype.kind == "b":
        return from_numpy(values.astype(np.uint8)).cast(pa.bool_())
    if values.dtype.kind not in "iuf" or values.ndim != 1:
        return pa.array(values.tolist())
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if values.itemsize > 8:
        values = values.astype(np.float64)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def from_strings(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def blank(array: pa.Array, where: pa.Array) -> pa.Array:
    """The array with nulls where a condition holds."""
    return pc.if_else(where, pa.nulls(len(array), array.type), array)


def shown(value: Any) -> str:
    """A value, short enough for a one-line message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
