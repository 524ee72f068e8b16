"""Collects what is wrong with a table's columns, so that one run tells of all of them."""

from dataclasses import dataclass, field

from dclk.data.tables import FRAME, Table
from dclk_runtime.errors import DclkError, counted

_SHOWN = 20

# In the order of the help lines. `{names}` is the option, spelt out with the columns' names.
_ADVICE = {
    "id": ("id_column", "if it names the rows, give {option}"),
    "categories": ("categories", "to cluster on each value as a column of 0 and 1, give {option}"),
    "prose": ("", "to cluster on free text, turn it into embeddings first"),
    "date": ("", "to cluster on a date or a time, turn it into a number first, such as an age"),
    "missing": ("missing", "to fill the empty cells, give {option}; or median, or zero"),
    "unfilled": ("missing", "fill in the cells, or fit the model with {option}"),
    "mend": ("", "mend the cell"),
    "top": ("", "if the table starts elsewhere, give --skip-lines, --header or --delimiter"),
    "ignore": ("ignore_columns", "to leave columns out, give {option}"),
}


@dataclass
class Faults:
    table: Table
    fitted: bool  # whether a model has chosen the columns, so that most options cannot help
    lines: list[tuple[int, str]] = field(default_factory=list)
    advice: dict[str, list[str]] = field(default_factory=dict)

    def add(self, place: int, row: int | None, fault: str, *advice: str) -> None:
        where = self.table.title if row is None else self.table.where(row)
        self.lines.append((place, f"{where}: {self.table.called(place)} {fault}"))
        if self.fitted:
            advice = ("unfilled" if "missing" in advice else "mend",)
        else:
            advice = (*advice, "ignore")
        for kind in advice:
            self.advice.setdefault(kind, []).append(self.table.names[place])

    def raise_any(self) -> None:
        if not self.lines:
            return
        lines = [line for _, line in sorted(self.lines)[:_SHOWN]]
        if len(self.lines) > _SHOWN:
            lines.append(f"and so on, in {len(self.lines) - _SHOWN:,} more columns")
        for kind, (keyword, words) in _ADVICE.items():
            if names := self.advice.get(kind):
                value = {"id_column": names[0], "missing": "mean"}.get(keyword, names)
                option = self.table.spelt(keyword, value)
                if kind == "id" and self.table.title == FRAME:
                    option = f"fit(frame, ids={names[0]!r})"
                lines.append(f"help: {words.format(option=option)}")
        raise DclkError("\n".join(lines))


def and_more(count: int) -> str:
    """For a fault that `count` rows have, of which the message shows the first."""
    return f", as in {counted(count - 1, 'more row')}" if count > 1 else ""
