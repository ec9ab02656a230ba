"""A folder on any fsspec file system, whose files are written once, whole, or not at all."""

from __future__ import annotations

import contextlib
import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from christoffel.errors import InputError


def filesystem(
    url: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> tuple[Any, str]:
    """The file system and path of a URL. Listings are never cached: another process may be writing."""
    try:
        fs, path = fsspec.core.url_to_fs(
            os.fspath(url), **{**(storage_options or {}), "use_listings_cache": False}
        )
    except (ImportError, ValueError) as error:
        scheme = os.fspath(url).partition("://")[0]
        raise InputError(f"Cannot open {scheme}:// URLs: {error}. For S3, install the s3 extra.") from error
    return fs, path


@dataclass(frozen=True, repr=False)
class Folder:
    fs: Any
    path: str

    def __truediv__(self, name: str) -> Folder:
        return Folder(self.fs, f"{self.path}/{name}")

    @property
    def local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def create(self, name: str, data: bytes) -> bool:
        """Write a file unless it exists, and say whether this call wrote it."""
        path = (self / name).path
        try:
            if self.local:
                _link(path, data)
            else:
                self.fs.pipe_file(path, data, mode="create")  # If-None-Match on S3
        except FileExistsError:
            return False
        return True

    def read(self, name: str) -> bytes:
        data: bytes = self.fs.cat_file((self / name).path)
        return data

    def exists(self, name: str) -> bool:
        return bool(self.fs.exists((self / name).path))

    def names(self) -> list[str]:
        """What lies directly in the folder, which need not exist."""
        try:
            paths = self.fs.ls(self.path, detail=False)
        except FileNotFoundError:
            return []
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths if path.rstrip("/") != self.path)

    def remove(self, name: str) -> None:
        """Remove a file or a folder, if it is there."""
        with contextlib.suppress(FileNotFoundError):
            self.fs.rm((self / name).path, recursive=True)


def _link(path: str, data: bytes) -> None:
    """Unlike a rename or a lock, link() has exactly one winner, on NFS and Lustre too."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    temporary = f"{path}.{uuid.uuid4().hex}.partial"
    try:
        with open(temporary, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.link(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
