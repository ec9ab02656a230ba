"""Copies of input that cannot be read by row range, as small Arrow files with checksums."""

import base64
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from christoffel_pipeline.folder import Folder
from christoffel_pipeline.tables.pieces import BLOCK_BYTES, Contents, plain, present

_INDEX = "index"


@dataclass(frozen=True)
class StagedPiece:
    """The name ends in the checksum of the whole file, so two writers of one name agree."""

    folder: Folder
    name: str
    rows: int

    def read(self, ranges: Sequence[tuple[int, int]], columns: Sequence[str]) -> Iterator[pa.Table]:
        data = self.folder.read(self.name)
        if not self.name.endswith(_checksum(data)):
            self.folder.remove(self.name)
            raise OSError(
                f"The staged copy {self.folder.path}/{self.name} was damaged. Run again to redo it."
            )
        table = pa.ipc.open_stream(data).read_all()
        table = table.select(present(columns, table.column_names))
        for start, stop in ranges:
            yield table[start:stop]


def _checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


def staged(folder: Folder) -> Contents | None:
    """What an earlier call to ``stage`` left in the folder, if that is whole."""
    names = set(folder.names())
    if _INDEX not in names:
        return None
    data = folder.read(_INDEX)
    if data[:8] != _checksum(data[8:]).encode():
        folder.remove(_INDEX)
        return None
    index = json.loads(data[8:])
    pieces, schemas = index.pop("pieces"), index.pop("schemas")
    if not names.issuperset(name for name, _ in pieces):
        folder.remove(_INDEX)
        return None
    return Contents(
        [StagedPiece(folder, name, rows) for name, rows in pieces],
        [pa.ipc.read_schema(pa.py_buffer(base64.b64decode(schema))) for schema in schemas],
        **index,
    )


def stage(folder: Folder, blocks: Iterable[pa.Table], contents: Contents, labels: frozenset[str]) -> Contents:
    """Write the blocks as the pieces of ``contents``, and then the index that marks them complete."""
    done = set(folder.names())
    pieces: list[StagedPiece] = []
    gaps: set[str] = set()
    for block in _modest(blocks):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, block.schema) as writer:
            writer.write_table(block)
        data = sink.getvalue().to_pybytes()
        name = f"{len(pieces)}-{_checksum(data)}"
        if name not in done:
            folder.create(name, data)
        pieces.append(StagedPiece(folder, name, len(block)))
        gaps.update(label for label in labels.intersection(block.column_names) if block[label].null_count)
        if block.schema not in contents.schemas:
            contents.schemas.append(block.schema)
    contents.pieces, contents.gaps = list(pieces), sorted(gaps)
    index = vars(contents) | {
        "pieces": [(piece.name, piece.rows) for piece in pieces],
        "schemas": [base64.b64encode(schema.serialize()).decode() for schema in contents.schemas],
    }
    data = json.dumps(index).encode()
    folder.create(_INDEX, _checksum(data).encode() + data)
    return contents


def _modest(blocks: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Split large blocks and join small ones."""
    held: list[pa.Table] = []
    size = 0
    for block in blocks:
        step = int(np.ceil(BLOCK_BYTES * len(block) / max(block.nbytes, 1)))
        for start in range(0, len(block), max(step, 1)):
            part = plain(block[start : start + step]).replace_schema_metadata()
            if held and (part.schema != held[0].schema or size + part.nbytes > BLOCK_BYTES):
                yield pa.concat_tables(held).combine_chunks()
                held, size = [], 0
            held.append(part)
            size += part.nbytes
    if held:
        yield pa.concat_tables(held).combine_chunks()
