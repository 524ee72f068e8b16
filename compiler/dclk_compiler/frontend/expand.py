"""From one syntax tree to a shape's formula and the rows that fill its slots."""

from collections.abc import Sequence
from contextlib import nullcontext

from dclk_compiler import limits
from dclk_compiler.frontend import wholes
from dclk_compiler.frontend.intervals import count_bounds
from dclk_compiler.frontend.refusals import EmptyInGroup, RowsDemanded
from dclk_compiler.frontend.row_sets import Slots, union
from dclk_compiler.frontend.scope import Arguments, Scope
from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake, quoted
from dclk_runtime.circuits.formula import (
    MAX_DEPTH,
    And,
    Apart,
    Formula,
    Iff,
    Implies,
    In,
    Not,
    Or,
    Span,
    Together,
    Whole,
)
from dclk_runtime.errors import counted


def expand_statement(
    statement: syntax.Statement, scope: Scope, arguments: Arguments | None = None
) -> tuple[Formula, Sequence[int]]:
    """The formula, and the row of each of its slots. A loop's variable is among the arguments."""
    expansion = _Expansion(scope, statement.at, "statement", limits.MAX_STATEMENT_SIZE)
    return expansion.formula(statement.formula, arguments or {}, 0), expansion.slots.rows


def check_definition(definition: syntax.Definition, scope: Scope) -> None:
    """Expand a def once on placeholder rows, so that its mistakes are found where they stand."""
    arguments: dict[str, int] = {}
    for parameter in definition.parameters:
        if parameter.value in arguments:
            raise Mistake(parameter.at, f"the parameter {quoted(parameter.value)} is listed twice")
        arguments[parameter.value] = -1 - len(arguments)
    expansion = _Expansion(scope, definition.name.at, "def", limits.MAX_DEF_SIZE)
    expansion.defining = definition.name.value
    # What a measure or a selection comes to, also in a def that this calls, depends on the rows.
    nodes = list(syntax.walk(definition.body))
    if any(isinstance(node, syntax.Selection | syntax.Measure) for node in nodes) or any(
        isinstance(node, syntax.Call) and node.name.value in scope.selecting for node in nodes
    ):
        scope.selecting.add(definition.name.value)
    is_open = bool(arguments) and definition.name.value in scope.selecting
    with scope.probing() if is_open else nullcontext():
        expansion.formula(definition.body, arguments, 0)


