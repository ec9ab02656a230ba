"""Values as bytes, without pickle: a line of JSON, the arrays that it points to, and a CRC-32C.

Only the types listed here can be rebuilt, so reading a store runs no code from it. A tag is part of the
format; the module beside it may move.
"""

import dataclasses
import functools
import importlib
import json
import math
from typing import Any

import google_crc32c
import numpy as np

_TAGS = {
    "christoffel.basis": "Basis",
    "christoffel.density.normalised": "Density",
    "christoffel.density.smoothing": "Smoothing",
    "christoffel.density.stretch": "StretchedMatern",
    "christoffel.exact": "Exact",
    "christoffel.fitting": "Draft",
    "christoffel.kernels.dot": "Linear Polynomial",
    "christoffel.kernels.radial": "Gaussian Laplace Matern",
    "christoffel.logconcave.components": "logconcave.Design LogConcave Sketch",
    "christoffel.logconcave.lattice": "Tally",
    "christoffel.logconcave.marginal": "Marginal",
    "christoffel.model": "Model Scorer",
    "christoffel.nystrom.audit": "Error",
    "christoffel.nystrom.calibration": "Calibration",
    "christoffel.nystrom.cells": "Cells",
    "christoffel.nystrom.gram": "Gram GramPass",
    "christoffel.nystrom.leaves": "Leaves",
    "christoffel.nystrom.posterior": "Posterior",
    "christoffel.nystrom.sampling": "Level",
    "christoffel.nystrom.thinning": "Thinning",
    "christoffel.passes": "Survey SurveyPass",
    "christoffel.rarity.columns": "Frame Margins",
    "christoffel.rarity.ellipsoid": "Ellipsoid",
    "christoffel.rarity.pvalues": "Blend Rarity Views",
    "christoffel.rarity.tail": "Tail",
    "christoffel.regression.choices": "regression.Design",
    "christoffel.regression.direct": "Sums",
    "christoffel.regression.features": "Predictor Span Trend",
    "christoffel.regression.online": "State",
    "christoffel.regression.progress": "LeastSquares Progress Report",
    "christoffel.rows": "Reservoir Rows",
    "christoffel_pipeline.stages.densities": "DensityModel LogConcaveModel SketchPass",
    "christoffel_pipeline.stages.digest": "Digest Rarest",
    "christoffel_pipeline.stages.fitted": "Fitted",
    "christoffel_pipeline.stages.reading": "Reading",
    "christoffel_pipeline.stages.regression": "DirectPass Regression",
    "christoffel_pipeline.stages.survey": "Census CensusPass",
    "christoffel_pipeline.store.columns": "Column",
    "christoffel_pipeline.tables.layout": "Group Layout",
    "christoffel_pipeline.tables.scaling": "Scaling",
}
_MODULE_OF = {tag: module for module, tags in _TAGS.items() for tag in tags.split()}
_TAG_OF = {(module, tag.rpartition(".")[2]): tag for tag, module in _MODULE_OF.items()}
# The checksum of any bytes followed by their own checksum.
_RESIDUE = 0x48674BC7
_ALIGNMENT = 16


class DamageError(Exception):
    """Stored bytes are not what was written."""


def checksum(data: bytes) -> int:
    return int(google_crc32c.value(data))


def sealed(*parts: Any) -> bytes:
    """Bytes or contiguous arrays, joined and followed by their checksum, as Zarr's crc32c codec has it."""
    total: int = functools.reduce(google_crc32c.extend, parts, 0)
    return b"".join([*parts, total.to_bytes(4, "little")])


def intact(data: bytes) -> bool:
    return checksum(data) == _RESIDUE


def pack(value: Any) -> bytes:
    buffers: list[Any] = []
    size = 0

    def encode(item: Any) -> Any:
        nonlocal size
        if isinstance(item, np.ndarray):
            flat = np.ascontiguousarray(item).reshape(-1).view(np.uint8)
            padding = bytes(-len(flat) % _ALIGNMENT)
            buffers.extend((flat, padding))
            offset, size = size, size + len(flat) + len(padding)
            return {"array": item.dtype.str, "shape": item.shape, "offset": offset}
        if dataclasses.is_dataclass(item):
            names = (field.name for field in dataclasses.fields(item) if field.init)
            fields = {name: encode(getattr(item, name)) for name in names}
            return {"type": _TAG_OF[type(item).__module__, type(item).__name__], "fields": fields}
        if isinstance(item, tuple | list):
            return list(map(encode, item))
        return item.item() if isinstance(item, np.generic) else item

    head = json.dumps(encode(value)).encode()
    return sealed(head, b" " * (-(len(head) + 1) % _ALIGNMENT), b"\n", *buffers)


def unpack(data: bytes) -> Any:
    """Lists come back as tuples, and arrays as read-only views of ``data``."""
    if not intact(data):
        raise DamageError("its checksum does not match")
    start = data.find(b"\n") + 1

    def decode(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(map(decode, item))
        if not isinstance(item, dict):
            return item
        if "array" in item:
            count = math.prod(item["shape"])
            return np.frombuffer(data, item["array"], count, start + item["offset"]).reshape(item["shape"])
        kind = getattr(importlib.import_module(_MODULE_OF[item["type"]]), item["type"].rpartition(".")[2])
        return kind(**{name: decode(field) for name, field in item["fields"].items()})

    try:
        return decode(json.loads(data[:start]))
    except (KeyError, TypeError, ValueError) as error:
        raise DamageError(f"it holds something unknown: {error}") from error
