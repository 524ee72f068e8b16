"""How a table's columns become a matrix. A model keeps this, to read new rows in the same way."""

from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Layout:
    id_column: str | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(**stored)
