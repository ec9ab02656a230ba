"""One type for a column whose files disagree, and the conversion to it."""

from collections.abc import Callable, Collection

import pyarrow as pa

from christoffel.errors import InputError
from christoffel_pipeline.tables.buffers import is_list, is_number, is_text, whole
from christoffel_pipeline.tables.spelling import parse


def common_type(kinds: Collection[pa.DataType], votes: int | None, label: bool) -> pa.DataType:
    """Numbers beside text stay numbers, so that the text is reported, unless it was counted and has won."""
    kinds = {_plain(kind) for kind in kinds} - {pa.null()}
    if not kinds:
        return pa.null()
    if not label and votes is not None and any(map(is_text, kinds)):
        return pa.float64() if votes >= 0 else pa.string()
    if len(kinds) == 1:
        return next(iter(kinds))
    if all(map(pa.types.is_integer, kinds)) and pa.uint64() not in kinds:
        return pa.int64()
    if any(map(is_list, kinds)):
        numeric = all(
            is_number(kind.value_type) or kind.value_type == pa.null() for kind in kinds if is_list(kind)
        )
        return pa.large_list(pa.float64() if numeric else pa.large_string())
    return pa.float64() if not label and any(map(is_number, kinds)) else pa.large_string()


def _plain(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return kind.storage_type
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def convert(column: pa.ChunkedArray, kind: pa.DataType, name: str, where: Callable[[int], str]) -> pa.Array:
    """A column as the table's type. ``where`` names the place of one of its rows."""
    if column.type == kind:
        return column
    if is_text(column.type) and pa.types.is_floating(kind):
        return parse(whole(column), name, where).cast(kind)
    try:
        return column.cast(kind, safe=not pa.types.is_floating(kind))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"{where(0)}, column {name!r} holds {column.type}, unlike the other files. "
            "Give it one type, or name it in --exclude."
        ) from error
