"""What a fit will need and cost: the ranks to try, and the number of cells that makes it quickest.

The ranks are guesses from tables of 2 to 400 columns, which the audit then checks. The times are for one
core, and only their ratios matter.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

GROUP_CELLS = 8
_COUNTS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384)


@dataclass(frozen=True)
class Effort:
    """How closely the bases are to fit. A row's misfit is its residual over its variance, r/λℓ.

    Attributes
    ----------
    dimension, width
        The table's effective dimension, and its number of columns.
    rows
        How many the passes will read.
    largest_rank
        The most shared landmarks that fit in memory.
    boost
        A factor on the ranks, after audits that failed.
    """

    tolerance: float
    dimension: float
    width: int
    rows: int
    largest_rank: int
    boost: float = 1.0
    with_cells: bool = True

    @property
    def long(self) -> bool:
        """Whether the table is long enough to be scored mostly in leaves."""
        return self.rows > 1_000_000

    def work(self, count: int) -> float:
        """The passes' cost in the bases, counted in rows scored, after thinning and with ``count`` cells."""
        if not count:
            return self.rows + 1.5 * min(self.rows, 10 / self.tolerance**2 * self.dimension)
        kept = min(self.rows, (17 if self.width <= 2 else 9) / self.tolerance**2 * self.dimension)
        # Leaves score most rows of a long table, and making them costs as much as scoring some.
        return min(self.rows, 2e5 + 0.04 * self.rows) + 1.5 * kept

    def raised(self, shortfall: float) -> Effort:
        """The next try, after an audit whose errors were ``shortfall`` times too large."""
        power, least = (0.6, 1.15) if self.width <= 2 else (1.3, 1.25)
        return replace(self, boost=self.boost * min(max((1.1 * shortfall) ** power, least), 2.2))

    @property
    def shared_misfit(self) -> float:
        """The mean misfit at which the shared basis is complete, if that comes before its rank."""
        return 0.4 * self.tolerance / math.pow(self.boost, 2.5)

    @property
    def local_misfit(self) -> float:
        """The same for a cell. Its rank costs little if it has leaves, or if few columns keep it small."""
        if self.width <= 2:
            return self.tolerance * (0.06 if self.dimension < 500 else 0.13) / self.boost**2
        return self.tolerance * (0.05 if self.long else 0.1) / math.pow(self.boost, 0.7)

    @property
    def escape(self) -> float:
        """The misfit at which a row leaves its cell."""
        return 2 * self.tolerance / self.boost

    @property
    def rounding(self) -> float:
        """The relative error that single precision may add to a few rows. The worst of all is larger."""
        return self.tolerance / 25

    def rank(self, count: int = 0) -> int:
        """The most shared landmarks. Beside ``count`` cells, they serve only what lies near a border."""
        border = min(1.0, 2.1 * (count / (self.dimension + 1e-9)) ** (1 / max(self.width, 2))) if count else 1
        each = 4.2 if self.width <= 2 and self.dimension >= 500 else 3.7
        rank = (500 + each * self.dimension * border) * (0.05 / self.tolerance) ** 0.4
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
            return self.work(0) * row_seconds(rank, self.width)
        local = self.local_rank(count, share)
        routing = 1e-9 * (1.1 + 0.025 * self.width) * self.rows
        near = min(rank, 3.0 * rank * GROUP_CELLS / count) if is_local(rank, self.width, count) else rank
        joining = local * near**2 + (near < rank) * near * rank**2 / GROUP_CELLS
        each_cell = (3e-10 if near < rank else 1.6e-10) * joining + 3e-9 * local**3 + 8e-3 + routing
        return self.work(count) * row_seconds(local, self.width) + count * each_cell

    def cell_count(self, most: int, share: float = 1.0) -> int:
        """The quickest number of cells that fits in memory, which may be 0."""
        counts = (count for count in _COUNTS if count <= most and self.with_cells)
        fitting = [
            count for count in counts if self.local_rank(count, share) <= self.largest_local_rank(count)
        ]
        return min([0, *fitting], key=lambda count: self.seconds(count, share))


def is_local(rank: int, width: int, count: int) -> bool:
    """Whether ``count`` cells beside a shared basis of this rank had better be `Cells.local`."""
    return width <= 3 and rank >= 2000 and count >= 6 * GROUP_CELLS


def leaf_plan(rank: int, width: int, rows: float, sample: int) -> tuple[int, int]:
    """The quickest number of leaves, maybe 0, for a cell of this rank, and their likely rank.

    The cell has so many ``rows`` to score, of which ``sample`` can give landmarks.
    """
    best = (0.9 * rows * (row_seconds(rank, width) + 1e-7), 0, 0)
    for count in (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128):
        own = int(0.8 * rank * count ** -(0.6 if width <= 2 else 0.38)) + 4
        each_leaf = 7e-4 + 1.6e-7 * own**2 + 1.5e-10 * own * rank**2 + 1e-9 * rows
        each_row = row_seconds(own, width) + 0.05 * row_seconds(rank, width) + 5e-8
        if 1.6 * own * count <= sample:
            best = min(best, (0.012 + count * each_leaf + rows * each_row, count, own))
    return best[1:]


def row_seconds(rank: float, width: int) -> float:
    """The cost of scoring one row in a basis."""
    return 1e-9 * rank * (0.026 * rank + 3.5 + 0.03 * width)
