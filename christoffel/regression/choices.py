"""Everything a regression fixes before its pass over the table."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from christoffel.arrays import Array, require_positive
from christoffel.errors import InputError
from christoffel.kernels import Kernel, Matern
from christoffel.regression.features import Predictor, Span, Trend, whitened
from christoffel.regression.initial import head_start
from christoffel.regression.search import Search, rows_for, with_lengthscale
from christoffel.regression.whitening import in_precision, leverage_covariance, whiten
from christoffel.rows import Rows

SOLVERS = ("sgd", "accelerated", "direct")
_MOST_LANDMARKS = 2048
# From so many rows a feature, a step a batch learns as much as a step a row. With few, it saves no time.
_LONG, _FEW_FEATURES = 150, 256
# The peak of a design in bytes, over the squared number of landmarks: the trial's features and its solve.
_BYTES_PER_SQUARE = 160


@dataclass(frozen=True, eq=False)
class Design:
    """The whitened features ψ(x) = whitener @ span(x), and the units of targets and weights.

    Attributes
    ----------
    whitener : (p, p)
        Lower triangular, in single precision where that is accurate enough. With φ the orthonormal
        features and A their covariance, ψ = C⁻¹φ for CCᵀ = A + whitening × I.
    ridge
        The penalty for the whole table. The direct solver refines it unless ``ridge_pinned``.
    dimension
        The mean of |ψ|², which sets the scale of the steps.
    noise
        The share of the targets' variance that the trial on the sample left unexplained.
    target_centre, target_scale : (t,)
        The solvers learn (y − centre)/scale.
    mean_weight
        The weight of a row that takes a step of the nominal size.
    initial : (p, t)
        Where the online solvers start: the trial's fit, on ψ.
    studied : (s,)
        The fingerprints of the rows behind ``initial``. Those rows cannot measure the error.
    batch
        The rows of each step on a long table, which are never whitened one by one. 0 is a step a row.
    """

    solver: str
    span: Span
    whitener: Array
    whitening: float
    ridge: float
    ridge_pinned: bool
    dimension: float
    noise: float
    target_centre: Array
    target_scale: Array
    mean_weight: float
    seed: int
    initial: Array
    studied: Array
    batch: int = 0

    @property
    def kernel(self) -> Kernel:
        return self.span.kernel

    @property
    def landmarks(self) -> int:
        return len(self.span.landmarks)

    def features(self, points: Array, raw: bool = False) -> Array:
        """ψ(points), of shape (n, p), or with ``raw`` the span's values that ``whitener`` turns into them."""
        if points.shape[1] != len(self.span.stretch):
            raise InputError(
                f"The regression has {len(self.span.stretch)} columns, but the rows have {points.shape[1]}."
            )
        return (
            self.span.by_row(points, self.whitener.dtype)
            if raw
            else whitened(self.span, self.whitener, points)
        )

    def standardised(self, rows: Rows) -> tuple[Array, Array]:
        """Targets and weights in the solvers' units, both (n, t) and both 0 where a target is absent."""
        if rows.targets.shape[1] != len(self.target_scale):
            raise InputError(
                f"The regression has {len(self.target_scale)} targets, but the rows have "
                f"{rows.targets.shape[1]}. Give the same targets, with NaN where one is absent."
            )
        present = _present(rows)
        targets = np.where(present, (rows.targets - self.target_centre) / self.target_scale, 0)
        return targets, present * (rows.weights / self.mean_weight)[:, None]

    def predictor(self, solution: Array) -> Predictor:
        """Fold a solution on ψ, of shape (p, t), back to the landmarks and the targets' units."""
        coefficients = self.whitener.T @ solution.astype(np.float64) * self.target_scale
        coefficients[0] += self.target_centre
        return Predictor(self.span, coefficients)


