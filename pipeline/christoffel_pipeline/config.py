"""Settings from keywords and TOML files: checked, turned into a request for the fit, and written back."""

from __future__ import annotations

import dataclasses
import difflib
import os
import tomllib
from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from christoffel import Gaussian, InputError, Kernel, Laplace, Linear, Matern, Polynomial
from christoffel.arrays import require_positive
from christoffel.request import RIDGE, Request
from christoffel_pipeline.settings import OPTIONS, Settings, flag
from christoffel_pipeline.tables import redact

PATHS = ("store", "inputs", "output")
_KERNELS: dict[str, Any] = {
    "matern": Matern,
    "gaussian": Gaussian,
    "laplace": Laplace,
    "linear": Linear,
    "polynomial": Polynomial,
}
_KERNEL_SETTINGS = ("nu", "lengthscale", "degree")


def gathered(config: str | os.PathLike[str] | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """The checked values of a file, overridden by the given ones that are not None."""
    values: dict[str, Any] = {}
    if config is not None:
        try:
            saved = tomllib.loads(Path(config).read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the settings in {config}: {error}. Correct the file.") from error
        values = _checked({key.replace("-", "_"): value for key, value in saved.items()}, f" in {config}")
        for key in values.keys() & PATHS:
            paths = values[key] if key == "inputs" and isinstance(values[key], list) else [values[key]]
            if not all(isinstance(path, str) for path in paths):
                raise InputError(f"{key!r} in {config} must be a path in quotes, not {values[key]!r}.")
    fresh = _checked({key: value for key, value in given.items() if value is not None}, "")
    # A flag also overrides the file's settings that would contradict it.
    for rivals in (("ridge", "effective_dimension"), ("workers", "scheduler", "scheduler_file")):
        if fresh.keys() & rivals:
            values = {key: value for key, value in values.items() if key not in rivals}
    if "kernel" in fresh:
        unfit = set(_KERNEL_SETTINGS) - _parameters(_KERNELS[fresh["kernel"]]).keys()
        values = {key: value for key, value in values.items() if key not in unfit}
    return values | fresh


def settings_of(values: Mapping[str, Any]) -> Settings:
    """Fill in the defaults that do not depend on the data, so that equal jobs have equal plans."""
    settings = Settings(**{key: value for key, value in values.items() if key not in PATHS})
    if (
        sum(value is not None for value in (settings.workers, settings.scheduler, settings.scheduler_file))
        > 1
    ):
        raise InputError("--workers, --scheduler and --scheduler-file each name a cluster. Give only one.")
    if settings.decay > 1:
        raise InputError(
            f"--decay is the share of the old weight to keep, at most 1, not {settings.decay:g}."
        )
    for name, option in OPTIONS.items():
        if option.group == "Regression" and not settings.target and values.get(name) not in (None, "sgd"):
            raise InputError(f"{flag(name)} is for a regression. Name a --target, or leave it out.")
    defaults = _parameters(request_of(settings).kernel)
    if settings.effective_dimension is None:
        defaults["ridge"] = settings.ridge or RIDGE
    return dataclasses.replace(settings, **defaults)


def request_of(settings: Settings) -> Request:
    family = _KERNELS[settings.kernel]
    given = {
        name: getattr(settings, name) for name in _KERNEL_SETTINGS if getattr(settings, name) is not None
    }
    for name in given.keys() - _parameters(family).keys():
        raise InputError(
            f"The {settings.kernel} kernel has no {flag(name)}. Leave it out, or change --kernel."
        )
    return Request(
        family(**given), settings.ridge, settings.effective_dimension, settings.tolerance, seed=settings.seed
    )


def as_toml(values: Mapping[str, Any]) -> str:
    """A file for ``--config``. Storage options are left out, because they may hold credentials."""
    import tomli_w

    def portable(path: Any) -> Any:
        if isinstance(path, list):
            return list(map(portable, path))
        return redact(path) if "://" in path else os.path.abspath(path)

    kept = {
        key: portable(value) if key in PATHS else value
        for key, value in values.items()
        if value not in (None, (), []) and key != "storage_options"
    }
    return tomli_w.dumps(kept)


def _parameters(kernel: Any) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(kernel) if field.init)
    return {name: getattr(kernel, name, None) for name in names if name in _KERNEL_SETTINGS}


def _checked(values: dict[str, Any], where: str) -> dict[str, Any]:
    for key in sorted(values.keys() - OPTIONS.keys() - set(PATHS)):
        near = difflib.get_close_matches(key, [*OPTIONS, *PATHS], 1)
        hint = f"Did you mean {near[0]!r}?" if near else "Settings are the flags in `christoffel run --help`."
        raise InputError(f"There is no setting {key!r}{where}. {hint}")
    if isinstance(kernel := values.get("kernel"), Kernel):
        name = next((name for name, family in _KERNELS.items() if type(kernel) is family), None)
        if name is None or _KERNELS[name](**_parameters(kernel)) != kernel:
            raise InputError(
                f"A store holds no code, so the pipeline cannot use {kernel!r}. "
                f"Choose one of {', '.join(_KERNELS)}, or use christoffel.fit."
            )
        values = _parameters(kernel) | values | {"kernel": name}
    return {
        key: value if key in PATHS or value is None else _value(flag(key) + where, key, value)
        for key, value in values.items()
    }


def _value(label: str, name: str, value: Any) -> Any:
    kind = OPTIONS[name].kind
    if kind == "names" and isinstance(value, str):
        return tuple(filter(None, map(str.strip, value.split(","))))
    if kind == "names" and hasattr(value, "__iter__"):
        return tuple(map(str, value))
    if kind == "path" and isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if kind == "bytes" and isinstance(value, str):
        from dask.utils import parse_bytes

        try:
            value = parse_bytes(value)
        except ValueError as error:
            raise InputError(f"{label} must be a size such as 4GB, not {value!r}.") from error
    number = Integral if kind is int else Real
    if kind in (int, float, "bytes") and isinstance(value, number) and not isinstance(value, bool):
        if name != "seed":
            require_positive(label, value)
        return float(value) if kind is float else int(float(value) if kind == "bytes" else str(value))
    if kind == "pairs" and isinstance(value, Mapping):
        return dict(value)
    chosen = isinstance(kind, tuple) and isinstance(value, str) and value in kind
    if chosen or name == "landmarks" or (kind in (str, bool) and isinstance(value, kind)):
        return value
    wanted = {int: "a whole number", float: "a number", bool: "true or false", "pairs": "a table of options"}
    expected = f"one of {', '.join(kind)}" if isinstance(kind, tuple) else wanted.get(kind, "text")
    raise InputError(f"{label} must be {expected}" + ("." if kind == "pairs" else f", not {value!r}."))
