"""Passes over the table as tasks, with a checkpoint for each.

The tasks, and the tree that merges their summaries, depend on the table alone. So a result does not depend on
the number of workers, on the order in which they finish, or on how often the run was resumed.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from christoffel.passes import Pass, merged
from christoffel_pipeline.engine.engine import Engine
from christoffel_pipeline.engine.heap import release_after
from christoffel_pipeline.stages.reading import Block, Reading
from christoffel_pipeline.store.packing import unpack
from christoffel_pipeline.store.work import Shared, Work
from christoffel_pipeline.tables import Span, Table

Value = TypeVar("Value")

_FAN_IN = 8
_MOST_TASKS = 4096


@dataclass(frozen=True)
class Grid:
    """The chunks of the output, which are also the units of work in every pass."""

    rows: int
    chunk_rows: int
    width: int

    @property
    def chunks(self) -> int:
        return -(-self.rows // self.chunk_rows)

    def tasks(self, rows_each: int, fewest: int) -> list[range]:
        """Runs of chunks. Wide rows cost more, so a task takes fewer of them."""
        wanted = 2 * round(self.rows * max(1, self.width / 32) / rows_each / 2)
        count = min(self.chunks, max(fewest, wanted), _MOST_TASKS)
        ends = [index * self.chunks // count for index in range(1, count + 1)]
        return list(itertools.starmap(range, itertools.pairwise([0, *ends])))

    def span(self, table: Table, chunks: range) -> Span:
        return table.span(chunks.start * self.chunk_rows, chunks.stop * self.chunk_rows)


@dataclass
class Runner:
    """A `christoffel.passes.Runner`. It counts the chunks that it ``computed`` or ``reused``."""

    engine: Engine
    work: Work
    table: Table
    grid: Grid
    reading: Reading
    computed: int = 0
    reused: int = 0

    def count(self, chunks: int, fresh: bool) -> None:
        self.computed += chunks * fresh
        self.reused += chunks * (not fresh)

    def once(self, name: str, compute: Callable[[], Value]) -> Value:
        value: Value = unpack(self.saved(name, compute))
        return value

    def saved(self, name: str, compute: Callable[[], Any]) -> bytes:
        """A step's checkpoint. All go on from the stored bytes, so twin and resumed runs agree."""
        data, tally = self.work.find(name), self.work.find(f"{name}.chunks")
        if data is not None and tally is not None:
            self.count(unpack(tally), fresh=False)
            return data
        before = self.computed + self.reused
        value = compute()
        self.work.save(f"{name}.chunks", self.computed + self.reused - before)
        data = self.work.save(name, value)
        del value
        release_after(len(data))
        return data

    def share(self, name: str, value: Any) -> Shared:
        data = self.work.find(name) or self.work.save(name, value)
        shared, size = self.work.share(name, data), len(data)
        del value, data
        release_after(size)
        return shared

    def reduce(self, name: str, passes: Sequence[Pass[Any]]) -> list[Any]:
        return self.reduce_with(name, passes, _summarise_rows)

    def reduce_with(
        self, name: str, passes: Sequence[Any], summarise: Callable[[Any, Block], Any]
    ) -> list[Any]:
        shared = self.share(f"{name}/passes", (self.reading, tuple(passes)))
        # A summary can take tens of megabytes, so each task covers about two million rows.
        tasks = self.grid.tasks(2**21, 4)
        names = [f"{name}/{index}" for index in range(len(tasks))]
        items = (
            (leaf, self.grid.span(self.table, chunks)) for leaf, chunks in zip(names, tasks, strict=True)
        )
        function = functools.partial(_leaf, shared, summarise, self.grid.chunk_rows)
        for index, fresh in enumerate(self.engine.stream(name, function, items, len(tasks))):
            self.count(len(tasks[index]), fresh)
        while len(names) > _FAN_IN:
            groups = [names[start : start + _FAN_IN] for start in range(0, len(names), _FAN_IN)]
            names = [f"{group[0]}+" for group in groups]
            self.engine.map(
                "merge", functools.partial(_branch, shared), list(zip(names, groups, strict=True))
            )
        return _merge(self.work, passes, names)

    def stage(self, name: str) -> contextlib.AbstractContextManager[Any]:
        return self.engine.progress.stage(name)


def _summarise_rows(one: Pass[Any], block: Block) -> Any:
    return one.summarise(block.rows.positive())


def _leaf(shared: Shared, summarise: Callable[[Any, Block], Any], size: int, item: tuple[str, Span]) -> bool:
    name, span = item
    if shared.work.find(name) is not None:
        return False
    reading, passes = shared.get()
    summaries = ([summarise(one, block) for one in passes] for block in reading.blocks(span, size))
    saved = len(shared.work.save(name, functools.reduce(functools.partial(merged, passes), summaries)))
    # Wide rows take so long that getting the memory again costs nothing beside them.
    release_after(saved * max(1, reading.layout.width // 32))
    return True


def _branch(shared: Shared, item: tuple[str, list[str]]) -> None:
    name, children = item
    if shared.work.find(name) is None:
        shared.work.save(name, _merge(shared.work, shared.get()[1], children))


def _merge(work: Work, passes: Sequence[Any], names: Sequence[str]) -> list[Any]:
    return list(functools.reduce(functools.partial(merged, passes), map(work.load, names)))
