"""Recursive Nyström sampling (Musco and Musco, 2017).

Over nested, growing samples, each level is scored with the model of the level below. Rows are kept
in proportion to their score, and the next model is fitted on them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.kernels import Kernel
from christoffel.nystrom.cells import Cells
from christoffel.nystrom.posterior import Posterior
from christoffel.nystrom.solve import solve
from christoffel.rows import Reservoir, Rows
from christoffel.threads import spread

GROWTH = 8
_FIRST_LEVEL = 400


@dataclass(frozen=True, eq=False)
class Pool:
    """A weighted sample of the table with each row's rough variance λℓ, for choosing landmarks.

    ``strength`` is 1/(λ Σ w), so that a row's leverage is strength × weight × variance.
    """

    rows: Rows
    variance: Array
    strength: float

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Array) -> Pool:
        return Pool(self.rows[index], self.variance[index], self.strength)

    @property
    def leverages(self) -> Array:
        return self.strength * self.rows.weights * self.variance

    @property
    def dimension(self) -> float:
        return float(self.leverages.sum())

    def draw(self, size: int, importance: Array | None = None) -> Pool:
        """At most ``size`` rows, by leverage unless another importance is given."""
        rows, index = self.rows.draw(self.leverages if importance is None else importance, size)
        return Pool(rows, self.variance[index], self.strength)

    def rekeyed(self, rng: np.random.Generator) -> Pool:
        """The same rows, for a draw that is independent of the earlier ones."""
        return replace(self, rows=replace(self.rows, keys=rng.random(len(self))))


def scored_pool(kernel: Kernel, sample: Rows, strength: float, most: int, rng: np.random.Generator) -> Pool:
    """Run the recursion within a sample in memory, on at most ``most`` landmarks."""
    shares = [1.0]
    while len(sample) * shares[-1] > _FIRST_LEVEL:
        shares.append(shares[-1] / GROWTH)
    # Rows that stand for many others must not be left to the last level.
    heavy = np.maximum(sample.weights / sample.weights.mean(), 1)
    order = replace(sample, keys=rng.random(len(sample)))
    model = solve(Cells.empty(kernel, sample.points.shape[1]), [np.empty((0, 0))], strength)
    for share in shares[:0:-1]:
        level = order.thin(share * heavy)[0]
        if len(level):
            model = rough_model(kernel, Pool(level, variances(model, level.points), strength), most, rng)
    if len(shares) == 1:
        model = rough_model(kernel, Pool(order, kernel.diag(order.points), strength), most, rng)
    return Pool(sample, variances(model, sample.points), strength)


def rough_model(kernel: Kernel, pool: Pool, most: int, rng: np.random.Generator) -> Posterior:
    """A model within a small factor of the truth, from a draw of the pool by leverage."""
    # One row cannot tell more than one dimension, however many it stands for.
    dimension = float(np.minimum(pool.leverages, 1).sum())
    rank = min(most, int(1.5 * dimension) + 48)
    kept = pool.draw(6 * rank + 200)
    importance = kept.rows.weights * pool.strength / (1 + kept.leverages)
    points = kept.rows.points
    basis = Basis.empty(kernel, points.shape[1]).extended(points, importance, 0, rank, rng)[0]
    single = basis.single_error() < 0.02 * np.quantile(kept.variance, 0.02) if len(kept) else False
    cells = Cells((basis,), np.empty((0, points.shape[1])), np.array([single]), 1.0)
    return solve(cells, [basis.gram(points, kept.rows.weights)], pool.strength)


def variances(model: Posterior, points: Array) -> Array:
    """The model's variance at many points, on all CPUs."""
    step = min(2**15, max(512, -(-len(points) // 4)))
    parts = spread(
        lambda start: model.variance(points[start : start + step], True), range(0, len(points), step)
    )
    return np.concatenate([np.empty(0), *parts])


@dataclass(frozen=True, eq=False)
class Level:
    """A level too large for memory: a pass that scores a share of the table and keeps rows by leverage."""

    model: Posterior
    share: float
    typical: float
    size: int

    def summarise(self, rows: Rows) -> Reservoir:
        rows = rows.thin(self.share)[0]
        # Half of the draw goes by weight alone, because the tolerance is about all rows.
        importance = rows.weights * (self.model.variance(rows.points, True) + self.typical)
        return Reservoir.of(rows, importance, self.size)

    def merge(self, left: Reservoir, right: Reservoir) -> Reservoir:
        return left.merge(right)
