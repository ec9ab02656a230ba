"""The rarest rows, with their values and the columns that make them rare."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from christoffel import InputError
from christoffel.arrays import Array
from christoffel.rarity import reasons
from christoffel_pipeline.results.files import Path
from christoffel_pipeline.results.inputs import beside, columns_of, input_table, score_columns
from christoffel_pipeline.results.result import Result, open
from christoffel_pipeline.stages.digest import RAREST, rarest_first

MOST = 100_000
_LEAST_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Explained:
    """Some rows of a store: their results, their input values, and their main reasons with shares."""

    scores: dict[str, pa.Array]
    values: dict[str, pa.Array]
    reasons: list[dict[str, float]]

    @classmethod
    def of(cls, result: Result, rows: Array, matrix: Array, shares: Array, targets: Array) -> Explained:
        layout = result.reading.layout
        values = columns_of(layout, matrix)
        for name, column in zip(layout.targets, targets.T, strict=True):
            if name not in layout.absent_targets:
                values[name] = pa.array(column, from_pandas=True)
        scores = score_columns(result, {"row": rows, **result.at(rows, result.arrays)})
        return cls(scores, values, [leading(layout.used, row) for row in shares])

    def records(self) -> list[dict[str, Any]]:
        rows = zip(
            pa.table(self.scores).to_pylist(), self.reasons, pa.table(self.values).to_pylist(), strict=True
        )
        return [scores | {"reasons": why, "values": values} for scores, why, values in rows]

    def frame(self) -> Any:
        why = pa.array([", ".join(shares) for shares in self.reasons], pa.string())
        return beside(self.scores | {"reasons": why}, self.values).to_pandas()


def top(store: Path | Result, n: int = 20, *, source: Any = None) -> Any:
    """The ``n`` rows with the smallest p-values, as a pandas frame. ``reasons`` names the main columns first.

    A store keeps the values of its 200 rarest rows. For more, the input is read again; if that was a Python
    object, give it as ``source``.
    """
    return rarest(open(store), n, source).frame()


def rarest(result: Result, count: int, source: Any = None) -> Explained:
    if not isinstance(count, Integral) or not 1 <= count <= MOST:
        raise InputError(
            f"-n must be from 1 to {MOST:,}, not {count!r}. For every row, use `christoffel export`."
        )
    kept, layout = result.digest.rarest, result.reading.layout
    rows, matrix, targets = kept.positions[:count], kept.values[:count], kept.targets[:count]
    if count > len(rows) == RAREST:
        rows = _streamed(result, count)
        with input_table(result, source) as table:
            batch, span = table.take(rows, layout.needs), table.span(0, table.rows)
            matrix, targets = layout.matrix(batch, 0, span), layout.target_values(batch, 0, span)
    return Explained.of(
        result, rows, matrix, shares_of(result, result.reading.scale(np.array(matrix))), targets
    )


def shares_of(result: Result, points: Array) -> Array:
    """Each used column's part in making scaled rows rare under this store's model."""
    fitted = result.fitted
    groups = [group.columns for group in fitted.layout.groups]
    return reasons(fitted.model, fitted.rarity, points, groups) if len(points) else np.empty((0, len(groups)))


def leading(names: tuple[str, ...], shares: Array) -> dict[str, float]:
    """The largest share, and up to two more that matter."""
    order = np.argsort(-shares, kind="stable")[:3]
    return {
        names[at]: round(float(shares[at]), 3) for at in order if at == order[0] or shares[at] >= _LEAST_SHARE
    }


def _streamed(result: Result, count: int) -> Array:
    def keep(best: list[Array], chunk: dict[str, Array]) -> list[Array]:
        both = [np.concatenate([old, chunk[name]]) for old, name in zip(best, names, strict=True)]
        order = rarest_first(both[0], both[1], both[2], count)
        return [values[order] for values in both]

    names = ("row", "p_value", "christoffel")
    return functools.reduce(keep, result.chunks(names), [np.empty(0, np.int64), np.empty(0), np.empty(0)])[0]
