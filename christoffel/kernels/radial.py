"""Kernels of the Euclidean distance, with k(x, x) = 1."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from christoffel.arrays import Array, require_positive
from christoffel.errors import InputError
from christoffel.kernels.matern import largest_square, matern

# Coordinates beyond this many lengthscales would overflow when squared in single precision.
_FARTHEST = 1e15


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
        return self.against(np.asarray(left, np.float64), np.float64)(np.asarray(right))

    def diag(self, points: Array, /) -> Array:
        return np.ones(len(points))

    def against(self, landmarks: Array, dtype: DTypeLike) -> Callable[[Array], Array]:
        """Prepare the landmarks so that one matrix product gives all squared distances to them."""
        count, width = landmarks.shape
        scale = math.sqrt(self.rate)
        # A median of a few rows is central even beside a sentinel, and cheap.
        few = np.sort(landmarks[:: count // 16 + 1], axis=0)
        centre = few[len(few) // 2][:, None] if count else np.zeros((width, 1))

        def extended(points: Array) -> Array:
            """Rows x, 1 and |x|², for centred and scaled points."""
            result = np.empty((width + 2, len(points)), dtype)
            centred = np.subtract(points.T, centre, order="C", dtype=np.float64)
            centred *= scale
            centred.clip(-_FARTHEST, _FARTHEST, out=result[:width], casting="same_kind")
            result[width] = 1
            np.einsum("ij,ij->j", result[:width], result[:width], out=result[width + 1])
            return result

        own = extended(landmarks)
        norms = own[width + 1]
        left = np.column_stack([-2 * own[:width].T, norms, own[width]])
        # The product cancels where two points are far closer to each other than to the centre.
        doubtful = None
        if self.rough or norms.max(initial=0) > 1e4:
            doubtful = np.where(self.rough | (norms > 1e4), norms * np.finfo(left.dtype).eps ** 0.4, -np.inf)

        def evaluate(points: Array) -> Array:
            squares = left @ extended(points)
            if doubtful is not None:
                entries = np.flatnonzero(squares < doubtful[:, None])
                for start in range(0, len(entries), step := 2**18 // width + 1):
                    rows, columns = np.divmod(entries[start : start + step], len(points))
                    gaps = ((landmarks[rows] - points[columns]) * scale).clip(-_FARTHEST, _FARTHEST)
                    squares[rows, columns] = np.einsum("ij,ij->i", gaps, gaps)
            return self.profile(squares)

        return evaluate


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
