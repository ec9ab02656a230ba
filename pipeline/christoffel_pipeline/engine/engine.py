"""One way to run tasks, whether there is a cluster or not."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from christoffel.threads import spread
from christoffel_pipeline.engine.worker import Needs
from christoffel_pipeline.folder import patiently
from christoffel_pipeline.progress import Progress
from christoffel_pipeline.settings import Settings

if TYPE_CHECKING:
    from christoffel_pipeline.engine.cluster import Cluster


def names_cluster(settings: Settings) -> bool:
    given = settings.workers or settings.scheduler or settings.scheduler_file
    return bool(given or os.environ.get("DASK_SCHEDULER_ADDRESS"))


class Engine(contextlib.ExitStack):
    """Runs tasks on threads, until ``connect`` is called."""

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self.progress = progress
        self.cluster: Cluster | None = None
        self._own = False

    @property
    def remote(self) -> bool:
        return self.cluster is not None

    def connect(self, settings: Settings, client: Any, needs: Needs) -> None:
        from christoffel_pipeline.engine.connection import connected

        with self.progress.stage("cluster"):
            if client is None:
                client = self.enter_context(connected(settings))
                self._own = client.cluster is not None
            from christoffel_pipeline.engine.cluster import Cluster

            self.cluster = Cluster(client, needs, settings.worker_timeout)
            self.callback(self.cluster.cancel)
            self.cluster.check()

    def stream(
        self,
        stage: str,
        function: Callable[[Any], Any],
        items: Iterable[Any],
        total: int,
        large: bool = False,
    ) -> Generator[Any, None, None]:
        """Results in the order of the items. If they are ``large``, only a few wait at a time."""
        with self.progress.stage(stage, total) as advance:
            # Sending large results from a worker on this machine costs more than threads lose to the GIL.
            if self.cluster is not None and not (large and self._own):
                results = self.cluster.stream(stage, function, items, large)
            else:
                results = spread(lambda item: patiently(lambda: function(item)), items)
            for result in results:
                advance()
                yield result

    def map(self, stage: str, function: Callable[[Any], Any], items: Sequence[Any], /) -> list[Any]:
        return list(self.stream(stage, function, items, len(items)))

    def compute(self, stage: str, delayed: list[Any], /) -> list[Any]:
        """The results of a Dask collection's own tasks."""
        import dask

        with self.progress.stage(stage):
            if self.cluster is not None:
                return self.cluster.compute(delayed)
            return list(dask.base.compute(*delayed))
