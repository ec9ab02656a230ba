"""From the cells' Gram sums to a score at any point.

Let H be a cell's sum Σ η φφᵀ/λ, W the overlap of the shared basis with the cell's, R = I − WᵀW what
the shared basis misses of it, Λ = H(I + RH)⁻¹ and J = I − RΛ. Given the shared coordinates, cells
are taken to be independent. Then those coordinates have the covariance

    G = (I + H_shared + Σ WΛWᵀ)⁻¹,   and a cell's have   Q = R − RΛR + J WᵀGW Jᵀ,

so that λℓ(x) = φ(x)ᵀQφ(x) + r(x).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from christoffel.arrays import Array, rows_at
from christoffel.basis import Basis
from christoffel.errors import InputError
from christoffel.linalg import column_squares, lower_product, semidefinite_root, whitener
from christoffel.nystrom.calibration import Calibration
from christoffel.nystrom.cells import SHARED, Cells, members
from christoffel.threads import spread

# A block this long is part of a table that repays an eigendecomposition for each cell.
_MANY = 2**17


@dataclass(frozen=True, eq=False)
class Posterior:
    """Cells, with a lower triangular C for each basis such that CᵀC is its covariance G or Q."""

    cells: Cells
    factors: tuple[Array, ...]
    calibration: Calibration = field(default_factory=Calibration)

    def __getstate__(self) -> dict[str, object]:
        return {"cells": self.cells, "factors": self.factors, "calibration": self.calibration}

    @property
    def shared(self) -> Basis:
        return self.cells.shared

    def variance(self, points: Array, single: bool = False) -> Array:
        """λℓ at any points. ``single`` allows single precision in the cells that can bear it."""
        return self.calibration.corrected(*self.uncorrected(points, single))

    def uncorrected(self, points: Array, single: bool) -> tuple[Array, Array, Array, Array]:
        """Each row's variance, its residual, k(x, x), and whether the shared basis scored it."""
        cells = self.cells
        variance, residual = np.empty((2, len(points)))
        labels = cells.route(points, single)[0]
        for cell, index in members(labels):
            own = points if len(index) == len(points) else rows_at(points, index)
            variance[index], residual[index] = self._block(cell, own, single, len(points) >= _MANY)
        shared = labels == SHARED
        escaped = np.flatnonzero((residual > cells.misfit * variance) & ~shared)
        if len(escaped):
            other, remainder = self._block(SHARED, points[escaped], single)
            better = remainder < residual[escaped]
            escaped = escaped[better]
            variance[escaped], residual[escaped], shared[escaped] = other[better], remainder[better], True
        return variance, residual, cells.shared.kernel.diag(points), shared

    def tile(self, cell: int, points: Array, single: bool) -> tuple[Array, Array, Array]:
        """The features, variance and residual of a few rows in one basis."""
        basis = self.cells.bases[cell]
        single = single and bool(self.cells.single[cell])
        features = basis.features(points, single)
        residual = basis.residual(points, features)
        factor = self._single_factors[cell] if single else self.factors[cell]
        return features, column_squares(lower_product(factor, features)) + residual, residual

    def expansion(self, point: Array) -> tuple[Array, Array]:
        """Points x_j and coefficients a_j with λ(Σ + λI)⁻¹k_z ≈ k_z − Σ a_j k(x_j, ·)."""
        shared, factor = self.cells.shared, self.factors[SHARED]
        features = shared.features(point)[:, 0]
        return shared.landmarks, (features - factor @ features @ factor) @ shared.whitener

    def _block(self, cell: int, points: Array, single: bool, many: bool = False) -> tuple[Array, Array]:
        basis = self.cells.bases[cell]
        variance, residual = both = np.empty((2, len(points)))
        if not (many and single and cell != SHARED and self.cells.single[cell] and len(basis)):
            for tile in basis.tiles(len(points)):
                _, variance[tile], residual[tile] = self.tile(cell, points[tile], single)
            return variance, residual
        turn, gains = self._diagonal(cell)
        for tile in basis.tiles(len(points)):
            features = turn @ basis.kernel_values(points[tile], True)
            both[:, tile] = gains @ np.square(features, out=features)
        np.maximum(basis.kernel.diag(points) - residual, 0, out=residual)
        variance += residual
        return variance, residual

    def _diagonal(self, cell: int) -> tuple[Array, Array]:
        """UᵀL⁻¹ and the rows q and 1, where Q = U diag(q) Uᵀ. One product then gives both φᵀQφ and |φ|²."""
        if cell not in self._diagonals:
            values, vectors = np.linalg.eigh(self.factors[cell].T @ self.factors[cell])
            turn, gains = vectors.T @ self.cells.bases[cell].whitener, [values, np.ones(len(values))]
            self._diagonals[cell] = turn.astype(np.float32), np.array(gains, np.float32)
        return self._diagonals[cell]

    @cached_property
    def _diagonals(self) -> dict[int, tuple[Array, Array]]:
        return {}

    @cached_property
    def _single_factors(self) -> list[Array]:
        return [factor.astype(np.float32) for factor in self.factors]


