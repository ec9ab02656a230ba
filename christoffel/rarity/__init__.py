"""How rare a row is, which columns make it so, and what moved between two tables."""

from christoffel.rarity.comparison import Drift, drift
from christoffel.rarity.explanation import reasons
from christoffel.rarity.pvalues import Rarity, calibrate

__all__ = ["Drift", "Rarity", "calibrate", "drift", "reasons"]
