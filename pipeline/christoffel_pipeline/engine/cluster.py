"""Tasks on a Dask cluster, whose workers may die, join late or never come."""

from __future__ import annotations

import contextlib
import itertools
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from importlib import metadata
from typing import Any

from distributed import Client, Future, KilledWorker

from christoffel_pipeline.engine.worker import Needs, Task, WorkerError

# Dask itself tries each task on several workers. Wall-time kills count against that, so start afresh.
_ATTEMPTS = 4
_PACKAGE = "christoffel-pipeline"


class Cluster:
    def __init__(self, client: Client, needs: Needs, timeout: float) -> None:
        self._client, self._needs, self._timeout = client, needs, timeout
        self._live: set[Future[Any]] = set()
        self._order = itertools.count()

    @property
    def threads(self) -> int:
        return sum(self._client.nthreads().values())

    def check(self) -> None:
        """Refuse unfit workers at the start. One that joins later is checked by its first task."""
        versions = self._client.run(metadata.version, _PACKAGE, on_error="return")
        try:
            self._client.run_on_scheduler(metadata.version, _PACKAGE)
        except ImportError as error:
            versions["The scheduler"] = error
        for name, version in versions.items():
            if isinstance(version, ImportError):
                raise WorkerError(f"{name} does not have {_PACKAGE}. Install it on every host.")
        for address, outcome in self._client.run(self._needs.check, on_error="return").items():
            if isinstance(outcome, WorkerError):
                raise WorkerError(str(outcome).replace("A worker", f"Worker {address}", 1))

    def stream(
        self, stage: str, function: Callable[[Any], Any], items: Iterable[Any], large: bool
    ) -> Iterator[Any]:
        # A long queue is what makes an adaptive cluster grow, and costs little.
        ahead = min(self.threads + 2, 12) if large else max(512, 4 * self.threads)
        waiting: deque[tuple[Task, Future[Any]]] = deque()
        for item in items:
            task = Task(self._needs, function, item)
            waiting.append((task, self._submit(stage, task)))
            if len(waiting) >= ahead:
                yield self._outcome(stage, *waiting.popleft())
        while waiting:
            yield self._outcome(stage, *waiting.popleft())

    def compute(self, delayed: list[Any]) -> list[Any]:
        futures = self._client.compute(delayed, retries=2)
        self._live.update(futures)
        return [self._result(future) for future in futures]

    def cancel(self) -> None:
        if self._live and self._client.status == "running":
            with contextlib.suppress(OSError):
                self._client.cancel(list(self._live))

    def _submit(self, stage: str, task: Task) -> Future[Any]:
        # A key that is never used twice cannot bring back an old result.
        key = f"{stage.replace(' ', '_')}-{uuid.uuid4().hex}"
        future: Future[Any] = self._client.submit(task, key=key, priority=-next(self._order))
        self._live.add(future)
        return future

    def _outcome(self, stage: str, task: Task, future: Future[Any]) -> Any:
        for _ in range(_ATTEMPTS):
            try:
                outcome = self._result(future)
            except (KilledWorker, CancelledError) as error:
                if self._client.status != "running":
                    raise ConnectionError("The connection to the scheduler was lost.") from error
                future = self._submit(stage, task)
                continue
            except ImportError as error:
                raise WorkerError(
                    f"A worker cannot load the task ({error}). Install {_PACKAGE} there."
                ) from error
            if isinstance(outcome, Exception):
                raise outcome
            return outcome
        raise ChildProcessError(
            f"Workers keep dying in the {stage} stage, most likely for lack of memory. "
            "Raise --memory-limit, or lower --chunk-rows."
        )

    def _result(self, future: Future[Any]) -> Any:
        staffed = time.monotonic()
        while True:
            try:
                result = future.result(timeout=1)
            except TimeoutError:
                if self._client.status != "running":
                    raise ConnectionError("The connection to the scheduler was lost.") from None
                if self.threads:
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > self._timeout:
                    raise TimeoutError(
                        f"The scheduler has had no workers for {self._timeout:g} s. "
                        "Start some, or raise --worker-timeout."
                    ) from None
                continue
            self._live.discard(future)
            return result
