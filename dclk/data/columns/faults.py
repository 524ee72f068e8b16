"""Collects what is wrong with a table's columns, so that one run tells of all of them."""

from dataclasses import dataclass, field

from dclk.data.names import listed
from dclk.data.numbers import is_number
from dclk.data.options import Options, flag
from dclk.data.tables import FRAME, Table
from dclk_runtime.errors import DclkError, counted

_SHOWN = 20
_OF_CELLS = ("unit", "iso", "digits")  # advice that holds whoever chose the columns

# In the order of the help lines. `{option}` is the keyword, spelt out with the columns' names.
_ADVICE = {
    "no row": ("", "if line {line} is no row, delete it: as a row, it would shift those below"),
    "top": ("", "if the table starts elsewhere, give --skip-lines or --delimiter"),
    "id": ("id_column", "if it names the rows, give {option}"),
    "numbers": ("", "to cluster on its numbers, take it out of {listing}"),
    "categories": ("categories", "to cluster on each value as a column of 0 and 1, give {option}"),
    "coarser": ("", "to cluster on it, first group its values into fewer kinds"),
    "amounts": ("", "to cluster on amounts, write them in one unit, and leave its name out"),
    "unit": ("", "write all numbers of a column in one unit"),
    "missing": ("missing", "to fill the empty cells from similar rows, give {option}"),
    "unfilled": ("missing", "fill in the cells, or fit the model with {option}"),
    "iso": ("", "write dates as 2024-01-31, and with a time as 2024-01-31 09:30"),
    "digits": (
        "",
        "a spreadsheet rounds long numbers; format the column as text, and fill it again",
    ),
    "mend": ("", "mend the cell"),
    "ignore": ("ignore_columns", "to leave columns out, give {option}"),
    "unlisted": ("", "to leave {names} out, take it out of {listing}"),
}


@dataclass
class Faults:
    table: Table
    fitted: bool  # whether a model or a rule chose the columns, so that most options cannot help
    options: Options = field(default_factory=Options)  # which the advice must not contradict
    lines: list[tuple[int, str]] = field(default_factory=list)
    advice: dict[str, list[int]] = field(default_factory=dict)  # the columns that each is for
    doubtful_rows: list[int] = field(default_factory=list)

    def add(self, place: int, row: int | None, fault: str, *advice: str) -> None:
        where = self.table.title if row is None else self.table.where(row)
        self.lines.append((place, f"{where}: {self.table.mention(place)} {fault}"))
        kinds = list(advice)
        if self.fitted:
            of_cells = [kind for kind in advice if kind in _OF_CELLS] or ["mend"]
            kinds = ["unfilled"] if "missing" in advice else of_cells
        else:
            kinds.append("unlisted" if self.options.columns else "ignore")
        if "id" in kinds and (self.options.id_column or "id" in self.advice):
            kinds.remove("id")
        if row is not None and {"mend", "missing"} & set(advice) and self._may_be_no_row(row):
            self.doubtful_rows.append(row)
            kinds += ["no row", *["top"] * (row == 0 and "mend" in advice and not self.fitted)]
        for kind in kinds:
            self.advice.setdefault(kind, []).append(place)

    def raise_any(self) -> None:
        if not self.lines:
            return
        lines = [line for _, line in sorted(self.lines)[:_SHOWN]]
        if len(self.lines) > _SHOWN:
            lines.append(f"and so on, in {len(self.lines) - _SHOWN:,} more columns")
        lines += [f"help: {self._help(kind)}" for kind in _ADVICE if kind in self.advice]
        raise DclkError("\n".join(lines))

    def _may_be_no_row(self, row: int) -> bool:
        """Whether it is a line of a text file without any number, as a heading or a note is."""
        if self.table.lines is None or row in self.doubtful_rows:
            return row in self.doubtful_rows
        return not any(is_number(str(column[row].as_py()).strip()) for column in self.table.columns)

    def _help(self, kind: str) -> str:
        keyword, words = _ADVICE[kind]
        table = self.table
        places = self.advice[kind]
        names = [table.names[place] for place in places]
        option = table.spell(
            keyword, {"id_column": names[0], "missing": "auto"}.get(keyword, names)
        )
        listing = self._listing(places, "categories", *["columns"] * (kind != "numbers"))
        if kind in ("id", "ignore") and listing:
            words += ", and take it out of {listing}"
        line = 0 if table.lines is None else table.lines[min(self.doubtful_rows, default=0)]
        return words.format(option=option, listing=listing, names=listed(names), line=line)

    def _listing(self, places: list[int], *keywords: str) -> str:
        """Those of these options that list one of the columns."""
        return " and ".join(
            f"{keyword}=" if self.table.title == FRAME else flag(keyword)
            for keyword in keywords
            if set(self.table.find(getattr(self.options, keyword))) & set(places)
        )


def and_more(count: int) -> str:
    """For a fault that `count` rows have, of which the message shows the first."""
    return f", as in {counted(count - 1, 'more row')}" if count > 1 else ""
