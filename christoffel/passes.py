"""Passes over a table's rows. A fit asks for them here, whether the table is in memory or on a cluster."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from christoffel.arrays import Array, bands
from christoffel.rows import Reservoir, Rows
from christoffel.threads import spread

Summary = TypeVar("Summary")


class Pass(Protocol[Summary]):
    """A reduction over blocks of rows. Rows of zero weight are left out beforehand.

    A merge may overwrite its right summary.
    """

    def summarise(self, rows: Rows) -> Summary: ...

    def merge(self, left: Summary, right: Summary) -> Summary: ...


class Runner(Protocol):
    """Where the rows are, and where finished steps are kept."""

    def reduce(self, name: str, passes: Sequence[Pass[Any]]) -> list[Any]:
        """Read every block once, feed it to each pass, and merge the summaries in a fixed order."""

    def once(self, name: str, compute: Callable[[], Summary]) -> Summary:
        """The result of a step, computed unless an earlier attempt left it."""


@dataclass(frozen=True, eq=False)
class Survey:
    """The number of rows with a positive weight, their total weight, and a sample drawn by weight."""

    rows: int
    weight: float
    reservoir: Reservoir


@dataclass(frozen=True)
class SurveyPass:
    size: int
    cut: float

    @classmethod
    def of(cls, rows: int, width: int, weighted: bool) -> SurveyPass:
        """A sample large enough to place the cells, in at most 96 MiB unless rows are very wide."""
        size = max(2**13, min(2**17 if rows < 2**25 else 2**18, 3 * 2**22 // width))
        return cls(size, math.inf if weighted or rows <= size else size / rows)

    def summarise(self, rows: Rows) -> Survey:
        return Survey(
            len(rows), float(rows.weights.sum()), Reservoir.of(rows, rows.weights, self.size, self.cut)
        )

    def merge(self, left: Survey, right: Survey) -> Survey:
        return Survey(
            left.rows + right.rows, left.weight + right.weight, left.reservoir.merge(right.reservoir)
        )


def block_rows(rows: int, width: int, parts: int = 4) -> int:
    """Rows a block: many for each cell, at most 32 MiB, and enough blocks to keep several CPUs busy."""
    return max(1, min(2**19, 2**22 // width, max(2**13, -(-rows // parts))))


@dataclass(frozen=True, eq=False)
class InMemory:
    """Arrays as a table, read on threads."""

    points: Array
    weights: Array
    seed: int

    def reduce(self, name: str, passes: Sequence[Pass[Any]]) -> list[Any]:
        def summarise(block: slice) -> list[Any]:
            rows = Rows.of(self.points[block], self.weights[block], self.seed, block.start).positive()
            return [one.summarise(rows) for one in passes]

        blocks = bands(len(self.points), block_rows(*self.points.shape))
        return functools.reduce(functools.partial(merged, passes), spread(summarise, blocks))

    def once(self, name: str, compute: Callable[[], Summary]) -> Summary:
        return compute()


def merged(passes: Sequence[Pass[Any]], left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
    return [one.merge(*pair) for one, *pair in zip(passes, left, right, strict=True)]
