"""From one syntax tree to a shape's formula and the rows that fill its slots."""

from collections.abc import Iterable, Sequence

from dclk_compiler import limits
from dclk_compiler.frontend.scope import Arguments, Scope, require_set_size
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
    Size,
    Span,
    Together,
)
from dclk_runtime.errors import counted


class ImpossibleSize(Mistake):
    """The bounds of `size` do not fit the number of points in its set."""


def expand_statement(
    statement: syntax.Statement, scope: Scope, arguments: Arguments | None = None
) -> tuple[Formula, Iterable[int]]:
    """Points become slots in order of first appearance, so equal formulas are one shape."""
    expansion = _Expansion(scope, statement.at, "statement", limits.MAX_STATEMENT_SIZE)
    return expansion.formula(statement.formula, arguments or {}, 0), expansion.slot_of


def check_definition(definition: syntax.Definition, scope: Scope) -> None:
    """Expand a def once on placeholder rows, so that its mistakes are found where they stand."""
    arguments: dict[str, int] = {}
    for parameter in definition.parameters:
        if parameter.value in arguments:
            raise Mistake(parameter.at, f"the parameter {quoted(parameter.value)} is listed twice")
        arguments[parameter.value] = -1 - len(arguments)
    expansion = _Expansion(scope, definition.name.at, "def", limits.MAX_DEF_SIZE)
    expansion.defining = definition.name.value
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
        self.slot_of: dict[int, int] = {}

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
                return self._size(node, arguments)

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
        operands = [self.formula(operand, arguments, depth) for operand in node.operands]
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
            return Together(self._slots(self.scope.union(parts, call.at)))
        sets = [term for term in terms if not self.scope.is_point(term, arguments)]
        if sets and len(terms) > 1:
            raise Mistake(
                sets[0].at,
                "`Apart` takes points, or exactly one set",
                "to make all of them differ from each other, put them in one set: `Apart({a, b})`"
                "; to part two groups, write an `Apart` for each pair across them",
            )
        return Apart(self._slots([row for t in terms for row in self.scope.rows(t, arguments)]))

    def _span(self, span: syntax.Span, arguments: Arguments) -> Formula:
        slots, low, high = self._slots_and_bounds(span, "span", "clusters", arguments)
        return Span(slots, low, high)

    def _size(self, size: syntax.Size, arguments: Arguments) -> Formula:
        if not self.is_whole:
            raise Mistake(
                size.at,
                "`size` must be a whole statement, with no connective around it",
                "put it on a line of its own; in place of `not`, give the other range",
            )
        slots, low, high = self._slots_and_bounds(size, "size", "points", arguments)
        n = len(slots)
        k = self.scope.n_clusters
        cluster = None if size.cluster is None else self.scope.clusters(size.cluster)[0]
        sharing = (k or 0) if cluster is None or k == 1 else 0  # the clusters that must share all
        never = "this statement can never hold"
        has = f"the set has {counted(n, 'point')}"
        advice = f"{n // sharing}..{-(-n // sharing)} is the most even range" if sharing else ""
        each = f"{counted(sharing or 1, 'cluster')} of at"
        if (need := max(sharing, 1) * low) > n:
            message = f"{never}: {has}, and {each} least {low:,} would need {need:,}"
            raise ImpossibleSize(size.bounds.at, message, advice)
        if sharing and sharing * high < n:
            message = f"{never}: {has}, and {each} most {high:,} can take {sharing * high:,}"
            raise ImpossibleSize(size.bounds.at, message, advice)
        return Size(n, low, high, cluster)

    def _slots_and_bounds(
        self, node: syntax.Span | syntax.Size, word: str, unit: str, arguments: Arguments
    ) -> tuple[tuple[int, ...], int, int]:
        """The slots and the bounds of an atom that counts."""
        low = node.bounds.low
        high = node.bounds.high
        at = node.bounds.at
        if min(low, high or 0) < 0:
            raise Mistake(at, f"a number of {unit} cannot be negative")
        if high is not None and low > high:
            raise Mistake(at, f"the range {low}..{high} is reversed", f"write `{high}..{low}`")
        if self.scope.is_point(node.points, arguments):
            raise Mistake(node.points.at, f"`{word}` takes a set", f"write `{word}(2) {{a, b, c}}`")
        slots = self._slots(self.scope.rows(node.points, arguments))
        return slots, low, max(low, len(slots)) if high is None else high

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
        """Sorted, since no atom depends on the order of its points."""
        slot_of = self.slot_of
        slots = sorted([slot_of.setdefault(row, len(slot_of)) for row in rows])
        require_set_size(len(slot_of), self.at)
        return tuple(slots)


def _once(first: int, second: int) -> list[int]:
    return [first] if first == second else [first, second]
