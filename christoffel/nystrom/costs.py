"""What a fit will need and cost: the ranks to try, and the number of cells that makes it quickest.

The ranks are guesses from tables of 2 to 400 columns, which the audit then checks. The times are for one
core, and only their ratios matter.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

_COUNTS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384)


@dataclass(frozen=True)
class Effort:
    """How closely the bases are to fit. A row's misfit is its residual over its variance, r/λℓ.

    Attributes
    ----------
    dimension, width
        The table's effective dimension, and its number of columns.
    work
        The number of rows that the passes will put through the cells.
    largest_rank
        The most shared landmarks that fit in memory.
    boost
        A factor on the ranks, after audits that failed.
    """

    tolerance: float
    dimension: float
    width: int
    work: float
    largest_rank: int
    boost: float = 1.0
    with_cells: bool = True

    @classmethod
    def first(cls, tolerance: float, dimension: float, width: int, rows: int, largest_rank: int) -> Effort:
        kept = min(rows, 15 / tolerance**2 * dimension)
        return cls(tolerance, dimension, width, rows + 1.5 * kept, largest_rank)

    def raised(self, shortfall: float) -> Effort:
        """The next try, after an audit whose errors were ``shortfall`` times too large."""
        return replace(self, boost=self.boost * min(max((1.1 * shortfall) ** 1.3, 1.25), 2.2))

    @property
    def shared_misfit(self) -> float:
        """The mean misfit at which the shared basis is complete, if that comes before its rank."""
        return 0.4 * self.tolerance / math.pow(self.boost, 2.5)

    @property
    def local_misfit(self) -> float:
        """The same for a cell. Every row pays for its rank, but in few columns that rank is small."""
        cheap = self.width <= 2 and self.dimension < 500
        return self.tolerance * (0.06 / self.boost**2 if cheap else 0.1 / math.pow(self.boost, 0.7))

    @property
    def escape(self) -> float:
        """The misfit at which a row leaves its cell."""
        return 2 * self.tolerance / self.boost

    @property
    def rounding(self) -> float:
        """The relative error that single precision may add."""
        return self.tolerance / 10

    def rank(self, count: int = 0) -> int:
        """The most shared landmarks. Beside ``count`` cells, they serve only what lies near a border."""
        border = min(1.0, 2.1 * (count / (self.dimension + 1e-9)) ** (1 / max(self.width, 2))) if count else 1
        rank = (500 + 3.7 * self.dimension * border) * (0.05 / self.tolerance) ** 0.4
        return min(int(rank * self.boost), self.largest_rank)

    def local_rank(self, count: int, share: float = 1.0) -> int:
        """What a cell's rank tends to be, if the table needs this ``share`` of the usual ranks."""
        factor, power = (2.2, 0.8) if self.width <= 2 else (1.2, 0.45)
        return int(factor * share * self.rank() * count**-power / self.boost**0.4) + 8

    def largest_local_rank(self, count: int) -> int:
        """What a rough kernel may need, if memory allows: a cell takes 32 r² bytes, and its link 4 r m."""
        rank = self.rank(count)
        affordable = (math.sqrt(rank**2 + 8 * (72 * self.largest_rank**2 - 32 * rank**2) / count) - rank) / 16
        rough = 1.8 * rank * count**-0.45 / self.boost**0.4
        return max(8, int(min(max(rough, 1.5 * self.local_rank(count)), affordable)))

    def seconds(self, count: int, share: float = 1.0) -> float:
        """The time of the passes and solves."""
        rank = int(share * self.rank(count))
        if not count:
            return self.work * row_seconds(rank, self.width)
        local = self.local_rank(count, share)
        each_row = row_seconds(local, self.width) + 1e-9 * count * (0.4 + 0.025 * self.width)
        each_cell = 1.6e-10 * local * rank**2 + 3e-9 * local**3 + 8e-3 + 4e-10 * self.work
        return self.work * each_row + count * each_cell

    def cell_count(self, most: int, share: float = 1.0) -> int:
        """The quickest number of cells that fits in memory, which may be 0."""
        counts = (count for count in _COUNTS if count <= most and self.with_cells)
        fitting = [
            count for count in counts if self.local_rank(count, share) <= self.largest_local_rank(count)
        ]
        return min([0, *fitting], key=lambda count: self.seconds(count, share))


def row_seconds(rank: float, width: int) -> float:
    """The cost of scoring one row in a basis."""
    return 1e-9 * rank * (0.026 * rank + 3.5 + 0.03 * width)
