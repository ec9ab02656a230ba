"""Outlier detection by p-value, as a scikit-learn estimator."""

from __future__ import annotations

import math
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from christoffel.api import fit
from christoffel.arrays import Array, as_weights
from christoffel.errors import InputError
from christoffel.kernels import Kernel, Matern
from christoffel.model import Model
from christoffel.rarity import Rarity, calibrate, reasons
from christoffel.rarity.columns import Frame
from christoffel.request import TOLERANCE, with_lengthscale
from christoffel.rows import Rows

_SAMPLE_ROWS = 2**15
# In deviations: how far a row can pull on the lengthscale, and how far it can lie.
_REACH = 10.0
_FARTHEST = 1e100


class LeverageOutlierDetector(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Give each row a p-value: the share of rows like the fitted ones that are at least as rare.

    A row that equals a fitted one is scored with that one left out, so one estimator serves both for
    the outliers of a table and for novelties.

    Parameters
    ----------
    kernel, ridge, tolerance
        See `christoffel.fit`.
    alpha
        The rate of false alarms: ``predict`` flags p-values below it. It changes no score. No row of a
        fit to fewer than 1/alpha rows can be flagged.
    scale
        Whether to put the columns on one robust scale first. The kernel applies to the scaled columns.

    Attributes
    ----------
    model_ : christoffel.Model
    rarity_ : christoffel.rarity.Rarity
    centre_, scale_ : (d,)
    offset_ : float
        log ``alpha``.
    """

    model_: Model
    rarity_: Rarity
    centre_: Array
    scale_: Array
    offset_: float
    _hashes: Array
    _shares: Array

    def __init__(
        self,
        kernel: Kernel | None = None,
        ridge: float | None = None,
        *,
        alpha: float = 0.01,
        scale: bool = True,
        tolerance: float = TOLERANCE,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kernel = kernel
        self.ridge = ridge
        self.alpha = alpha
        self.scale = scale
        self.tolerance = tolerance
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, weights: ArrayLike | None = None) -> Self:
        """A weighted row is left out whole, so ``weights`` are not scikit-learn's repeated rows."""
        if not (isinstance(self.alpha, Real) and 0 < self.alpha < 1):
            raise InputError(f"alpha is a share such as 0.01, between 0 and 1, not {self.alpha!r}.")
        points = validate_data(self, X, dtype=np.float64)
        own, seed = (
            as_weights(weights, len(points)),
            int(check_random_state(self.random_state).randint(2**31)),
        )
        kernel = Matern() if self.kernel is None else self.kernel
        self.centre_, self.scale_ = np.zeros(points.shape[1]), np.ones(points.shape[1])
        if self.scale:
            few = Rows.of(points, own, seed + 1).draw(own, _SAMPLE_ROWS)[0]
            frame = Frame.of(few.points, few.weights)
            self.centre_, self.scale_ = frame.centre, frame.deviation
            tame = self._scaled(few.points).clip(-_REACH, _REACH)
            kernel = with_lengthscale(kernel, Rows.of(tame, few.weights, seed))
        scaled = self._scaled(points)
        self.model_ = fit(scaled, kernel, self.ridge, weights=weights, tolerance=self.tolerance, seed=seed)
        self.rarity_ = calibrate(self.model_, seed)
        self._hashes, first = np.unique(_hashes(scaled)[own > 0], return_index=True)
        self._shares = own[own > 0][first] / self.model_.total_weight
        self.offset_ = math.log(self.alpha)
        return self

    def p_values(self, X: ArrayLike) -> Array:
        """Each row's p-value, in (0, 1]. Small means rare."""
        points = self._checked(X)
        hashes = _hashes(points)
        order, shares = np.argsort(hashes), np.empty(len(hashes))  # a search in order stays in cache
        at = np.searchsorted(self._hashes, hashes[order]).clip(0, len(self._hashes) - 1)
        shares[order] = np.where(self._hashes[at] == hashes[order], self._shares[at], 0)
        return self.rarity_.p_values(points, self.model_.christoffel(points), shares)

    def score_samples(self, X: ArrayLike) -> Array:
        """The logarithm of the p-value."""
        logs: Array = np.log(self.p_values(X))
        return logs

    def decision_function(self, X: ArrayLike) -> Array:
        """Negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> Array:
        """−1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def reasons(self, X: ArrayLike) -> Array:
        """Each column's share in making each row rare, of shape (n, d)."""
        points = self._checked(X)
        return reasons(
            self.model_, self.rarity_, points, [slice(at, at + 1) for at in range(points.shape[1])]
        )

    def _checked(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "offset_")
        return self._scaled(validate_data(self, X, reset=False, dtype=np.float64))

    def _scaled(self, points: Array) -> Array:
        with np.errstate(over="ignore"):
            scaled: Array = (points - self.centre_) / self.scale_
        return scaled.clip(-_FARTHEST, _FARTHEST, out=scaled)


def _hashes(points: Array) -> Array:
    """64 bits for each row, equal for equal rows."""
    hashes = np.zeros(len(points), np.uint64)
    for column in points.T:
        hashes ^= (column + 0.0).view(np.uint64)  # adding zero turns −0 into 0
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes
