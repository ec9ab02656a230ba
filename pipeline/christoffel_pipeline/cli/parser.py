"""The command line's grammar. It imports nothing heavy, so ``--help`` is quick."""

from __future__ import annotations

import argparse
import json
from typing import Any, NoReturn

from christoffel_pipeline import __version__
from christoffel_pipeline.settings import OPTIONS, Settings, flag

_METAVARS = {int: "N", float: "X", str: "NAME", "names": "A,B", "path": "FILE", "bytes": "SIZE"}
_STATUS = (
    "Exit status: 0 done; 1 a failure that a rerun may get past; 2 wrong input or settings; 130 interrupted."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"christoffel: {message}. See `{self.prog} --help`.\n")


def build() -> argparse.ArgumentParser:
    parser = _Parser(prog="christoffel", description="How unusual is each row of a table?", epilog=_STATUS)
    parser.add_argument("--version", action="version", version=f"christoffel {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, help: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=help, description=f"{help[0].upper()}{help[1:]}.", allow_abbrev=False
        )

    def reader(name: str, help: str, *stores: str) -> argparse.ArgumentParser:
        command = add(name, help)
        for store in stores or ("store",):
            command.add_argument(store, metavar=store.upper())
        command.add_argument("--json", action="store_true", help="print one JSON object")
        _add_setting(command, "storage_options")
        return command

    _add_job(add("run", "fit a model, then score every row"), "run")
    _add_job(add("apply", "score new rows with a store's frozen model"), "apply")
    _add_job(add("update", "fold new rows into a store's model, then score them"), "update")

    top = reader("top", "the rarest rows, with values and reasons")
    top.add_argument("-n", type=int, default=20, help="how many (default: 20)")

    sample = reader("sample", "a weighted subset, drawn by leverage")
    sample.add_argument("--size", type=int, metavar="K", help="how many rows")
    sample.add_argument("--seed", type=int, default=0, metavar="N")
    sample.add_argument("--landmarks", action="store_true", help="give the model's landmarks instead")

    compare = reader("compare", "what moved between two data sets", "old", "new")
    compare.add_argument(
        "--fail-above",
        type=float,
        metavar="SHARE",
        help="exit with status 3 if more than this, such as 0.001, is outside",
    )

    export = reader("export", "every row's results as Parquet or CSV")
    export.add_argument("--with-input", action="store_true", help="add the input's columns")
    for command in (sample, export):
        command.add_argument(
            "-o", "--output", required=True, metavar="FILE", help=".parquet, .csv or .csv.gz"
        )

    reader("report", "a self-contained HTML page").add_argument(
        "-o", "--output", required=True, metavar="FILE.html"
    )

    info = reader("info", "a store's summary")
    info.add_argument(
        "--verify", action="store_true", help="read every chunk; exit with status 1 if any is damaged"
    )
    info.add_argument(
        "--print-config", action="store_true", help="print the settings as a file that repeats the job"
    )
    return parser


def _add_job(parser: argparse.ArgumentParser, command: str) -> None:
    parser.epilog = _STATUS
    paths = "INPUT... -o STORE" if command == "run" else "STORE INPUT... -o NEW"
    parser.usage = f"christoffel {command} {paths} [options]"
    if command != "run":
        parser.add_argument("store", nargs="?", metavar="STORE", help="the store that holds the model")
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="files, folders, globs or URLs")
    parser.add_argument("-o", "--output", metavar="PATH", help="the Zarr store to write, or to resume")
    groups: dict[str, Any] = {}
    for name, option in OPTIONS.items():
        if command in option.commands:
            if option.group not in groups:
                groups[option.group] = parser.add_argument_group(option.group)
            _add_setting(groups[option.group], name)
    groups["Job"].add_argument("--config", metavar="FILE.toml", help="settings, which flags override")
    groups["Job"].add_argument(
        "--print-config", action="store_true", help="print the settings as such a file, and stop"
    )


def _add_setting(group: Any, name: str) -> None:
    """Flags have no defaults of their own, so that they override a file only when they are given."""
    kind, default = OPTIONS[name].kind, getattr(Settings, name)
    details: dict[str, Any]
    if kind is bool:
        details = {"action": argparse.BooleanOptionalAction}
    elif isinstance(kind, tuple):
        details = {"choices": kind}
    elif kind == "names":
        details = {"action": "extend", "type": _names, "metavar": _METAVARS[kind]}
    elif kind == "pairs":
        details = {"type": _json, "metavar": "JSON"}
    else:
        details = {"type": kind if kind in (int, float) else str, "metavar": _METAVARS[kind]}
    shown = f" (default: {default})" if default not in (None, ()) and kind is not bool else ""
    group.add_argument(flag(name), help=OPTIONS[name].help + shown, **details)


def _names(text: str) -> list[str]:
    """Quotes keep a comma inside a name, as in CSV."""
    import csv

    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), []) if name.strip()]


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:  # argparse would repeat the text, credentials and all
        raise argparse.ArgumentTypeError("give a JSON object, such as '{\"anon\": true}'") from None
