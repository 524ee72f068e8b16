"""Folds the atoms that k alone decides, so that they cost no variables.

At k = 1 that is every atom, which matters: an SDD manager without variables ends the process.
"""

from collections.abc import Callable
from functools import partial

from dclk_runtime.circuits import formula as f
from dclk_runtime.circuits.formula import And, Atom, Formula, Iff, Implies, Not, Or


def simplify(formula: Formula, k: int) -> Formula | bool:
    """An equivalent formula with no constant part, or the constant that the whole of it is."""
    return rewrite(formula, partial(_simplest, k=k))


def rewrite(formula: Formula, change: Callable[[Atom], Formula | bool]) -> Formula | bool:
    """The formula with each atom changed, and the constants that result folded away."""
    match formula:
        case Not((operand,)):
            return _negate(rewrite(operand, change))
        case And(operands) | Or(operands):
            return _join(type(formula), [rewrite(operand, change) for operand in operands])
        case Implies((premise, conclusion)):
            return _join(Or, [_negate(rewrite(premise, change)), rewrite(conclusion, change)])
        case Iff((first, second)):
            left = rewrite(first, change)
            right = rewrite(second, change)
            if isinstance(left, bool):
                return right if left else _negate(right)
            if isinstance(right, bool):
                return left if right else _negate(left)
            return Iff((left, right))
    return change(formula)


def _simplest(atom: Atom, k: int) -> Formula | bool:
    match atom:
        case f.Together(slots):
            return len(slots) == 1 or k == 1 or atom
        case f.Apart(slots):
            if len(set(slots)) < len(slots) or len(slots) > k:
                return False
            return len(slots) == 1 or atom
        case f.In(_, clusters):
            return len(clusters) == k or atom
        case f.Span(slots, low, high):
            most = min(len(slots), k)
            low = max(low, 1)
            high = min(high, most)
            if low > high or (low, high) == (1, most):
                return low <= high
            if high == 1:
                return f.Together(slots)
            if (low, high) == (2, most):
                return Not((f.Together(slots),))
            return f.Span(slots, low, high)
        case f.Size(count, low, high):
            lows, highs = atom.bounds(k)
            if not sum(lows) <= count <= sum(highs):
                return False
            return k == 1 or (low == 0 and high >= count) or atom
        case f.Sum():
            # Here, since the SDD worker imports this module and does without NumPy.
            from dclk_runtime.circuits.summaries.bounds import why_impossible
            from dclk_runtime.circuits.sums import inequalities

            return not why_impossible(atom, k) and (k == 1 or not inequalities(atom) or atom)
        case f.ApartSets(sizes):
            return len(sizes) <= k and atom


def _negate(formula: Formula | bool) -> Formula | bool:
    return not formula if isinstance(formula, bool) else Not((formula,))


def _join(kind: type[And] | type[Or], operands: list[Formula | bool]) -> Formula | bool:
    deciding = kind is Or
    if any(operand is deciding for operand in operands):
        return deciding
    kept = tuple(operand for operand in operands if not isinstance(operand, bool))
    if len(kept) > 1:
        return kind(kept)
    return kept[0] if kept else not deciding
