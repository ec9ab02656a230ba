"""The input of a run, named and frozen before anything is read."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from christoffel.errors import InputError
from christoffel_pipeline.folder import Folder
from christoffel_pipeline.tables import objects
from christoffel_pipeline.tables.files import folder_for, open_files
from christoffel_pipeline.tables.listing import list_files
from christoffel_pipeline.tables.manifest import Entry, File, changed, moved, redact
from christoffel_pipeline.tables.table import Runner, Table

_GROUP_FILES = 64
_GROUP_BYTES = 2**25


@dataclass(frozen=True, eq=False)
class Source:
    """``entries`` is the manifest. It describes either ``files`` or one Python object, ``data``."""

    entries: tuple[Entry, ...]
    files: tuple[File, ...] = field(default=(), repr=False)
    data: Any = field(default=None, repr=False)

    @property
    def paths_known(self) -> bool:
        return self.data is None

    def without(self, entries: Iterable[Entry]) -> Source:
        """Drop the inputs that match one of the entries in name, size and version."""
        known = set(entries)
        return replace(
            self,
            entries=tuple(entry for entry in self.entries if entry not in known),
            files=tuple(file for file in self.files if file.entry not in known),
        )

    def open(self, scratch: Folder, run: Runner, text: Iterable[str] = ()) -> Table:
        """Make the input readable by row range, staging in ``scratch`` what is not.

        ``text`` names the columns that are labels, whose spelling must be kept.
        """
        labels = frozenset(text)
        if self.data is not None and self.entries:
            folder = folder_for(scratch, self.entries[0], labels)
            contents = objects.open_object(self.data, folder, run, labels)
            return Table.of([(self.entries[0].name, {}, contents)], labels)
        groups = run.map("open", functools.partial(open_files, scratch, labels), _grouped(self.files))
        opened = zip(self.files, (contents for group in groups for contents in group), strict=True)
        return Table.of([(file.entry.name, file.partition, contents) for file, contents in opened], labels)


def _grouped(files: Sequence[File]) -> list[list[File]]:
    groups: list[list[File]] = []
    size = 0
    for file in files:
        if not groups or len(groups[-1]) == _GROUP_FILES or size + file.entry.size > _GROUP_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(file)
        size += file.entry.size
    return groups


def locate(source: Any, storage_options: Mapping[str, Any] | None = None) -> Source:
    """Find the files that paths, folders, globs or URLs stand for, or identify an object by its content."""
    urls = [source] if isinstance(source, str | os.PathLike) else source
    if not (isinstance(urls, list | tuple) and all(isinstance(url, str | os.PathLike) for url in urls)):
        if hasattr(source, "__arrow_c_stream__") and not (hasattr(source, "iloc") or objects.is_dask(source)):
            source = pa.table(source)  # A stream can be read only once.
        return Source((objects.identify(source),), data=source)
    if not urls or "" in urls:
        raise InputError("No input was given. Name a file, a folder or a pattern.")
    files: dict[str, File] = {}
    for url in map(os.fspath, urls):
        found = list_files(url, storage_options)
        if not found:
            raise InputError(f"There is no file at {redact(url)}. Check the path.")
        for file in found:
            name = file.entry.name
            files.setdefault(name if "://" in name else os.path.realpath(name), file)
    return _of(list(files.values()))


def reopen(entries: Sequence[Entry], storage_options: Mapping[str, Any] | None = None) -> Source:
    """The source that a stored manifest describes, if every file is as it was."""
    files = []
    for entry in entries:
        if entry.name in (objects.MEMORY, objects.DASK):
            raise InputError(
                f"The input was a Python object ({entry.name}), so its rows cannot be read again."
            )
        found = [file for file in list_files(entry.name, storage_options) if file.entry.name == entry.name]
        if not found:
            raise moved(entry)
        if found[0].entry != entry:
            raise changed(entry, found[0].entry)
        files.append(found[0])
    return _of(files)


def _of(files: list[File]) -> Source:
    return Source(tuple(file.entry for file in files), tuple(files))
