"""Carrying out a job: its stages in order, and what becomes of the store if one fails."""

from __future__ import annotations

import contextlib
import time
import uuid
from dataclasses import replace
from typing import Any

import numpy as np

from christoffel import InputError
from christoffel.rows import Reservoir, Rows
from christoffel.threads import using
from christoffel_pipeline import __version__
from christoffel_pipeline.engine.engine import Engine, names_cluster
from christoffel_pipeline.engine.resources import local_workers
from christoffel_pipeline.engine.worker import Needs, WorkerError
from christoffel_pipeline.folder import Folder
from christoffel_pipeline.progress import Progress
from christoffel_pipeline.results.result import Result
from christoffel_pipeline.stages import fit
from christoffel_pipeline.stages.digest import Digest, Rarest
from christoffel_pipeline.stages.fitted import Fitted
from christoffel_pipeline.stages.job import Job
from christoffel_pipeline.stages.runner import Grid, Runner
from christoffel_pipeline.stages.scoring import Scoring, scored
from christoffel_pipeline.stages.summary import summarised
from christoffel_pipeline.stages.survey import Census, surveyed
from christoffel_pipeline.store.packing import unpack
from christoffel_pipeline.store.work import MARKER, forget
from christoffel_pipeline.tables.manifest import File

# Below these, starting worker processes takes longer than they save.
_SMALL_BYTES = 2**27
_SMALL_VALUES = 2**24
_SOUND = "validated"


