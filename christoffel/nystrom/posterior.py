"""A score at any point, from the cells and their covariances: λℓ(x) = φ(x)ᵀQφ(x) + r(x)."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from christoffel.arrays import Array, rows_at
from christoffel.basis import Basis
from christoffel.linalg import column_squares, lower_product
from christoffel.nystrom.calibration import Calibration
from christoffel.nystrom.cells import SHARED, Cells, members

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
