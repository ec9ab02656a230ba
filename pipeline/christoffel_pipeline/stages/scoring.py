"""The score pass. Each task reads its own rows and writes its own chunks, and then their records."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.rows import Reservoir
from christoffel_pipeline.folder import Folder
from christoffel_pipeline.stages.digest import RAREST, Digest, Rarest, rarest_first
from christoffel_pipeline.stages.fitted import Fitted
from christoffel_pipeline.stages.reading import Block, Reading
from christoffel_pipeline.stages.runner import Grid, Runner
from christoffel_pipeline.store.columns import read_chunk, write_chunk
from christoffel_pipeline.store.packing import unpack
from christoffel_pipeline.store.work import Shared
from christoffel_pipeline.tables import Span
from christoffel_pipeline.tables.buffers import from_numpy


@dataclass(frozen=True, repr=False)
class Scoring:
    """``command`` says whether the rows are in the fit. ``weight`` is their total weight."""

    shared: Shared
    reading: Reading
    root: Folder
    grid: Grid
    command: str
    weight: float

    def __call__(self, item: tuple[range, Span]) -> tuple[Digest, int]:
        """The digest of a run of chunks, and how many of them had to be computed."""
        chunks, span = item
        digests = {chunk: digest for chunk in chunks if (digest := self._recorded(chunk))}
        pending = len(chunks) - len(digests)
        for block in self.reading.blocks(span, self.grid.chunk_rows) if pending else ():
            chunk = block.first // self.grid.chunk_rows
            if chunk not in digests:
                digests[chunk] = unpack(
                    self.shared.work.save(f"score/{chunk}", self._scored(chunk, block, span))
                )
        return functools.reduce(Digest.merge, (digests[chunk] for chunk in chunks)), pending

    def _recorded(self, chunk: int) -> Digest | None:
        """A chunk's record, if its files are still what the record says."""
        work = self.shared.work
        if (data := work.find(f"score/{chunk}")) is None:
            return None
        digest: Digest = unpack(data)
        columns = self.shared.get().columns(self.reading.layout)
        for column, expected in zip(columns, digest.checksums[0], strict=True):
            if read_chunk(self.root, column.key(chunk), expected) is None:
                work.folder.remove(f"score/{chunk}")
                return None
        return digest

    def _scored(self, chunk: int, block: Block, span: Span) -> Digest:
        fitted: Fitted = self.shared.get()
        rows, layout = block.rows, self.reading.layout
        weights = None if self.command == "apply" else rows.weights
        scores = fitted.scores(rows.points, weights, fitted.model.single_pays(self.grid.rows))
        values = {name: block.spread_out(column) for name, column in scores.items()}
        if layout.id:
            values["id"] = layout.ids(block.batch)
        sums = write_chunk(
            self.root, self.shared.work, fitted.columns(layout), chunk, values, self.grid.chunk_rows
        )

        index = rarest_first(rows.positions, scores["p_value"], scores["christoffel"], RAREST)
        raw = layout.matrix(
            block.batch.take(from_numpy(rows.positions[index] - block.first)), block.first, span
        )
        rarest = Rarest(
            rows.positions[index],
            scores["p_value"][index],
            scores["christoffel"][index],
            raw,
            rows.targets[index],
        )
        errors = np.zeros((2, len(layout.targets)))
        if layout.targets:
            squares = (scores["prediction"].reshape(rows.targets.shape) - rows.targets) ** 2
            errors[:] = rows.weights @ ~np.isnan(squares), rows.weights @ np.nan_to_num(squares)
        sample = self._sample(block, scores["p_value"])
        return Digest(np.array([sums], np.uint32), float(scores["leverage"].sum()), errors, rarest, sample)

    def _sample(self, block: Block, p_values: Array) -> Reservoir:
        if self.command == "run":
            return Reservoir.of(block.rows[:0], p_values[:0], 0)
        size = max(2**12, min(2**15, 2**21 // self.grid.width))
        importance = block.rows.weights * (1 + 0.1 / (p_values + 0.001))
        cut = size / self.weight if self.grid.rows > size and self.weight else np.inf
        return Reservoir.of(block.rows, importance, size, cut)


def scored(runner: Runner, scoring: Scoring) -> Digest:
    tasks = runner.grid.tasks(2**19, 16)
    items = ((chunks, runner.grid.span(runner.table, chunks)) for chunks in tasks)
    total: Digest | None = None
    for index, (digest, fresh) in enumerate(runner.engine.stream("score", scoring, items, len(tasks))):
        runner.count(fresh, fresh=True)
        runner.count(len(tasks[index]) - fresh, fresh=False)
        total = total.merge(digest) if total else digest
    assert total is not None
    return total
