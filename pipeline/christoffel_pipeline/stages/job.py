"""A job: what was asked for, checked as far as can be without reading rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from christoffel import InputError
from christoffel.passes import block_rows
from christoffel_pipeline.config import settings_of
from christoffel_pipeline.engine.engine import Engine
from christoffel_pipeline.engine.resources import solver_memory
from christoffel_pipeline.folder import Folder
from christoffel_pipeline.results.result import Result, open
from christoffel_pipeline.settings import OPTIONS, Settings, flag
from christoffel_pipeline.stages.folding import unseen
from christoffel_pipeline.stages.reading import Reading
from christoffel_pipeline.stages.runner import Grid
from christoffel_pipeline.store.plan import Plan
from christoffel_pipeline.store.store import Store
from christoffel_pipeline.tables import Layout, Source, Table, locate

_MOST_CHUNKS = 2**20


@dataclass(frozen=True, repr=False)
class Job:
    """``source`` holds only the inputs to read. An update passes over ``repeats`` more, which it had seen."""

    command: str
    settings: Settings
    source: Source
    store: Store
    parent: Result | None
    landmarks: Source | None
    repeats: int

    @classmethod
    def of(cls, command: str, values: Mapping[str, Any]) -> Job:
        needed = {"inputs": "an input", "output": "an output path (-o)"}
        for key, label in (needed if command == "run" else {"store": "a store", **needed}).items():
            if values.get(key) is None:
                raise InputError(
                    f"`{command}` needs {label}. Give it as an argument, or as {key!r} in --config."
                )
        options = values.get("storage_options")
        parent = None
        if command != "run":
            parent = open(values["store"], options)
            values = _inherited(command, parent, values)
        settings = settings_of(values if command == "update" else {**values, "decay": 1.0})
        source, store = locate(values["inputs"], options), Store.at(values["output"], options)
        landmarks = None
        if command == "run" and settings.landmarks is not None:
            landmarks = locate(settings.landmarks, options)
        names = [entry.name for given in (source, landmarks) if given for entry in given.entries]
        store.root.require_apart(names + ([parent.store.name] if parent else []))
        count = len(source.entries)
        if parent and command == "update":
            source = unseen(source, parent.fitted.folded)
        return cls(command, settings, source, store, parent, landmarks, count - len(source.entries))

    @cached_property
    def plan(self) -> Plan:
        settings = self.settings.planned() | {"landmarks": None}
        inputs = [[entry.name, entry.size, entry.version] for entry in self.source.entries]
        if self.parent:
            settings["landmarks"] = self.parent.plan.settings["landmarks"]
            return Plan(self.command, settings, inputs, self.parent.store.name, self.parent.identity)
        given = ""
        if self.landmarks:
            settings["landmarks"] = ",".join(entry.name for entry in self.landmarks.entries)
            given = ",".join(entry.version for entry in self.landmarks.entries)
        return Plan(self.command, settings, inputs, None, given)

    def opened(self, scratch: Folder, engine: Engine) -> tuple[Table, Reading]:
        settings = self.settings
        table = self.source.open(scratch, engine, [*settings.categorical, *filter(None, [settings.id])])
        if self.parent:
            fitted = self.parent.fitted
            layout = replace(fitted.layout, id=settings.id)
            if table.rows or self.source.entries:
                layout = self._with_id(layout.for_table(table), table)
            # Row numbers start again in every input, so each generation needs its own random keys.
            return table, Reading(
                layout, fitted.scaling, settings.missing, settings.seed + 16 * (fitted.updates + 1)
            )
        layout = Layout.choose(
            table,
            columns=settings.columns,
            exclude=settings.exclude,
            categorical=settings.categorical,
            id=settings.id,
            weight=settings.weight,
            targets=tuple(dict.fromkeys(settings.target)),
            run=engine,
        )
        if settings.categorical and (settings.density or settings.log_concave):
            raise InputError("A density needs continuous columns. Leave out --categorical, or the density.")
        return table, Reading(layout, None, settings.missing, settings.seed)

    def grid(self, rows: int, width: int) -> Grid:
        memory, size = solver_memory(self.settings), self.settings.chunk_rows
        # A chunk is held as it was read, as a matrix, and in a few vectors of scores.
        most = max(1, memory // (2 * (24 * width + 200)))
        grid = Grid(rows, max(1, min(rows, size or min(most, block_rows(rows, width)))), width)
        if grid.chunk_rows > most:
            raise InputError(
                f"A chunk of {size:,} rows does not fit in memory. Use --chunk-rows {most} or less."
            )
        if size and grid.chunks > _MOST_CHUNKS:
            raise InputError(
                f"That makes {grid.chunks:,} chunks, past the limit of {_MOST_CHUNKS:,}. Raise --chunk-rows."
            )
        return grid

    def _with_id(self, layout: Layout, table: Table) -> Layout:
        assert self.parent is not None
        if self.settings.id not in (layout.id, self.parent.plan.settings["id"]):
            raise InputError(f"{table.name} has no column {self.settings.id!r}. Check --id.")
        if self.command == "update" and self.parent.fitted.layout.weight != layout.weight:
            raise InputError(
                f"{table.name} lacks the old rows' weight column {self.settings.weight!r}. Add it."
            )
        return layout


def _inherited(command: str, parent: Result, values: Mapping[str, Any]) -> dict[str, Any]:
    """The parent's settings, under those that may change. One file can thus serve `run` and `update`."""
    pinned = {name: value for name, value in parent.plan.settings.items() if name != "decay"}
    for name, value in values.items():
        same = pinned.get(name) == (list(value) if isinstance(value, tuple) else value)
        if name in pinned and command not in OPTIONS[name].commands and name != "landmarks" and not same:
            raise InputError(
                f"{flag(name)} is pinned to {pinned[name]!r} by {parent.store.name}, so that scores compare. "
                "Leave it out, or fit afresh with `christoffel run`."
            )
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in pinned.items()
    } | dict(values)
