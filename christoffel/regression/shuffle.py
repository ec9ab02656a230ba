"""A seeded order of rows that can be read in ranges, yet learns like a full shuffle."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.errors import InputError
from christoffel.rows import random_keys

_RANGES = 512
_LONGEST = 64


@dataclass(frozen=True)
class Shuffle:
    """Batches of at most ``batch_rows`` rows that hold each row once. Nothing is stored for each row.

    The table is cut into strata, each with one short range for every batch. A batch takes its range
    from every stratum, so it covers the whole table however that is sorted.
    """

    rows: int
    seed: int
    batch_rows: int

    def __post_init__(self) -> None:
        if self.batch_rows < 1:
            raise InputError(f"batch_rows must be at least 1, not {self.batch_rows!r}.")

    def __len__(self) -> int:
        return -(-self.rows // (self.batch_rows // self._length * self._length))

    def __iter__(self) -> Iterator[Array]:
        return map(self.positions, range(len(self)))

    def ranges(self, batch: int) -> Array:
        """The batch's rows as rising (start, stop) pairs, of shape (r, 2)."""
        batches = len(self)
        if not 0 <= batch < batches:
            raise IndexError(f"There are {batches} batches, so there is no batch {batch}.")
        strata = np.arange(-(-self.rows // (batches * self._length)))
        # Without a permutation, successive batches would walk through each stratum in the table's order.
        place = np.random.default_rng([self.seed, 0]).permutation(batches)[batch]
        turns = (random_keys(self.seed + 2, strata) * batches).astype(np.int64)
        starts = (strata * batches + (place + turns) % batches) * self._length
        starts = starts[starts < self.rows]
        return np.column_stack([starts, np.minimum(starts + self._length, self.rows)])

    def order(self, batch: int) -> Array:
        """The permutation to apply to the rows of ``ranges`` once they are joined."""
        size = int(np.diff(self.ranges(batch)).sum())
        return np.random.default_rng([self.seed, 1, batch]).permutation(size)

    def positions(self, batch: int) -> Array:
        """The batch's row numbers, in the order to learn them."""
        ranges = self.ranges(batch)
        grid = ranges[:, :1] + np.arange(self._length)
        positions: Array = grid[grid < ranges[:, 1:]][self.order(batch)]
        return positions

    @property
    def _length(self) -> int:
        # Neighbouring rows are often near copies, which only a long pass can afford to learn together.
        return max(1, min(_LONGEST, self.batch_rows // _RANGES, self.rows // 2**16))
