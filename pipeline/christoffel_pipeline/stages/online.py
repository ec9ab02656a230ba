"""The online stage: workers shuffle and prepare batches ahead of the one sequential learner.

Each chunk's rows are first written out in a random order, as short runs of equal length. A batch then takes
one run from each of up to 64 strata of the table, so a sorted table is learned as well as a shuffled one.
"""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass

import numpy as np

from christoffel import regression
from christoffel.regression import Prepared, Shuffle, State
from christoffel.rows import Rows
from christoffel_pipeline.folder import Folder
from christoffel_pipeline.stages.reading import Reading
from christoffel_pipeline.stages.runner import Grid, Runner
from christoffel_pipeline.store.packing import DamageError, intact, sealed, unpack
from christoffel_pipeline.store.work import Shared, Work
from christoffel_pipeline.tables import Span

_BATCHES_BETWEEN_CHECKPOINTS = 16


@dataclass(frozen=True, repr=False)
class Deck:
    """The shuffled copy: a file for each chunk. A row is its weight, its targets and its point."""

    work: Work
    grid: Grid
    targets: int
    seed: int

    @property
    def folder(self) -> Folder:
        return self.work.folder / "deck"

    @property
    def run_rows(self) -> int:
        batch_rows = min(max(self.grid.rows // 32, 512), 8192)
        return max(1, min(batch_rows // self.strata, self.grid.chunk_rows // 4))

    @property
    def strata(self) -> int:
        return min(max(4 * self.grid.chunks, 16), 64)

    @property
    def runs_in_chunk(self) -> int:
        return -(-self.grid.chunk_rows // self.run_rows)

    @property
    def run_bytes(self) -> int:
        return 8 * self.run_rows * (1 + self.targets + self.grid.width) + 4

    @property
    def shuffle(self) -> Shuffle:
        full, rest = divmod(self.grid.rows, self.grid.chunk_rows)
        runs = full * self.runs_in_chunk + -(-rest // self.run_rows)
        return Shuffle(runs, self.seed, max(self.strata, 512 // self.run_rows))

    def deal(self, reading: Reading, item: tuple[range, Span]) -> bool:
        chunks, span = item
        if all(self.folder.exists(str(chunk)) for chunk in chunks):
            return False
        for chunk, block in zip(chunks, reading.blocks(span, self.grid.chunk_rows), strict=True):
            rows, runs = block.rows, -(-len(block.batch) // self.run_rows)
            table = np.zeros((runs * self.run_rows, 1 + self.targets + self.grid.width))
            places = np.random.default_rng([self.seed, chunk]).permutation(len(table))[: len(rows)]
            table[places] = np.column_stack([rows.weights, rows.targets, rows.points])
            self.work.require_open()
            self.folder.create(
                str(chunk), b"".join(sealed(run.tobytes()) for run in table.reshape(runs, -1)), durable=False
            )
        return True

    def batch(self, index: int) -> Rows:
        chunks, places = np.divmod(self.shuffle.positions(index), self.runs_in_chunk)
        paths, starts = [(self.folder / str(chunk)).path for chunk in chunks], places * self.run_bytes
        runs = self.folder.fs.cat_ranges(paths, starts.tolist(), (starts + self.run_bytes).tolist())
        for chunk, run in zip(chunks, runs, strict=True):
            if isinstance(run, Exception):
                raise run
            if not intact(run):
                self.folder.remove(str(chunk))
                raise DamageError(f"The shuffled copy {self.folder.name}/{chunk} was damaged.")
        table = np.frombuffer(b"".join(run[:-4] for run in runs)).reshape(len(runs) * self.run_rows, -1)
        table = table[np.random.default_rng([self.seed, 1, index]).permutation(len(table))]
        split = 1 + self.targets
        return Rows.of(table[:, split:], table[:, 0], self.seed, targets=table[:, 1:split]).positive()


def learned(runner: Runner, state: State, rehearsal: Rows) -> State:
    """One pass over the table. ``rehearsal`` holds old rows to mix in."""
    grid, work = runner.grid, runner.work
    deck = Deck(work, grid, len(runner.reading.layout.targets), runner.reading.seed)
    tasks = grid.tasks(2**19, 4)
    items = ((chunks, grid.span(runner.table, chunks)) for chunks in tasks)
    dealt = runner.engine.stream("shuffle", functools.partial(deck.deal, runner.reading), items, len(tasks))
    for index, fresh in enumerate(dealt):
        runner.count(len(tasks[index]), fresh)

    done, states = 0, work.folder / "learn"
    for name in sorted(filter(str.isdigit, states.names()), key=int, reverse=True):
        if (data := work.find(f"learn/{name}")) is not None:
            done, state = int(name), unpack(data)
            break
    runner.count(done, fresh=False)
    total, kept = len(deck.shuffle), done
    prepare = functools.partial(_prepared, runner.share("learn/design", (state.design, rehearsal)), deck)
    batches = runner.engine.stream("learn", prepare, range(done, total), total - done, large=True)
    with contextlib.closing(batches):
        for prepared in batches:
            state, done = regression.learn(state, prepared), done + 1
            runner.count(1, fresh=True)
            if done % _BATCHES_BETWEEN_CHECKPOINTS == 0 or done == total:
                state = unpack(work.save(f"learn/{done}", state))
                states.remove(str(kept))
                kept = done
    return state


def _prepared(shared: Shared, deck: Deck, index: int) -> Prepared:
    design, old = shared.get()
    rows = deck.batch(index)
    chosen = np.random.default_rng([deck.seed, 2, index]).permutation(len(old))[: len(rows)]
    return regression.prepare(design, rows, old[chosen])
