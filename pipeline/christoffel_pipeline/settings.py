"""Every setting, declared once for the flags, the TOML file and the Python call.

``--help`` reads this module, so it imports nothing heavy.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

# These groups decide the result, so they are part of a store's plan.
PLANNED = ("Columns", "Model", "Regression", "Update")
COMMANDS = ("run", "apply", "update")


@dataclass(frozen=True)
class Option:
    """``kind`` is a Python type, a tuple of choices, or one of "names", "path", "bytes" and "pairs"."""

    group: str
    kind: Any
    help: str
    commands: tuple[str, ...]


def _option(group: str, kind: Any, help: str, default: Any = None, only: tuple[str, ...] = ()) -> Any:
    commands = only or (("run",) if group in PLANNED else COMMANDS)
    return dataclasses.field(default=default, metadata={"option": Option(group, kind, help, commands)})


@dataclass(frozen=True, repr=False)
class Settings:
    columns: tuple[str, ...] = _option("Columns", "names", "use these (default: all with numbers)", ())
    exclude: tuple[str, ...] = _option("Columns", "names", "leave these out", ())
    categorical: tuple[str, ...] = _option("Columns", "names", "encode these as categories", ())
    id: str | None = _option("Columns", str, "copy this column to the result", only=COMMANDS)
    weight: str | None = _option("Columns", str, "the column of row weights")
    target: tuple[str, ...] = _option("Columns", "names", "also learn to predict these", ())
    missing: str | None = _option(
        "Columns",
        ("drop", "impute", "error"),
        "what to do about a missing value (default: skip its row, up to a tenth of all rows)",
        only=COMMANDS,
    )

    kernel: str = _option(
        "Model", ("matern", "gaussian", "laplace", "linear", "polynomial"), "the kernel", "matern"
    )
    nu: float | None = _option("Model", float, "smoothness of the Matérn kernel (default: 2.5)")
    lengthscale: float | None = _option("Model", float, "in scaled units (default: from the data)")
    degree: int | None = _option("Model", int, "of the polynomial kernel (default: 2)")
    ridge: float | None = _option("Model", float, "λ; smaller sees finer detail (default: 0.001)")
    effective_dimension: float | None = _option("Model", float, "choose the ridge to give this sum of scores")
    scale: str = _option("Model", ("robust", "standard", "none"), "how to scale the columns", "robust")
    tolerance: float = _option("Model", float, "the relative error that 99 in 100 rows stay within", 0.05)
    seed: int = _option("Model", int, "for every random draw", 0)
    landmarks: Any = _option("Model", "path", "a table of your own landmarks to start from")
    density: bool = _option("Model", bool, "also write each row's density", False)
    log_concave: bool = _option("Model", bool, "also write each row's log-concave density", False)

    solver: str = _option("Regression", ("sgd", "accelerated", "direct"), "how to learn the target", "sgd")
    regression_lengthscale: float | None = _option("Regression", float, "(default: one for each column)")
    regression_ridge: float | None = _option("Regression", float, "(default: chosen on a sample)")
    regression_landmarks: int | None = _option("Regression", int, "(default: as many as pay off)")

    decay: float = _option("Update", float, "multiply the old rows' weights by this", 1.0, ("update",))

    workers: int | None = _option("Engine", int, "local worker processes (default: one for each CPU)")
    scheduler: str | None = _option("Engine", str, "the address of a Dask scheduler to use")
    scheduler_file: str | None = _option("Engine", "path", "a Dask scheduler file to use")
    tls_ca_file: str | None = _option("Engine", "path", "for a tls:// scheduler: the authority's certificate")
    tls_cert: str | None = _option("Engine", "path", "for a tls:// scheduler: this client's certificate")
    tls_key: str | None = _option("Engine", "path", "for a tls:// scheduler: this client's key")
    worker_timeout: float = _option("Engine", float, "seconds to wait while there is no worker", 60.0)
    memory_limit: int | None = _option("Engine", "bytes", "for each process, such as 4GB")
    chunk_rows: int | None = _option("Engine", int, "rows in a chunk (default: up to 524,288)")
    storage_options: dict[str, Any] | None = _option("Engine", "pairs", "for fsspec; never stored")

    dry_run: bool = _option("Job", bool, "estimate passes, memory, size and time; write nothing", False)
    overwrite: bool = _option("Job", bool, "replace another result at the output path", False)
    json: bool = _option("Job", bool, "print the summary as JSON", False)
    quiet: bool = _option("Job", bool, "show neither progress nor a summary", False)

    def planned(self) -> dict[str, Any]:
        """The settings that decide the result, in JSON's types."""
        values = {name: getattr(self, name) for name, option in OPTIONS.items() if option.group in PLANNED}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


OPTIONS: dict[str, Option] = {field.name: field.metadata["option"] for field in dataclasses.fields(Settings)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
