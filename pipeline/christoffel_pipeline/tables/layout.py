"""How the columns of a table become the columns of a matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from christoffel.arrays import Array
from christoffel.errors import InputError
from christoffel_pipeline.tables import encoding, limits, selection
from christoffel_pipeline.tables.buffers import flags, is_number, is_text, shown, view, whole
from christoffel_pipeline.tables.spelling import MISSING
from christoffel_pipeline.tables.table import Runner, Span, Table


@dataclass(frozen=True)
class Group:
    """The matrix columns that one table column fills. ``kind`` is number, vector or category."""

    name: str
    kind: str
    start: int
    stop: int
    categories: tuple[str, ...] = ()

    @property
    def columns(self) -> slice:
        return slice(self.start, self.stop)


@dataclass(frozen=True)
class Layout:
    """The use of every column. In its methods, ``first_row`` is the batch's place in the whole table.

    Attributes
    ----------
    left_out : the other columns, each with the reason.
    id_type : "int64", "uint64" or "str"; None without an id.
    absent_targets : targets that the present table lacks. They read as NaN.
    unnamed_width : the number of columns, if they are known only by position; else 0.
    """

    groups: tuple[Group, ...]
    left_out: tuple[tuple[str, str], ...] = ()
    id: str | None = None
    id_type: str | None = None
    weight: str | None = None
    targets: tuple[str, ...] = ()
    absent_targets: tuple[str, ...] = ()
    unnamed_width: int = 0

    @classmethod
    def choose(
        cls,
        table: Table,
        *,
        columns: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        id: str | None = None,
        weight: str | None = None,
        targets: Sequence[str] = (),
        run: Runner | None = None,
    ) -> Layout:
        """Use the named ``columns``, or else every number and vector column that has no other role."""
        selection.require_rows(table)
        columns, categorical = list(columns or ()), list(categorical or ())
        selection.require_known(table, columns, "--columns")
        selection.require_known(table, categorical, "--categorical")
        roles: dict[str, str] = {}
        for flag, reason, names in (
            ("--exclude", "excluded", exclude or ()),
            ("--id", "the id", [id] if id else []),
            ("--weight", "the weight", [weight] if weight else []),
            ("--target", "the target", targets),
        ):
            selection.require_known(table, names, flag)
            roles |= dict.fromkeys(names, reason)
            for name in (name for name in names if name in categorical):
                raise InputError(f"Column {name!r} is in both {flag} and --categorical. Choose one.")
        used, left_out = selection.select(table, columns, categorical, roles)
        selection.require_everywhere(table, used)
        categories = selection.gather_categories(table, list(dict.fromkeys(categorical)), run)
        groups: list[Group] = []
        for name in used:
            kind, width = "number", 1
            if name in categories:
                kind, width = "category", len(categories[name])
            elif selection.is_vector(table.schema.field(name).type):
                kind, width = "vector", selection.vector_width(table, name)
            start = groups[-1].stop if groups else 0
            groups.append(Group(name, kind, start, start + width, categories.get(name, ())))
        limits.check_columns(groups[-1].stop, "With vectors and categories spread out, the input")
        unnamed = 0 if table.named else len(table.schema)
        layout = cls(
            tuple(groups), tuple(left_out), id or None, None, weight or None, tuple(targets), (), unnamed
        )
        return layout._checked(table)

    def for_table(self, table: Table) -> Layout:
        """The same matrix from another table, which need not have the id, the weight or the targets."""
        selection.require_rows(table)
        names = set(table.schema.names)
        if self.unnamed_width and not table.named and len(names) != self.unnamed_width:
            raise InputError(
                f"{table.name} has {len(names)} unnamed columns, but the model was fitted on "
                f"{self.unnamed_width}. Give the same columns in the same order."
            )
        if missing := [repr(name) for name in self.used if name not in names]:
            raise InputError(
                f"{table.name} lacks columns that the model uses: {selection.listed(missing)}. "
                f"Add or rename them; it has {selection.listed(table.schema.names, 20)}."
            )
        used, reasons = set(self.used), dict(self.left_out)
        others = [name for name in table.schema.names if name not in used]
        return replace(
            self,
            left_out=tuple((name, reasons.get(name, "not in the model")) for name in others),
            id=self.id if self.id in names else None,
            weight=self.weight if self.weight in names else None,
            absent_targets=tuple(name for name in self.targets if name not in names),
        )._checked(table)

    def _checked(self, table: Table) -> Layout:
        """Refuse columns of the wrong type before any pass starts, and settle the type of the id."""
        selection.require_everywhere(table, self.needs)
        for group in self.groups:
            kind = table.schema.field(group.name).type
            if group.kind == "number":
                _require_numbers(table, group.name, "Encode it with --categorical, or leave it out.")
            elif group.kind == "vector" and not (selection.is_vector(kind) or kind == pa.null()):
                raise InputError(f"Column {group.name!r} holds {kind}, but the model needs lists of numbers.")
        for flag, names in (("--weight", [self.weight]), ("--target", self.targets)):
            for name in (name for name in names if name and name not in self.absent_targets):
                _require_numbers(table, name, f"Give {flag} a column of numbers.")
        if self.id is None:
            return replace(self, id_type=None)
        kind = table.schema.field(self.id).type
        if pa.types.is_nested(kind):
            raise InputError(f"Column {self.id!r} holds {kind}. Give --id a column of integers or text.")
        if not pa.types.is_integer(kind) or self.id in table.gaps:
            return replace(self, id_type="str")
        return replace(self, id_type="uint64" if kind == pa.uint64() else "int64")

    @property
    def used(self) -> tuple[str, ...]:
        return tuple(group.name for group in self.groups)

    @property
    def width(self) -> int:
        return self.groups[-1].stop

    @property
    def needs(self) -> tuple[str, ...]:
        """Every column that a batch must have."""
        targets = [name for name in self.targets if name not in self.absent_targets]
        return tuple(dict.fromkeys([*self.used, *filter(None, (self.id, self.weight)), *targets]))

    def matrix(self, batch: pa.Table, first_row: int, span: Span) -> Array:
        """A new array of shape (n, width), with NaN for what is missing or infinite."""
        mostly_numbers = 2 * len(self.groups) > self.width
        out = np.empty((len(batch), self.width), order="F" if mostly_numbers else "C")
        where = _placer(first_row, span)
        for group in self.groups:
            column = batch[group.name]
            if group.kind == "number":
                encoding.write_numbers(column, out[:, group.start], group.name, where)
            elif group.kind == "vector":
                encoding.write_vectors(column, out[:, group.columns], group.name, where)
            else:
                encoding.write_categories(column, out[:, group.columns], group.categories)
        return out

    def weights(self, batch: pa.Table, first_row: int, span: Span) -> Array:
        """Shape (n,): NaN where missing or infinite, and all ones without a weight column."""
        out = np.ones(len(batch))
        if self.weight is not None:
            encoding.write_numbers(batch[self.weight], out, self.weight, _placer(first_row, span))
            for row in np.flatnonzero(out < 0)[:1]:
                raise InputError(
                    f"{span.where(first_row + int(row))}, column {self.weight!r}: the weight {out[row]:g} "
                    "is negative. Weights must be 0 or more."
                )
        return out

    def target_values(self, batch: pa.Table, first_row: int, span: Span) -> Array:
        """Shape (n, targets), with NaN where there is no value."""
        out = np.full((len(batch), len(self.targets)), np.nan)
        for index, name in enumerate(self.targets):
            if name not in self.absent_targets:
                encoding.write_numbers(batch[name], out[:, index], name, _placer(first_row, span))
        return out

    def ids(self, batch: pa.Table) -> Array:
        """Integers of ``id_type``, or Python strings with "" for a missing id."""
        if self.id is None:
            raise ValueError("This layout has no id column.")
        if self.id_type == "str":
            return np.array([label or "" for label in encoding.as_labels(batch[self.id]).to_pylist()], object)
        column = whole(batch[self.id])
        if column.null_count:
            row = int(np.argmax(flags(column.is_null())))
            before = f" after {column[row - 1]}" if row else ""
            raise InputError(f"Column {self.id!r} lacks an id{before}. Fill it in, or save the ids as text.")
        return view(column).astype(self.id_type)


def _placer(first_row: int, span: Span) -> encoding.Where:
    return lambda index: span.where(first_row + index)


def _require_numbers(table: Table, name: str, remedy: str) -> None:
    """Text may pass, if it starts with numbers."""
    kind = table.schema.field(name).type
    if is_number(kind) or kind == pa.null():
        return
    if not is_text(kind):
        raise InputError(f"Column {name!r} holds {selection.describe(kind)}, not numbers. {remedy}")
    span = table.span(0, 256)
    for row, value in enumerate(next(span.batches([name], 256))[name].to_pylist()):
        if value is not None and value.strip().lower() not in MISSING:
            try:
                float(value)
            except ValueError:
                raise InputError(
                    f"{span.where(row)}, column {name!r}: {shown(value)} is not a number. {remedy}"
                ) from None
