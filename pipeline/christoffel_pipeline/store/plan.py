"""What a store is to hold. Two runs may share a path only if their plans are equal."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from christoffel_pipeline.settings import flag

FORMAT = 2


@dataclass(frozen=True)
class Plan:
    """All attributes are in JSON's types.

    Attributes
    ----------
    inputs : the name, size and version of each input.
    parent : for ``apply`` and ``update``, the store that they start from.
    given : what identifies the parent's model, or the user's own landmarks.
    """

    command: str
    settings: dict[str, Any]
    inputs: list[list[Any]]
    parent: str | None = None
    given: str = ""
    format: int = FORMAT

    @property
    def fingerprint(self) -> str:
        identity = [self.command, self.settings, self.inputs, self.given, self.format]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]

    def matches(self, other: Plan) -> bool:
        """Whether both are one job, whichever release planned it."""
        return replace(other, format=self.format).fingerprint == self.fingerprint

    def differences(self, new: Plan) -> str:
        """How a new plan departs from this one, in a phrase."""
        if new.command != self.command:
            return f"it was made by `{self.command}`, not `{new.command}`"
        found = [
            f"{flag(name)} was {_shown(self.settings.get(name))}, now {_shown(value)}"
            for name, value in new.settings.items()
            if self.settings.get(name) != value
        ]
        before, now = ({name: rest for name, *rest in plan.inputs} for plan in (self, new))
        found += [f"the input {name} is new" for name in now if name not in before]
        found += [f"the input {name} is no longer given" for name in before if name not in now]
        found += [f"the input {name} has changed" for name in now if before.get(name, now[name]) != now[name]]
        if new.given != self.given:
            found.append(
                f"it used another model, from {self.parent}" if self.parent else "the landmarks differ"
            )
        more = f"; and {len(found) - 4} more" if len(found) > 4 else ""
        return "; ".join(found[:4]) + more or "the inputs were in another order"


def _shown(value: Any) -> str:
    if value is None or value == []:
        return "not given"
    return ",".join(value) if isinstance(value, list) else str(value)
