"""The separator and the header of a CSV file, from its first lines."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass

from christoffel.errors import InputError
from christoffel_pipeline.tables import limits
from christoffel_pipeline.tables.buffers import shown
from christoffel_pipeline.tables.spelling import MISSING, NUMBER_LIKE

_RECORDS = 200
_YEAR = re.compile(r"(18|19|20|21)\d\d")
_NUMBER = re.compile(f"{NUMBER_LIKE}|^(true|false)$")


@dataclass(frozen=True)
class Dialect:
    """``start`` is the length in bytes of what comes before the first row of data."""

    delimiter: str
    names: list[str]
    start: int
    named: bool


@dataclass(frozen=True)
class _Record:
    cells: list[str]
    start: int
    stop: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def sniff(text: str, complete: bool, name: str) -> Dialect | None:
    """The dialect of a file that starts with ``text``, or None if it holds nothing."""
    delimiter = _delimiter(text)
    records = _records(text, delimiter, complete, name)
    if not records:
        return None
    # Later lines count for more, so that a long title does not outvote a short table.
    widths: Counter[int] = Counter()
    for index, record in enumerate(records):
        widths[len(record.cells)] += 1 + index
    width = max(widths, key=lambda width: widths[width] * (3 if width > 1 else 1))
    limits.check_columns(width, name)
    if len(records) > 2 and _is_dated_title(records[0], records[1], width):
        del records[0]
    header = _header(records, width, name)
    if header is None:
        start = _first_row(records, width, delimiter, name).start
        return Dialect(delimiter, [f"x{i}" for i in range(width)], len(text[:start].encode()), False)
    names = _names(header.cells, width, records[-1].cells, name)
    return Dialect(delimiter, names, len(text[: header.stop].encode()), True)


def _delimiter(text: str) -> str:
    import clevercsv

    if declared := re.match('\ufeff?"?sep=(.)"?[\r\n]', text):
        return declared[1]
    sample = text[:16_384]
    if len(text) > len(sample):
        sample = sample[: sample.rfind("\n") + 1] or sample
    found = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
    return (found.delimiter if found else "") or ","


def _records(text: str, delimiter: str, complete: bool, name: str) -> list[_Record]:
    """The first records that are not blank."""
    stream = io.StringIO(text, newline="")
    start = stream.seek(int(text.startswith("\ufeff")))
    records: list[_Record] = []
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.LINE_BYTES))
    for cells in csv.reader(iter(stream.readline, ""), delimiter=delimiter, skipinitialspace=True):
        record = _Record([cell.strip() for cell in cells], start, stream.tell())
        if record.stop - start > limits.LINE_BYTES:
            raise too_long(name)
        if len(records) == _RECORDS or (record.stop == len(text) and not complete):
            break
        if record.filled:
            records.append(record)
        start = record.stop
    if not records and not complete:
        raise too_long(name)
    return records


def too_long(name: str) -> InputError:
    return InputError(
        f"{name} has a line longer than the limit of {limits.LINE_BYTES >> 20} MiB. "
        "Look for a quote that is never closed, or save the table as Parquet."
    )


def _split(cells: list[str]) -> tuple[list[str], int]:
    """The cells that are numbers, and how many are words."""
    present = [cell for cell in cells if cell.lower() not in MISSING]
    numbers = [cell for cell in present if _NUMBER.match(cell)]
    return numbers, len(present) - len(numbers)


def _is_dated_title(first: _Record, second: _Record, width: int) -> bool:
    """A line like "Sales, 2024" could be a row, but for the blank line and the table that follow it."""
    mixed = _split(first.cells[:1])[1] and _split(first.cells)[0]
    unlike = len(first.cells) != width or _split(second.cells)[1] == width
    return bool(mixed and unlike and first.stop < second.start and len(second.cells) == width)


def _header(records: list[_Record], width: int, name: str) -> _Record | None:
    """The first line with words above the columns of numbers, unless data comes before it."""
    full = [record for record in records if len(record.cells) == width]
    body = [record.cells for record in full[len(full) // 2 :][-20:]]
    columns = [_split([cells[index] for cells in body]) for index in range(width)]
    numeric = [index for index, (numbers, words) in enumerate(columns) if numbers and len(numbers) >= words]
    used = sum(bool(numbers or words) for numbers, words in columns)
    if not numeric:
        return next((record for record in full if 2 * record.filled > used), full[0])
    partial = None
    for record in records:
        cells = record.cells
        if len(cells) == width - 1 > 1 or (len(cells) == width + 1 and not cells[-1]):
            cells = _aligned(cells, width, body[-1])
        if len(cells) != width:
            continue
        numbers, words = _split([cells[index] for index in numeric])
        if words > len(numbers) or _counts_up(numbers, words, [columns[index][0] for index in numeric], name):
            if len(record.cells) != width:
                partial = record
            elif width == 1 or sum(map(bool, cells[1:])) >= max(used - 1, 1):
                return record
            elif record.filled > 1:
                partial = record
        elif numbers and len(record.cells) == width:
            # A word and a value in a wider table, like "Rows,30,,", is a note on the export.
            if partial or not (record.filled == 2 < used and _split(cells[:1])[1] and cells[1]):
                return partial
        elif not numbers and record.filled >= max(used, 2) and record is full[0]:
            partial = record if _split(cells)[1] > width - len(numeric) else None
    return partial


def _counts_up(first: list[str], words: int, columns: list[list[str]], name: str) -> bool:
    """Whether a line's numbers are names: the 0, 1, 2 that pandas writes, or years."""
    if len(first) < 2 or not all(cell.isdecimal() and len(cell) < 6 for cell in first):
        return False
    values, below = list(map(int, first)), [cell for column in columns for cell in column]
    if all(map(_YEAR.fullmatch, first)) and sorted(set(values)) in (values, values[::-1]):
        return bool(words) or 2 * sum(bool(_YEAR.fullmatch(cell)) for cell in below) < len(below)
    if first != [str(index) for index in range(len(first))]:
        return False
    if words or not all(cell.lstrip("-").isdecimal() for cell in below):
        return True
    raise InputError(
        f"{name} starts with {shown(', '.join(first))}, which may be names or data. "
        "Put names that are not numbers on its first line."
    )


