"""What identifies an input file, and the check that it is still the same."""

from __future__ import annotations

import contextlib
import lzma
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from christoffel.errors import InputError

# Arrow reports bad bytes as a bare OSError, like a failing disk. Only the wording tells them apart.
_DAMAGE = re.compile("thrift|corrupt|checksum|compress|inflate|page|end of stream|expected to", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """One input: its URL without credentials, its bytes, and its modification time, ETag or hash."""

    name: str
    size: int
    version: str


def redact(text: str) -> str:
    """Remove the user, the password and the query from every URL in a text."""
    text = re.sub(r"(?<=://)[^/\s]*@|(?<=://)[^/\s:@]+:(?!\d+/)[^\s@]*@", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text)


def version_of(fs: Any, info: Mapping[str, Any]) -> str:
    if isinstance(fs, LocalFileSystem):
        return str(os.stat(info["name"]).st_mtime_ns)
    keys = (
        "ETag",
        "etag",
        "generation",
        "mtime",
        "LastModified",
        "last_modified",
        "Last-Modified",
        "created",
    )
    value = next((info[key] for key in keys if info.get(key)), "")
    # Some file systems give a time as a number in listings and as a datetime otherwise.
    return str(value.timestamp() if isinstance(value, datetime) else value).strip('"')


@dataclass(frozen=True, repr=False)
class File:
    """An entry, and the means to read it. A Zarr array is one entry, whose files are its ``members``."""

    entry: Entry
    fs: Any
    path: str
    members: tuple[File, ...] = ()

    @property
    def partition(self) -> dict[str, str]:
        """The ``key=value`` folders of the path."""
        pairs = (folder.partition("=") for folder in self.entry.name.split("/")[:-1])
        return {unquote(key): unquote(value) for key, equals, value in pairs if key and equals}

    def check(self) -> None:
        try:
            info = self.fs.info(self.path)
            now = Entry(self.entry.name, int(info["size"] or 0), version_of(self.fs, info))
        except FileNotFoundError as error:
            raise moved(self.entry) from error
        if now != self.entry:
            raise changed(self.entry, now)

    @contextlib.contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Read the file, which must match its entry both before and after."""
        self.check()
        try:
            if isinstance(self.fs, LocalFileSystem):
                with pa.OSFile(self.path) as stream:
                    yield stream
            else:
                with self.fs.open(self.path, "rb") as remote:
                    yield pa.PythonFile(remote, "r")
        except (pa.ArrowException, lzma.LZMAError, zipfile.BadZipFile, EOFError, OSError) as error:
            self.check()
            passing = isinstance(error, OSError) and (error.errno or not _DAMAGE.search(str(error)))
            if passing or isinstance(error, MemoryError):
                raise
            reason = redact(" ".join(str(error).split()))[:200]
            raise InputError(f"{self.entry.name} cannot be read ({reason}). Export it again.") from error
        self.check()


def moved(entry: Entry) -> InputError:
    return InputError(f"The input {entry.name} is no longer there. Put it back, or start a new run.")


def changed(before: Entry, now: Entry) -> InputError:
    how = f"{before.size:,} bytes, now {now.size:,}"
    if before.size == now.size:
        how = f"version {before.version}, now {now.version}"
    return InputError(f"The input {before.name} has changed ({how}). Restore it, or start a new run.")
