"""What each command calls, what it prints, and its exit status."""

from __future__ import annotations

import json
import os
import sys
import traceback
from dataclasses import asdict
from typing import Any

import christoffel_pipeline as cp
from christoffel import InputError
from christoffel_pipeline.config import as_toml, gathered, settings_of
from christoffel_pipeline.engine.heap import keep_freed_memory
from christoffel_pipeline.results import wording
from christoffel_pipeline.settings import COMMANDS, OPTIONS
from christoffel_pipeline.store.packing import DamageError
from christoffel_pipeline.tables import redact

DRIFTED = 3


def execute(options: dict[str, Any], client: Any, advice: str) -> int:
    """``advice`` is what to say after a failure that a rerun may get past."""
    keep_freed_memory()
    command = options.pop("command")
    try:
        if command in COMMANDS:
            return _job(command, options, client)
        storage = gathered(None, {"storage_options": options.pop("storage_options")}).get("storage_options")
        stores = [cp.open(options.pop(key), storage) for key in ("store", "old", "new") if key in options]
        as_json = options.pop("json")
        data, text, status = _READERS[command](*stores, **options)
        print(_json(data) if as_json else text)
        return int(status)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except InputError as error:
        _complain(str(error))
        return 2
    except (OSError, MemoryError, DamageError) as error:
        _complain(f"{str(error).rstrip('.') or 'Out of memory'}.{advice}")
    except Exception as error:
        print(redact(traceback.format_exc()), file=sys.stderr)
        _complain(f"{type(error).__name__}: {str(error).rstrip('.')}.{advice}")
    return 1


def _job(command: str, options: dict[str, Any], client: Any) -> int:
    from christoffel_pipeline.api import carry_out

    printing, config = options.pop("print_config"), options.pop("config")
    if (
        options.get("store")
        and not options["inputs"]
        and gathered(config, {}).keys() & {"store", "inputs"} == {"store"}
    ):
        options["inputs"] = [options.pop("store")]  # the file names the store, so the one path is the input
    values = gathered(config, options | {"inputs": options["inputs"] or None})
    if printing:
        resolved = vars(settings_of(values)) if command == "run" else {}
        print(
            as_toml(
                {key: value for key, value in resolved.items() if command in OPTIONS[key].commands} | values
            ),
            end="",
        )
        return 0
    result = carry_out(command, values, client)
    if values.get("json"):
        print(_json(result.summary))
    elif not values.get("quiet") or values.get("dry_run"):
        print(result)
    return 0


def _info(result: cp.Result, verify: bool, print_config: bool) -> tuple[Any, str, int]:
    plan = result.plan
    if print_config:
        paths = {
            "store": plan.parent,
            "inputs": [name for name, *_ in plan.inputs],
            "output": result.store.name,
        }
        values = paths | {
            key: value for key, value in plan.settings.items() if key != "decay" or plan.command == "update"
        }
        return values, as_toml(values).rstrip(), 0
    data = result.summary | {"format": plan.format, "arrays": result.arrays}
    if not verify:
        return data, repr(result), 0
    if damaged := result.verify():
        _complain(
            f"{result.store.name} is damaged at {wording.listed(damaged)}. "
            "Restore it, or run its job again with --overwrite."
        )
    verdict = (
        f"Damaged or missing: {wording.listed(damaged)}"
        if damaged
        else "Verified: every chunk matches its record."
    )
    return data | {"verified": not damaged, "damaged": damaged}, f"{result!r}\n{verdict}", bool(damaged)


def _top(result: cp.Result, n: int) -> tuple[Any, str, int]:
    from christoffel_pipeline.results.top import rarest

    records = rarest(result, n).records()
    return {"rows": records}, wording.describe_rows(records), 0


def _sample(
    result: cp.Result, size: int | None, output: str, seed: int, landmarks: bool
) -> tuple[Any, str, int]:
    from christoffel_pipeline.results.sample import subset

    rows = len(subset(result, size, output, seed, landmarks))
    return {"output": redact(output), "rows": rows}, f"Wrote {rows:,} rows to {redact(output)}", 0


def _compare(old: cp.Result, new: cp.Result, fail_above: float | None) -> tuple[Any, str, int]:
    if fail_above is not None and not 0 <= fail_above < 1:
        raise InputError(f"--fail-above is a share from 0 to below 1, such as 0.001, not {fail_above:g}.")
    found = cp.compare(old, new)
    return asdict(found), repr(found), DRIFTED if fail_above is not None and found.outside > fail_above else 0


def _export(result: cp.Result, output: str, with_input: bool) -> tuple[Any, str, int]:
    written = cp.export(result, output, with_input=with_input)
    return written, f"Wrote {written['rows']:,} rows to {written['output']}", 0


def _report(result: cp.Result, output: str) -> tuple[Any, str, int]:
    written = cp.report(result, output)
    return written, f"Wrote {written['output']}", 0


_READERS: dict[str, Any] = {
    "info": _info,
    "top": _top,
    "sample": _sample,
    "compare": _compare,
    "export": _export,
    "report": _report,
}


def _json(data: Any) -> str:
    from christoffel_pipeline.stages.summary import plain

    return json.dumps(plain(data), allow_nan=False)


def _complain(message: str) -> None:
    print(f"christoffel: {wording.printable(redact(message))}", file=sys.stderr)
