"""Chooses the columns of a table that are clustered on, and the kind of each."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from dclk.core.layout import Column, ColumnKind, Layout
from dclk.core.rule_column import RuleColumn
from dclk.data.columns import conversion, roles
from dclk.data.columns.guessing import guess_kind, has_several_words
from dclk.data.columns.kinds import Kind, kind_of, without_missing
from dclk.data.columns.result_columns import result_columns
from dclk.data.columns.times import date_numbers
from dclk.data.names import find_columns, listed
from dclk.data.numbers import MISSING, is_name
from dclk.data.options import Options
from dclk.data.tables import Table, is_text, warn
from dclk_runtime.errors import DclkError, counted


def choose_columns(
    table: Table, options: Options, rules: dict[int, RuleColumn]
) -> dict[int, ColumnKind]:
    """By place, in the matrix's order."""
    ignored = table.find(options.ignore_columns)
    categories = table.find(options.categories)
    ignored += [table.place(options.id_column)] if options.id_column else []
    asked = table.find(options.columns)
    if both := sorted({*ignored} & {*asked, *categories}):
        names = listed([table.names[place] for place in both])
        raise DclkError(f"{table.title}: {names} cannot be both left out and clustered on")
    withheld = {place for place, rule in rules.items() if not rule.only_selects} - {*asked}
    kinds: dict[int, ColumnKind] = dict.fromkeys(
        (place for place in categories if place not in withheld), "category"
    )
    if asked:
        return {
            place: kinds.get(place) or _kind_when_asked(table, place) for place in asked
        } | kinds

    left_out = {*ignored, *table.index, *withheld, *kinds, *result_columns(table.names)}
    short_texts = []
    for place in range(len(table.names)):
        if place in left_out or _is_unfit(table, place, rules.get(place)):
            continue
        guess = guess_kind(table, place, name_decides=place not in rules)
        if guess == "names" or guess == "scattered":
            short_texts.append((place, guess))
        elif place not in rules or guess in ("number", "list"):
            kinds[place] = guess
        if guess == "number":
            date_numbers.warn_if_likely(table, place)
    if not kinds:  # titles of two or three words are better than nothing
        kinds = {place: "text" for place, _ in short_texts if has_several_words(table, place)}
    for place, guess in short_texts:
        if guess == "scattered" and place not in kinds:
            _warn_left_out(table, place, "has too many rare values", could_name=False)
    return dict(sorted(kinds.items()))


def find_as_before(table: Table, layout: Layout) -> dict[int, Column]:
    """Where the training data's columns are in this table."""
    names = [column.name for column in layout.columns]
    own = table.names
    if layout.unnamed or not table.named:
        own = [name for place, name in enumerate(own) if place not in table.index]
        if len(own) == layout.unnamed:
            own = [str(number) for number in range(1, len(own) + 1)]
        elif len(own) == len(names):
            own = names
        elif layout.unnamed:
            raise DclkError(
                f"{table.title} has {counted(len(own), 'column')}, but the training data, "
                f"which had no header, had {layout.unnamed:,}"
            )
        else:
            raise DclkError(
                f"{table.title} has no header, and the model takes its columns by name"
                f"\nhelp: add a header that has {listed(names)}, or give --header if there is one"
            )
    try:
        return dict(zip(find_columns(names, own, table.title), layout.columns, strict=True))
    except DclkError as error:
        raise DclkError(f"{error}\nhelp: the model was fitted on {listed(names)}") from None


def no_features(title: str, left_to_rules: Sequence[str]) -> DclkError:
    message = f"{title} has no column left to cluster on"
    if not left_to_rules:
        return DclkError(
            f"{message}\nhelp: to cluster on one that was taken for ids or names, list it in "
            "--columns, or in dclk.read_data(..., columns=[...])"
        )
    return DclkError(
        f"{message}, beside the rules' {listed(left_to_rules)}\nhelp: to cluster on such a column "
        "too, name it in --columns, or in dclk.read_data(..., columns=[...])"
    )


def _kind_when_asked(table: Table, place: int) -> ColumnKind:
    guess = guess_kind(table, place, name_decides=False)
    if guess == "names":
        return "text"
    return "category" if guess == "scattered" else guess


def _is_unfit(table: Table, place: int, rule: RuleColumn | None) -> bool:
    """Whether the column is empty, one text throughout, an id or a label. A warning says so.

    One that a `rule` selects by has a use all the same, so it needs no warning, and may be text.
    """
    column = table.columns[place]
    name = table.names[place]
    if is_text(column) and (column[0].as_py() or "").strip().lower() in MISSING:
        empty = without_missing(table.text(place)).null_count == len(column)
    else:
        empty = column.null_count == len(column)
    if rule is not None:
        is_numeric = kind_of(table, place, rule) in (Kind.NUMBERS, Kind.TRUTH)
        is_numeric |= conversion.is_list(column)
        return empty or not is_numeric or roles.named_role(table, place) is not None
    if empty:
        if name != str(place + 1) and place:
            warn(f"{table.title}: {table.mention(place)} is empty, so it is left out")
        return True
    role = roles.named_role(table, place)
    if role is None and is_text(column) and roles.is_code(column):
        role = "an id"
    if role:
        _warn_left_out(table, place, f"looks like {role}", could_name=role == "an id")
    elif uniform := _is_one_text(table, place):
        warn(f"{table.title}: {table.mention(place)} has one text throughout, so it is left out")
    return role is not None or uniform


def _is_one_text(table: Table, place: int) -> bool:
    column = table.columns[place]
    if len(column) < 3 or not is_text(column) or not is_name((column[0].as_py() or "").strip()):
        return False
    return len(column.unique()) == 1


def find_counters(
    table: Table,
    numbers: dict[int, pa.ChunkedArray],
    features: Collection[int],
    of_rules: Collection[int],
) -> set[int]:
    """The columns of numbers that count the rows or name them. A warning says so."""
    counters = set()
    for place, part in numbers.items():
        counts = roles.counts_rows(part)
        if counts or roles.is_key(table.names[place], part):
            reason = "counts the rows" if counts else "looks like an id"
            if place not in of_rules:
                _warn_left_out(table, place, reason, could_name=True)
            counters.add(place)
    measures = {place: part for place, part in numbers.items() if place not in counters}
    roles.warn_of_doubts(table, measures, {*features} - counters)
    return counters


def _warn_left_out(table: Table, place: int, reason: str, *, could_name: bool) -> None:
    name = table.names[place]
    warn(
        f"{table.title}: {table.mention(place)} {reason}, so it is left out\nhelp: say so with "
        + (f"{table.spell('id_column', name)} or " if could_name else "")
        + f"{table.spell('ignore_columns', [name])}; or to cluster on it, list it with the others "
        f"in {table.spell('columns', [name, '...'])}"
    )
