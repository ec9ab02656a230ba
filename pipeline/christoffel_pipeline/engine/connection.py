"""A client for the cluster that the settings name, or for a new one on loopback."""

from __future__ import annotations

import contextlib
import gc
import logging
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from multiprocessing import forkserver
from typing import Any

from christoffel_pipeline.engine.resources import local_workers
from christoffel_pipeline.engine.worker import WorkerError
from christoffel_pipeline.settings import Settings, flag

# One process imports these, and every worker is a fork of it.
_PRELOAD = ["distributed", "pyarrow.parquet", "pyarrow.compute", "christoffel_pipeline.stages.execution"]
_LOCAL = {
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.nanny.pre-spawn-environ": {},  # it would leak into the caller's environment
    "distributed.worker.profile.enabled": False,
    # Results live in the store, so there is nothing to spill, and a paused worker would never resume.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.admin.system-monitor.gil.enabled": False,
}


def connected(settings: Settings) -> contextlib.AbstractContextManager[Any]:
    # If an earlier client is collected while a new one starts, both want Dask's loop lock, and hang.
    gc.collect()
    address = settings.scheduler or os.environ.get("DASK_SCHEDULER_ADDRESS")
    if settings.workers or not (address or settings.scheduler_file):
        return _local(settings)
    from distributed import Client, Security

    files = {"tls_ca_file": settings.tls_ca_file, "tls_cert": settings.tls_cert, "tls_key": settings.tls_key}
    for name, path in files.items():
        if path and not os.path.isfile(path):
            raise WorkerError(f"There is no file at {path}. Check {flag(name)}.")
    security = None
    if settings.tls_cert:
        security = Security(
            tls_ca_file=settings.tls_ca_file,
            tls_client_cert=settings.tls_cert,
            tls_client_key=settings.tls_key,
            require_encryption=True,
        )
    place: dict[str, Any] = {"address": address}
    if settings.scheduler_file:
        _await_file(settings.scheduler_file, settings.worker_timeout)
        place = {"scheduler_file": settings.scheduler_file}
    try:
        client: contextlib.AbstractContextManager[Any] = Client(
            **place, security=security, timeout=settings.worker_timeout, set_as_default=False
        )
    except (TypeError, ValueError, RuntimeError) as error:
        raise WorkerError(
            f"Cannot connect to {settings.scheduler_file or address}: {error}. Give an address such as "
            "tls://host:8786, with --tls-ca-file, --tls-cert and --tls-key."
        ) from error
    return client


def _await_file(path: str, timeout: float) -> None:
    """Dask would wait for it for ever."""
    deadline = time.monotonic() + timeout
    while not os.path.exists(path):
        if time.monotonic() > deadline:
            raise TimeoutError(f"No scheduler wrote {path} in {timeout:g} s. Start one, or check the path.")
        time.sleep(0.1)


@contextlib.contextmanager
def _local(settings: Settings) -> Iterator[Any]:
    """Single-threaded worker processes, with TLS: other users of a shared node can reach loopback."""
    with _without_main():
        forkserver.set_forkserver_preload(_PRELOAD)
        forkserver.ensure_running()
        import dask
        from distributed import Client, LocalCluster

        with (
            tempfile.TemporaryDirectory(prefix="christoffel-") as scratch,
            dask.config.set(_LOCAL),
            LocalCluster(
                n_workers=local_workers(settings),
                threads_per_worker=1,
                memory_limit=settings.memory_limit or 0,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False, "local_directory": scratch},
                security=True,
                silence_logs=logging.CRITICAL,
                local_directory=scratch,
                preload=["christoffel_pipeline.engine.worker"],
            ) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            try:
                yield client
            except BaseException:
                # A busy worker would be given seconds to finish, and all that matters is in the store.
                for nanny in cluster.workers.values():
                    nanny.status = type(nanny.status).closing_gracefully
                    with contextlib.suppress(AttributeError, TypeError, ProcessLookupError):
                        os.kill(nanny.pid, signal.SIGKILL)
                raise


@contextlib.contextmanager
def _without_main() -> Iterator[None]:
    """A new process runs its parent's script again, unless it cannot find it. No task needs that script."""
    main = vars(sys.modules["__main__"])
    hidden: dict[str, Any] = {name: main.pop(name) for name in ("__file__", "__spec__") if name in main}
    main["__spec__"] = None
    leaked = {"PYTHONHASHSEED", "__DASK_PARENT_PID"} - os.environ.keys()  # the nanny sets these here
    try:
        yield
    finally:
        main.update(hidden)
        for name in leaked:
            os.environ.pop(name, None)
