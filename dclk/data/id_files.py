"""Reads the ids that --ids gives, and tells a column of ids by its name."""

import re
from dataclasses import replace

from dclk.data.cells import read_text
from dclk.data.options import Options
from dclk.data.reading import open_table
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

# Not every word that ends so: `valid` and `centroid` name no ids.
_ID = re.compile(r"(?:[a-z]|uu|gu|pm|doc|user|item|rec|record|obj|object|sample|node|img)?id")


def read_ids(path: PathLike, column: str | None, options: Options | None = None) -> list[str]:
    """One id from each line, or from each row of a table's column."""
    options = options or Options()
    if column:
        table = open_table(path, replace(options, id_column=column))
        return table.ids(table.place(column))
    ids = [line.strip() for line in read_text(path, encoding=options.encoding).rstrip().split("\n")]
    if "" in ids:
        raise DclkError(f"{path}:{ids.index('') + 1}: this line has no id; each line names one row")
    return ids


def points_by(name: str) -> str | None:
    """What a column's name says that its points are: `doc_id`, `ID2` and `qid1` are ids."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])I", " i", name).lower())
    if any(map(_ID.fullmatch, words)):
        return "id"
    return "row" if "row" in words else None
