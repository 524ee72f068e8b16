"""What a user can say about a file to import. The command line reads this without NumPy."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass

from dclk.data.options import Options
from dclk_runtime.errors import DclkError

MUST, CANNOT, TRIPLET = "must-link", "cannot-link", "triplet"

FORMS = {
    "tagged": "tagged pairs",
    "signed": "signed pairs",
    "sheet": "a sheet of pairs",
    "bare": "bare pairs or triplets",
    "matrix": "a matrix",
    "json": "JSON",
    "labels": "partial labels",
}
CHOICES = {
    "form": tuple(FORMS),
    "kind": (MUST, CANNOT, TRIPLET),
    "by": ("row", "id"),
    "last_column": ("weight", "confidence"),
}
_TYPES = {"one_based": bool, "header": bool, "id_column": str, "label_column": str}


@dataclass(frozen=True)
class Settings:
    n_clusters: int | None = None
    form: str | None = None
    kind: str | None = None
    one_based: bool = False
    by: str | None = None
    confidence: float | None = None
    last_column: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    header: bool | None = None
    unknown: Sequence[str] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    skip_lines: int | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise DclkError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        for name, kind in _TYPES.items():
            if not isinstance(value := getattr(self, name), kind | None):
                raise DclkError(f"{name} must be a {kind.__name__}, not {value!r:.60}")
        values = () if self.unknown is None else self.unknown
        if not (isinstance(values, list | tuple) and all(isinstance(v, str) for v in values)):
            raise DclkError(f"unknown must be a list of texts, not {values!r:.60}")
        self.text_options()  # which checks them
        chance = 1 if self.confidence is None else self.confidence
        if not (isinstance(chance, numbers.Real) and 0.5 < float(chance) <= 1):
            raise DclkError(f"a confidence must be above 0.5 and at most 1, not {chance!r}")
        if self.kind and self.form not in (None, "bare", "sheet"):
            raise DclkError(f"--kind is for bare pairs and triplets, not for --form {self.form}")
        if self.names_columns and (self.kind or self.form not in (None, "labels")):
            raise DclkError("--id-column and --label-column are for partial labels alone")
        if self.one_based and (self.by == "id" or self.id_column):
            raise DclkError("--one-based is for row numbers; ids are taken as they are")

    def text_options(self) -> Options:
        """Those that a file to import shares with a file of data."""
        return Options(
            delimiter=self.delimiter,
            encoding=self.encoding,
            skip_lines=self.skip_lines,
            sheet=self.sheet,
        )

    @property
    def names_columns(self) -> bool:
        return self.id_column is not None or self.label_column is not None