class Links:
    """W and R of each cell. They cost as much as the rest of a solve, so each leaves them for the next."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Basis, Basis, Array, Array]] = {}

    def clear(self) -> None:
        self._known.clear()

    def prepare(self, cells: Cells) -> None:
        """Compute them all. Rounding depends on the steps taken, so a resumed run repeats the audit's."""
        for _ in spread(lambda cell: self.of(cells, cell), range(1, len(cells.bases))):
            pass

    def of(self, cells: Cells, cell: int) -> tuple[Array, Array]:
        shared, basis, dtype = cells.shared, cells.bases[cell], _link_type(cells)
        overlap: Array = np.empty((0, len(basis)), dtype)
        missed = np.eye(len(basis))
        if cell in self._known:
            old_shared, old_basis, old_overlap, old_missed = self._known[cell]
            if old_basis.extends(basis) and basis.extends(old_basis) and shared.extends(old_shared):
                overlap, missed = old_overlap, old_missed
        if len(overlap) < len(shared):
            rows = shared.overlap(basis, first=len(overlap))
            overlap, missed = np.concatenate([overlap, rows], dtype=dtype), missed - rows.T @ rows
            self._known[cell] = shared, basis, overlap, missed
        return overlap, missed


def solve(cells: Cells, sums: Sequence[Array], strength: float, links: Links | None = None) -> Posterior:
    """The posterior for raw sums Σ w φφᵀ, one a basis, where ``strength`` is 1/(λ Σ w).

    A sum that is smaller than its basis dates from before the last landmarks, and is zero on them.
    """
    try:
        return _solve(cells, sums, strength, links or Links())
    except np.linalg.LinAlgError as error:
        raise InputError("The ridge is too small for double precision with this kernel. Raise it.") from error


def _link_type(cells: Cells) -> type:
    return np.float32 if cells.single[1:].all() else np.float64


def _solve(cells: Cells, sums: Sequence[Array], strength: float, links: Links) -> Posterior:
    dtype = _link_type(cells)
    local = range(1, len(cells.bases))
    groups = [local[start : start + 8] for start in range(0, len(local), 8)]
    roots: dict[int, Array] = {}  # F, with FFᵀ = Λ

    def upward(group: range) -> Array:
        columns = []
        for cell in group:
            overlap, missed = links.of(cells, cell)
            root = np.zeros((len(missed), 0))
            if len(sums[cell]):
                root = semidefinite_root(sums[cell] * strength, 1e-6)
                root = np.pad(root, ((0, len(missed) - len(root)), (0, 0)))
            roots[cell] = root @ whitener(root.T @ missed @ root + np.eye(root.shape[1])).T
            columns.append(overlap @ roots[cell].astype(dtype))
        stacked: Array = np.concatenate(columns, axis=1)
        return stacked @ stacked.T

    precision = np.eye(len(cells.shared))
    known = len(sums[SHARED])
    precision[:known, :known] += sums[SHARED] * strength
    for part in spread(upward, groups):
        precision += part
    shared_factor = whitener(precision)
    narrow: Array = shared_factor.astype(dtype, copy=False) if groups else shared_factor

    def downward(cell: int) -> Array:
        overlap, missed = links.of(cells, cell)
        damped = missed @ roots[cell]
        transfer = np.eye(len(missed)) - roots[cell] @ damped.T
        passed = lower_product(narrow, overlap @ transfer.astype(dtype)).astype(np.float64)
        covariance = missed - damped @ damped.T + passed.T @ passed
        covariance.flat[:: len(missed) + 1] += 1e-9 * covariance.diagonal()
        # Factoring the reversed matrix gives CᵀC with C lower, not upper, triangular.
        return np.ascontiguousarray(np.linalg.cholesky(covariance[::-1, ::-1]).T[::-1, ::-1])

    return Posterior(cells, (shared_factor, *spread(downward, local)))