class Execution:
    def __init__(self, job: Job, client: Any) -> None:
        self.job, self.client = job, client
        self.store, self.plan = job.store, job.plan
        self.work = self.store.work(self.plan)
        self.began = time.monotonic()
        # Whether another result is still in place, and whether this attempt made the plan.
        self.replacing = self.created = False

    def run(self) -> Result:
        store, plan = self.store, self.plan
        store.require_ours_or_empty()
        self.replacing = self.job.settings.overwrite and store.plan() is not None
        self.replacing &= store.finished or not store.holds(plan)
        if not self.replacing:
            self._claim()
            if store.finished:
                return self._found_done()
        self.work.folder.create(MARKER, b"")
        try:
            with Progress(self.job.settings.quiet) as progress, Engine(progress) as engine:
                return self._stages(engine)
        except Exception as error:
            if not self.work.folder.exists(MARKER) or (store.finished and not self.replacing):
                return self._overtaken(error)
            if isinstance(error, InputError):
                self._withdraw(error)
            raise
        finally:
            forget()

    def _stages(self, engine: Engine) -> Result:
        job, work = self.job, self.work
        data = job.source.data
        size = getattr(data, "nbytes", 0) if hasattr(data, "chunks") else 0
        large = max(size, sum(entry.size for entry in job.source.entries)) > _SMALL_BYTES
        if self.client is not None or names_cluster(job.settings) or large:
            engine.connect(job.settings, self.client, self._needs())
        engine.enter_context(using(local_workers(job.settings)))
        table, reading = job.opened(work.folder / "input", engine)
        width = reading.layout.width
        if (
            not engine.remote
            and table.rows * width > _SMALL_VALUES
            and (data is None or hasattr(data, "dask"))
        ):
            engine.connect(job.settings, None, self._needs())
        # The first attempt's grid stands, since its chunks may be written already.
        chunk_rows = unpack(work.save("grid", job.grid(table.rows, width).chunk_rows))
        runner = Runner(engine, work, table, Grid(table.rows, chunk_rows, width), reading)

        fitting = job.command != "apply" and table.rows > 0
        census = surveyed(runner, job.settings.scale, fitting) if table.rows else None
        parts = fit.drafted(job, runner, census.survey) if census and fitting else {}
        self._take_over()
        if parts:
            model = runner.saved("model", lambda: fit.fitted(job, runner, parts))
        else:
            assert job.parent is not None
            model = work.save("model", job.parent.fitted)
        fitted: Fitted = unpack(model)
        digest = _nothing(runner)
        if census:
            single = fitted.model.single_pays(table.rows)
            shared = runner.share("scorer", replace(fitted, model=fitted.model.lean(single)))
            scoring = Scoring(
                shared, runner.reading, self.store.root, runner.grid, job.command, census.survey.weight
            )
            digest = scored(runner, scoring)
        return self._commit(runner, census, fitted, model, digest)

    def _commit(
        self, runner: Runner, census: Census | None, fitted: Fitted, model: bytes, digest: Digest
    ) -> Result:
        for file in self.job.source.files:  # an input may have changed after its last read
            for member in file.members or (file,):
                member.check()
        summary = summarised(self.job, runner, census, fitted, digest, time.monotonic() - self.began)
        columns = fitted.columns(runner.reading.layout)
        blobs = {"model": model, "digest": self.work.save("digest", (runner.reading, digest, columns))}
        attributes = {"format": self.plan.format, "version": __version__, "summary": summary}
        self.store.commit(self.work, columns, runner.grid.rows, runner.grid.chunk_rows, blobs, attributes)
        result = self._result(runner.computed)
        vars(result)["fitted"] = fitted
        return result

    def _claim(self) -> None:
        try:
            self.created = self.store.claim(self.plan)
        except (PermissionError, NotADirectoryError, FileNotFoundError) as error:
            raise InputError(
                f"Cannot write to {self.store.name} ({error}). Choose another output path."
            ) from error

    def _take_over(self) -> None:
        """The input and the settings have proved sound, so an old result may go."""
        if self.replacing:
            self.work.require_open()
            if self.store.finished or not self.store.holds(self.plan):
                self.store.clear(keep=self.work)
            self.replacing = False
            self._claim()
        self.work.save(_SOUND, True)

    def _withdraw(self, error: InputError) -> None:
        """After a refusal, leave nothing that would stand in the way of the corrected command."""
        if self.replacing or not self.store.holds(self.plan):
            self.store.close(self.work)
            return
        passing = isinstance(error, WorkerError) or not all(map(_present, self.job.source.files))
        if self.work.folder.exists(_SOUND):
            spoilt = self.created and not passing
        else:
            spoilt = self.created or not passing
        if spoilt:
            self.store.clear()

    def _overtaken(self, error: Exception) -> Result:
        """Another run at this path has finished, replaced or withdrawn the store."""
        if self.store.finished and self.store.holds(self.plan):
            return self._found_done()
        with contextlib.suppress(OSError):
            self.store.close(self.work)
        if isinstance(error, InputError) and not isinstance(error, WorkerError):
            raise error
        raise InterruptedError(f"Another run has replaced or removed {self.store.name}.") from error

    def _found_done(self) -> Result:
        if self.work.folder.names():
            self.store.tidy(self.work)
        return self._result(0)

    def _result(self, computed: int) -> Result:
        """The store's result, with the counts and the time of this attempt."""
        result = Result.of(self.store)
        summary = result.summary
        reused = summary["chunks_computed"] + summary["chunks_reused"] - computed
        now = {"chunks_computed": computed, "chunks_reused": reused, "seconds": time.monotonic() - self.began}
        return replace(result, summary=summary | now)

    def _needs(self) -> Needs:
        files = self.job.source.files
        inputs = tuple(
            (file.entry.name, Folder(file.fs, file.path)) for file in (*files[:1], *files[1:][-1:])
        )
        return Needs(uuid.uuid4().hex, __version__, self.store.name, self.work, inputs)


def _present(file: File) -> bool:
    return bool(file.fs.exists(file.path))


def _nothing(runner: Runner) -> Digest:
    """The digest of an update that found no new input."""
    none, layout = np.empty(0), runner.reading.layout
    rows = Rows.of(np.empty((0, layout.width)), none, 0, targets=np.empty((0, len(layout.targets))))
    rarest = Rarest(rows.positions, none, none, rows.points, rows.targets)
    return Digest(
        np.empty((0, 0), np.uint32),
        0.0,
        np.zeros((2, len(layout.targets))),
        rarest,
        Reservoir.of(rows, none, 0),
    )
