"""The compiler from end to end: source text in, circuits out."""

import numbers
import warnings
from collections.abc import Callable, Iterable
from itertools import compress, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dclk_compiler import limits
from dclk_compiler.building import Use, build_shapes, outline_shape, report_constant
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
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.cluster_names import ClusterName
from dclk_runtime.circuits.formula import clusters_named
from dclk_runtime.circuits.shapes import Shape
from dclk_runtime.container import has_signature
from dclk_runtime.errors import ConflictWarning, DclkError, counted
from dclk_runtime.files import PathLike, reporting
from dclk_runtime.ids import GUESSED_ROWS, check_numbers, index_ids
from dclk_runtime.strings import Strings
from dclk_runtime.text import to_utf8

if TYPE_CHECKING:
    import pyarrow as pa

    from dclk_compiler.frontend.columns.conditions import Selector

NO_FILE = "<text>"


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
    data: "pa.Table | None" = None,
    check_written: Callable[[Circuits, NDArray[np.int32]], None] | None = None,
) -> Circuits:
    """With `exact_points`, `n_points` counts real data, and a `points` line must agree with it.

    An `outline` is checked against no k, and has no circuit until `building.rebuild` gives it one.
    `data` has the columns that rules read, and gives the number of points. Null or NaN is missing.
    `check_written` is shown the rows that the source names itself, and that no condition selects.
    """
    _require_file_size(len(text), file)
    k = checked_count(n_clusters, "clusters")
    n, row_of = checked_rows(n_points, ids)
    exact_points |= data is not None or (n_points is None and ids is not None)
    if data is not None:
        n = _count_rows(data, n, has_ids=row_of is not None)

    text = source.normalise(text)
    declared = headers(text)
    valid = {word: value for word, value in declared.items() if 1 <= value <= HEADER_LIMITS[word]}
    k = k or valid.get("clusters")
    n = n or valid.get("points")
    report = Report(text, file)
    most_nodes = limits.MAX_FILE_NODES + limits.MAX_NODES_PER_CHARACTER * len(text)
    most_nodes += 0 if data is None else limits.MAX_NODES_PER_ROW * data.num_rows
    scope = Scope(None if outline else k, n, row_of, most_nodes, text, _selector(data))
    statements = resolve(text, scope, report, exact_points)
    if k is None and not report.stopped_early:
        _require_clusters(scope, report)
    names = None if report.stopped_early else _number_names(statements, scope, report)
    shapes: tuple[Shape, ...] = ()
    if k and names is not None:
        shapes = _build_shapes(statements, scope.n_clusters, report)
    report.deliver()
    assert k is not None
    assert names is not None
    circuits = Circuits(
        n_clusters=k,
        n_points=n,
        ids=None if row_of is None else Strings.pack(list(row_of)),
        origins=() if file == NO_FILE else ((file, 0),),
        cluster_names=names,
        columns=scope.column_uses.found(),
        checksums=_checksums(scope),
        **_table(statements, shapes),
    )
    if not scope.asked_for_ids and (row_of is not None or check_written is not None):
        written = statements.written_rows(scope.numbered_rows, n if circuits.columns else None)
        if row_of is not None:
            check_numbers(written, file, row_of, guessed=GUESSED_ROWS in text)
        if check_written is not None:
            check_written(circuits, written)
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


def _selector(data: "pa.Table | None") -> "Selector | None":
    if data is None:
        return None
    from dclk_compiler.frontend.columns.conditions import Selector  # only now: it needs Arrow

    return Selector(data)


def _checksums(scope: Scope) -> tuple[tuple[str, int], ...]:
    if scope.selector is None:
        return ()
    from dclk_compiler.frontend.columns.checksums import column_checksums

    return column_checksums(scope.selector.table, scope.column_uses.found())


def _count_rows(data: "pa.Table", n_points: int | None, has_ids: bool) -> int:
    n_rows: int = data.num_rows
    if not n_rows:
        raise DclkError("the data has no rows")
    if n_points not in (None, n_rows):
        given = counted(n_points or 0, "id" if has_ids else "point")
        advice = "give an id for each row" if has_ids else "leave out --points or n_points="
        raise DclkError(f"the data has {counted(n_rows, 'row')}, not {given}\nhelp: {advice}")
    return n_rows


def _require_clusters(scope: Scope, report: Report) -> None:
    """For a source whose k is not known."""
    if scope.open_clusters is not None:
        message = "this leaves the number of clusters open, which only `fit` can choose"
        advice = "give --clusters or n_clusters=, which overrides this line"
        report.error(Mistake(scope.open_clusters.at, message, advice))
    elif "clusters" not in scope.broken:
        advice = "add a line such as `clusters 10`, or give --clusters or n_clusters="
        report.error(Mistake((0, 0), "the number of clusters is not given", advice))


def _number_names(
    statements: Statements, scope: Scope, report: Report
) -> tuple[ClusterName, ...] | None:
    """Puts their numbers in place of the placeholders. None if some name has none."""
    names = scope.names
    if names.is_broken:
        return None
    if not names.declared and not names.placeholders:
        return ()
    mistakes = list(islice(names.undeclared(), limits.MAX_ERRORS + 1))
    used = {j for formula in statements.shapes for own in clusters_named(formula) for j in own}
    try:
        numbered = names.numbered(used, scope.n_clusters)
    except Mistake as mistake:
        mistakes.append(mistake)
    for each in mistakes:
        report.error(each)
    if mistakes:
        return None
    number_of = {each.name: each.number for each in numbered}
    statements.renumber_clusters({j: number_of[name] for name, j in names.placeholders.items()})
    return numbered


def _build_shapes(statements: Statements, k: int | None, report: Report) -> tuple[Shape, ...]:
    """Reports each shape that is too large once, and each statement that is a constant."""
    shape_of = statements.column("shape_of")

    def use(index: int) -> Use:
        return Use(statements.extent(index), statements.group_label(index))

    def first_use(number: int) -> Use:
        return use(int((shape_of == number).argmax()))

    if k is None:
        shapes = dict(enumerate(map(outline_shape, statements.shapes)))
    else:
        shapes = build_shapes(list(statements.shapes), k, report, first_use)
    values = {number: constant_value(shape) for number, shape in shapes.items()}
    always = np.isin(shape_of, [number for number, value in values.items() if value])
    never = np.isin(shape_of, [number for number, value in values.items() if value is False])
    # A loop has no warnings, and one error.
    _, firsts = np.unique(statements.column("starts")[never], return_index=True)
    for index in np.flatnonzero(never)[firsts].tolist():
        report_constant(False, use(index), k, report)
    for index in np.flatnonzero(always & ~statements.is_looped()).tolist():
        report_constant(True, use(index), k, report)
    return tuple(shapes.values())


def _table(statements: Statements, shapes: tuple[Shape, ...]) -> dict[str, Any]:
    """The statements and their shapes, without a loop's groups for which it always holds."""
    always = np.array([constant_value(shape) is True for shape in shapes], np.bool_)
    fields = statements.fields(~(always[statements.column("shape_of")] & statements.is_looped()))
    used = np.bincount(fields["shape_of"], minlength=len(shapes)) > 0
    if not used.all():
        fields["shape_of"] = (np.cumsum(used, dtype=np.int32) - 1)[fields["shape_of"]]
    return {**fields, "shapes": tuple(compress(shapes, used))}
