"""Which columns of a table are used, and as what."""

import difflib
import functools
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from christoffel.errors import InputError
from christoffel_pipeline.tables import limits
from christoffel_pipeline.tables.buffers import is_list, is_number, is_text, shown, view, whole
from christoffel_pipeline.tables.encoding import as_categories
from christoffel_pipeline.tables.spelling import NUMBER_LIKE
from christoffel_pipeline.tables.table import Runner, Span, Table

_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)?")
_TASK_ROWS = 2**21


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def require_rows(table: Table) -> None:
    if not table.rows:
        raise InputError(f"{table.name} has no rows. Check the export that made it.")


def require_known(table: Table, names: Sequence[str], flag: str) -> None:
    known = set(table.schema.names)
    for name in (name for name in names if name not in known):
        lowered = {column.lower(): column for column in table.schema.names}
        near = difflib.get_close_matches(name.lower(), lowered, 1)
        hint = (
            f"Did you mean {lowered[near[0]]!r}?"
            if near
            else f"The columns are {listed(table.schema.names, 20)}."
        )
        if near and "," in near[0]:
            hint += " Put a name that holds a comma in double quotes, inside the shell's quotes."
        raise InputError(f"There is no column {name!r} for {flag}. {hint}")


def require_everywhere(table: Table, names: Sequence[str]) -> None:
    for name in (name for name in names if name in table.absent):
        raise InputError(
            f"{table.absent[name]} has no column {name!r}, though other files do. "
            "Add it there, or leave it out with --exclude."
        )


def is_vector(kind: pa.DataType) -> bool:
    return is_list(kind) and is_number(kind.value_type)


def describe(kind: pa.DataType) -> str:
    if is_text(kind):
        return "text"
    if pa.types.is_temporal(kind):
        return "dates or times"
    return "no values" if kind == pa.null() else str(kind)


def select(
    table: Table, columns: Sequence[str], categorical: Sequence[str], roles: Mapping[str, str]
) -> tuple[list[str], list[tuple[str, str]]]:
    """The columns to use, and the others with their reasons. ``roles`` are reasons known in advance."""
    asked = dict.fromkeys([*columns, *categorical])
    left_out = {}
    for field in table.schema:
        name = field.name
        if name in roles:
            left_out[name] = roles[name]
        elif name in asked:
            continue
        elif columns:
            left_out[name] = "not in --columns"
        elif name in table.incidental or _INDEX.fullmatch(name):
            left_out[name] = table.incidental.get(name, "a saved pandas index")
        elif not (is_number(field.type) or is_vector(field.type)):
            left_out[name] = describe(field.type)
    for name in _numbers_as_text(table, [name for name, reason in left_out.items() if reason == "text"]):
        left_out[name] = "numbers saved as text; name it in --columns to use it"
    used = [name for name in (asked if columns else table.schema.names) if name not in left_out]
    if not used:
        reasons = listed([f"{shown(name)} ({reason})" for name, reason in left_out.items()])
        raise InputError(
            f"No column can be used: {reasons}. Supply numbers, or encode text with --categorical."
        )
    return used, list(left_out.items())


def _numbers_as_text(table: Table, names: list[str]) -> list[str]:
    """Typed formats say that a column is text, as for postal codes. It is respected, but worth a word."""
    if not names:
        return []
    head = next(table.span(0, 256).batches(names, 256))
    counts = {name: whole(pc.match_substring_regex(as_categories(head[name]), NUMBER_LIKE)) for name in names}
    return [name for name, matches in counts.items() if matches.true_count > matches.false_count]


def vector_width(table: Table, name: str) -> int:
    """The usual length among the first lists, so that an odd first row is the one reported."""
    kind = table.schema.field(name).type
    if pa.types.is_fixed_size_list(kind) and kind.list_size:
        return int(kind.list_size)
    for batch in table.span(0, table.rows).batches([name], 256):
        lengths = view(pc.list_value_length(whole(batch[name])).drop_null())
        if lengths.any():
            values, first, counts = np.unique(lengths[lengths > 0], return_index=True, return_counts=True)
            return int(values[np.lexsort((first, -counts))[0]])
    raise InputError(f"Column {name!r} holds only empty lists. Name it in --exclude.")


def gather_categories(table: Table, names: Sequence[str], run: Runner | None) -> dict[str, tuple[str, ...]]:
    """The sorted values of each column, over all rows."""
    if not names:
        return {}
    spans = [table.span(start, start + _TASK_ROWS) for start in range(0, table.rows, _TASK_ROWS)]
    task = functools.partial(_distinct, tuple(names))
    found = run.map("categories", task, spans) if run is not None else list(map(task, spans))
    categories = {name: set().union(*(part[name] for part in found)) for name in names}
    for name, values in categories.items():
        _check_count(name, values)
        if not values:
            raise InputError(f"Column {name!r} has no values. Remove it from --categorical.")
    return {name: tuple(sorted(values)) for name, values in categories.items()}


def _distinct(names: tuple[str, ...], span: Span) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {name: set() for name in names}
    for batch in span.batches(names, 65_536):
        for name in names:
            try:
                found[name].update(pc.unique(as_categories(batch[name])).drop_null().to_pylist())
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise InputError(
                    f"Column {name!r} holds {batch[name].type}, not labels. Remove it from --categorical."
                ) from error
            _check_count(name, found[name])
    return found


def _check_count(name: str, values: set[str]) -> None:
    if len(values) > limits.CATEGORIES:
        raise InputError(
            f"Column {name!r} has more than the limit of {limits.CATEGORIES:,} categories. "
            "Group its values, or remove it from --categorical."
        )
