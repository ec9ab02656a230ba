"""The classical Christoffel function 1/(v(z)ᵀM⁻¹v(z)), with M = Σ η v vᵀ and v a basis of polynomials.

``design`` picks v on a sample; ``summarise`` and ``merge`` add up M over chunks; ``finish`` factors it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from christoffel.arrays import Array, as_points, as_weights, bands
from christoffel.density.spread import spread
from christoffel.errors import InputError
from christoffel.linalg import column_squares, lower_inverse, lower_product, whitener
from christoffel.rows import Rows

_MOST_POLYNOMIALS = 3000
# A polynomial that keeps less than this share of its norm beside the earlier ones repeats them.
_REPEATED = 1e-9


@dataclass(frozen=True, eq=False)
class Step:
    """The polynomials of one degree: ``mixing @ (x[columns] × v[parents] − projection @ v)``."""

    columns: Array
    parents: Array
    projection: Array
    mixing: Array


@dataclass(frozen=True, eq=False)
class PolynomialBasis:
    """Polynomials that are orthonormal on a sample, as an Arnoldi recurrence on whitened points.

    M is then near the identity at any degree, where monomials would lose every digit.
    """

    centre: Array
    whitening: Array
    steps: tuple[Step, ...]

    def __len__(self) -> int:
        return 1 + sum(len(step.columns) for step in self.steps)

    def __call__(self, points: Array) -> Array:
        """v(points), of shape (len(self), n)."""
        white = self.whitening @ (points - self.centre).T
        values, done = np.ones((len(self), len(points))), 1
        for step in self.steps:
            raw = white[step.columns] * values[step.parents] - step.projection @ values[:done]
            values[done : done + len(raw)] = step.mixing @ raw
            done += len(raw)
        return values

    def tiles(self, rows: int) -> list[slice]:
        return bands(rows, max(512, 2**18 // len(self)))


@dataclass(frozen=True, eq=False)
class Moments:
    """Σ w v vᵀ. The first polynomial is 1, so the first entry is the total weight."""

    sums: Array


@dataclass(frozen=True, eq=False)
class PolynomialChristoffel:
    """A fitted function. ``whitener`` is L⁻¹, where LLᵀ = M."""

    basis: PolynomialBasis
    whitener: Array

    def christoffel(self, points: ArrayLike) -> Array:
        """The least Σ η f(x)² over polynomials with f(z) = 1, at each point z. Small means rare."""
        checked = as_points(points, len(self.basis.centre))
        scores = np.empty(len(checked))
        with np.errstate(over="ignore", invalid="ignore"):
            for tile in self.basis.tiles(len(checked)):
                scores[tile] = column_squares(lower_product(self.whitener, self.basis(checked[tile])))
        return np.where(np.isnan(scores), 0.0, 1 / scores)  # NaN is overflow, very far from the rows


def design(sample: Rows, degree: int) -> PolynomialBasis:
    """Orthonormalise the polynomials up to ``degree`` on a weighted sample."""
    if not isinstance(degree, Integral) or degree < 0:
        raise InputError(f"degree must be a whole number from 0 up, not {degree!r}.")
    sample = sample.positive()
    rows, width = sample.points.shape
    size = math.comb(width + degree, width)
    if size > _MOST_POLYNOMIALS:
        raise InputError(
            f"Degree {degree} in {width} columns has {size:,} polynomials, over the limit of "
            f"{_MOST_POLYNOMIALS:,}. Lower the degree, or use a kernel."
        )
    if size > rows:
        raise InputError(
            f"Too few rows: degree {degree} in {width} column(s) needs {size} with a positive weight, and "
            f"there are {rows}. Lower the degree."
        )
    centre, whitening = spread(sample.points, sample.weights)
    white = whitening @ (sample.points - centre).T
    known = np.sqrt(sample.weights / sample.weights.sum())[None]
    place: dict[tuple[int, ...], int] = {(): 0}
    steps = []
    for level in range(1, degree + 1):
        monomials = list(combinations_with_replacement(range(width), level))
        columns = np.array([monomial[-1] for monomial in monomials])
        parents = np.array([place[monomial[:-1]] for monomial in monomials])
        place.update({monomial: len(known) + index for index, monomial in enumerate(monomials)})
        raw = white[columns] * known[parents]
        norms = np.linalg.norm(raw, axis=1)
        projection = raw @ known.T
        projection += (raw - projection @ known) @ known.T  # twice is enough to stay orthogonal
        new, upper = np.linalg.qr((raw - projection @ known).T)
        if (np.abs(np.diag(upper)) <= _REPEATED * norms).any():
            raise InputError(
                f"A polynomial of degree {level} vanishes on every row: they lie on a curve or surface, or a "
                f"column has too few distinct values. Use a degree below {level}, or a kernel."
            )
        steps.append(Step(columns, parents, projection, lower_inverse(upper.T)))
        known = np.vstack([known, new.T])
    return PolynomialBasis(centre, whitening, tuple(steps))


def summarise(basis: PolynomialBasis, rows: Rows) -> Moments:
    sums = np.zeros((len(basis), len(basis)))
    for tile in basis.tiles(len(rows)):
        values = basis(rows.points[tile]) * np.sqrt(rows.weights[tile])
        sums += values @ values.T
    return Moments(sums)


def merge(left: Moments, right: Moments) -> Moments:
    return Moments(left.sums + right.sums)


def finish(basis: PolynomialBasis, moments: Moments) -> PolynomialChristoffel:
    if not moments.sums[0, 0] > 0:
        raise InputError("The sums hold no weight. Summarise some rows with positive weights first.")
    try:
        return PolynomialChristoffel(basis, whitener(moments.sums / moments.sums[0, 0]))
    except np.linalg.LinAlgError as error:
        raise InputError(
            f"The moments up to degree {len(basis.steps)} are singular: the rows are too few, or too unlike "
            "the sample that the basis was designed on. Lower the degree, or design on these rows."
        ) from error


def fit(
    X: ArrayLike, degree: int, *, weights: ArrayLike | None = None, seed: int = 0
) -> PolynomialChristoffel:
    """The Christoffel function of that degree for the rows of ``X``, with weights scaled to sum to 1."""
    points = as_points(X)
    rows = Rows.of(points, as_weights(weights, len(points)), seed)
    # Rows far from the centre dominate high moments, so the design must see them.
    distances = np.sum(
        ((rows.points - rows.points.mean(axis=0)) / (rows.points.std(axis=0) + 1e-300)) ** 2, axis=1
    )
    basis = design(rows.draw(rows.weights * (1 + distances) ** 2, 20_000)[0], degree)
    return finish(basis, summarise(basis, rows))
