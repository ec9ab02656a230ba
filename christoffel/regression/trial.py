"""A small ridge regression whose leave-one-out error judges a choice of kernel and landmarks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.regression.features import Span, Trend
from christoffel.rows import Rows

# Ridges to try, as shares of the features' mean squared norm.
RIDGES = 10.0 ** np.arange(1, -11.1, -0.5)
# Landmarks stop when the mean residual is this share of k(x, x): the rest is hard to tell from rounding.
_RESIDUAL = 1e-9
# Each pattern of missing targets costs a solve, so only this many have a say in the design.
_PATTERNS = 4


@dataclass(frozen=True, eq=False)
class Trial:
    """The fit at the best ridge.

    Attributes
    ----------
    error
        Leave-one-out mean squared error; with several targets, their geometric mean.
    floor
        What ``error`` would be with unlimited rows.
    dimension
        The degrees of freedom.
    coefficients : (p, t)
        On ``span``. Zero for a target that had no say.
    covariance : (p, p)
        Of the orthonormal features, over all the trial's rows.
    """

    span: Span
    basis: Basis
    rows: int
    ridge: float
    error: float
    floor: float
    dimension: float
    coefficients: Array
    covariance: Array

    def error_at(self, rows: float) -> float:
        """The error to expect from the same features on a table of that many rows."""
        return self.floor + (self.error - self.floor) * min(1.0, self.rows / rows)


def grown(basis: Basis, rows: Rows, stretch: Array, most: int, seed: int) -> Basis:
    """The basis with up to ``most`` landmarks, drawn from the first of the shuffled rows."""
    candidates = rows[: 3 * most]
    points = candidates.points * stretch
    target = _RESIDUAL * float(candidates.weights @ basis.kernel.diag(points))
    return basis.extended(points, candidates.weights, target, most, np.random.default_rng([seed, most]))[0]


def orthonormal(trend: Trend, basis: Basis, stretch: Array, points: Array) -> Array:
    """The trend and the Nyström features, of shape (p, n). The ridge penalises their coefficients alike."""
    features = np.empty((len(trend) + len(basis), len(points)))
    features[: len(trend)] = trend(points)
    for tile in basis.tiles(len(points)):
        features[len(trend) :, tile] = basis.features(trend.clip(points[tile]) * stretch)
    return features


def attempt(trend: Trend, basis: Basis, stretch: Array, rows: Rows, ridge: float | None) -> Trial:
    """Fit standardised targets at every ridge, or at the one given."""
    features = orthonormal(trend, basis, stretch, rows.points)
    features *= (roots := np.sqrt(rows.weights / rows.weights.sum()))
    covariance = features @ features.T
    ridges = RIDGES * np.trace(covariance) if ridge is None else np.array([ridge])
    paths, order = [], []
    for present, columns in _patterns(rows.targets):
        order += columns
        targets = rows.targets[present][:, columns] * roots[present, None]
        if present.all():
            paths.append(_path(features, covariance, targets, ridges))
        else:
            scale = np.linalg.norm(roots[present])
            part = features[:, present] / scale
            paths.append(_path(part, part @ part.T, targets / scale, ridges))
    left_out, fitted, dimension, solutions = (np.concatenate(x, axis=-1) for x in zip(*paths, strict=True))
    errors = _geometric_mean(left_out)
    best = int(np.argmin(errors))
    coefficients = np.zeros((len(features), rows.targets.shape[1]))
    coefficients[:, order] = solutions[best]
    coefficients[len(trend) :] = basis.whitener.T @ coefficients[len(trend) :]
    # The fitted error is too low by about the factor by which the left-out error is too high.
    floor = float(np.sqrt(errors[best] * _geometric_mean(fitted)[best]))
    span = Span(trend, basis.kernel, stretch, basis.landmarks)
    figures = float(ridges[best]), float(errors[best]), floor, float(dimension[best].max())
    return Trial(span, basis, len(rows), *figures, coefficients, covariance)


def _patterns(targets: Array) -> list[tuple[Array, list[int]]]:
    """Groups of targets that are present on the same rows, the fullest first."""
    present = ~np.isnan(targets.T)
    groups: dict[bytes, list[int]] = {}
    for column in np.argsort(-present.sum(axis=1), kind="stable"):
        if present[column].any():
            groups.setdefault(present[column].tobytes(), []).append(int(column))
    return [(present[columns[0]], columns) for columns in groups.values()][:_PATTERNS]


def _path(features: Array, covariance: Array, targets: Array, ridges: Array) -> tuple[Array, ...]:
    """For each ridge and target: left-out error, fitted error, degrees of freedom and solution."""
    values, vectors = np.linalg.eigh(covariance)
    values = values.clip(0)
    inverse = 1 / (values + ridges[:, None])
    solutions = inverse[:, :, None] * (vectors.T @ (features @ targets))
    solutions = np.moveaxis(np.tensordot(vectors, solutions, (1, 1)), 0, 1)
    squares = (targets - np.moveaxis(np.tensordot(features, solutions, (0, 1)), 0, 1)) ** 2
    # Rotating the features is the dearest step, and some of the rows show how much leaving out adds.
    some = max(2048, 2 * len(values))
    free = (1 - inverse @ (vectors.T @ features[:, :some]) ** 2).clip(1e-6)
    fitted = squares.sum(axis=1)
    growth = (squares[:, :some] / free[:, :, None] ** 2).sum(axis=1) + 1e-30
    growth /= squares[:, :some].sum(axis=1) + 1e-30
    return fitted * growth, fitted, (inverse @ values)[:, None], solutions


def _geometric_mean(errors: Array) -> Array:
    mean: Array = np.exp(np.log(errors + 1e-10).mean(axis=-1))
    return mean
