"""CSV and TSV, streamed as typed blocks of rows."""

import codecs
import contextlib
import functools
import lzma
import zipfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from christoffel.errors import InputError
from christoffel_pipeline.tables import limits
from christoffel_pipeline.tables.buffers import blank, shown, whole
from christoffel_pipeline.tables.dialect import Dialect, sniff, too_long
from christoffel_pipeline.tables.manifest import File
from christoffel_pipeline.tables.spelling import Speller
from christoffel_pipeline.tables.totals import Totals

_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}


@contextlib.contextmanager
def _decompressed(file: File) -> Iterator[Any]:
    suffix = file.entry.name.lower().rpartition(".")[2]
    with file.open() as stream:
        if suffix in _CODECS:
            yield pa.CompressedInputStream(stream, _CODECS[suffix])
        elif suffix == "xz":
            with lzma.open(stream) as member:
                yield member
        elif suffix == "zip":
            archive = zipfile.ZipFile(stream)
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(names) != 1:
                raise InputError(f"{file.entry.name} holds {len(names)} files, not one. Unpack it.")
            yield archive.open(names[0])
        else:
            yield stream


def _not_text(name: str) -> InputError:
    return InputError(f"{name} is not UTF-8 text, Parquet, Arrow or .npy. Save it as one of those.")


def dialect_of(file: File) -> Dialect | None:
    with _decompressed(file) as stream:
        size = 2**18
        head = stream.read(size)
        if len(head) == size and max(head.count(b"\n"), head.count(b"\r")) < 50:
            size = 2 * limits.LINE_BYTES
            head += stream.read(size - len(head))
    complete = len(head) < size
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(head, complete)
    except UnicodeDecodeError as error:
        raise _not_text(file.entry.name) from error
    return sniff(text, complete, file.entry.name)


def read_blocks(
    file: File, dialect: Dialect, speller: Speller, verbatim: frozenset[str]
) -> Iterator[pa.Table]:
    """Every cell is read as text first, so that no type is fixed before all its values are seen."""
    from pyarrow import csv

    name, width = file.entry.name, len(dialect.names)
    wrong: list[Any] = []

    def judge(row: Any) -> str:
        if not row.text.strip(f" \t\x1a{dialect.delimiter}"):
            return "skip"
        wrong.append(row)
        return "error"

    reading = csv.ReadOptions(column_names=dialect.names, block_size=limits.LINE_BYTES, use_threads=False)
    parsing = csv.ParseOptions(
        delimiter=dialect.delimiter, newlines_in_values=True, invalid_row_handler=judge
    )
    converting = csv.ConvertOptions(
        column_types=dict.fromkeys(dialect.names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    rows, totals = 0, Totals()
    with _decompressed(file) as stream:
        stream.read(dialect.start)
        try:
            for batch in csv.open_csv(stream, reading, parsing, converting):
                block = _tidied(pa.Table.from_batches([batch]))
                if block.num_rows:
                    _check_quotes(block, dialect, name, rows)
                    rows += block.num_rows
                    yield totals.passed(speller.table(block, verbatim))
            totals.check(name, rows - 1)
        except pa.ArrowInvalid as error:
            if wrong:
                raise InputError(
                    f"{name}, row {wrong[0].number - 1} should have {width} fields, "
                    f"not {wrong[0].actual_columns}: "
                    f"{shown(wrong[0].text)}. Correct or remove it, and quote any text that holds "
                    f"{dialect.delimiter!r}."
                ) from error
            if "straddl" in str(error):
                raise too_long(name) from error
            if "UTF8" in str(error):
                raise _not_text(name) from error
            if "Empty CSV" not in str(error):
                raise


def _tidied(block: pa.Table) -> pa.Table:
    """Drop rows of bare separators, and the quotes that Arrow keeps when a space comes before them."""
    columns = [whole(column) for column in block.columns]
    for index, column in enumerate(columns):
        if pc.starts_with(column, " ").true_count:
            column = pc.replace_substring_regex(pc.utf8_trim_whitespace(column), '(?s)^"(.*)"$', r"\1")
            columns[index] = blank(column, pc.invert(pc.binary_length(column).cast(pa.bool_())))
    block = pa.Table.from_arrays(columns, block.column_names)
    if len(columns) > 1 and all(column.null_count for column in columns):
        return block.filter(functools.reduce(pc.or_, (column.is_valid() for column in columns)))
    return block


def _check_quotes(block: pa.Table, dialect: Dialect, name: str, first_row: int) -> None:
    """Arrow lets a quote that is never closed swallow the rest of the file into the last cell."""
    last = block.column(block.num_columns - 1)[-1].as_py() or ""
    lines = last.splitlines()[1:]
    if lines and last.endswith(("\n", "\r")) and lines[-1].count(dialect.delimiter) >= block.num_columns - 1:
        raise InputError(
            f"{name}, row {first_row + block.num_rows - 1} opens a quote that is never closed: "
            f"{shown(last)}. Close or remove it."
        )
