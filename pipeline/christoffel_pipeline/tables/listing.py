"""From paths, folders, globs and URLs to files in their natural order."""

import glob
import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from christoffel.errors import InputError
from christoffel_pipeline.folder import filesystem
from christoffel_pipeline.tables.manifest import Entry, File, redact, version_of

_FORMATS = {
    "Parquet": re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE),
    "Arrow": re.compile(r"\.(arrows?|feather|ipc)$", re.IGNORECASE),
    "CSV": re.compile(r"\.(csv|tsv|tab)(\.(gz|bz2|xz|zst|lz4|zip))?$", re.IGNORECASE),
    "NumPy": re.compile(r"\.npy$", re.IGNORECASE),
}
_ZARR = ("zarr.json", ".zarray", ".zgroup")


def format_of(name: str) -> str | None:
    """The format that a file's extension promises."""
    return next((format for format, pattern in _FORMATS.items() if pattern.search(name)), None)


def list_files(url: str, storage_options: Mapping[str, Any] | None) -> list[File]:
    """The files that one path stands for; none if there is no such path."""
    fs, path = filesystem(url, storage_options)
    name = _namer(fs, url, path)

    def file(info: Mapping[str, Any]) -> File:
        if info.get("islink"):
            info = {**fs.info(info["name"]), "name": info["name"]}
        return File(Entry(name(info["name"]), int(info["size"] or 0), version_of(fs, info)), fs, info["name"])

    def expand(info: Mapping[str, Any]) -> list[File]:
        if info["type"] == "file":
            return [file(info)]
        root = info["name"].rstrip("/")
        found = {key[len(root) + 1 :]: value for key, value in _walk(fs, root).items()}
        if any(marker in found for marker in _ZARR):
            members = tuple(file(found[key]) for key in sorted(found))
            stamps = [
                (member.path[len(root) :], member.entry.size, member.entry.version) for member in members
            ]
            version = hashlib.sha256(repr(stamps).encode()).hexdigest()[:32]
            return [File(Entry(name(root), sum(stamp[1] for stamp in stamps), version), fs, root, members)]
        return [file(found[key]) for key in _tables_among(list(found), name(root))]

    try:
        try:
            matches = [fs.info(path)]  # A real name wins over a pattern: "data [1].csv".
        except FileNotFoundError:
            matches = _glob(fs, path)
        files = [each for info in matches for each in expand(info)]
    except (PermissionError, NotADirectoryError, FileNotFoundError) as error:
        raise InputError(redact(f"Cannot read {url} ({error}). Check the path and your access.")) from error
    return sorted(files, key=lambda each: _natural(each.entry.name))


def _walk(fs: Any, root: str) -> dict[str, Any]:
    found: dict[str, Any] = fs.find(root, detail=True)
    for key, info in list(found.items()):
        if info.get("islink") and fs.isdir(key):  # fsspec lists a linked folder, but does not enter it.
            del found[key]
            found |= _walk(fs, key)
    return found


def _glob(fs: Any, path: str) -> list[Any]:
    if not glob.has_magic(path) or path.startswith(("http://", "https://")):
        return []
    fixed = re.split(r"[*?\[]", path)[0].rfind("/") + 1
    named = _hidden(path[fixed:])
    return [
        fs.info(key) if info.get("islink") else info
        for key, info in fs.glob(path, detail=True).items()
        if named or not _hidden(key[fixed:])
    ]


def _hidden(relative: str) -> bool:
    return any(part.startswith((".", "_")) and "=" not in part for part in relative.split("/"))


def _tables_among(paths: list[str], folder: str) -> list[str]:
    if any(path.startswith(("_delta_log/", ".hoodie/")) or path.endswith(".metadata.json") for path in paths):
        raise InputError(
            f"{folder} is a Delta, Hudi or Iceberg table, whose files also hold deleted rows. "
            "Export its current rows as Parquet."
        )
    stores = tuple(path.rpartition("/")[0] + "/" for path in paths if path.rpartition("/")[2] in _ZARR)
    paths = [path for path in paths if not _hidden(path) and not path.startswith(stores)]
    formats = sorted({format for path in paths if (format := format_of(path))})
    if len(formats) > 1:
        raise InputError(
            f"{folder} holds {' and '.join(formats)} files. Choose some with a pattern like *.csv."
        )
    # Hive and Athena give their files no extension.
    tables = [path for path in paths if (format_of(path) if formats else "." not in path.rpartition("/")[2])]
    if not tables:
        raise InputError(f"{folder} holds no Parquet, Arrow, CSV or .npy files. Name the input itself.")
    return tables


def _namer(fs: Any, url: str, root: str) -> Callable[[str], str]:
    """A function from a path to a URL that opens it again. Some file systems drop the host from paths."""
    if isinstance(fs, LocalFileSystem):
        return str
    url = redact(url).rstrip("/")
    root = root.rstrip("/")
    if "://" not in root and url.endswith(root) and "://" in (prefix := url.removesuffix(root)):
        return lambda path: f"{prefix}{path}"
    return lambda path: redact(fs.unstrip_protocol(path))


def _natural(name: str) -> tuple[list[Any], str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))], name
