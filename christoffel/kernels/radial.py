"""Kernels of the Euclidean distance, with k(x, x) = 1."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from christoffel.arrays import ALL, Array, require_positive
from christoffel.errors import InputError
from christoffel.kernels.distances import Distances
from christoffel.kernels.matern import largest_square, matern


def check_lengthscale(lengthscale: float | None) -> None:
    if lengthscale is not None:
        require_positive("lengthscale", lengthscale)


def known_lengthscale(lengthscale: float | None) -> float:
    if lengthscale is None:
        raise InputError("The kernel has no lengthscale. Give one, or use the kernel of a fitted model.")
    return lengthscale


class Radial(ABC):
    """k(x, y) = profile(rate × ‖x − y‖²)."""

    lengthscale: float | None

    @property
    @abstractmethod
    def rate(self) -> float:
        """The factor on the squared distance."""

    @property
    def rough(self) -> bool:
        """Whether the profile is so steep at zero that it magnifies rounding in the distance."""
        return False

    @abstractmethod
    def profile(self, squares: Array) -> Array:
        """The kernel's values, in the type of ``squares``, which it may overwrite.

        Rounding can leave squares slightly negative.
        """

    def __call__(self, left: Array, right: Array, /) -> Array:
        squares = self.distances(np.asarray(left, np.float64), np.float64)
        return self.profile(squares.blocks(self.coordinates(np.asarray(right)))(ALL, ALL))

    def diag(self, points: Array, /) -> Array:
        return np.ones(len(points))

    def coordinates(self, points: Array) -> Array:
        """The points in the space whose distance counts."""
        return points

    def distances(self, landmarks: Array, dtype: DTypeLike) -> Distances:
        """The squares that ``profile`` takes, given the other points' ``coordinates``."""
        return Distances(self.coordinates(landmarks), math.sqrt(self.rate), dtype, self.rough)


@dataclass(frozen=True)
class Gaussian(Radial):
    """k = exp(−‖x − y‖²/(2 lengthscale²)). A fit takes a missing lengthscale from the data."""

    lengthscale: float | None = None

    def __post_init__(self) -> None:
        check_lengthscale(self.lengthscale)

    @property
    def rate(self) -> float:
        return 0.5 / known_lengthscale(self.lengthscale) ** 2

    def profile(self, squares: Array) -> Array:
        # The ceiling keeps subnormal numbers, which are slow, out of later products.
        squares.clip(0, 30 if squares.dtype == np.float32 else 200, out=squares)
        np.negative(squares, out=squares)
        np.exp(squares, out=squares)
        return squares


@dataclass(frozen=True)
class Matern(Radial):
    """k = 2^(1−ν)/Γ(ν) u^ν K_ν(u), with u = √(2ν) ‖x − y‖/lengthscale, for any ν > 0.

    A fit takes a missing lengthscale from the data.
    """

    nu: float = 2.5
    lengthscale: float | None = None

    def __post_init__(self) -> None:
        require_positive("nu", self.nu)
        check_lengthscale(self.lengthscale)

    @property
    def rate(self) -> float:
        return 2 * self.nu / known_lengthscale(self.lengthscale) ** 2

    @property
    def rough(self) -> bool:
        return self.nu < 1

    def profile(self, squares: Array) -> Array:
        squares.clip(0, largest_square(self.nu), out=squares)
        return matern(self.nu, squares)


@dataclass(frozen=True)
class Laplace(Matern):
    """k = exp(−‖x − y‖/lengthscale), on the Euclidean distance: Matérn with ν = 1/2."""

    nu: float = field(default=0.5, init=False, repr=False)
    lengthscale: float | None = field(default=None)
