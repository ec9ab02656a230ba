"""From the cells' Gram sums to their posterior.

Let H be a cell's sum Σ η φφᵀ/λ, W the overlap of the shared basis with the cell's, R = I − WᵀW what
the shared basis misses of it, Λ = H(I + RH)⁻¹ and J = I − RΛ. Given the shared coordinates, cells
are taken to be independent. Then those coordinates have the covariance

    G = (I + H_shared + Σ WΛWᵀ)⁻¹,   and a cell's have   Q = R − RΛR + J WᵀGW Jᵀ.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.errors import InputError
from christoffel.linalg import lower_product, semidefinite_root, whitener
from christoffel.nystrom.cells import SHARED, Cells
from christoffel.nystrom.posterior import Posterior
from christoffel.threads import each, spread

# Cells are taken in groups of about so many landmarks, because a narrow product runs far below peak.
_GROUP_RANK = 768
# A direction in which the data is this weak beside the ridge moves no score by more than that share.
_NEGLIGIBLE = 1e-6


class Links:
    """W and R of each cell. They cost as much as the rest of a solve, so each leaves them for the next."""

    def __init__(self) -> None:
        self._known: dict[range, tuple[Basis, list[Basis], list[Array], list[Array]]] = {}

    def clear(self) -> None:
        self._known.clear()

    def prepare(self, cells: Cells) -> None:
        """Compute them all. Rounding depends on the steps taken, so a resumed run repeats the audit's."""
        each(lambda group: self.of(cells, group), _groups(cells))

    def of(self, cells: Cells, group: range) -> tuple[list[Array], list[Array]]:
        shared, bases, dtype = cells.shared, [cells.bases[cell] for cell in group], _link_type(cells)
        overlaps: list[Array] = [np.empty((0, len(basis)), dtype) for basis in bases]
        missed = [np.eye(len(basis)) for basis in bases]
        if group in self._known:
            old_shared, old_bases, *old = self._known[group]
            same = all(
                len(new) == len(was) and new.extends(was) for new, was in zip(bases, old_bases, strict=True)
            )
            if same and shared.extends(old_shared):
                overlaps, missed = old
        if (first := len(overlaps[0])) < len(shared):
            for index, rows in enumerate(shared.overlaps(bases, first)):
                overlaps[index] = np.concatenate([overlaps[index], rows], dtype=dtype)
                missed[index] = missed[index] - rows.T @ rows
            self._known[group] = shared, bases, overlaps, missed
        return overlaps, missed


def solve(cells: Cells, sums: Sequence[Array], strength: float, links: Links | None = None) -> Posterior:
    """The posterior for raw sums Σ w φφᵀ, one a basis, where ``strength`` is 1/(λ Σ w).

    A sum that is smaller than its basis dates from before the last landmarks, and is zero on them.
    """
    try:
        return _solve(cells, sums, strength, links or Links())
    except np.linalg.LinAlgError as error:
        raise InputError("The ridge is too small for double precision with this kernel. Raise it.") from error


def _groups(cells: Cells) -> list[range]:
    ends = np.cumsum([len(basis) for basis in cells.bases[1:]], dtype=np.int64) // _GROUP_RANK
    starts = np.flatnonzero(np.diff(ends, prepend=-1)) + 1
    return list(itertools.starmap(range, itertools.pairwise([*starts.tolist(), len(cells.bases)])))


def _link_type(cells: Cells) -> type:
    return np.float32 if cells.single[1:].all() else np.float64


def _solve(cells: Cells, sums: Sequence[Array], strength: float, links: Links) -> Posterior:
    dtype, groups = _link_type(cells), _groups(cells)
    roots: dict[int, Array] = {}  # F, with FFᵀ = Λ

    def upward(group: range) -> Array:
        columns = []
        for cell, overlap, missed in zip(group, *links.of(cells, group), strict=True):
            root = np.zeros((len(missed), 0))
            if len(sums[cell]):
                root = semidefinite_root(sums[cell] * strength, _NEGLIGIBLE)
                root = np.pad(root, ((0, len(missed) - len(root)), (0, 0)))
            roots[cell] = root @ whitener(root.T @ missed @ root + np.eye(root.shape[1])).T
            columns.append(overlap @ roots[cell].astype(dtype))
        stacked: Array = np.concatenate(columns, axis=1)
        product: Array = stacked @ stacked.T
        return product

    precision = np.eye(len(cells.shared))
    known = len(sums[SHARED])
    precision[:known, :known] += sums[SHARED] * strength
    for part in spread(upward, groups):
        precision += part
    shared_factor = whitener(precision)
    narrow: Array = shared_factor.astype(dtype, copy=False) if groups else shared_factor

    def downward(group: range) -> list[Array]:
        columns, private = [], []
        for cell, overlap, missed in zip(group, *links.of(cells, group), strict=True):
            damped = missed @ roots[cell]
            columns.append(overlap @ (np.eye(len(missed)) - roots[cell] @ damped.T).astype(dtype))
            private.append(missed - damped @ damped.T)
        passed = lower_product(narrow, np.concatenate(columns, axis=1)).astype(np.float64, copy=False)
        parts = np.split(passed, np.cumsum(list(map(len, private)))[:-1], axis=1)
        return [_factor(own + part.T @ part) for own, part in zip(private, parts, strict=True)]

    return Posterior(cells, (shared_factor, *itertools.chain.from_iterable(spread(downward, groups))))


def _factor(covariance: Array) -> Array:
    covariance.flat[:: len(covariance) + 1] += 1e-9 * covariance.diagonal()
    # Factoring the reversed matrix gives CᵀC with C lower, not upper, triangular.
    return np.ascontiguousarray(np.linalg.cholesky(covariance[::-1, ::-1]).T[::-1, ::-1])
