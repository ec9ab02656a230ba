"""Kernels, as small frozen values."""

from christoffel.kernels.dot import Linear, Polynomial
from christoffel.kernels.protocol import Against, Kernel
from christoffel.kernels.radial import Gaussian, Laplace, Matern, Radial
from christoffel.kernels.sobolev import Sobolev

__all__ = ["Against", "Gaussian", "Kernel", "Laplace", "Linear", "Matern", "Polynomial", "Radial", "Sobolev"]
