"""One-pass kernel regression as a scikit-learn estimator."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from christoffel import regression
from christoffel.arrays import Array, as_weights
from christoffel.errors import InputError
from christoffel.kernels import Kernel
from christoffel.rows import Rows, random_keys
from christoffel.threads import spread

_BATCH_ROWS = 4096
_SAMPLE_VALUES = 2**22
# A stream's design is made again from its first rows until it rests on this many.
_SETTLED_ROWS = 8192


class OnlineKernelRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Kernel regression in one pass, with nothing to tune.

    Parameters
    ----------
    kernel : Kernel, optional
        By default a Matérn or Gaussian kernel is chosen on a sample.
    lengthscale : float, optional
        In the units of ``X``. By default each column gets its own, so ``X`` needs no scaling.
    ridge : float, optional
        The direct solver's penalty on the mean squared error. The others use it only to whiten.
    n_landmarks : int, optional
        By default as many as pay off.
    solver : {"sgd", "accelerated", "direct"}
    random_state : int, RandomState or None

    Attributes
    ----------
    design_ : christoffel.regression.Design
    kernel_ : Kernel
        It applies to ``X * design_.span.stretch``.
    n_landmarks_ : int
    predictor_ : christoffel.regression.Predictor
    report_ : christoffel.regression.Report
        Errors on rows before they were learned from, beside a linear model's.
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        lengthscale: float | None = None,
        ridge: float | None = None,
        n_landmarks: int | None = None,
        solver: str = "sgd",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kernel = kernel
        self.lengthscale = lengthscale
        self.ridge = ridge
        self.n_landmarks = n_landmarks
        self.solver = solver
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from the rows in a shuffled order. A NaN target is not learned from."""
        table = self._validated(X, y, sample_weight, reset=True)
        self._restart(*table)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Carry on with more rows. Rows are shuffled within a call, so mix them across calls yourself.

        The first 8,192 rows or more choose the kernel and the landmarks. Until that many have come they
        are kept, and the fit starts again each time they have doubled.
        """
        if not hasattr(self, "design_"):
            return self.fit(X, y, sample_weight)
        table = self._validated(X, y, sample_weight, reset=False)
        if self._early:
            self._early.append(tuple(np.array(values) for values in table))
            if self._seen + len(table[0]) >= min(2 * len(self._early[0][0]), _SETTLED_ROWS):
                self._restart(*map(np.concatenate, zip(*self._early, strict=True)))
                return self
        self._learn(*table)
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        values = self.predictor_.predict(validate_data(self, X, reset=False, dtype=[np.float64, np.float32]))
        return values[:, 0] if self._flat else values

    @property
    def predictor_(self) -> regression.Predictor:
        check_is_fitted(self)
        if isinstance(self._fit, regression.State):
            return regression.predictor(self._fit)
        return self._solved().predictor

    @property
    def report_(self) -> regression.Report:
        check_is_fitted(self)
        if isinstance(self._fit, regression.State):
            return regression.report(self._fit)
        return self._solved().report

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _solved(self) -> regression.Solved:
        """The direct solve, put off until it is needed: it costs far more than a small batch."""
        assert isinstance(self._fit, regression.Sums)
        if not self._solution:
            self._solution.append(regression.finish(self.design_, self._fit))
        return self._solution[0]

    def _validated(
        self, X: ArrayLike, y: ArrayLike | None, weights: ArrayLike | None, reset: bool
    ) -> tuple[Array, Array, Array]:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        points = validate_data(self, X, reset=reset, dtype=[np.float64, np.float32])
        try:
            targets = check_array(
                y, ensure_2d=False, dtype=np.float64, ensure_all_finite="allow-nan", input_name="y"
            )
        except ValueError as error:
            raise InputError(f"y must hold real numbers, with NaN where there is none ({error}).") from error
        if len(targets) != len(points):
            raise InputError(f"X has {len(points)} rows, but y has {len(targets)}. Give one target a row.")
        columns = targets.reshape(len(targets), -1)
        if reset:
            self._flat = targets.ndim == 1
        elif columns.shape[1] != (count := len(self.design_.target_scale)):
            raise InputError(
                f"The model has {count} targets, but y has {columns.shape[1]}. Call fit instead."
            )
        return points, columns, as_weights(weights, len(points))

    def _restart(self, points: Array, targets: Array, weights: Array) -> None:
        state = self.random_state
        seed = int(state) if isinstance(state, Integral) else int(check_random_state(state).randint(2**31))
        self._early: list[tuple[Array, ...]] = []
        self._seen, given = 0, len(points)
        if given < _SETTLED_ROWS:
            self._early.append((points.copy(), targets.copy(), weights.copy()))
            points, targets, weights = _merged(points, targets, weights)
        useful = np.flatnonzero((weights > 0) & ~np.isnan(targets).all(axis=1))
        size = min(2**18, max(2**14, _SAMPLE_VALUES // points.shape[1]))
        index = useful[random_keys(seed + 4, useful) * len(useful) < size]
        sample = Rows.of(points[index], weights[index], seed, targets=targets[index])
        self.design_ = regression.design(
            replace(sample, weights=sample.own * max(1, len(useful) / size)),
            len(useful),
            seed,
            solver=self.solver,
            kernel=self.kernel,
            lengthscale=self.lengthscale,
            ridge=self.ridge,
            landmarks=self.n_landmarks,
            standardise=True,
        )
        self.kernel_, self.n_landmarks_ = self.design_.kernel, self.design_.landmarks
        self._fit: regression.State | regression.Sums | None
        self._fit = None if self.solver == "direct" else regression.start(self.design_)
        self._learn(points, targets, weights)
        self._seen = given

    def _learn(self, points: Array, targets: Array, weights: Array) -> None:
        design, fit = self.design_, self._fit
        shuffle = regression.Shuffle(len(points), design.seed + self._seen, _BATCH_ROWS)

        def prepared(batch: int) -> Any:
            index = shuffle.positions(batch)
            positions, own = self._seen + index, weights[index]
            keys = random_keys(design.seed, positions)
            rows = Rows(points[index].astype(np.float64), own, own, positions, keys, targets[index])
            return (regression.summarise if design.solver == "direct" else regression.prepare)(design, rows)

        for batch in (spread if len(shuffle) > 1 else map)(prepared, range(len(shuffle))):
            if isinstance(fit, regression.State):
                fit = regression.learn(fit, batch)
            else:
                fit = batch if fit is None else fit.merge(batch)
        self._fit, self._seen = fit, self._seen + len(points)
        self._solution: list[regression.Solved] = []


def _merged(points: Array, targets: Array, weights: Array) -> tuple[Array, Array, Array]:
    """A small table with each set of equal rows as one weighted row, in an order that ignores the given one.

    A repeat would otherwise count as an unseen row, and reward a fit to the noise. A table that is mostly
    repeats is left alone, because the pass needs its steps.
    """
    kept = weights > 0
    table = np.column_stack([points, np.where(np.isnan(targets), np.inf, targets)])[kept]
    _, first, groups = np.unique(table, axis=0, return_index=True, return_inverse=True)
    if 5 * len(first) < len(table):
        return points, targets, weights
    return points[kept][first], targets[kept][first], np.bincount(groups.ravel(), weights[kept])
