"""Nyström features on a set of landmarks, and the choice of landmarks by pivoted Cholesky."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from christoffel.arrays import Array, bands
from christoffel.kernels import Against, Kernel
from christoffel.linalg import column_squares, lower_inverse, lower_product, narrowed, pivoted_factor
from christoffel.threads import each, spread

# A residual below this share of k(x, x) is rounding, not a new direction.
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Basis:
    """φ(x) = L⁻¹k(S, x), for landmarks S with LLᵀ = k(S, S).

    The features are coordinates in an orthonormal basis of the landmarks' span, and
    r(x) = k(x, x) − |φ(x)|² is the residual. More landmarks leave the first coordinates unchanged.

    Attributes
    ----------
    landmarks : (m, d)
    whitener : (m, m)
        L⁻¹, lower triangular.
    """

    kernel: Kernel
    landmarks: Array
    whitener: Array

    @classmethod
    def empty(cls, kernel: Kernel, width: int) -> Basis:
        return cls(kernel, np.empty((0, width)), np.empty((0, 0)))

    def __len__(self) -> int:
        return len(self.landmarks)

    def __getstate__(self) -> dict[str, object]:
        return {"kernel": self.kernel, "landmarks": self.landmarks, "whitener": self.whitener}

    def features(self, points: Array, single: bool = False) -> Array:
        """φ(points), of shape (m, n), in single precision if asked. Pass one of ``tiles`` at a time."""
        if not len(self):
            return np.empty((0, len(points)))
        return lower_product(self._narrow if single else self.whitener, self.kernel_values(points, single))

    def kernel_values(self, points: Array, single: bool = False) -> Array:
        """k(S, points)."""
        return (self._single if single else self._double)(points)

    def residual(self, points: Array, features: Array) -> Array:
        """r(points), given their features."""
        diagonal = self.kernel.diag(points)
        residual: Array = diagonal - column_squares(features)
        residual[residual < ROUNDING * diagonal] = 0
        return residual

    def tiles(self, rows: int) -> list[slice]:
        """Slices of a block whose features stay in cache, or at least amortise reading the whitener."""
        return bands(rows, max(384, 2**16 // max(len(self), 8)))

    def gram(self, points: Array, weights: Array, single: bool = False) -> Array:
        """Σ w φφᵀ, on all CPUs."""

        def part(start: int) -> Array:
            features = self.features(points[start : start + 1024], single)
            features *= np.sqrt(weights[start : start + 1024] / largest).astype(features.dtype)
            product: Array = features @ features.T
            return product

        largest = weights.max(initial=1e-300)
        total = np.zeros((len(self), len(self)))
        for product in spread(part, range(0, len(points), 1024)):
            total += product
        total *= largest
        return total

    def overlaps(self, others: Sequence[Basis], first: int = 0) -> list[Array]:
        """Inner products of this basis, from its ``first`` function on, with each of the others."""
        values = self.kernel_values(np.concatenate([other.landmarks for other in others]))
        features = self.whitener[first:] @ values if first else lower_product(self.whitener, values)
        parts = np.split(features, np.cumsum(list(map(len, others)))[:-1], axis=1)
        return [part @ other.whitener.T for part, other in zip(parts, others, strict=True)]

    def first(self, count: int) -> Basis:
        """The basis of the first landmarks."""
        return Basis(self.kernel, self.landmarks[:count], self.whitener[:count, :count])

    def extends(self, other: Basis) -> bool:
        """Whether this basis begins with the other one."""
        return self is other or np.array_equal(self.landmarks[: len(other)], other.landmarks)

    def single_error(self, points: Array, variance: Array) -> float:
        """How far single precision moves a residual, over the variance, at rows from its whole range."""
        some = np.argsort(variance)[(np.linspace(0, 0.999, 48) ** 2 * len(variance)).astype(np.intp)]
        with np.errstate(all="ignore"):
            single, double = (column_squares(self.features(points[some], flag)) for flag in (True, False))
            errors = np.abs(single - double) / (variance[some] + 1e-300)
        return float(np.nan_to_num(errors, nan=np.inf).max())

    def extended(
        self,
        candidates: Array,
        importance: Array,
        target: float,
        most: int,
        rng: np.random.Generator,
        worth: float = 0.0,
    ) -> tuple[Basis, Array]:
        """Add landmarks until Σ importance × r(candidates) ≤ ``target``, or there are ``most``.

        This is blocked randomly pivoted Cholesky: each round draws candidates in proportion to
        importance × residual, and keeps those that do not repeat each other. It also stops after a
        round in which no landmark took ``worth`` off the sum. Returns the new basis and the
        candidates' residuals.
        """
        rank = len(self)
        most = max(rank, min(most, rank + len(candidates)))
        # Pages that are never touched cost nothing, so these may be far larger than the final rank.
        features = np.empty((most, len(candidates)))

        def fill(tile: slice) -> None:
            features[:rank, tile] = self.features(candidates[tile])

        each(fill, self.tiles(len(candidates) if rank else 0))
        residual = self.residual(candidates, features[:rank])
        floor = 16 * ROUNDING * self.kernel.diag(candidates)
        chosen, steps, values = [], [], Against(self.kernel, candidates).blocks(candidates)
        while rank < most:
            gain = np.where(residual > floor, importance * residual, 0)
            if gain.sum() <= target:
                break
            count = min(most - rank, int(np.count_nonzero(gain)), 16 + rank // 6, 256)
            with np.errstate(divide="ignore", over="ignore"):
                drawn = np.argpartition(rng.exponential(size=len(gain)) / gain, count - 1)[:count]
            known = features[:rank, drawn]
            block = values(drawn, drawn) - known.T @ known
            kept, inverse = _distinct(block, residual[drawn])
            if len(kept):
                chosen.append(candidates[drawn[kept]])
                new = _appended(features, rank, partial(values, drawn[kept]), known[:, kept], inverse)
                residual -= column_squares(new)
                steps.append((inverse, known[:, kept]))
                rank += len(kept)
                if worth and (new**2 @ importance).max() < worth:
                    break
            residual[drawn[kept] if len(kept) else drawn] = 0
        if not chosen:
            return self, residual
        landmarks = np.concatenate([self.landmarks, *chosen])
        return Basis(self.kernel, landmarks, self._whitener_after(steps, rank)), np.maximum(residual, 0)

    def _whitener_after(self, steps: list[tuple[Array, Array]], rank: int) -> Array:
        whitener = np.zeros((rank, rank))
        done = len(self)
        whitener[:done, :done] = self.whitener
        for inverse, known in steps:
            new = slice(done, done + len(inverse))
            whitener[new, :done] = -(inverse @ known.T) @ whitener[:done, :done]
            whitener[new, new] = inverse
            done = new.stop
        return whitener

    @cached_property
    def _double(self) -> Callable[[Array], Array]:
        return Against(self.kernel, self.landmarks)

    @cached_property
    def _single(self) -> Callable[[Array], Array]:
        return Against(self.kernel, self.landmarks, np.float32)

    @cached_property
    def _narrow(self) -> Array:
        return narrowed(self.whitener)


def _appended(
    features: Array, rank: int, values: Callable[[slice], Array], known: Array, inverse: Array
) -> Array:
    """Write the candidates' features on new landmarks, given their kernel values and first features."""
    new = features[rank : rank + len(inverse)]

    def fill(tile: slice) -> None:
        np.matmul(inverse, values(tile) - known.T @ features[:rank, tile], out=new[:, tile])

    each(fill, bands(features.shape[1], 1024))
    return new


def _distinct(block: Array, residual: Array) -> tuple[Array, Array]:
    """The drawn rows that keep a fair part of their residual beside the others, and their L⁻¹."""
    scale = residual**-0.5
    factor, order = pivoted_factor(block * scale * scale[:, None], 0.25)
    kept = order[: factor.shape[1]]
    if not len(kept):
        return kept, np.empty((0, 0))
    return kept, lower_inverse(factor[: len(kept)]) * scale[kept]