def design(
    sample: Rows,
    total_rows: float,
    seed: int = 0,
    *,
    solver: str = "sgd",
    kernel: Kernel | None = None,
    lengthscale: float | None = None,
    ridge: float | None = None,
    landmarks: int | None = None,
    memory: int | None = None,
    standardise: bool = False,
) -> Design:
    """Choose what is not pinned, by leave-one-out error on a sample, and whiten the features.

    Parameters
    ----------
    sample
        Weighted rows that stand for the table, with NaN where a target is absent.
    total_rows
        The rows in the table.
    solver : {"sgd", "accelerated", "direct"}
    kernel
        Without a lengthscale it pins only the family. The default tries Matérn and Gaussian kernels.
    lengthscale
        One for all columns. By default each column gets its own.
    ridge
        λ, the penalty on the mean squared error.
    landmarks
        How many. There are fewer only if the sample or the kernel has no more rank.
    memory
        Bytes that the design and the direct solver may take.
    standardise
        Start the search for lengthscales from columns of equal spread, not from their given scale.
    """
    kernel = _checked(solver, kernel, lengthscale, ridge, landmarks)
    usable, total = _usable(sample, total_rows)
    centre, scale = _target_units(usable)
    most = _most_landmarks(landmarks, total, memory)
    drawn = shuffled_draw(usable, rows_for(most))
    trend = Trend.of(drawn.points)
    rows = replace(drawn, points=trend.clip(drawn.points), targets=(drawn.targets - centre) / scale)

    free = kernel is None or getattr(kernel, "lengthscale", 1.0) is None
    stretch = 1 / trend.spread if standardise and free else np.ones(len(trend.spread))
    search = Search(rows, trend, total, ridge, most, seed)
    trial = search.landmarks(search.kernel(kernel, stretch), landmarks is not None, free, kernel is None)

    # The best penalty on the sum of squared errors hardly depends on the number of rows.
    chosen = trial.ridge * min(1.0, trial.rows / total) if ridge is None else ridge
    # One pass acts as a ridge of about whitening/(step × rows), and steps are about 1/dimension.
    whitening = chosen * max(1.0, total / (2 * max(trial.dimension, 1.0)))
    covariance = trial.covariance
    if len(usable) > trial.rows:
        covariance = leverage_covariance(trial.span, trial.basis, usable, whitening, seed)
    factor, dimension = whiten(trial.basis, covariance, whitening)
    initial, studied = head_start(trial, factor, drawn, rows)
    factor = in_precision(trial.span, factor, rows.points, trial.floor)
    mean_weight = float(usable.weights.sum() / (usable.weights / usable.own).sum())
    figures = whitening, chosen, ridge is not None, dimension, trial.floor
    long = solver == "sgd" and len(factor) > _FEW_FEATURES and total >= _LONG * len(factor)
    batch = 512 * (1 + len(factor) // 1500) if long else 0
    units = centre, scale, mean_weight
    return Design(solver, trial.span, factor, *figures, *units, seed, initial, studied, batch)


def shuffled_draw(rows: Rows, size: int) -> Rows:
    """Up to ``size`` rows, in an order whose every prefix is a fair sample and holds the scarce targets."""
    present = ~np.isnan(rows.targets)
    importance = rows.weights * (present / np.maximum(present.sum(axis=0), 1)).max(axis=1)
    drawn = rows.draw(importance, size)[0]
    return drawn[np.argsort(drawn.keys, kind="stable")]


def _checked(
    solver: str, kernel: Kernel | None, lengthscale: float | None, ridge: float | None, landmarks: int | None
) -> Kernel | None:
    if solver not in SOLVERS:
        raise InputError(f"solver must be one of {', '.join(SOLVERS)}, not {solver!r}.")
    if ridge is not None:
        require_positive("ridge", ridge)
    if landmarks is not None and not (isinstance(landmarks, Integral) and landmarks >= 1):
        raise InputError(f"landmarks must be a whole number from 1 up, not {landmarks!r}.")
    if kernel is not None and not isinstance(kernel, Kernel):
        raise InputError(f"kernel must be a kernel such as christoffel.Matern(), not {kernel!r}.")
    if lengthscale is None:
        return kernel
    if kernel is not None and not hasattr(kernel, "lengthscale"):
        raise InputError(f"{kernel!r} has no lengthscale, but {lengthscale!r} was given. Leave it out.")
    return with_lengthscale(kernel or Matern(), lengthscale)


def _present(rows: Rows) -> Array:
    if np.isinf(rows.targets).any():
        row, column = np.argwhere(np.isinf(rows.targets))[0]
        raise InputError(
            f"Target {column} is {rows.targets[row, column]} in row {rows.positions[row]}. "
            "Correct it, or leave it empty."
        )
    return ~np.isnan(rows.targets)


def _usable(sample: Rows, total_rows: float) -> tuple[Rows, float]:
    """The rows that can be learned from, and how many such rows the table has."""
    if not sample.targets.shape[1]:
        raise InputError("The rows have no target. Name at least one.")
    present = _present(sample) & (sample.weights > 0)[:, None]
    if not present.any(axis=0).all():
        raise InputError(
            f"Target {np.argmin(present.any(axis=0))} has no value in the {len(sample)} sampled rows. "
            "Choose another target, or pass only the rows that have it."
        )
    usable = sample[np.flatnonzero(present.any(axis=1))]
    return usable, max(float(len(usable)), total_rows * len(usable) / len(sample))


def _target_units(rows: Rows) -> tuple[Array, Array]:
    present = ~np.isnan(rows.targets)
    shares = present * rows.weights[:, None]
    shares /= shares.sum(axis=0)
    centre = (shares * np.where(present, rows.targets, 0)).sum(axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        scale = np.sqrt((shares * np.where(present, rows.targets - centre, 0) ** 2).sum(axis=0))
    if not np.isfinite(scale).all():
        largest = np.nanmax(np.abs(rows.targets))
        raise InputError(f"A target reaches {largest:.3g}, whose square overflows. Correct or rescale it.")
    return centre, np.where(scale > 1e-13 * np.abs(centre), scale, np.maximum(np.abs(centre), 1.0))


def _most_landmarks(pinned: int | None, total: float, memory: int | None) -> int:
    affordable = math.inf if memory is None else math.isqrt(max(0, int(memory)) // _BYTES_PER_SQUARE)
    if pinned is None:
        # One pass needs some tens of rows a feature to come near the direct solver.
        return int(min(_MOST_LANDMARKS, 512 * max(2, total // (512 * 20)), max(affordable, 16)))
    if pinned > affordable:
        raise InputError(
            f"{pinned} landmarks need about {_BYTES_PER_SQUARE * pinned**2 / 1e6:,.0f} MB, but the budget is "
            f"{(memory or 0) / 1e6:,.0f} MB. Ask for at most {affordable}, or raise the memory limit."
        )
    return int(pinned)
