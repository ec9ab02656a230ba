"""Work spread over the CPUs that this process may use."""

import contextlib
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_inside = threading.local()
_most: ContextVar[int | None] = ContextVar("most", default=None)


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@functools.cache
def _allowed() -> int:
    """As many as BLAS would take, which honours affinity and variables such as OMP_NUM_THREADS."""
    return max((int(pool["num_threads"]) for pool in _blas().info()), default=os.cpu_count() or 1)


def cpus() -> int:
    return min(_allowed(), _most.get() or _allowed())


@contextlib.contextmanager
def using(most: int | None = None) -> Iterator[None]:
    """Leave all threading to `spread`, on at most so many CPUs. No result then depends on how many."""
    _allowed()
    token = _most.set(most or _most.get())
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _most.reset(token)


def keep_serial() -> None:
    """Mark the calling thread as one of many, so that it starts no threads of its own."""
    _inside.pool = True


def inside() -> bool:
    """Whether the calling thread is one of many."""
    return hasattr(_inside, "pool")


def spread(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """``map`` on threads, in order, with few results waiting.

    Each call gets one BLAS thread, so a result does not depend on how many run beside it.
    """
    if inside():
        yield from map(function, items)
        return
    count = cpus()
    waiting: deque[Future[Result]] = deque()
    with contextlib.ExitStack() as stack:
        stack.enter_context(_blas().limit(limits=1))
        pool = ThreadPoolExecutor(count, initializer=keep_serial)
        stack.callback(pool.shutdown, cancel_futures=True)
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def each(function: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Call a function on every item, on threads if there are several."""
    for _ in (spread if len(items) > 1 else map)(function, items):
        pass
