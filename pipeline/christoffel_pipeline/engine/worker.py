"""What a worker does around each task."""

from __future__ import annotations

import functools
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from christoffel import InputError
from christoffel.threads import keep_serial
from christoffel_pipeline import __version__
from christoffel_pipeline.engine.heap import keep_freed_memory
from christoffel_pipeline.folder import Folder, patiently
from christoffel_pipeline.store.work import MARKER, Work

_checked: set[str] = set()


class WorkerError(InputError):
    """The cluster, or a worker, cannot take part in this run. The input and the work so far are sound."""


@functools.cache
def _one_blas_thread() -> None:
    threadpool_limits(1, "blas")


def dask_setup(worker: object) -> None:
    """In a local cluster, Ctrl-C reaches every process, but it is for the client to stop the workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@dataclass(frozen=True, repr=False)
class Needs:
    """What every worker must have: the client's version, and a view of the store and of some inputs."""

    token: str
    version: str
    store: str
    work: Work
    inputs: tuple[tuple[str, Folder], ...]

    def check(self) -> None:
        from distributed import get_worker

        if self.token in _checked:
            return
        try:
            name = f"Worker {get_worker().name}"
        except ValueError:
            name = "A worker"
        if self.version != __version__:
            raise WorkerError(
                f"{name} has christoffel-pipeline {__version__}, but the client has {self.version}. "
                "Install the same version everywhere."
            )
        paths = [(f"the output {self.store}", self.work.folder / MARKER)]
        for label, path in (*paths, *((f"the input {name}", path) for name, path in self.inputs)):
            if not _seen(path):
                raise WorkerError(
                    f"{name} cannot see {label}. Use a shared file system, mounted at the same path on "
                    "every host, or an object store."
                )
        _checked.add(self.token)


def _seen(path: Folder) -> bool:
    for pause in (0, 0.5, 2):  # a network file system may take a moment to show a new file
        time.sleep(pause)
        if path.fs.exists(path.path):
            return True
    return False


@dataclass(frozen=True, repr=False)
class Task:
    """A call that returns its error, so that Dask neither logs it nor shows the arguments."""

    needs: Needs
    function: Callable[[Any], Any]
    item: Any

    def __call__(self) -> Any:
        keep_serial()
        keep_freed_memory()
        _one_blas_thread()
        try:
            self.needs.check()
            return patiently(lambda: self.function(self.item))
        except Exception as error:
            return error
