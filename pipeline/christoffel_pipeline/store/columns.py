"""The arrays along ``row``. Each chunk is encoded here and written whole, by one task."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numcodecs import VLenUTF8, Zstd

from christoffel.arrays import Array
from christoffel_pipeline.folder import Folder
from christoffel_pipeline.store.packing import checksum
from christoffel_pipeline.store.work import Work

# Scores are nearly incompressible, and at this level Zstandard does not try to code single bytes.
LEVEL = -1
_CODEC = Zstd(level=LEVEL, checksum=True)


@dataclass(frozen=True)
class Column:
    """``dtype`` is a NumPy name or "str". ``across`` is the length of a second dimension, or 0 for none."""

    name: str
    dtype: str = "float64"
    across: int = 0

    @property
    def fill(self) -> float | int | str:
        return math.nan if self.dtype == "float64" else "" if self.dtype == "str" else 0

    def shape(self, rows: int) -> tuple[int, ...]:
        return (rows, self.across) if self.across else (rows,)

    def key(self, chunk: int) -> str:
        return f"{self.name}/c/{chunk}" + ("/0" if self.across else "")

    def encode(self, values: Array, chunk_rows: int) -> bytes:
        if len(values) < chunk_rows:  # Zarr stores the last chunk at full size too
            padding = np.full(self.shape(chunk_rows - len(values)), self.fill, values.dtype)
            values = np.concatenate([values, padding])
        plain = VLenUTF8().encode(values) if self.dtype == "str" else np.ascontiguousarray(values, self.dtype)
        return bytes(_CODEC.encode(plain))

    def decode(self, data: bytes, rows: int) -> Array:
        plain = _CODEC.decode(data)
        values: Array = VLenUTF8().decode(plain) if self.dtype == "str" else np.frombuffer(plain, self.dtype)
        return values.reshape(self.shape(-1))[:rows]


def read_chunk(root: Folder, key: str, expected: int) -> bytes | None:
    """A chunk's bytes, or None if it is missing or is not what its record says."""
    try:
        data = root.read(key)
    except FileNotFoundError:
        return None
    return data if checksum(data) == expected else None


def write_chunk(
    root: Folder, work: Work, columns: Sequence[Column], chunk: int, values: Mapping[str, Array], size: int
) -> list[int]:
    """Write one chunk of every column, and return the checksums of what then stands.

    A file that is there already stays if this plan claimed it: a twin run on another kind of CPU may differ
    in the last bits, and the two must not undo each other. Any other file is damaged, or is a late write
    of a replaced plan.
    """
    encoded = [column.encode(values[column.name], size) for column in columns]
    sums = list(map(checksum, encoded))
    claims = work.folder / f"claims/{chunk}"
    work.require_open()
    claims.create("-".join(map(str, sums)), b"", durable=False)
    for index, column in enumerate(columns):
        while not root.create(column.key(chunk), encoded[index]):
            found = checksum(root.read(column.key(chunk)))
            if any(str(found) in claim.split("-") for claim in claims.names()):
                sums[index] = found
                break
            work.require_open()
            root.remove(column.key(chunk))
    return sums
