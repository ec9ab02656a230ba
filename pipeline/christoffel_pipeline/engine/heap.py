"""When glibc hands freed memory back to the kernel. With another C library, these do nothing."""

import contextlib
import ctypes
import functools

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@functools.cache
def keep_freed_memory() -> None:
    """Stop it handing back each tile's memory, as Dask's nanny tells it to."""
    _call("mallopt", _M_MMAP_THRESHOLD, 2**25)
    _call("mallopt", _M_TRIM_THRESHOLD, 2**27)


def release_after(result_bytes: int) -> None:
    """Hand back all that is free after a step with a large result, which leaves more than others need."""
    if result_bytes > 2**26:
        _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    with contextlib.suppress(AttributeError, OSError, TypeError):
        getattr(ctypes.CDLL(None), name)(*arguments)
