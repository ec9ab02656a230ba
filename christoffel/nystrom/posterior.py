"""A score at any point, from the cells and their covariances: λℓ(x) = φ(x)ᵀQφ(x) + r(x)."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from christoffel.arrays import Array, rows_at
from christoffel.basis import Basis
from christoffel.linalg import column_squares, lower_product, narrowed
from christoffel.nystrom.calibration import Calibration
from christoffel.nystrom.cells import SHARED, Cells
from christoffel.nystrom.leaves import Leaves
from christoffel.partition import members


@dataclass(frozen=True, eq=False)
class Posterior:
    """Cells, with a lower triangular C for each basis such that CᵀC is its covariance G or Q.

    C is in single precision where its basis bears that. ``leaves`` is empty, or has an entry a basis.
    """

    cells: Cells
    factors: tuple[Array, ...]
    calibration: Calibration = field(default_factory=Calibration)
    leaves: tuple[Leaves | None, ...] = ()

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def shared(self) -> Basis:
        return self.cells.shared

    def lean(self, escapes: bool = True) -> Posterior:
        """The same in less memory, only for scoring in single precision, with or without ``escapes``."""
        cells, factors = self.cells, list(self.factors)
        whiteners = [basis.whitener for basis in cells.bases]
        if cells.local or (len(cells.centres) and not escapes):
            whiteners[SHARED] = factors[SHARED] = np.empty((0, 0))
        bases = (
            Basis(basis.kernel, basis.landmarks, narrowed(whiteners[cell], cells.dtype(cell)))
            for cell, basis in enumerate(cells.bases)
        )
        return replace(self, cells=replace(cells, bases=tuple(bases)), factors=tuple(factors))

    def variance(self, points: Array, single: bool = False) -> Array:
        """λℓ at any points. ``single`` allows single precision in the cells that can bear it."""
        if not self.leaves:
            return self.calibration.corrected(*self.uncorrected(points, single))
        variance = np.full(len(points), np.nan)
        labels = self.cells.route(points, single)[0]
        for cell, index in members(labels):
            if leaves := self.leaves[cell]:
                variance[index] = leaves.variance(rows_at(points, index), single)
        if len(rest := np.flatnonzero(np.isnan(variance))):
            parts = self.uncorrected(rows_at(points, rest), single, labels[rest])
            variance[rest] = self.calibration.corrected(*parts)
        return variance

    def uncorrected(
        self, points: Array, single: bool, labels: Array | None = None
    ) -> tuple[Array, Array, Array, Array]:
        """Each row's variance, its residual, k(x, x), and whether the shared basis scored it."""
        cells = self.cells
        variance, residual = np.empty((2, len(points)))
        labels = cells.route(points, single)[0] if labels is None else labels
        for cell, index in members(labels):
            own = points if len(index) == len(points) else rows_at(points, index)
            variance[index], residual[index] = self._block(cell, own, single)
        shared = labels == SHARED
        escaped = np.flatnonzero((residual > cells.misfit * variance) & ~shared)
        if len(escaped) and not cells.local:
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
        if (key := (cell, features.dtype)) not in self._converted:
            self._converted[key] = narrowed(self.factors[cell], features.dtype)
        return features, column_squares(lower_product(self._converted[key], features)) + residual, residual

    def expansion(self, point: Array) -> tuple[Array, Array]:
        """Points x_j and coefficients a_j with λ(Σ + λI)⁻¹k_z ≈ k_z − Σ a_j k(x_j, ·)."""
        shared, factor = self.cells.shared, self.factors[SHARED]
        features = shared.features(point)[:, 0]
        return shared.landmarks, (features - factor @ features @ factor) @ shared.whitener

    def _block(self, cell: int, points: Array, single: bool) -> tuple[Array, Array]:
        variance, residual = np.empty((2, len(points)))
        for tile in self.cells.bases[cell].tiles(len(points)):
            _, variance[tile], residual[tile] = self.tile(cell, points[tile], single)
        return variance, residual

    @cached_property
    def _converted(self) -> dict[tuple[int, object], Array]:
        return {}
