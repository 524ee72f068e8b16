"""The kinds of statement, by the names that the field gives them."""

from dclk_runtime.circuits import formula as f


def kind_of(formula: f.Formula) -> str:
    """Such as "must-link", "cannot-link", "triplet" or "size"."""
    match formula:
        case f.Together() | f.Not((f.Apart((_, _)),)):
            return "must-link"
        case f.Apart() | f.Not((f.Together((_, _)),)):
            return "cannot-link"
        case f.Span():
            return "span"
        case f.Sum() | f.ApartSets():
            return formula.word
        case f.In() | f.Not((f.In(),)):
            return "in-cluster"
    return "other formula" if triplet_slots(formula) is None else "triplet"


def triplet_slots(formula: f.Formula) -> tuple[int, int, int] | None:
    """The anchor, the positive and the negative, if the formula is a triplet."""
    match formula:
        case f.Implies((f.Together((a, b)), f.Together((c, d)))):
            far, near = {a, b}, {c, d}
        case f.Implies((f.Apart((a, b)), f.Apart((c, d)))):
            near, far = {a, b}, {c, d}
        case _:
            return None
    if len(far | near) != 3 or len(far & near) != 1:
        return None
    return min(far & near), min(near - far), min(far - near)
