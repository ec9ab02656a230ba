"""The CPUs and memory that this process is really allowed, by affinity and cgroups."""

from christoffel.request import MEMORY
from christoffel_pipeline.settings import Settings

_WORKER_BYTES = 2**30


def local_workers(settings: Settings) -> int:
    from dask.system import CPU_COUNT

    room = _memory() // (settings.memory_limit or _WORKER_BYTES) - 1  # the client takes a share too
    return settings.workers or max(1, min(int(CPU_COUNT), room))


def solver_memory(settings: Settings) -> int:
    """The budget for landmarks. A quarter of a process's limit is left for Python and a chunk."""
    return 3 * settings.memory_limit // 4 if settings.memory_limit else min(_memory() // 2, MEMORY)


def _memory() -> int:
    from distributed.system import MEMORY_LIMIT

    return int(MEMORY_LIMIT)
