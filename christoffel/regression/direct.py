"""Nyström ridge regression from sums that add: summarise each block, merge, and finish."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from christoffel.arrays import Array, bands
from christoffel.errors import InputError
from christoffel.linalg import lower_product, whitener
from christoffel.regression.choices import Design
from christoffel.regression.features import Predictor
from christoffel.regression.online import check_keep
from christoffel.regression.progress import LeastSquares, Report
from christoffel.regression.whitening import landmark_factor
from christoffel.rows import Rows, random_keys

_HELD_OUT = 0.125
# Plain generalised cross-validation smooths too little when a few rows have most of the leverage.
_CAUTION = 1.4
_RIDGE_FACTORS = 10.0 ** np.arange(3, -3.1, -0.25)


@dataclass(frozen=True, eq=False)
class Sums:
    """Raw sums over rows, in two parts: the main one, and the rows held out to measure the error.

    Attributes
    ----------
    gram : (2, g, p, p)
        Σ wψψᵀ. g is 1 while every row has all its targets or none, and t otherwise.
    moment : (2, p, t)
        Σ wψy.
    totals : (2, 4, t)
        Σ w, Σ wy, Σ wy² and Σ w².
    """

    rows: int
    gram: Array
    moment: Array
    totals: Array

    def merge(self, other: Sums) -> Sums:
        return Sums(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def faded(self, keep: float) -> Sums:
        """The same rows with every weight multiplied by ``keep``."""
        check_keep(keep)
        totals = self.totals * np.array([keep, keep, keep, keep**2])[:, None]
        return replace(self, gram=keep * self.gram, moment=keep * self.moment, totals=totals)


@dataclass(frozen=True, eq=False)
class Solved:
    """The fit on all rows, each target's ridge, and the errors of a fit without the held-out rows on them."""

    predictor: Predictor
    ridge: Array
    report: Report


def held_out(design: Design, rows: Rows) -> Array:
    """Which rows measure the error. Their own keys would pick the very rows that chose the design."""
    return random_keys(design.seed + 1, rows.positions) < _HELD_OUT


def summarise(design: Design, rows: Rows) -> Sums:
    targets, weights = design.standardised(rows)
    size, count = len(design.span), targets.shape[1]
    patterns = 1 if (weights == weights[:, :1]).all() else count
    gram, moment = np.zeros((2, patterns, size, size)), np.zeros((2, size, count))
    totals = np.zeros((2, 4, count))
    useful, held = weights.any(axis=1), held_out(design, rows)
    for part, members in enumerate((useful & ~held, useful & held)):
        points, y, w = rows.points[members], targets[members], weights[members]
        with np.errstate(over="ignore", invalid="ignore"):
            totals[part] = [values.sum(axis=0) for values in (w, w * y, w * y**2, w**2)]
        for tile in bands(len(points), 2048):
            features = design.features(points[tile])
            moment[part] += features.T @ (w[tile] * y[tile]).astype(features.dtype)
            for pattern, roots in enumerate(np.sqrt(w[tile, :patterns]).T):
                scaled = features if (roots == 1).all() else features * roots[:, None].astype(features.dtype)
                gram[part, pattern] += scaled.T @ scaled
    return Sums(int(useful.sum()), gram, moment, totals)


def merge(first: Sums, second: Sums) -> Sums:
    return first.merge(second)


def finish(design: Design, sums: Sums) -> Solved:
    """Solve each target at the pinned ridge, or at the best by generalised cross-validation."""
    totals, moment = sums.totals.sum(axis=0), sums.moment.sum(axis=0)
    if not totals[0].all():
        raise InputError(f"Target {np.argmin(totals[0])} has no value in any row. Choose another target.")
    if not (np.isfinite(totals).all() and np.isfinite(moment).all()):
        raise InputError("A target is so large that its sums overflow. Correct it, or leave it empty.")
    penalty = _penalty(design)
    split, count = len(design.span.trend), moment.shape[1]
    solution, ridges, errors = np.empty(moment.shape), np.empty(count), np.empty((2, count))
    candidates = design.ridge * (np.ones(1) if design.ridge_pinned else _RIDGE_FACTORS)
    for target in range(count):
        main, held = sums.gram[:, target % sums.gram.shape[1]]
        weight, _, square, weight_square = totals[:, target]
        if target < sums.gram.shape[1]:
            values, vectors = _diagonalised((main + held) / weight, design.whitening * penalty)
        # Along these vectors the covariance is `values`, and whitening × penalty is the rest of 1.
        inverse = 1 / (values + np.outer(candidates / design.whitening, 1 - values) + 1e-12)
        along = vectors.T @ moment[:, target] / weight
        residual = square / weight - (inverse * (2 - inverse * values)) @ along**2
        freedom = 1 - _CAUTION * inverse @ values * weight_square / weight**2
        floor = 10 * np.finfo(design.whitener.dtype).eps * square / weight
        best = np.argmin(np.maximum(residual, floor) / np.maximum(freedom, 1e-6) ** 2)
        solution[:, target], ridges[target] = vectors @ (inverse[best] * along), candidates[best]

        system = main + ridges[target] * weight * penalty
        system.flat[:: len(system) + 1] += 1e-9 * weight
        known = sums.moment[0, :, target]
        linear = LeastSquares(main[None, :split, :split], known[:split, None], np.empty(0)).solved()
        for row, fit in enumerate((np.linalg.solve(system, known), linear.solution[:, 0])):
            explained = fit @ (2 * sums.moment[1, : len(fit), target] - held[: len(fit), : len(fit)] @ fit)
            errors[row, target] = max(0.0, sums.totals[1, 2, target] - explained)
    measured = np.vstack([sums.totals[1, :3], errors])
    report = Report.of(
        sums.rows, measured, np.empty(0, np.int64), np.empty((0, 5, count)), design.target_scale
    )
    return Solved(design.predictor(solution), ridges, report)


def _penalty(design: Design) -> Array:
    """The squared norm of a function, as a quadratic form in its coefficients on ψ."""
    split = len(design.span.trend)
    root = design.whitener.astype(np.float64)
    root[split:, split:] = lower_product(root[split:, split:], landmark_factor(design.span))
    penalty: Array = root @ root.T
    return penalty


def _diagonalised(covariance: Array, penalty: Array) -> tuple[Array, Array]:
    """V and the diagonal of VᵀAV, where Vᵀ(A + penalty)V = I."""
    total = covariance + penalty
    total.flat[:: len(total) + 1] *= 1 + 1e-9
    root = whitener(total)
    values, vectors = np.linalg.eigh(lower_product(root, lower_product(root, covariance).T))
    return values.clip(0, 1), root.T @ vectors
