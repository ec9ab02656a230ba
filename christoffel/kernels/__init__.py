"""Kernels, as small frozen values."""

from christoffel.kernels.dot import Linear, Polynomial
from christoffel.kernels.protocol import Kernel, against
from christoffel.kernels.radial import Gaussian, Laplace, Matern, Radial
from christoffel.kernels.sobolev import Sobolev

__all__ = ["Gaussian", "Kernel", "Laplace", "Linear", "Matern", "Polynomial", "Radial", "Sobolev", "against"]
