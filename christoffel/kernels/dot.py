"""Kernels of the inner product. Their rank is finite, and they depend on the origin."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from christoffel.arrays import Array
from christoffel.errors import InputError
from christoffel.kernels.radial import check_lengthscale, known_lengthscale


@dataclass(frozen=True)
class Linear:
    """k(x, y) = x·y. Its leverage is the hat diagonal of ridge regression with no intercept."""

    def __call__(self, left: Array, right: Array, /) -> Array:
        products: Array = np.asarray(left, np.float64) @ np.asarray(right, np.float64).T
        return products

    def diag(self, points: Array, /) -> Array:
        squares: Array = np.einsum("ij,ij->i", points, points, dtype=np.float64)
        return squares


@dataclass(frozen=True)
class Polynomial:
    """k(x, y) = (1 + x·y/lengthscale²)^degree. A fit takes a missing lengthscale from the data."""

    degree: int = 2
    lengthscale: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.degree, Integral) or self.degree < 1:
            raise InputError(f"degree must be a whole number from 1 up, not {self.degree!r}.")
        check_lengthscale(self.lengthscale)

    def __call__(self, left: Array, right: Array, /) -> Array:
        return self._of(Linear()(left, right))

    def diag(self, points: Array, /) -> Array:
        return self._of(Linear().diag(points))

    def _of(self, products: Array) -> Array:
        return (1 + products / known_lengthscale(self.lengthscale) ** 2) ** self.degree
