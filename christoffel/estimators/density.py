"""scikit-learn estimators for the two densities.

Both take ``weights`` and not ``sample_weight``. Only their proportions matter, and the smoothing and the
tails follow the number of rows, so a weight of 2 is not quite scikit-learn's repeated row.
"""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from christoffel import density, logconcave
from christoffel.api import fit
from christoffel.arrays import Array, as_weights, bands
from christoffel.density.spread import spread
from christoffel.errors import InputError
from christoffel.kernels import Kernel
from christoffel.rows import Rows

_SAMPLE_ROWS = 2**18
_BLOCK_ROWS = 2**17

RandomState = int | np.random.RandomState | None


class _Density(DensityMixin, BaseEstimator):  # type: ignore[misc]
    random_state: RandomState

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The total log-likelihood of the rows."""
        return float(np.sum(self.score_samples(X)))

    def _checked(self, X: ArrayLike, reset: bool) -> Array:
        points: Array = validate_data(self, X, reset=reset, dtype=np.float64)
        return points

    def _names(self) -> Any:
        return getattr(self, "feature_names_in_", None)


class ChristoffelDensity(_Density):
    """A density from the Christoffel function, in the input's own units, for up to 10 columns.

    Parameters
    ----------
    kernel
        A Matérn or Sobolev kernel. By default it is chosen on held-out rows, and so is a missing
        lengthscale. A given lengthscale is in the input's units, and then no column is rescaled.
    ridge
        λ. By default it is chosen on held-out rows.
    law
        "exact" inverts C = p D(λ/p) and normalises. "power" is that law's limit, and is not normalised.
    tolerance
        The relative error of the Christoffel values; see `christoffel.fit`.

    Attributes
    ----------
    model_ : christoffel.Model
        Fitted to ``(X - centre_) / scale_``. It holds the chosen kernel and ridge.
    density_ : christoffel.density.Density
        Maps that model's Christoffel values to a density of the scaled rows.
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        ridge: float | None = None,
        *,
        law: str = "exact",
        tolerance: float = 0.05,
        random_state: RandomState = 0,
    ) -> None:
        self.kernel = kernel
        self.ridge = ridge
        self.law = law
        self.tolerance = tolerance
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, weights: ArrayLike | None = None) -> Self:
        points = self._checked(X, reset=True)
        width, seed = points.shape[1], _seed(self.random_state)
        density.require_law(self.kernel, width, self.law)
        own = as_weights(weights, len(points))
        sample = _sample(points, own, seed)
        spread(sample.points, sample.weights, self._names())
        pinned = getattr(self.kernel, "lengthscale", None) is not None
        centre, scale = (np.zeros(width), np.ones(width)) if pinned else _robust_scaling(sample)
        kernel, ridge = self.kernel, self.ridge
        if not pinned or ridge is None:
            sample = Rows.of((sample.points - centre) / scale, sample.weights, seed)
            smoothing = density.choose_smoothing(sample, int(np.count_nonzero(own)), seed, kernel, ridge)
            kernel, ridge = smoothing.kernel, smoothing.ridge
        model = fit(
            (points - centre) / scale, kernel, ridge, weights=weights, tolerance=self.tolerance, seed=seed
        )
        self.density_ = density.freeze(model, self.law, seed)
        self.model_, self.centre_, self.scale_ = model, centre, scale
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """The log-density at each row. It is finite everywhere."""
        check_is_fitted(self, "model_")
        values = self.model_.christoffel((self._checked(X, reset=False) - self.centre_) / self.scale_)
        logs: Array = np.log(self.density_(values)) - np.log(self.scale_).sum()
        return logs


class LogConcaveDensity(_Density):
    """Independent components, each with its log-concave maximum likelihood density.

    For one column that is the log-concave maximum likelihood estimate itself. There is nothing to tune.

    Parameters
    ----------
    decay
        Each ``partial_fit`` first multiplies the weight of all earlier rows by this.

    Attributes
    ----------
    design_ : christoffel.logconcave.Design
        The components, which the first batch fixes.
    sketch_ : christoffel.logconcave.Sketch
    density_ : christoffel.logconcave.LogConcave
    """

    def __init__(self, *, decay: float = 1.0, random_state: RandomState = 0) -> None:
        self.decay = decay
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, weights: ArrayLike | None = None) -> Self:
        return self._learn(X, weights, afresh=True)

    def partial_fit(self, X: ArrayLike, y: object = None, weights: ArrayLike | None = None) -> Self:
        """Add a batch. With several columns, the first batch should be large and typical of the rest."""
        return self._learn(X, weights, afresh=not hasattr(self, "sketch_"))

    def score_samples(self, X: ArrayLike) -> Array:
        """The log-density at each row. It is finite outside the fitted range too."""
        check_is_fitted(self, "density_")
        points = self._checked(X, reset=False)
        return np.concatenate(
            [self.density_.log_density(points[block]) for block in bands(len(points), _BLOCK_ROWS)]
        )

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> Array:
        """Draw rows from the fitted density."""
        check_is_fitted(self, "density_")
        return self.density_.sample(n_samples, _seed(random_state))

    def _learn(self, X: ArrayLike, weights: ArrayLike | None, afresh: bool) -> Self:
        if not 0 < self.decay <= 1:
            raise InputError(f"decay must be above 0 and at most 1, not {self.decay!r}.")
        points = self._checked(X, reset=afresh)
        own, seed = as_weights(weights, len(points)), _seed(self.random_state)
        design = (
            logconcave.design(_sample(points, own, seed), seed, self._names()) if afresh else self.design_
        )
        sketch = None if afresh else logconcave.scaled(self.sketch_, self.decay)
        for block in bands(len(points), _BLOCK_ROWS):
            part = logconcave.summarise(design, Rows.of(points[block], own[block], seed))
            sketch = part if sketch is None else logconcave.merge(sketch, part)
        assert sketch is not None
        self.density_: logconcave.LogConcave = logconcave.finish(design, sketch)
        self.design_: logconcave.Design = design
        self.sketch_: logconcave.Sketch = sketch
        return self


def _seed(random_state: RandomState) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


def _sample(points: Array, weights: Array, seed: int) -> Rows:
    return Rows.of(points, weights, seed).draw(weights, _SAMPLE_ROWS)[0]


def _robust_scaling(sample: Rows) -> tuple[Array, Array]:
    """Each column's median, and its deviation without the outer 1% on either side."""
    low, centre, high = np.quantile(
        sample.points, [0.01, 0.5, 0.99], axis=0, weights=sample.weights, method="inverted_cdf"
    )
    clipped = np.where(low < high, sample.points.clip(low, high), sample.points)
    clipped -= np.average(clipped, axis=0, weights=sample.weights)
    return centre, np.sqrt(np.average(clipped**2, axis=0, weights=sample.weights))