def _first_row(records: list[_Record], width: int, delimiter: str, name: str) -> _Record:
    """Where data without a header starts. Only titles are passed over, so no row is lost."""
    for index, record in enumerate(records):
        first = record.cells[0]
        if first.startswith("#") or (width > 1 and record.filled == 1 and _split([first])[1]):
            continue
        above = records[index - 1]
        adjacent = index and len(above.cells) == 1 and above.stop == record.start
        if adjacent and delimiter == "," and re.fullmatch(r"-?\d+,\d+", ",".join(record.cells)):
            raise InputError(
                f"{name} has one name above {shown(','.join(record.cells))}, which may be one number or two. "
                "Use a decimal point, or name both columns."
            )
        return record
    return records[0]


def _aligned(cells: list[str], width: int, row: list[str]) -> list[str]:
    """Allow for a separator at the end of some lines, and for R, which gives its row names no heading."""
    if len(cells) >= width:
        return cells[:width]
    return ["", *cells] if row[-1] else [*cells, ""]


def _names(cells: list[str], width: int, row: list[str], name: str) -> list[str]:
    cells = _aligned([cells[0].removeprefix("# "), *cells[1:]], width, row)
    names = [" ".join(cell.split()) or f"Unnamed: {index}" for index, cell in enumerate(cells)]
    check_distinct(names, name)
    return names


def check_distinct(names: list[str], name: str) -> None:
    if repeated := [column for column, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{name} has two columns called {shown(repeated[0])}. Give each column one name of its own."
        )
