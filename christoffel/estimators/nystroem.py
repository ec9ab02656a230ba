"""scikit-learn's Nyström features, on landmarks chosen by leverage."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from christoffel.api import recursive_nystrom
from christoffel.arrays import Array
from christoffel.basis import Basis

# Leverage needs a positive semi-definite kernel that can be evaluated between any rows.
_WITHOUT_LEVERAGE = ("sigmoid", "additive_chi2", "precomputed")
_UNIT_DIAGONAL = ("rbf", "laplacian", "chi2")
_CANDIDATES_A_LANDMARK = 10
# So many rows still show a cluster of one in 100,000, and scikit-learn's kernels are slow on more.
_MOST_ROWS = 2**18
_LEAST_CANDIDATES = 4000


class LeverageNystroem(Nystroem):  # type: ignore[misc]
    """`sklearn.kernel_approximation.Nystroem`, with landmarks that also cover the rare rows.

    Candidates are drawn by ridge leverage, and randomly pivoted Cholesky keeps ``n_components`` that do
    not repeat each other. The parameters, the fitted attributes and ``transform`` are those of
    ``Nystroem``. The kernels "sigmoid", "additive_chi2" and "precomputed" keep its uniform draw.
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._validate_params()
        rows = validate_data(self, X, accept_sparse="csr")
        if self.kernel in _WITHOUT_LEVERAGE or self.n_components >= rows.shape[0]:
            super().fit(X)
            return self
        seed = int(check_random_state(self.random_state).randint(2**31))
        kernel = _ByRowNumber.of(rows, self.kernel, self._get_kernel_params())
        chosen = _landmarks(kernel, rows.shape[0], self.n_components, seed)
        fitted = Nystroem(**{**self.get_params(deep=False), "random_state": seed}).fit(rows[chosen])
        self.components_, self.normalization_ = fitted.components_, fitted.normalization_
        self.component_indices_ = chosen[fitted.component_indices_]
        self._n_features_out = len(chosen)
        return self


@dataclass(frozen=True, eq=False)
class _ByRowNumber:
    """A kernel whose points are the numbers of rows, which may therefore be sparse."""

    rows: Any
    metric: Any
    parameters: dict[str, Any]
    diagonal: Array

    @classmethod
    def of(cls, rows: Any, metric: Any, parameters: dict[str, Any]) -> _ByRowNumber:
        kernel = cls(rows, metric, parameters, np.ones(rows.shape[0]))
        if metric not in _UNIT_DIAGONAL:
            numbers = np.arange(rows.shape[0])[:, None]
            for start in range(0, len(numbers), step := 4 if callable(metric) else 256):
                block = numbers[start : start + step]
                kernel.diagonal[start : start + step] = kernel(block, block).diagonal()
        return kernel

    def __call__(self, left: Array, right: Array, /) -> Array:
        if not (len(left) and len(right)):
            return np.empty((len(left), len(right)))
        blocks = (self.rows[side[:, 0].astype(np.intp)].astype(np.float64) for side in (left, right))
        return np.asarray(
            pairwise_kernels(*blocks, metric=self.metric, filter_params=True, **self.parameters)
        )

    def diag(self, points: Array, /) -> Array:
        return self.diagonal[points[:, 0].astype(np.intp)]


def _landmarks(kernel: _ByRowNumber, rows: int, count: int, seed: int) -> Array:
    """``count`` distinct row numbers."""
    rng, empty = np.random.default_rng(seed), Basis.empty(kernel, 1)
    numbers, order = np.arange(rows, dtype=np.float64)[:, None], rng.permutation(rows)
    size = max(_LEAST_CANDIDATES, _CANDIDATES_A_LANDMARK * count)
    uniform = numbers[order[: size if rows > 2 * size else rows]]
    basis, residual = empty.extended(uniform, np.ones(len(uniform)), 0, count, rng)
    if len(uniform) < rows and kernel.diagonal.any():
        # At this ridge the effective dimension is at most twice the number of landmarks.
        ridge = max(residual.mean() / count, 1e-7 * kernel.diagonal.mean())
        numbers = numbers[order[:_MOST_ROWS]]
        drawn = recursive_nystrom(numbers, kernel, float(ridge), size=size, seed=seed)
        basis = empty.extended(numbers[drawn.rows], drawn.weights, 0, count, rng)[0]
    chosen = basis.landmarks[:, 0].astype(np.intp)
    # A kernel of low rank needs fewer, but the number of features is promised.
    return np.concatenate([chosen, order[~np.isin(order, chosen)][: count - len(chosen)]])
