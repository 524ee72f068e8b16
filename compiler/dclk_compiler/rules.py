"""The front end of `dclk.Rule`: one statement whose points are variables."""

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dclk_compiler import limits
from dclk_compiler.building import Use, build_shapes, report_constant
from dclk_compiler.form_choice import constant_value
from dclk_compiler.frontend.diagnostic_log import Report
from dclk_compiler.frontend.expand import expand_statement
from dclk_compiler.frontend.refusals import AlreadyReported, Impossible
from dclk_compiler.frontend.resolve import define, modifiers_of
from dclk_compiler.frontend.scope import Scope
from dclk_compiler.pipeline import checked_count
from dclk_grammar import source, syntax
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.parser import parse
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Apart, Formula
from dclk_runtime.circuits.statement_table import MAX_ROWS
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.strings import Strings

_FILE = "<rule>"
_USE_VARIABLES = "name each point, as in `Together(a, b)`, and give the rows with points="
_USE_SOURCE = "compile the statement as source, with `dclk.compile(text, data=table)`"
_USE_NUMBERS = "give the cluster's number, as in `In(a, 3)`"
_NOT_IN_A_RULE = {
    syntax.Integer: "a row number",
    syntax.Range: "a range of rows",
    syntax.Id: "an id",
    syntax.All: "`all`",
}


@dataclass(frozen=True)
class Template:
    """A rule that has been read and checked, as far as it can be without k."""

    text: str
    variables: tuple[str, ...]  # by first appearance in the statement
    weight: float
    confidence: float

    def compile(self, k: int, rows: Sequence[Sequence[int]]) -> Circuits:
        """One statement for each row, which gives each variable its point.

        >>> template = parse_rule("Together(a, b) implies Apart(a, c)")
        >>> template.compile(3, [(0, 1, 2), (5, 4, 3), (0, 0, 1)])
        <Circuits: 3 statements in 2 shapes, 3 clusters>

        A row may repeat a point. Only a row that does not is reported for being constant.
        """
        n_clusters = checked_count(k, "clusters")
        if n_clusters is None:
            raise DclkError("a rule needs the number of clusters")
        report = Report(source.normalise(self.text), _FILE)
        statement, scope = _read(report, n_clusters)
        formulas: dict[Formula, int] = {}
        shape_of: list[int] = []
        points: list[int] = []
        distinct = None  # the shape of the rows that repeat no point
        for row in map(self._check_row, rows):
            repeats = len(set(row)) < len(row)
            scope.nodes = scope.points = 0  # the limits are those of one statement
            try:
                arguments = dict(zip(self.variables, row, strict=True))
                formula, slots = expand_statement(statement, scope, arguments)
            except Mistake as mistake:
                if not (repeats and isinstance(mistake, Impossible)):
                    report.error(mistake)
                    report.deliver()
                slots = list(dict.fromkeys(row))
                formula = Apart((0, *range(len(set(row)))))  # false, on all of the points
            shape_of.append(formulas.setdefault(formula, len(formulas)))
            points += slots
            distinct = distinct if repeats else shape_of[-1]

        shapes = build_shapes(list(formulas), n_clusters, report, lambda _: Use(statement.at))
        del report.errors[1:]  # all are at the one statement
        if distinct in shapes and (value := constant_value(shapes[distinct])) is not None:
            report_constant(value, Use(statement.at), n_clusters, report)
        report.deliver()
        count = len(shape_of)
        return Circuits(
            n_clusters=n_clusters,
            n_points=None,
            ids=None,
            shapes=tuple(shapes.values()),
            rows=np.array(points, np.int32),
            shape_of=np.array(shape_of, np.int32),
            weights=np.full(count, self.weight),
            confidences=np.full(count, self.confidence),
            lines=np.zeros(count, np.int32),
            names=Strings.pack([statement.name] * count),
            texts=Strings.blank(count),
        )

    def _check_row(self, row: Sequence[int]) -> list[int]:
        if len(row) != len(self.variables):
            raise DclkError(
                f"the rule has {counted(len(self.variables), 'variable')} "
                f"({', '.join(self.variables)}), but a row has {counted(len(row), 'point')}"
            )
        for point in row:
            if not (isinstance(point, numbers.Integral) and 0 <= point < MAX_ROWS):
                raise DclkError(f"points are whole numbers from 0 to {MAX_ROWS - 1}, not {point!r}")
        return list(map(int, row))


