"""The sizes beyond which input is refused."""

from christoffel.errors import InputError

COLUMNS = 32_768
CATEGORIES = 2_000
LINE_BYTES = 4 * 2**20


def check_columns(count: int, name: str) -> None:
    if count > COLUMNS:
        raise InputError(
            f"{name} has {count:,} columns, and the limit is {COLUMNS:,}. "
            "Keep fewer, or transpose the table if its rows were saved as columns."
        )
