"""`compile` and `compile_file`: the compiler, behind the reader of tables."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from dclk.core.rule_column import RuleColumn, merge_uses
from dclk_compiler.frontend.column_uses import column_tests, column_uses
from dclk_compiler.pipeline import NO_FILE, compile_source, read_source
from dclk_grammar import syntax
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

if TYPE_CHECKING:
    import pyarrow as pa


def compile(
    text: str,
    n_clusters: int | None = None,
    n_points: int | None = None,
    ids: Iterable[object] | None = None,
    joint: bool = False,
    *,
    data: object = None,
    check: bool = True,
) -> Circuits:
    r"""Compile `.dclk` source to circuits.

    Parameters
    ----------
    text : str
        The source.
    n_clusters : int, optional
        The number of clusters, k. It supplies or overrides the source's `clusters` line.
    n_points : int, optional
        The number of rows. It supplies or overrides the source's `points` line.
    ids : iterable or str, optional
        A name for each row, for source that points at rows by id, or the column of `data` that
        holds them. They are compared as text. A pandas index of distinct texts needs no mention.
    joint : bool, default=False
        Whether each narrow group of connected hard statements is scored by the probability that
        all of them hold, and not statement by statement.
    data : DataFrame, dict of columns, Data or path, optional
        The table whose columns the rules read, which also gives the number of rows. A CSV or
        Parquet file is read as by `read_data`, and that function's result serves too. The circuits
        hold the rows and values that they use, and need no data afterwards.
    check : bool, default=True
        Whether a conflict that is cheap to find gives a `ConflictWarning`.

    Returns
    -------
    Circuits
        The statements, in source order.

    Raises
    ------
    DclkError
        With every error found in the source, each located in its `diagnostics`.

    Notes
    -----
    A line is not parsed if it differs from an earlier one only in points, ids, `weight`,
    `confidence`, ASCII name and comment. Nor is one atom on a list of points, if only the list's
    length is new. Other clusters, bounds, range ends, spelling or equal points cost one parse each.
    A line is always parsed if it is part of a longer statement, passes 2,000 characters, or takes
    over 1,000 points from groups and ranges.

    Each shape is built once. Shapes of up to 12 points and 12 atoms share one SDD if they differ
    only in the order of arguments and operands, or in where the negations stand. A lone `Together`
    or `In` needs no building, and groups of over 8 points share one dynamic program for all sizes.

    For joint scores, must-linked points count as one. A chain or tree of pairs is narrow at any
    length, up to k = 2,000, and takes linear time. Another group is narrow if its points can be
    eliminated in turn, with at most 10,000 assignments for a point and its neighbours (three
    neighbours at k = 10), and 3,000 on average. A file's groups may hold 3,000,000 distinct steps.

    Examples
    --------
    >>> import dclk
    >>> dclk.compile("clusters 3\nTogether(0, 1)\nApart(1, 2) weight 2")
    <Circuits: 2 statements in 2 shapes, 3 clusters>
    >>> stops = {"customer": ["a", "b", "a", "c"], "crates": [4, 7, 2, 3]}
    >>> source = "for each g by customer: Together(g)\ntotal(..9) crates"
    >>> dclk.compile(source, n_clusters=2, data=stops).satisfied([0, 1, 0, 1]).tolist()
    [True, False]
    """
    if not isinstance(text, str):
        raise DclkError(
            f"compile takes source text, not {type(text).__name__}; for a path, use compile_file"
        )
    table, ids = _read_table(text, data, ids, None)
    return compile_source(
        text, NO_FILE, n_clusters, n_points, ids, data=table, joint=joint, check=check
    )


def compile_file(
    path: PathLike,
    n_clusters: int | None = None,
    n_points: int | None = None,
    ids: Iterable[object] | None = None,
    joint: bool = False,
    *,
    data: object = None,
    check: bool = True,
    encoding: str | None = None,
) -> Circuits:
    """Compile a `.dclk` file to circuits.

    Parameters
    ----------
    path : path
        The file of source.
    n_clusters : int, optional
        The number of clusters, k. It supplies or overrides the source's `clusters` line.
    n_points : int, optional
        The number of rows. It supplies or overrides the source's `points` line.
    ids : iterable or str, optional
        A name for each row, for source that points at rows by id, or the column of `data` that
        holds them. They are compared as text. A pandas index of distinct texts needs no mention.
    joint : bool, default=False
        Whether each narrow group of connected hard statements is scored by the probability that
        all of them hold, and not statement by statement.
    data : DataFrame, dict of columns, Data or path, optional
        The table whose columns the rules read, which also gives the number of rows. A CSV or
        Parquet file is read as by `read_data`, and that function's result serves too. The circuits
        hold the rows and values that they use, and need no data afterwards.
    check : bool, default=True
        Whether a conflict that is cheap to find gives a `ConflictWarning`.
    encoding : str, optional
        The encoding of the source and of `data`, if it is neither Unicode nor Windows-1252.

    Returns
    -------
    Circuits
        The statements, in source order.

    Raises
    ------
    DclkError
        With every error found in the source, each located in its `diagnostics`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import dclk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "rules.dclk")
    ...     _ = path.write_text("Together(0, 1)")
    ...     dclk.compile_file(path, n_clusters=3)
    <Circuits: 1 statement in 1 shape, 3 clusters>
    """
    text = read_source(path, encoding=encoding)
    table, ids = _read_table(text, data, ids, encoding)
    return compile_source(
        text, str(path), n_clusters, n_points, ids, data=table, joint=joint, check=check
    )


def columns_of_source(text: str) -> tuple[RuleColumn, ...]:
    """The columns that it reads, each with its roles and what it is compared with."""
    uses = [RuleColumn(name, frozenset([role])) for name, role in column_uses(text)]
    if uses:
        uses += [use for test in column_tests(text) for use in _compared(test)]
    return merge_uses(uses)


def _compared(test: syntax.Comparison | syntax.Membership) -> Iterator[RuleColumn]:
    others = test.values if isinstance(test, syntax.Membership) else (test.other,)
    is_ordered = isinstance(test, syntax.Comparison) and test.operator not in ("==", "!=")
    yield RuleColumn(
        test.column.name,
        texts=frozenset(other.value for other in others if isinstance(other, syntax.Text)),
        meets_number=any(isinstance(other, syntax.Number) for other in others),
        meets_truth=any(isinstance(other, syntax.Truth) for other in others),
        is_ordered=is_ordered,
    )
    if isinstance(column := others[0], syntax.Column):
        yield RuleColumn(column.name, is_ordered=is_ordered)


def _read_table(
    text: str, data: object, ids: Iterable[object] | None, encoding: str | None
) -> "tuple[pa.Table | None, Iterable[object] | None]":
    """The typed table and the rows' ids. Without data, pyarrow is not even imported."""
    if data is None:
        return None, ids
    from dclk.data.for_rules.opening import read_for_rules
    from dclk.data.options import Options

    try:
        options = Options(encoding=encoding, rule_columns=columns_of_source(text))
        return read_for_rules(data, ids, options)
    except DclkError as error:
        if "--" in str(error):
            error.add_note("In Python, give such a flag to read_data, and its result as data=.")
        raise
