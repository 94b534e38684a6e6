"""The `data` section while it is being proposed."""

from dataclasses import dataclass, field
from typing import Any

from recsys.data.reading.declaration import Table


@dataclass
class Proposal:
    """A `data` section that is being filled in, with what the user should be told."""

    data: dict[str, Any]
    reasons: dict[str, str] = field(default_factory=dict)
    """Why a key has its value."""
    hints: list[str] = field(default_factory=list)

    def offer(self, key: str, value: Any, reason: str = "") -> None:
        """Set a key, unless the user has."""
        if key not in self.data:
            self.data[key], self.reasons[key] = value, reason

    def table(self, key: str) -> Table:
        """Return the table that is declared under `key`."""
        value = self.data[key]
        return Table.parse({"path": value} if isinstance(value, str) else value, f"data.{key}")

    def amend_table(self, key: str, **changes: Any) -> None:
        """Add to a table's declaration."""
        self.data[key] = self.table(key).model_dump(exclude_defaults=True) | changes
