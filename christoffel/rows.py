"""Weighted rows, and bounded samples of them that merge."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from christoffel.arrays import Array, rows_at


def random_keys(seed: int, positions: Array) -> Array:
    """A uniform number in (0, 1) for each position, which depends on nothing else but the seed."""
    state = positions.astype(np.uint64)
    state *= np.uint64(0x9E3779B97F4A7C15)
    state += np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's mixer
        state ^= state >> np.uint64(shift)
        state *= np.uint64(factor)
    state >>= np.uint64(12)
    keys: Array = state.view(np.int64) + 0.5
    keys *= 2.0**-52
    return keys


@dataclass(frozen=True, eq=False)
class Rows:
    """A block of a table, or a weighted sample that stands for one.

    Attributes
    ----------
    points : (n, d)
    weights : (n,)
        What each row stands for: its own weight over the chance that it was kept. Sums weighted by
        them are unbiased for the whole table.
    own : (n,)
        The row's own weight.
    positions : (n,)
        Row numbers in the table.
    keys : (n,)
        Uniform in (0, 1), given everything that was drawn so far. They decide the next draw.
    targets : (n, t)
        Values to predict; NaN where there is none. Without a regression t is 0.
    """

    points: Array
    weights: Array
    own: Array
    positions: Array
    keys: Array
    targets: Array

    @classmethod
    def of(
        cls, points: Array, weights: Array, seed: int, first: int = 0, targets: Array | None = None
    ) -> Rows:
        """The consecutive rows of a table that start at position ``first``."""
        positions = np.arange(first, first + len(points))
        targets = np.empty((len(points), 0)) if targets is None else targets
        points = np.asarray(points, np.float64)
        return cls(points, weights, weights, positions, random_keys(seed, positions), targets)

    @classmethod
    def concatenate(cls, parts: Sequence[Rows]) -> Rows:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: Array | slice) -> Rows:
        if isinstance(index, np.ndarray) and index.dtype == bool:
            index = np.flatnonzero(index)
        points, *others = vars(self).values()
        points = points[index] if isinstance(index, slice) else rows_at(points, index)
        return Rows(points, *(values[index] for values in others))

    def positive(self) -> Rows:
        """The rows that have any weight."""
        return self if self.weights.all() else self[self.weights > 0]

    def thin(self, chance: Array | float) -> tuple[Rows, Array]:
        """Keep each row with its chance, and raise its weight to match. Also returns the indices kept."""
        index = np.flatnonzero(self.keys < chance)
        return self[index].survived(chance[index] if isinstance(chance, np.ndarray) else chance), index

    def survived(self, chance: Array | float) -> Rows:
        """These rows, given that each was kept with its chance."""
        share = np.minimum(chance, 1.0)
        return replace(self, weights=self.weights / share, keys=self.keys / share)

    def draw(self, importance: Array, size: int) -> tuple[Rows, Array]:
        """A priority sample of at most ``size`` rows, with chances in proportion to ``importance``."""
        return self.thin(_chances(importance, _cut(self.keys, importance, size)))

    def scaled(self, factor: float) -> Rows:
        """The same rows with every weight multiplied."""
        return replace(self, weights=self.weights * factor, own=self.own * factor)


@dataclass(frozen=True, eq=False)
class Reservoir:
    """A priority sample (Duffield, Lund and Thorup) that is still open to more rows.

    It holds the rows whose key is below ``cut`` × importance, so its content does not depend on how
    the table was split or in what order the parts were merged.
    """

    rows: Rows
    importance: Array
    size: int
    cut: float

    @classmethod
    def of(cls, rows: Rows, importance: Array, size: int, cut: float = math.inf) -> Reservoir:
        """Keep at most ``size`` rows. A ``cut`` known in advance keeps each part of a table small."""
        index = np.flatnonzero(rows.keys < _chances(importance, cut))
        cut = min(cut, _cut(rows.keys[index], importance[index], size))
        index = index[rows.keys[index] < _chances(importance[index], cut)]
        return cls(rows[index], importance[index], size, cut)

    def merge(self, other: Reservoir) -> Reservoir:
        rows = Rows.concatenate([self.rows, other.rows])
        importance = np.concatenate([self.importance, other.importance])
        return Reservoir.of(rows, importance, self.size, min(self.cut, other.cut))

    def at_most(self, size: int) -> Reservoir:
        return Reservoir.of(self.rows, self.importance, size, self.cut)

    def sample(self) -> Rows:
        return self.rows.survived(_chances(self.importance, self.cut))


def _chances(importance: Array, cut: float) -> Array:
    return importance * cut if cut < math.inf else (importance > 0).astype(np.float64)


def _cut(keys: Array, importance: Array, size: int) -> float:
    """The factor on importance that lets ``size`` rows pass."""
    if len(keys) <= size:
        return math.inf
    with np.errstate(divide="ignore", over="ignore"):
        # Just under the next row's ratio, so that rounding cannot let that row in.
        return float(np.partition(keys / importance, size)[size]) * (1 - 1e-15)
