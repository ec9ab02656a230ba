"""The row of totals that a spreadsheet may have below its data. It would pass for the rarest row."""

import math
import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from christoffel.errors import InputError

_LABEL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
# Enough columns to recognise the row, at no cost to a wide table.
_COLUMNS = 8


class Totals:
    """Sums the number columns of one file's blocks."""

    def __init__(self) -> None:
        self._sums: Counter[str] = Counter()
        self._last: pa.Table | None = None

    def passed(self, block: pa.Table) -> pa.Table:
        for field, column in zip(block.schema, block.columns[:_COLUMNS], strict=False):
            if pa.types.is_floating(field.type) or pa.types.is_integer(field.type):
                self._sums[field.name] += pc.sum(column).as_py() or 0
        self._last = block[-1:]
        return block

    def check(self, name: str, row: int) -> None:
        """Refuse a last row that is labelled as a total, and adds up one of the columns."""
        if self._last is None or row < 2:
            return
        (cells,) = self._last.to_pylist()
        labels = [cell for cell in cells.values() if isinstance(cell, str) and _LABEL.fullmatch(cell)]
        for column, total in self._sums.items() if labels else ():
            if (
                isinstance(cells[column], int | float)
                and total
                and math.isclose(total, 2 * cells[column], rel_tol=1e-3)
            ):
                raise InputError(
                    f"{name}, row {row} is labelled {labels[0]!r} and holds the sum of column {column!r}. "
                    "Remove that row, or it would be scored as data."
                )
