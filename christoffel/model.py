"""A fitted, frozen Christoffel function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from christoffel.arrays import Array, as_points
from christoffel.exact import Exact
from christoffel.kernels import Kernel
from christoffel.nystrom.audit import Error
from christoffel.nystrom.costs import row_seconds
from christoffel.nystrom.posterior import Posterior
from christoffel.passes import block_rows
from christoffel.rows import Rows
from christoffel.threads import each, inside


@dataclass(frozen=True, eq=False)
class Scorer:
    """The part of a model that scores points: C_λ(z) = 1/ℓ(z), with ℓ(z) = ⟨k_z, (Σ + λI)⁻¹k_z⟩.

    Attributes
    ----------
    ridge
        λ, on the scale of weights η that sum to 1.
    rows, total_weight
        How many rows of positive weight were fitted, and the sum of their weights. Both fade with
        the old rows in an update that decays them.
    """

    ridge: float
    rows: float
    total_weight: float
    posterior: Exact | Posterior

    @property
    def kernel(self) -> Kernel:
        return self.posterior.shared.kernel

    @property
    def landmarks(self) -> Array:
        """The landmarks that all cells share, of shape (m, d). An exact fit has every row."""
        return self.posterior.shared.landmarks

    def christoffel(self, points: ArrayLike, *, single: bool = False) -> Array:
        """C_λ at points of shape (n, d). Small means rare.

        A point scores the same alone or in any batch. With ``single``, cells that can bear it work
        in single precision, which is twice as fast and moves a score by up to a tenth of the tolerance.
        """
        checked = as_points(points, self.landmarks.shape[1])
        values = np.empty(len(checked))
        step = block_rows(len(checked), checked.shape[1], parts=1 if inside() else 4)

        def score(start: int) -> None:
            block = np.asarray(checked[start : start + step], np.float64)
            with np.errstate(divide="ignore"):  # a linear kernel has ℓ = 0 at the origin
                values[start : start + step] = self.ridge / self.posterior.variance(block, single)

        each(score, range(0, len(checked), step))
        return values

    def single_pays(self, rows: int) -> bool:
        """Whether scoring so many rows takes long enough for single precision to matter."""
        return rows > 40_000 or rows * row_seconds(*self.landmarks.shape) > 2

    def fitted(self, values: Array, weights: Array | float = 1.0) -> tuple[Array, Array]:
        """Leverage and C_λ of rows of the fit, from their ``christoffel`` values and their weights.

        Their product is η. No approximation error can take a leverage to 1.
        """
        share = weights / self.total_weight
        values = np.maximum(values, share * (1 + 1e-12))
        return share / values, values

    def unseen(self, values: Array) -> Array:
        """The leverage that rows outside the fit would have if added with the mean weight."""
        return 1 / (1 + self.rows * values)

    def leverage(self, points: ArrayLike) -> Array:
        """The leverage of new points; see ``unseen``. For the fit's own rows, use ``leverage_scores``."""
        return self.unseen(self.christoffel(points))

    def left_out(self, values: Array, weights: Array | float = 1.0) -> Array:
        """C_λ of rows of the fit, had each been left out with the other weights unchanged."""
        left: Array = np.maximum(values - weights / self.total_weight, 1e-12 * values)
        return left

    def minimiser(self, point: ArrayLike) -> Callable[[ArrayLike], Array]:
        """The function f with f(z) = 1 that makes ∫f²p + λ‖f‖² least. That least value is C_λ(z)."""
        width = self.landmarks.shape[1]
        centre = as_points(np.reshape(point, (1, -1)), width).astype(np.float64)
        landmarks, coefficients = self.posterior.expansion(centre)

        def unscaled(points: ArrayLike) -> Array:
            checked = as_points(points, width).astype(np.float64)
            values: Array = self.kernel(centre, checked)[0]
            for tile in self.posterior.shared.tiles(len(checked)):
                values[tile] -= coefficients @ self.kernel(landmarks, checked[tile])
            return values

        at_centre = float(unscaled(centre)[0])
        return lambda points: unscaled(points) / at_centre

    def density(self, points: ArrayLike, law: str = "exact") -> Array:
        """The density that C_λ implies at points; see `christoffel.density`."""
        from christoffel.density import from_christoffel  # that package builds on this module

        return from_christoffel(
            self.christoffel(points), self.kernel, self.ridge, self.landmarks.shape[1], law=law
        )


@dataclass(frozen=True, eq=False, repr=False)
class Model(Scorer):
    """A `Scorer`, with its accuracy and enough state to carry on without the rows.

    Attributes
    ----------
    sums
        Σ w φφᵀ for each basis, divided by nothing. An exact fit has none.
    sample
        A bounded weighted sample of the rows. An exact fit keeps them all.
    """

    tolerance: float
    estimated_error: Error
    sums: tuple[Array, ...]
    sample: Rows

    def __repr__(self) -> str:
        return (
            f"Model({self.kernel}, ridge={self.ridge:.3g}, rows={self.rows:,.0f}, "
            f"landmarks={len(self.landmarks)}, effective_dimension={self.effective_dimension:.1f}, "
            f"p99_error={self.estimated_error.p99:.2%})"
        )

    @property
    def scorer(self) -> Scorer:
        return Scorer(self.ridge, self.rows, self.total_weight, self.posterior)

    def lean(self, single: bool) -> Model:
        """Only what scoring needs, in ``single`` precision or not."""
        posterior = self.posterior
        if single and isinstance(posterior, Posterior):
            posterior = posterior.lean()
        return replace(self, posterior=posterior, sums=(), sample=self.sample[:0])

    @cached_property
    def sample_christoffel(self) -> Array:
        """C_λ of the rows in ``sample``."""
        values = self.christoffel(self.sample.points, single=self.single_pays(int(self.rows)))
        return self.fitted(values, self.sample.own)[1]

    @property
    def effective_dimension(self) -> float:
        """Σ τ, from the sample."""
        return float(np.average(1 / self.sample_christoffel, weights=self.sample.weights))

    def with_ridge(self, ridge: float) -> Model:
        """The model at another ridge, from the stored sums.

        The landmarks stay, so a much smaller ridge is less accurate. ``estimated_error`` says how much.
        """
        from christoffel.fitting import resolved  # that module builds on this one

        return resolved(self, ridge)
