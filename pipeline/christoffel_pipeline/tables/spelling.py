"""Numbers that are written as text."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from christoffel.errors import InputError
from christoffel_pipeline.tables.buffers import blank, flags, from_strings, shown

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n")

_EXPONENT = r"([eE][-+]?\d+)?"
_PLAIN = rf"(?i)^[-+]?((\d+\.?\d*|\.\d+){_EXPONENT}|inf|infinity)$"
_GROUPED = r"[1-9]\d{0,2}(%s\d{3})+"
_SPACES = " '\u00a0\u202f"
# Whatever a reader would call a number, also with a currency or a unit. Dates and versions are not.
NUMBER_LIKE = (
    rf"(?i)^[-+−(]?[$€£¥]? ?[-+]?((\d+|{_GROUPED % f'[.,{_SPACES}]'})([.,]\d*)?|[.,]\d+|inf|infinity)"
    rf"{_EXPONENT}( ?[%$€£¥]| [a-zµ°/]{{1,4}})?\)?$"
)


def _proof(mark: str, other: str) -> str:
    """Numbers in which ``mark`` can only be the decimal mark. 1,234 is not one."""
    return (
        rf"^[-+]?(\d*[{mark}](\d{{1,2}}|\d{{4,}})|(0?|\d{{4,}})[{mark}]\d+|\d[{mark}]\d+[eE][-+]?\d+"
        rf"|{_GROUPED % f'[{other}{_SPACES}]'}([{mark}]\d+|[{other}]\d{{3}})){_EXPONENT}$"
    )


def _count(column: pa.Array, pattern: str) -> int:
    return int(pc.match_substring_regex(column, pattern).true_count)


def _cast(column: pa.Array, *kinds: pa.DataType) -> pa.Array | None:
    for kind in kinds:
        try:
            column[:64].cast(kind)  # A cast that fails builds a message for every value, which is slow.
            return column.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _cleaned(column: pa.Array) -> pa.Array:
    column = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return blank(column, pc.is_in(pc.ascii_lower(column), from_strings(MISSING)))


@dataclass
class Speller:
    """Gives types to the text columns of one file, a block of rows at a time.

    A column with any word in it stays text for that block. ``votes`` counts, for each column, the values
    that look like numbers less those that do not, so that its type is settled over all rows.
    ``doubtful`` names a file in which a point may well mark thousands, as it does beside semicolons.
    """

    doubtful: str | None = None
    mark: str | None = None
    votes: dict[str, int] = field(default_factory=dict)

    def table(self, table: pa.Table, verbatim: frozenset[str]) -> pa.Table:
        names = table.column_names
        columns = {name: pa.concat_arrays(table[name].chunks) for name in names}
        if self.mark is None:
            self._find_mark({name: column for name, column in columns.items() if name not in verbatim})
        typed = [
            kept(columns[name]) if name in verbatim else self.column(name, columns[name]) for name in names
        ]
        return pa.Table.from_arrays(typed, names)

    def column(self, name: str, column: pa.Array) -> pa.Array:
        kinds = [pa.int64()] if self.mark == "," else [pa.int64(), pa.float64()]
        typed = _cast(column, *kinds)
        if typed is None:
            column = _cleaned(column)
            typed = _cast(column, *kinds, pa.bool_())
        present = len(column) - column.null_count
        if not present:
            return pa.nulls(len(column))
        numbers = present
        if typed is None:
            numbers = _count(column, NUMBER_LIKE) or _count(column, "(?i)^(true|false)$")
            if 2 * numbers >= present:
                column = self._respelt(column)
                typed = _cast(column, pa.int64(), pa.float64())
        elif self.mark is None and typed.type == pa.float64() and _count(column, r"\."):
            self.mark = "."
        self.votes[name] = self.votes.get(name, 0) + 2 * numbers - present
        return column if typed is None else typed

    def _find_mark(self, columns: dict[str, pa.Array]) -> None:
        marks = b",." if self.doubtful else b","
        contents = (column.buffers()[2].to_pybytes() for column in columns.values() if column.buffers()[2])
        if not any(mark in content for content in contents for mark in marks):
            return
        columns = {name: pc.utf8_trim_whitespace(column) for name, column in columns.items()}
        commas = sum(_count(column, _proof(",", ".")) for column in columns.values())
        points = sum(_count(column, _proof(".", ",")) for column in columns.values())
        if commas or points:
            self.mark = "," if commas > points else "."
        elif self.doubtful:
            for name, column in columns.items():
                grouped = column.filter(pc.match_substring_regex(column, rf"^-?{_GROUPED % '[.]'}$"))
                if len(grouped) and _count(column, r"^-?[1-9]\d{1,2}$"):
                    raise InputError(
                        f"{self.doubtful}, column {name!r}: the point in {shown(grouped[0].as_py())} may "
                        "mark decimals or thousands. Save plain numbers, with commas between the fields."
                    )

    def _respelt(self, column: pa.Array) -> pa.Array:
        """Drop the marks between thousands and write a decimal point, where the file shows which is which."""
        if self.mark is None:
            return column
        other = "," if self.mark == "." else "."
        # A column that has the other decimal mark too gives no right to read its 1.234 as thousands.
        groups = f"[{_SPACES}]" if _count(column, _proof(other, self.mark)) else f"[{other}{_SPACES}]"
        grouped = pc.match_substring_regex(column, rf"^[-+]?{_GROUPED % groups}([{self.mark}]\d*)?$")
        if grouped.true_count:
            column = pc.if_else(grouped, pc.replace_substring_regex(column, groups, ""), column)
        if self.mark == ",":
            decimal = pc.match_substring_regex(column, rf"^[-+]?\d*,\d*{_EXPONENT}$")
            column = pc.if_else(decimal, pc.replace_substring(column, ",", "."), column)
        return column


def kept(column: pa.Array) -> pa.Array:
    """Labels as integers if that loses nothing of their spelling, else as they are."""
    column = pc.utf8_trim_whitespace(column)
    typed = _cast(column, pa.int64())
    return typed if typed is not None and typed.cast(pa.string()).equals(column) else column


def parse(column: pa.Array, name: str, where: Callable[[int], str]) -> pa.Array:
    """Text as floats. ``where`` names the place of a value that is no number."""
    column = _cleaned(column)
    typed = _cast(column, pa.float64(), pa.bool_())
    if typed is not None:
        return typed.cast(pa.float64())
    words = flags(pc.invert(pc.match_substring_regex(column, _PLAIN)))
    strays = words & ~flags(pc.match_substring_regex(column, "(?i)^(true|false)$"))
    row = int(np.argmax(strays if strays.any() else words))
    value = column[row : row + 1]
    problem = "is not a number. Correct it or leave the cell empty"
    if _count(value, rf"^[-+]?{_GROUPED % ','}$"):
        problem = "has a comma that may mark decimals or thousands. Save plain numbers like 1234.5"
    elif _count(value, NUMBER_LIKE):
        problem = "is not a plain number. Save it like 1234.5, with no unit"
    raise InputError(
        f"{where(row)}, column {name!r}: {shown(value[0].as_py())} {problem}, "
        "or name the column in --exclude or --categorical."
    )
