"""Densities and supports from Christoffel functions: ``choose_smoothing``, a fit, and then ``freeze``."""

from christoffel.density.law import (
    from_christoffel,
    leverage_from_density,
    require_law,
    spectrum_of,
    to_christoffel,
)
from christoffel.density.normalised import Density, freeze
from christoffel.density.regions import LevelSet, Support, level_set, support
from christoffel.density.smoothing import Smoothing, choose_smoothing
from christoffel.density.spectrum import PolynomialSpectrum, RadialSpectrum, Spectrum
from christoffel.density.stretch import StretchedMatern

__all__ = [
    "Density",
    "LevelSet",
    "PolynomialSpectrum",
    "RadialSpectrum",
    "Smoothing",
    "Spectrum",
    "StretchedMatern",
    "Support",
    "choose_smoothing",
    "freeze",
    "from_christoffel",
    "level_set",
    "leverage_from_density",
    "require_law",
    "spectrum_of",
    "support",
    "to_christoffel",
]
