"""From a user's input to a matrix of floats.

``locate`` lists the files, ``Source.open`` makes them a ``Table`` that is read by row range, a ``Layout``
turns its columns into a matrix, and a ``Scaling`` puts those on one scale.
"""

from christoffel_pipeline.tables.layout import Group, Layout
from christoffel_pipeline.tables.manifest import Entry, redact
from christoffel_pipeline.tables.scaling import Scaling
from christoffel_pipeline.tables.source import Source, locate, reopen
from christoffel_pipeline.tables.table import Runner, Span, Table

__all__ = [
    "Entry",
    "Group",
    "Layout",
    "Runner",
    "Scaling",
    "Source",
    "Span",
    "Table",
    "locate",
    "redact",
    "reopen",
]