def parse_rule(text: str) -> Template:
    """Read one statement, after any defs. Raises `DclkError` with every error found.

    >>> parse_rule("Triplet(anchor, near, far) weight 2").variables
    ('anchor', 'near', 'far')
    """
    if not isinstance(text, str):
        raise DclkError(f"a rule is text such as 'Together(a, b)', not {type(text).__name__}")
    report = Report(source.normalise(text), _FILE)
    statement, scope = _read(report, None)
    nodes = syntax.walk(statement.formula)
    names = (node.value for node in nodes if isinstance(node, syntax.Name))
    variables = tuple(name for name in dict.fromkeys(names) if name not in scope.defs)
    try:
        expand_statement(statement, scope, {name: row for row, name in enumerate(variables)})
        modifiers = modifiers_of(statement)
    except Mistake as mistake:
        report.error(mistake)
    report.deliver()
    return Template(text, variables, modifiers.get("weight", 1.0), modifiers.get("confidence", 1.0))


def _read(report: Report, k: int | None) -> tuple[syntax.Statement, Scope]:
    """The rule's statement, and a scope that holds its defs. Raises if anything else is there."""
    most = limits.MAX_FILE_NODES + limits.MAX_NODES_PER_CHARACTER * len(report.text)
    scope = Scope(k, None, None, most)
    statement = None
    for item in parse(report.text):
        try:
            match item:
                case Mistake():
                    report.error(item)
                case syntax.BrokenDefinition(name):
                    scope.broken.add(name)
                case syntax.NamesLine():
                    raise Mistake(item.at, "a rule has no `names` line", _USE_NUMBERS)
                case syntax.HeaderLine() | syntax.OpenClusters():
                    word = item.word if isinstance(item, syntax.HeaderLine) else "clusters"
                    advice = "it takes k and the points from the tensors at each call"
                    raise Mistake(item.at, f"a rule has no `{word}` line", advice)
                case syntax.Group(name):
                    advice = "write a set of variables where it is used, as in `span(2) {a, b, c}`"
                    raise Mistake(name.at, "a rule cannot define a group", advice)
                case syntax.Definition(name) if statement:
                    raise Mistake(name.at, "this def follows the statement", "move it up")
                case syntax.Definition(name):
                    scope.broken.add(name.value)
                    _require_variables(item.body)
                    scope.broken.discard(name.value)
                    define(item, scope)
                case syntax.Statement() if statement:
                    advice = "join the two with `and`, or make a rule of each"
                    raise Mistake(item.at, "a rule is one statement, and this is another", advice)
                case syntax.Statement():
                    statement = item
                    if item.loop is not None:
                        message = "a rule has no data, so it cannot take `for each`"
                        raise Mistake(item.loop.at, message, _USE_SOURCE)
                    _require_variables(item.formula)
        except AlreadyReported:
            pass
        except Mistake as mistake:
            report.error(mistake)
        if report.stopped_early:
            break
    if statement is None and not report.errors:
        end = len(report.text.rstrip())
        advice = "write one, such as `Together(a, b) implies Apart(a, c)`"
        report.error(Mistake((end, end), "this rule has no statement", advice))
    report.deliver()
    assert statement is not None
    return statement, scope


def _require_variables(formula: syntax.Expression) -> None:
    for node in syntax.walk(formula):
        if what := _NOT_IN_A_RULE.get(type(node)):
            raise Mistake(node.at, f"a rule takes variables, not {what}", _USE_VARIABLES)
        if isinstance(node, syntax.Selection):
            raise Mistake(node.at, "a rule has no data, so it cannot take `where`", _USE_SOURCE)
        if isinstance(node, syntax.Measure):
            message = f"a rule has no data, so it cannot take `{node.word}`"
            raise Mistake(node.at, message, _USE_SOURCE)
        if name := next((each for each in _clusters(node) if isinstance(each, syntax.Id)), None):
            raise Mistake(name.at, "a rule's clusters have no names", _USE_NUMBERS)


def _clusters(node: syntax.Node) -> Iterator[syntax.Node]:
    """The terms of an atom that stand for clusters."""
    match node:
        case syntax.Call(syntax.Name("in"), True, (_, clusters)):
            yield from syntax.walk(clusters)
        case syntax.Size(cluster=syntax.Id() as cluster):
            yield cluster
