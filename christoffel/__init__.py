"""Kernel leverage scores and Christoffel functions, on arrays in memory."""

from christoffel.api import Sample, fit, leverage_scores, recursive_nystrom, update
from christoffel.dimensions import effective_dimensions
from christoffel.errors import BudgetError, InputError
from christoffel.kernels import Gaussian, Kernel, Laplace, Linear, Matern, Polynomial, Sobolev
from christoffel.model import Model

__all__ = [
    "BudgetError",
    "Gaussian",
    "InputError",
    "Kernel",
    "Laplace",
    "Linear",
    "Matern",
    "Model",
    "Polynomial",
    "Sample",
    "Sobolev",
    "effective_dimensions",
    "fit",
    "leverage_scores",
    "recursive_nystrom",
    "update",
]
