"""From a span of the table to blocks of weighted, scaled rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from christoffel import InputError
from christoffel.arrays import Array
from christoffel.rows import Rows
from christoffel_pipeline.tables import Layout, Scaling, Span


@dataclass(frozen=True, eq=False)
class Block:
    """One chunk of the table, which starts at row ``first``.

    Attributes
    ----------
    rows : those that are not skipped.
    gaps : how many rows lack a value, for each of ``Reading.counted``.
    unseen : how many hold a category that the model does not know, for each used column.
    """

    first: int
    batch: pa.Table
    rows: Rows
    gaps: Array
    unseen: Array

    def spread_out(self, values: Array) -> Array:
        """Values of ``rows``, in their places among the chunk's rows. A skipped row holds NaN."""
        if len(values) == len(self.batch):
            return values
        whole = np.full((len(self.batch), *values.shape[1:]), np.nan)
        whole[self.rows.positions - self.first] = values
        return whole


@dataclass(frozen=True, eq=False)
class Reading:
    """How rows are read. Until there is a ``scaling``, values that are to be imputed stay NaN."""

    layout: Layout
    scaling: Scaling | None
    missing: str | None
    seed: int

    @property
    def counted(self) -> tuple[str, ...]:
        return (*self.layout.used, *filter(None, [self.layout.weight]))

    def blocks(self, span: Span, size: int) -> Iterator[Block]:
        for index, batch in enumerate(span.batches(self.layout.needs, size)):
            yield self.block(batch, span.start + index * size, span)

    def block(self, batch: pa.Table, first: int, span: Span) -> Block:
        layout = self.layout
        points, weights = layout.matrix(batch, first, span), layout.weights(batch, first, span)
        rows = Rows.of(points, weights, self.seed, first, layout.target_values(batch, first, span))
        gaps = np.zeros(len(self.counted), np.int64)
        if np.isnan(points.min()) or np.isnan(weights.min()):
            masks = [np.isnan(points[:, group.columns]).any(axis=1) for group in layout.groups]
            absent = np.array([*masks, np.isnan(weights)][: len(gaps)])
            if self.missing == "error":
                row, column = np.argwhere(absent.T)[0]
                raise InputError(
                    f"{span.where(first + int(row))}, column {self.counted[column]!r}: the value is missing "
                    "or infinite. Fill it in, or use --missing drop or --missing impute."
                )
            gaps = absent.sum(axis=1)
            skipped = np.isnan(weights) if self.missing == "impute" else absent.any(axis=0)
            rows = rows[np.flatnonzero(~skipped)]
        unseen = [
            np.count_nonzero(points[:, group.columns].sum(axis=1) == 0) if group.categories else 0
            for group in layout.groups
        ]
        self.scale(rows.points)
        return Block(first, batch, rows, gaps, np.array(unseen))

    def scale(self, points: Array) -> Array:
        """Impute and scale, in place."""
        if self.scaling is None:
            return points
        if self.missing == "impute":
            np.copyto(points, self.scaling.fill, where=np.isnan(points))
        return self.scaling.apply(points)
