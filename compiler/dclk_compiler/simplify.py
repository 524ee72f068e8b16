"""Folds the atoms that k alone decides, so that they cost no variables.

At k = 1 that is every atom, which matters: an SDD manager without variables ends the process.
"""

from dclk_runtime.formula import And, Apart, Formula, Iff, Implies, In, Not, Or, Span, Together


def simplify(formula: Formula, k: int) -> Formula | bool:
    """An equivalent formula with no constant part, or the constant that the whole of it is."""
    match formula:
        case Together(slots):
            return len(slots) == 1 or k == 1 or formula
        case Apart(slots):
            if len(set(slots)) < len(slots) or len(slots) > k:
                return False
            return len(slots) == 1 or formula
        case In(_, clusters):
            return len(clusters) == k or formula
        case Span(slots, low, high):
            most = min(len(slots), k)
            low, high = max(low, 1), min(high, most)
            if low > high or (low, high) == (1, most):
                return low <= high
            if high == 1:
                return Together(slots)
            if (low, high) == (2, most):
                return Not((Together(slots),))
            return Span(slots, low, high)
        case Not((operand,)):
            return _negate(simplify(operand, k))
        case And(operands) | Or(operands):
            return _join(type(formula), [simplify(operand, k) for operand in operands])
        case Implies((premise, conclusion)):
            return _join(Or, [_negate(simplify(premise, k)), simplify(conclusion, k)])
        case Iff((first, second)):
            left, right = simplify(first, k), simplify(second, k)
            if isinstance(left, bool):
                return right if left else _negate(right)
            if isinstance(right, bool):
                return left if right else _negate(left)
            return Iff((left, right))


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
