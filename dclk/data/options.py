"""What a user may say about how to read a table."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral

from dclk.core.layout import DECIMALS, Layout
from dclk.core.rule_column import RuleColumn
from dclk.core.text_encoders import SentenceModel
from dclk_runtime.errors import DclkError

FILLS = ("auto", "error", "mean", "median", "zero")
OF_TEXT = ("header", "delimiter", "skip_lines")


@dataclass
class Options:
    """The keywords of `read_data`, and the columns that rules are known to read."""

    id_column: str | None = None
    ignore_columns: Sequence[str] = ()
    columns: Sequence[str] = ()
    categories: Sequence[str] = ()
    missing: str = "auto"
    header: bool | None = None
    decimal: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    skip_lines: int | None = None
    layout: Layout | None = None
    rule_columns: Sequence[RuleColumn] = ()
    sheet: str | None = None
    text_model: str | None = None
    verbose: bool | None = None  # whether embedding shows progress; None does on a terminal
    ids_given: bool = False  # from elsewhere, so that no column is taken for them

    def __post_init__(self) -> None:
        self.id_column = None if self.id_column in (None, "") else str(self.id_column)
        self.ignore_columns = _names(self.ignore_columns)
        self.columns = _names(self.columns)
        self.categories = _names(self.categories)
        self.missing = self.missing or "auto"
        if isinstance(self.text_model, os.PathLike):
            self.text_model = os.fspath(self.text_model)
        lines = 0 if self.skip_lines is None else self.skip_lines
        for name, valid, words in [
            ("missing", self.missing in FILLS, "auto, error, mean, median or zero"),
            ("decimal", self.decimal in (None, *DECIMALS), "point or comma"),
            ("header", self.header in (None, True, False), "True or False"),
            ("delimiter", isinstance(self.delimiter, str | None), "one character"),
            ("encoding", isinstance(self.encoding, str | None), "an encoding's name"),
            ("sheet", isinstance(self.sheet, str | None), "a sheet's name"),
            ("text_model", isinstance(self.text_model, str | None), "a model's name or folder"),
            ("skip_lines", isinstance(lines, Integral) and lines >= 0, "a number of lines"),
            ("layout", isinstance(self.layout, Layout | None), "a fitted model's layout_"),
        ]:
            if not valid:
                raise DclkError(f"{flag(name)} must be {words}, not {getattr(self, name)!r:.60}")
        remembered = ["columns", "categories", *["missing"] * (self.missing != "error")]
        encoders = [column.encoder for column in self.known.columns] if self.known else []
        if not any(isinstance(encoder, SentenceModel) for encoder in encoders):
            remembered.append("text_model")  # or else it says where that model is now
        if self.known and (fixed := self.given_flags(*remembered)):
            raise DclkError(f"{fixed} must be given when fitting; the model remembers that")

    @property
    def known(self) -> Layout | None:
        """The layout, if it says which columns to take."""
        return self.layout if self.layout and self.layout.columns else None

    @property
    def is_auto_filled(self) -> bool:
        """Whether nobody has said what an empty cell means, now or at the layout's reading."""
        return self.missing == "auto" and (self.known is None or self.known.is_auto_filled)

    def given_flags(self, *names: str) -> str:
        """The flags of those among `names` that do not have their default."""
        chosen = (field for field in fields(self) if field.name in names)
        return " and ".join(flag(f.name) for f in chosen if getattr(self, f.name) != f.default)


def flag(keyword: str) -> str:
    return keyword if keyword == "layout" else f"--{keyword.replace('_', '-')}"


def _names(given: object) -> tuple[str, ...]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return () if given is None else (str(given),)
