"""The compiler from end to end: source text in, circuits out."""

import numbers
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from dclk_compiler import limits
from dclk_compiler.building import build_shapes, outline_shape, report_constant
from dclk_compiler.form_choice import constant_value
from dclk_compiler.frontend.diagnostic_log import Report
from dclk_compiler.frontend.resolve import HEADER_LIMITS, resolve
from dclk_compiler.frontend.scope import Scope
from dclk_compiler.frontend.statement_columns import Statements
from dclk_compiler.joint import with_joint
from dclk_compiler.solving.conflicts import glance
from dclk_grammar import source
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.parser import headers
from dclk_grammar.syntax import Extent
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.shapes import Shape
from dclk_runtime.container import has_signature
from dclk_runtime.errors import ConflictWarning, DclkError, counted
from dclk_runtime.files import PathLike, reporting
from dclk_runtime.ids import GUESSED_ROWS, check_numbers, index_ids
from dclk_runtime.strings import Strings
from dclk_runtime.text import to_utf8

_NO_FILE = "<text>"


def compile(
    text: str,
    n_clusters: int | None = None,
    n_points: int | None = None,
    ids: Iterable[object] | None = None,
    joint: bool = False,
    *,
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
    ids : iterable, optional
        A name for each row, for source that points at rows by id. They are compared as text.
    joint : bool, default=False
        Whether each narrow group of connected hard statements is scored by the probability that
        all of them hold, and not statement by statement.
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
    `confidence`, ASCII name and comment. Other clusters, bounds, range ends, spelling or equal
    points cost one parse each. A line is always parsed if it is part of a longer statement, passes
    2,000 characters, or takes over 1,000 points from groups and ranges.

    Each shape is built once. Shapes of up to 12 points and 12 atoms share one SDD if they differ
    only in the order of arguments and operands, or in where the negations stand.

    For joint scores, must-linked points count as one. A chain or tree of pairs is narrow at any
    length, up to k = 2,000, and takes linear time. Another group is narrow if its points can be
    eliminated in turn, with at most 10,000 assignments for a point and its neighbours (three
    neighbours at k = 10), and 3,000 on average. A file's groups may hold 3,000,000 distinct steps.

    Examples
    --------
    >>> import dclk
    >>> dclk.compile("clusters 3\nTogether(0, 1)\nApart(1, 2) weight 2")
    <Circuits: 2 statements in 2 shapes, 3 clusters>
    """
    if not isinstance(text, str):
        raise DclkError(
            f"compile takes source text, not {type(text).__name__}; for a path, use compile_file"
        )
    return compile_source(text, _NO_FILE, n_clusters, n_points, ids, joint=joint, check=check)


def compile_file(
    path: PathLike,
    n_clusters: int | None = None,
    n_points: int | None = None,
    ids: Iterable[object] | None = None,
    joint: bool = False,
    *,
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
    ids : iterable, optional
        A name for each row, for source that points at rows by id. They are compared as text.
    joint : bool, default=False
        Whether each narrow group of connected hard statements is scored by the probability that
        all of them hold, and not statement by statement.
    check : bool, default=True
        Whether a conflict that is cheap to find gives a `ConflictWarning`.
    encoding : str, optional
        The file's encoding, if it is neither Unicode nor Windows-1252.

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
    return compile_source(text, str(path), n_clusters, n_points, ids, joint=joint, check=check)


def read_source(path: PathLike, *, encoding: str | None = None) -> str:
    with reporting("read", path), Path(path).open("rb") as file:
        data = file.read(limits.MAX_FILE_BYTES + 1)
    _require_file_size(len(data), str(path))
    if has_signature(data):
        raise DclkError(f"{path} is already compiled, not `.dclk` source")
    if encoding is None:
        data = source.mask_comments(data)
    option = "--encoding, or compile_file's encoding="
    return to_utf8(data, path, encoding, option).decode()


def compile_source(
    text: str,
    file: str,
    n_clusters: int | None,
    n_points: int | None,
    ids: Iterable[object] | None,
    *,
    exact_points: bool = False,
    joint: bool = False,
    check: bool = False,
    outline: bool = False,
) -> Circuits:
    """With `exact_points`, `n_points` counts real data, and a `points` line must agree with it.

    An `outline` is checked against no k, and has no circuit until `building.rebuild` gives it one.
    """
    _require_file_size(len(text), file)
    k = checked_count(n_clusters, "clusters")
    n, row_of = checked_rows(n_points, ids)
    exact_points |= n_points is None and ids is not None

    text = source.normalise(text)
    declared = headers(text)
    valid = {word: value for word, value in declared.items() if 1 <= value <= HEADER_LIMITS[word]}
    k = k or valid.get("clusters")
    n = n or valid.get("points")
    report = Report(text, file)
    most_nodes = limits.MAX_FILE_NODES + limits.MAX_NODES_PER_CHARACTER * len(text)
    scope = Scope(None if outline else k, n, row_of, most_nodes)
    statements = resolve(text, scope, report, exact_points)
    if k is None and "clusters" not in scope.broken and not report.stopped_early:
        advice = "add a line such as `clusters 10`, or give --clusters or n_clusters="
        report.error(Mistake((0, 0), "the number of clusters is not given", advice))
    shapes: tuple[Shape, ...] = ()
    if k and not report.stopped_early:
        shapes = _build_shapes(statements, scope.n_clusters, report)
    report.deliver()
    assert k is not None
    circuits = Circuits(
        n_clusters=k,
        n_points=n,
        ids=None if row_of is None else Strings.pack(list(row_of)),
        shapes=shapes,
        origins=() if file == _NO_FILE else ((file, 0),),
        **statements.fields(),
    )
    if row_of is not None and not scope.asked_for_ids:
        check_numbers(circuits.rows, file, row_of, guessed=GUESSED_ROWS in text)
    if check and (conflict := glance(circuits)):
        warnings.warn(conflict, ConflictWarning, stacklevel=3)
    return with_joint(circuits) if joint else circuits


def checked_count(value: object, word: str) -> int | None:
    """A caller's number of clusters or points."""
    if value is None:
        return None
    most = HEADER_LIMITS[word]
    if (
        isinstance(value, numbers.Integral)
        and not isinstance(value, bool)
        and 1 <= int(value) <= most
    ):
        return int(value)
    raise DclkError(
        f"the number of {word} must be a whole number from 1 to {most:,}, not {value!r}"
    )


def checked_rows(
    n_points: object, ids: Iterable[object] | None
) -> tuple[int | None, dict[str, int] | None]:
    """A caller's number of points, which ids imply, and the row of each id."""
    n = checked_count(n_points, "points")
    if ids is None:
        return n, None
    row_of = index_ids(ids)
    if n not in (None, len(row_of)):
        raise DclkError(f"there are {n:,} points but {counted(len(row_of), 'id')}")
    return len(row_of), row_of


def _require_file_size(size: int, file: str) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise DclkError(
            f"{file} is larger than the limit of {limits.MAX_FILE_BYTES // 2**20} MiB"
            "\nhelp: `dclk.from_pairs` takes any number of pairs as arrays"
        )


def _build_shapes(statements: Statements, k: int | None, report: Report) -> tuple[Shape, ...]:
    """Reports each shape that is too large once, and each statement that is a constant."""
    shape_of = statements.column("shape_of")

    def first_use(number: int) -> Extent:
        return statements.extent(int((shape_of == number).argmax()))

    if k is None:
        shapes = dict(enumerate(map(outline_shape, statements.shapes)))
    else:
        shapes = build_shapes(list(statements.shapes), k, report, first_use)
    values = {number: constant_value(shape) for number, shape in shapes.items()}
    constants = {number: value for number, value in values.items() if value is not None}
    for index in np.flatnonzero(np.isin(shape_of, list(constants))).tolist():
        report_constant(constants[shape_of[index]], statements.extent(index), k, report)
    return tuple(shapes.values())
