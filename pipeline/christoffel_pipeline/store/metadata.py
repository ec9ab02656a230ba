"""Zarr v3 metadata for a finished store.

Zarr's own ``consolidate_metadata`` always warns, and would write with no regard for a twin run.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from christoffel_pipeline.store.columns import LEVEL, Column

_ZSTD = {"name": "zstd", "configuration": {"level": LEVEL, "checksum": True}}


def group(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def documents(
    columns: Sequence[Column],
    rows: int,
    chunk_rows: int,
    blobs: Mapping[str, int],
    attributes: dict[str, Any],
) -> dict[str, bytes]:
    """Each array's ``zarr.json`` by its path, and the root's. ``blobs`` gives each packed value's size."""
    nodes = {}
    for column in columns:
        names = ("row", "target")[: len(column.shape(rows))]
        nodes[column.name] = _array(
            column.shape(rows), column.shape(chunk_rows), column.dtype, column.fill, _ZSTD, names
        )
    for name, size in blobs.items():
        nodes[f"state/{name}"] = _array((size - 4,), (size - 4,), "uint8", 0, {"name": "crc32c"}, (name,))
    inline = {"kind": "inline", "must_understand": False, "metadata": nodes | {"state": group({})}}
    files = {f"{path}/zarr.json": node for path, node in nodes.items()}
    files["zarr.json"] = group(attributes) | {"consolidated_metadata": inline}
    return {path: json.dumps(node, indent=1, allow_nan=False).encode() for path, node in files.items()}


def _array(
    shape: Sequence[int],
    chunks: Sequence[int],
    dtype: str,
    fill: Any,
    codec: dict[str, Any],
    names: Sequence[str],
) -> dict[str, Any]:
    layout: dict[str, Any] = {"name": "bytes", "configuration": {"endian": "little"}}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": "string" if dtype == "str" else dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": "NaN" if fill is math.nan else fill,
        "codecs": [{"name": "vlen-utf8", "configuration": {}} if dtype == "str" else layout, codec],
        "dimension_names": names,
        "attributes": {},
    }
