"""From the cells' Gram sums to their posterior.

Let H be a cell's sum Σ η φφᵀ/λ, W the overlap of the shared basis with the cell's, R = I − WᵀW what
the shared basis misses of it, Λ = H(I + RH)⁻¹ and J = I − RΛ. Given the shared coordinates, cells
are taken to be independent. Then those coordinates have the covariance

    G = (I + H_shared + Σ WΛWᵀ)⁻¹,   and a cell's have   Q = R − RΛR + J WᵀGW Jᵀ.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from christoffel.arrays import Array
from christoffel.errors import InputError
from christoffel.linalg import add_square, lower_product, narrowed, semidefinite_root, whitener
from christoffel.nystrom.cells import SHARED, Cells
from christoffel.nystrom.links import Group, Links, groups
from christoffel.nystrom.posterior import Posterior
from christoffel.threads import each, spread

# A direction in which the data is this weak beside the ridge moves no score by more than that share.
_NEGLIGIBLE = 1e-6


def solve(cells: Cells, sums: Sequence[Array], strength: float, links: Links | None = None) -> Posterior:
    """The posterior for raw sums Σ w φφᵀ, one a basis, where ``strength`` is 1/(λ Σ w).

    A sum that is smaller than its basis dates from before the last landmarks, and is zero on them.
    """
    try:
        return _solve(cells, sums, strength, links or Links())
    except np.linalg.LinAlgError as error:
        raise InputError("The ridge is too small for double precision with this kernel. Raise it.") from error


def _solve(cells: Cells, sums: Sequence[Array], strength: float, links: Links) -> Posterior:
    grouping = groups(cells)
    roots: dict[int, Array] = {}  # F, with FFᵀ = Λ
    anchors: dict[Group, Array] = {}  # B

    def upward(group: Group) -> Array:
        link, dtype, columns = links.of(cells, group), group.dtype(cells), []
        for cell, overlap, missed in zip(group.cells, link.overlaps, link.missed, strict=True):
            root = np.zeros((len(missed), 0))
            if len(sums[cell]):
                root = semidefinite_root(sums[cell] * strength, _NEGLIGIBLE)
                root = np.pad(root, ((0, len(missed) - len(root)), (0, 0)))
            roots[cell] = root @ whitener(root.T @ missed @ root + np.eye(root.shape[1])).T
            columns.append(overlap @ narrowed(roots[cell], dtype))
        stacked: Array = np.concatenate(columns, axis=1)
        if group.near is not None:
            anchors[group] = narrowed(cells.shared.overlaps([link.anchor])[0], dtype)
            stacked = stacked.astype(np.float64)
            stacked = anchors[group] @ narrowed(semidefinite_root(stacked @ stacked.T, _NEGLIGIBLE), dtype)
        return stacked

    precision = np.eye(len(cells.shared))
    known = len(sums[SHARED])
    precision[:known, :known] += sums[SHARED] * strength
    for stacked in spread(upward, grouping):
        add_square(precision, stacked)
    whitener(precision)
    dtypes = {cells.dtype(SHARED), *(group.dtype(cells) for group in grouping)}
    shared = {dtype: narrowed(precision, dtype) for dtype in dtypes}
    factors = {SHARED: shared[cells.dtype(SHARED)]}
    del precision

    def downward(group: Group) -> None:
        link, dtype, columns, private = links.of(cells, group), group.dtype(cells), [], []
        for cell, overlap, missed in zip(group.cells, link.overlaps, link.missed, strict=True):
            root = roots.pop(cell)
            damped = missed @ root
            columns.append(overlap @ narrowed(np.eye(len(missed)) - root @ damped.T, dtype))
            private.append(missed - damped @ damped.T)
        outer = shared[dtype]
        if cells.local:  # adoption changes such cells, so the next solve could not use their links
            links.forget(group)
        if group.near is not None:
            passed = lower_product(outer, anchors.pop(group)).astype(np.float64, copy=False)
            outer = narrowed(_factor(passed.T @ passed), dtype)
        passed = lower_product(outer, np.concatenate(columns, axis=1)).astype(np.float64, copy=False)
        parts = np.split(passed, np.cumsum(list(map(len, private)))[:-1], axis=1)
        for cell, own, part in zip(group.cells, private, parts, strict=True):
            factors[cell] = narrowed(_factor(own + part.T @ part), cells.dtype(cell))

    each(downward, grouping)
    return Posterior(cells, tuple(factors[cell] for cell in range(len(cells.bases))))


def _factor(covariance: Array) -> Array:
    covariance.flat[:: len(covariance) + 1] += 1e-9 * covariance.diagonal()
    # Factoring the reversed matrix gives CᵀC with C lower, not upper, triangular.
    return np.ascontiguousarray(np.linalg.cholesky(covariance[::-1, ::-1]).T[::-1, ::-1])
