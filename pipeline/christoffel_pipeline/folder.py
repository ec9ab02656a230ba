"""A folder on any fsspec file system, whose files are written once, whole, or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from christoffel.errors import InputError

Outcome = TypeVar("Outcome")

_LASTING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_ANSWERS = (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError, PermissionError)


def patiently(action: Callable[[], Outcome]) -> Outcome:
    """Try again, for some seconds, after a storage error that may pass."""
    for pause in (0.1, 0.5, 2):
        try:
            return action()
        except OSError as error:
            if error.errno in _LASTING or isinstance(error, _ANSWERS):
                raise
        time.sleep(pause)
    return action()


def filesystem(
    url: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> tuple[Any, str]:
    """The file system and path of a URL. Listings are never cached: another process may be writing."""
    if "://" not in os.fspath(url):  # fsspec would read "a::b" as a chain of URLs
        return LocalFileSystem(), os.path.abspath(os.path.expanduser(url))
    try:
        fs, path = fsspec.core.url_to_fs(
            os.fspath(url), **{**(storage_options or {}), "use_listings_cache": False}
        )
    except (ImportError, ValueError) as error:
        scheme = os.fspath(url).partition("://")[0]
        raise InputError(f"Cannot open {scheme}:// URLs: {error}. For S3, install the s3 extra.") from error
    if re.match(r"[^/]*:[^/]*@", path):  # this file system takes a user and password for a bucket's name
        raise InputError(
            "That kind of URL cannot hold credentials. Use the environment or --storage-options."
        )
    return fs, path


@dataclass(frozen=True, repr=False)
class Folder:
    fs: Any
    path: str

    def __truediv__(self, name: str) -> Folder:
        return Folder(self.fs, f"{self.path}/{name}")

    @property
    def name(self) -> str:
        """A URL without credentials, for messages and plans."""
        return self.path if self.local else str(self.fs.unstrip_protocol(self.path))

    @property
    def local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def require_apart(self, inputs: Iterable[str]) -> None:
        """Refuse this path as an output if writing it could touch one of the named inputs."""

        def resolved(name: str) -> str:
            return (name if "://" in name else os.path.realpath(name)).rstrip("/") + "/"

        output = resolved(self.name)
        for name in inputs:
            if resolved(name).startswith(output) or output.startswith(resolved(name)):
                raise InputError(
                    f"The output {self.name} is, holds or lies in the input {name}. Choose another path."
                )

    def create(self, name: str, data: bytes, durable: bool = True) -> bool:
        """Write a file unless it exists, and say whether this call wrote it.

        A file that is checked when it is read, and can be made again, need not be ``durable`` in a power cut.
        """
        path = (self / name).path
        try:
            if self.local:
                patiently(lambda: _link(path, data, durable))
            else:
                patiently(lambda: self.fs.pipe_file(path, data, mode="create"))  # If-None-Match on S3
        except FileExistsError:
            return False
        return True

    def read(self, name: str) -> bytes:
        data: bytes = patiently(lambda: self.fs.cat_file((self / name).path))
        return data

    def exists(self, name: str) -> bool:
        """Unlike fsspec's, this does not take a failure for absence."""
        try:
            patiently(lambda: self.fs.info((self / name).path))
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def names(self) -> list[str]:
        """What lies directly in the folder, which need not exist."""
        try:
            paths = patiently(lambda: self.fs.ls(self.path, detail=False))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths if path.rstrip("/") != self.path)

    def remove(self, name: str) -> None:
        """Remove a file or a folder, if it is there."""
        with contextlib.suppress(FileNotFoundError):
            patiently(lambda: self.fs.rm((self / name).path, recursive=True))


def _link(path: str, data: bytes, durable: bool) -> None:
    """Unlike a rename or a lock, link() has exactly one winner, on NFS and Lustre too."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    temporary = f"{path}.{uuid.uuid4().hex}.partial"
    try:
        with open(temporary, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.link(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
