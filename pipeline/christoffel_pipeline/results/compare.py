"""What moved between the rows of two stores, on the older one's scale."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from christoffel import InputError
from christoffel.arrays import Array
from christoffel.rarity import drift
from christoffel_pipeline.results.files import Path
from christoffel_pipeline.results.inputs import unscaled
from christoffel_pipeline.results.result import Result, open
from christoffel_pipeline.results.top import Explained, shares_of
from christoffel_pipeline.tables import Layout


@dataclass(frozen=True, repr=False)
class Comparison:
    """How the rows scored in one store differ from those fitted in another.

    Attributes
    ----------
    outside
        The share of the new rows that lie outside the old rows' support, beyond what chance gives.
    examples
        Some of those rows, with their p-values under the old model, their reasons and their values.
    columns
        For each column that moved: its ``shift`` in old deviations, and its ``blame`` for the rows outside.
    """

    rows: int
    outside: float
    rows_outside: int
    examples: list[dict[str, Any]]
    columns: dict[str, dict[str, float]]

    def __repr__(self) -> str:
        from christoffel_pipeline.results.wording import describe_comparison

        return describe_comparison(self)


def compare(old: Path | Result, new: Path | Result) -> Comparison:
    """Compare two stores from their samples. Neither input is read, and ``new`` may come from any command."""
    old, new = open(old), open(new)
    fitted, rows = old.fitted, new.sample
    raw = unscaled(new, rows.points)
    matrix = _arranged(raw, new.fitted.layout, fitted.layout, (old.store.name, new.store.name))
    count = len(new) - new.summary["rows_skipped"]
    if not count:
        return Comparison(0, 0.0, 0, [], {})
    rows = replace(rows, points=fitted.scaling.apply(matrix))
    found = drift(fitted.model, fitted.rarity, rows, count, [group.columns for group in fitted.layout.groups])
    at, names = found.examples, fitted.layout.used
    shares = shares_of(old, rows.points[at])[:, [names.index(name) for name in new.fitted.layout.used]]
    records = Explained.of(new, rows.positions[at], raw[at], shares, rows.targets[at]).records()
    examples = [
        {key: record[key] for key in ("row", "id", "reasons", "values") if key in record}
        | {"p_value": float(p_value)}
        for record, p_value in zip(records, found.p_values[at], strict=True)
    ]
    columns = {
        names[index]: {"shift": float(found.shift[index]), "blame": float(found.blame[index])}
        for index in np.lexsort((-found.shift, -found.blame))
        if found.moved[index] or found.blame[index] >= min(0.15, found.blame.max()) > 0
    }
    return Comparison(count, found.outside, round(found.rows_outside), examples, columns)


def _arranged(matrix: Array, given: Layout, wanted: Layout, names: tuple[str, str]) -> Array:
    """A matrix in another layout's order of columns and categories."""
    shapes = [
        {
            group.name: (group.kind, group.kind == "vector" and group.stop - group.start)
            for group in layout.groups
        }
        for layout in (wanted, given)
    ]
    if different := sorted({name for name, _ in shapes[0].items() ^ shapes[1].items()}):
        raise InputError(
            f"{names[0]} and {names[1]} use different columns: {', '.join(different[:10])}. "
            "Score the new rows with `christoffel apply` on the old store, and compare that."
        )
    result, groups = np.zeros((len(matrix), wanted.width)), {group.name: group for group in given.groups}
    for group in wanted.groups:
        block = matrix[:, groups[group.name].columns]
        if group.kind == "category":
            places = {label: index for index, label in enumerate(groups[group.name].categories)}
            block = np.column_stack([block, np.zeros(len(block))])[
                :, [places.get(label, -1) for label in group.categories]
            ]
        result[:, group.columns] = block
    return result