class _Expansion:
    def __init__(self, scope: Scope, at: syntax.Extent, kind: str, max_size: int) -> None:
        self.scope = scope
        self.at = at
        self.kind = kind
        self.max_size = max_size
        self.size = 0
        self.defining = ""
        self.is_whole = True  # until a connective is met
        self.slots = Slots(at)

    def formula(self, node: syntax.Expression, arguments: Arguments, depth: int) -> Formula:
        self._count(depth)
        match node:
            case syntax.Connective():
                return self._connective(node, arguments, depth)
            case syntax.Call(built_in=True):
                return self._predicate(node, arguments)
            case syntax.Call():
                return self._call(node, arguments, depth)
            case syntax.Span():
                return self._span(node, arguments)
            case syntax.Size():
                self._require_whole("`size`", node.at)
                return self._whole(*wholes.expand_size(node, self.scope, arguments))
            case syntax.Measure():
                self._require_whole(f"`{node.word}`", node.at)
                return self._whole(*wholes.expand_measure(node, self.scope, arguments))

    def _count(self, depth: int) -> None:
        self.size += 1
        self.scope.spend(self.at)
        if depth >= MAX_DEPTH:
            raise Mistake(
                self.at,
                f"this {self.kind} is nested more than {MAX_DEPTH} deep",
                "chains of `and` and `or` do not nest; `not`, `implies`, `iff` and defs do",
            )
        if self.size > self.max_size:
            raise Mistake(
                self.at,
                f"this {self.kind} expands to more than {self.max_size:,} atoms and connectives",
                "split it over several statements",
            )

    def _connective(self, node: syntax.Connective, arguments: Arguments, depth: int) -> Formula:
        self.is_whole = False
        depth += len(node.operands) - 1 if node.word in ("implies", "iff") else 1
        operands = self._operands(node, arguments, depth)
        if node.word == "and":
            return And(tuple(operands))
        if node.word == "or":
            return Or(tuple(operands))
        result = operands.pop()
        if node.word == "not":
            return Not((result,))
        # `implies` groups to the right. `iff` is associative, so it may as well.
        for operand in reversed(operands):
            result = (Implies if node.word == "implies" else Iff)((operand, result))
        return result

    def _operands(self, node: syntax.Connective, arguments: Arguments, depth: int) -> list[Formula]:
        """A statement demands the rows of a selection only where nothing but `and` lies between."""
        operands = []
        for operand in node.operands:
            try:
                operands.append(self.formula(operand, arguments, depth))
            except (EmptyInGroup, RowsDemanded) as empty:
                if isinstance(empty, RowsDemanded) and node.word == "and":
                    raise
        if len(operands) < len(node.operands):
            raise EmptyInGroup
        return operands

    def _call(self, call: syntax.Call, arguments: Arguments, depth: int) -> Formula:
        if call.name.value == self.defining:
            raise Mistake(call.name.at, "a def cannot call itself", "there is no recursion")
        definition = self.scope.definition(call.name)
        names = [parameter.value for parameter in definition.parameters]
        rows = self._points(call, call.name.value, names, arguments)
        return self.formula(definition.body, dict(zip(names, rows, strict=True)), depth + 1)

    def _predicate(self, call: syntax.Call, arguments: Arguments) -> Formula:
        word = call.name.value.capitalize()
        terms = call.arguments
        for term in terms:
            if isinstance(term, syntax.Range):
                braced = f"{{{term.low.value}..{term.high.value}}}"
                raise Mistake(term.at, "a range belongs inside braces", f"write `{braced}`")
        if word == "Triplet":
            names = ["anchor", "positive", "negative"]
            anchor, positive, negative = self._points(call, word, names, arguments)
            premise = Together(self._slots(_once(anchor, negative)))
            return Implies((premise, Together(self._slots(_once(anchor, positive)))))
        if word == "In":
            if len(terms) != 2:
                raise Mistake(
                    call.at,
                    f"`In` takes 2 arguments, not {len(terms)}",
                    "write `In(7, 3)`, or use sets: `In({7, 8}, {0, 3})`",
                )
            slots = self._slots(self.scope.rows(terms[0], arguments))
            return In(slots, tuple(sorted(self.scope.clusters(terms[1]))))
        if not terms:
            raise Mistake(call.at, f"`{word}` has no points", f"write `{word}(0, 1)`")
        if word == "Together":
            parts = (self.scope.rows(term, arguments) for term in terms)
            return Together(self._slots(union(parts, call.at)))
        are_points = [self.scope.is_point(term, arguments) for term in terms]
        if all(are_points):
            rows = [self.scope.rows(term, arguments)[0] for term in terms]
            return Apart(tuple(self.slots.of_points(rows)))
        if len(terms) == 1:
            return Apart(self._slots(self.scope.rows(terms[0], arguments)))
        self._require_whole("`Apart` of sets", call.at)
        return self._whole(*wholes.expand_apart_sets(call, self.scope, arguments))

    def _span(self, span: syntax.Span, arguments: Arguments) -> Formula:
        low, high = count_bounds(span.bounds, "clusters")
        slots = self._slots(
            wholes.counted_rows(span.points, "span", low > 0, self.scope, arguments)
        )
        return Span(slots, low, max(low, len(slots)) if high is None else high)

    def _require_whole(self, what: str, at: syntax.Extent) -> None:
        if self.is_whole:
            return
        advice = "put it on a line of its own; in place of `not`, give the other range"
        if what.startswith("`Apart`"):
            advice = "put it on a line of its own; `Apart({a, b})`, of one set, may stand anywhere"
        raise Mistake(at, f"{what} must be a whole statement, with no connective around it", advice)

    def _whole(self, formula: Whole, rows: Sequence[int]) -> Formula:
        self.slots.of_set(rows)
        return formula

    def _points(
        self, call: syntax.Call, word: str, names: list[str], arguments: Arguments
    ) -> list[int]:
        """The rows of a call that takes one point for each of `names`."""
        usage = f"it is {quoted(word + '(' + ', '.join(names) + ')')}"
        if len(call.arguments) != len(names):
            message = f"{quoted(word)} takes {counted(len(names), 'point')}"
            raise Mistake(call.at, f"{message}, not {len(call.arguments)}", usage)
        for term in call.arguments:
            if not self.scope.is_point(term, arguments):
                raise Mistake(term.at, f"{quoted(word)} takes points, not sets", usage)
        return [self.scope.rows(term, arguments)[0] for term in call.arguments]

    def _slots(self, rows: Sequence[int]) -> tuple[int, ...]:
        """Of rows that are all different."""
        return tuple(self.slots.of_set(rows))


def _once(first: int, second: int) -> list[int]:
    return [first] if first == second else [first, second]
