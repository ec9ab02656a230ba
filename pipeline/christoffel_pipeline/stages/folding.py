"""Telling the inputs that a model has seen from those that it has not, by their content."""

from __future__ import annotations

import hashlib

from christoffel import InputError
from christoffel.threads import spread
from christoffel_pipeline.tables import Source
from christoffel_pipeline.tables.manifest import File

_PROBES, _PROBE_BYTES = 4, 2**16


def fingerprints(source: Source) -> tuple[tuple[str, str], ...]:
    """Each input's name and a fingerprint that survives a copy, a move or a touch."""
    if not source.paths_known:
        return tuple(("", entry.version) for entry in source.entries)
    return tuple(
        zip((file.entry.name for file in source.files), spread(_fingerprint, source.files), strict=True)
    )


def unseen(source: Source, folded: tuple[tuple[str, str], ...]) -> Source:
    """The source without the inputs that were folded in before."""
    names, contents = {name for name, _ in folded if name}, {content for _, content in folded}
    seen = []
    for entry, (name, content) in zip(source.entries, fingerprints(source), strict=True):
        if content in contents:
            seen.append(entry)
        elif name in names:
            raise InputError(
                f"The input {name} was folded in before and has changed since, so its old rows could count "
                "twice. Put only the new rows in a file with a new name, or fit afresh with `run`."
            )
    return source.without(seen)


def _fingerprint(file: File) -> str:
    """A hash of the size, the folders that are columns, and evenly spaced pieces from end to end."""
    digest = hashlib.sha256(repr((file.entry.size, sorted(file.partition.items()))).encode())
    members = file.members or (file,)
    for member in (*members[:: len(members) // _PROBES + 1], members[-1]):
        size = member.entry.size
        with member.open() as stream:
            if size <= 4 * _PROBES * _PROBE_BYTES:
                digest.update(stream.read())
                continue
            for probe in range(_PROBES):
                stream.seek(probe * (size - _PROBE_BYTES) // (_PROBES - 1))
                digest.update(stream.read(_PROBE_BYTES))
    return digest.hexdigest()[:32]
