"""More landmarks for rows that lie outside the old ones, and what was learned moved on to them."""

from dataclasses import replace

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.linalg import lower_inverse
from christoffel.regression.choices import Design, shuffled_draw
from christoffel.regression.direct import Sums
from christoffel.regression.features import Span, Trend
from christoffel.regression.online import State, faded
from christoffel.regression.progress import LeastSquares
from christoffel.regression.search import rows_for
from christoffel.regression.whitening import in_precision, landmark_factor, leverage_covariance, whiten
from christoffel.rows import Rows

_PROBES = 2048


def extended(design: Design, old: Rows, new: Rows, most: int = 3072) -> Design:
    """A design that covers the new rows too, or the same object if this one does.

    ``old`` and ``new`` are samples whose weights are in the same units. The kernel, the lengthscales and
    the ridge stay. There are never more than ``most`` landmarks, unless there were already.
    """
    old, new = _learnable(old), _learnable(new)
    if not len(old) or not len(new):
        return design
    span = design.span
    known, probes = shuffled_draw(old, _PROBES), shuffled_draw(new, _PROBES)
    box = Trend.of(probes.points)
    low, high = np.minimum(span.trend.low, box.low), np.maximum(span.trend.high, box.high)
    wider = replace(span, trend=replace(span.trend, low=low, high=high))
    factor = landmark_factor(span)
    basis = Basis(span.kernel, span.landmarks, lower_inverse(factor) if len(factor) else factor)
    before, after = _residual(basis, span, known.points), _residual(basis, wider, probes.points)
    # Landmarks have no residual, and in a small table they are most of the old rows.
    unseen = before[before > 1e-10]
    usual, far = (unseen.mean(), np.quantile(unseen, 0.99)) if len(unseen) else (1e-9, 1e-9)
    clipped = (span.trend.clip(probes.points) != wider.trend.clip(probes.points)).any(axis=1)
    uncovered = (after > 2 * far) & (design.landmarks < most)
    if np.average(clipped | uncovered, weights=probes.weights) < 0.05:
        return design

    shares = probes.weights / probes.weights.sum()
    limit = min(most, design.landmarks + max(64, design.landmarks // 2))
    candidates = wider.trend.clip(probes.points) * span.stretch
    rng = np.random.default_rng([design.seed, design.landmarks])
    basis = basis.extended(candidates, shares, max(usual, 1e-9), limit, rng)[0]
    wider = replace(wider, landmarks=basis.landmarks)
    # However few the new rows are, the pass that follows is mostly theirs, so they weigh at least half.
    balance = max(1.0, float(old.weights.sum() / new.weights.sum()))
    both = Rows.concatenate([old, new.scaled(balance)])
    covariance = leverage_covariance(wider, basis, both, design.whitening, design.seed)
    factor, dimension = whiten(basis, covariance, design.whitening)
    factor = in_precision(
        wider, factor, np.concatenate([known.points[:256], probes.points[:256]]), design.noise
    )
    initial = np.zeros((len(wider), len(design.target_scale)))
    return replace(design, span=wider, whitener=factor, dimension=dimension, initial=initial)


def moved_state(state: State, design: Design, new_rows: int) -> State:
    """The same functions on an ``extended`` design, ready for a pass over ``new_rows`` rows.

    The old average knows nothing of the new region, so it is faded until that pass outweighs it.
    Rehearse old rows in the pass, to keep the fit where they lie.
    """
    from scipy.linalg import solve_triangular

    if design is state.design:
        return state
    before, after = state.design.whitener.astype(np.float64), design.whitener.astype(np.float64)
    coefficients = np.zeros((len(after), state.losses.shape[1]))
    coefficients[: len(before)] = before.T @ state.solution
    solution = solve_triangular(after, coefficients, trans="T", lower=True)
    bank = np.repeat(solution[:, None], len(state.losses), axis=1)
    split = len(design.span.trend)
    change = after[:split, :split] @ lower_inverse(before[:split, :split])
    linear = LeastSquares(change @ state.linear.gram @ change.T, change @ state.linear.moment, np.empty(0))
    state = faded(state, min(1.0, new_rows / 8 / max(state.clock, 1.0)))
    return replace(state, design=design, iterate=bank, anchor=bank, average=bank, linear=linear.solved())


def moved_sums(sums: Sums, before: Design, after: Design, old: Rows) -> Sums:
    """The old rows' sums on an ``extended`` design.

    The part of the new features that the old ones explain carries over exactly. The rest is small on
    the old rows, and is estimated from their sample.
    """
    if after is before:
        return sums
    rows = shuffled_draw(_learnable(old), 2 * rows_for(after.landmarks))
    first, second = (design.features(rows.points).astype(np.float64) for design in (before, after))
    targets, weights = before.standardised(rows)
    shares = weights / np.maximum(weights.sum(axis=0), 1e-300)
    # Start from the exact change of coordinates for the old functions, and regress only what is left.
    size = len(before.span)
    change = after.whitener[:, :size] @ lower_inverse(before.whitener.astype(np.float64))
    weighted = first.T * (rows.weights / rows.weights.sum())
    change += np.linalg.solve(
        weighted @ first + 1e-8 * np.eye(size), weighted @ (second - first @ change.T)
    ).T
    rest = second - first @ change.T
    patterns = sums.gram.shape[1]
    spread = np.array([(rest.T * share) @ rest for share in shares.T[:patterns]])
    gram = change @ sums.gram @ change.T + sums.totals[:, 0, :patterns, None, None] * spread
    moment = change @ sums.moment + sums.totals[:, :1] * (rest.T @ (shares * targets))
    return replace(sums, gram=gram, moment=moment)


def _learnable(rows: Rows) -> Rows:
    return rows[(rows.weights > 0) & ~np.isnan(rows.targets).all(axis=1)]


def _residual(basis: Basis, span: Span, points: Array) -> Array:
    points = span.trend.clip(points) * span.stretch
    return basis.residual(points, basis.features(points))
