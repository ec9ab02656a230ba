"""Opening a table and reading all of it, for the tests of the readers."""

import pickle
from dataclasses import dataclass

import numpy as np

from christoffel_pipeline.folder import Folder, filesystem
from christoffel_pipeline.tables import Layout, locate


@dataclass
class InProcess:
    """Runs tasks here, after the pickling that a worker would need."""

    remote: bool = False

    def map(self, stage, function, items):
        function, items = pickle.loads(pickle.dumps((function, items)))
        return pickle.loads(pickle.dumps([function(item) for item in items]))

    def compute(self, stage, delayed):
        import dask

        return list(dask.compute(*delayed, scheduler="sync"))


def scratch_in(folder):
    return Folder(*filesystem(folder / ".scratch"))


def opened(source, folder, text=(), remote=False):
    return locate(source).open(scratch_in(folder), InProcess(remote), text)


def whole_batch(table, layout):
    """The arguments of the layout's methods for every row."""
    span = pickle.loads(pickle.dumps(table.span(0, table.rows)))
    return next(span.batches(layout.needs, table.rows)), 0, span


def matrix_of(table, **options):
    layout = Layout.choose(table, run=InProcess(), **options)
    return np.array(layout.matrix(*whole_batch(table, layout)))
