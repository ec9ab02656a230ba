"""Zarr's metadata for a finished store."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from christoffel_pipeline.store.columns import LEVEL, Column


def documents(
    columns: Sequence[Column],
    rows: int,
    chunk_rows: int,
    blobs: Mapping[str, int],
    attributes: dict[str, Any],
) -> dict[str, bytes]:
    """Every ``zarr.json`` by its path. The root's is consolidated. ``blobs`` gives each packed value's size."""
    files: dict[str, Any] = {}
    store = zarr.storage.MemoryStore(files)
    root = zarr.create_group(store, zarr_format=3, attributes=attributes)
    for column in columns:
        root.create_array(
            column.name,
            shape=column.shape(rows),
            chunks=column.shape(chunk_rows),
            dtype=str if column.dtype == "str" else column.dtype,
            fill_value=column.fill,
            compressors=ZstdCodec(level=LEVEL, checksum=True),
            dimension_names=("row", "target")[: len(column.shape(rows))],
        )
    state = root.create_group("state")
    for name, size in blobs.items():
        shape = (size - 4,)
        state.create_array(
            name, shape=shape, chunks=shape, dtype="uint8", compressors=Crc32cCodec(), dimension_names=(name,)
        )
    return _consolidated({path: buffer.to_bytes() for path, buffer in files.items()})


def _consolidated(files: dict[str, bytes]) -> dict[str, bytes]:
    """``zarr.consolidate_metadata`` gives this too, but always warns, and a filter is not thread-safe."""
    parsed = {path.removesuffix("zarr.json").rstrip("/"): json.loads(data) for path, data in files.items()}
    root = parsed.pop("")
    root["consolidated_metadata"] = {"kind": "inline", "must_understand": False, "metadata": parsed}
    return files | {"zarr.json": json.dumps(root, indent=1, allow_nan=False).encode()}
