"""Finds small shapes that are equal up to symmetry, so that one SDD serves them all.

The symmetries are a renaming of the slots, the order and nesting of `and` and `or`, the order of
`iff`, and where the negations stand.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from dclk_compiler.shapes.simplify import simplify
from dclk_runtime.circuits import formula as f
from dclk_runtime.circuits.formula import Formula
from dclk_runtime.circuits.shapes import Program, Shape
from dclk_runtime.circuits.value_numbers import FIRST_INPUT

# A larger formula seldom has a twin, and the order of its text is a good guide for its SDD.
_MAX_SLOTS = 12
_MAX_ATOMS = 12

# A word, then an atom's settings and slots, or a connective's operands.
_NormalForm = tuple[str, tuple[int, ...], tuple[Any, ...]]


class Twin(NamedTuple):
    """A shape is the earlier shape `original`, with each slot i of that renamed to `slots[i]`."""

    original: int
    slots: tuple[int, ...]


def find_twins(formulas: Sequence[Formula], k: int) -> dict[int, Twin]:
    """The formulas that mirror an earlier one, by number. A few twins may go unnoticed."""
    firsts: dict[tuple[_NormalForm, int], tuple[int, list[int]]] = {}
    twins = {}
    for number, formula in enumerate(formulas):
        n_atoms = sum(1 for _ in islice(f.atoms(formula), _MAX_ATOMS + 1))
        if n_atoms > _MAX_ATOMS or f.count_slots(formula) > _MAX_SLOTS:
            continue
        simple = simplify(formula, k)
        if isinstance(simple, bool | f.Whole):
            continue
        tree = _normal(simple, False)
        n_slots = f.count_slots(simple)
        ranks = _ranks(tree, n_slots)
        key = _rename_slots(tree, ranks), n_slots
        original, its_ranks = firsts.setdefault(key, (number, ranks))
        if original != number:
            twins[number] = Twin(original, tuple(map(ranks.index, its_ranks)))
    return twins


def mirror_shape(original: Shape, formula: Formula, slots: Sequence[int], k: int) -> Shape:
    """The shape of `formula`: the original's program, reading other slots."""
    program = original.form
    assert isinstance(program, Program)
    if program.n_slots:
        moved = np.arange(program.n_values(k), dtype=np.int32)
        inputs = FIRST_INPUT + k * np.array(slots)[:, None] + np.arange(k)
        moved[FIRST_INPUT : program.first_result(k)] = inputs.ravel()
        program = replace(program, code=moved[program.code], root=int(moved[program.root]))
    return replace(original, formula=formula, n_slots=f.count_slots(formula), form=program)


def _normal(formula: Formula, negated: bool) -> _NormalForm:
    """With the negations on the atoms, and `and` and `or` flattened. It has been simplified."""
    match formula:
        case f.Not((operand,)):
            return _normal(operand, not negated)
        case f.And(operands) | f.Or(operands):
            word = "and" if isinstance(formula, f.And) != negated else "or"
            parts = [_normal(operand, negated) for operand in operands]
            return word, (), tuple(x for p in parts for x in (p[2] if p[0] == word else [p]))
        case f.Iff(operands):
            return "xor" if negated else "iff", (), tuple(_normal(x, False) for x in operands)
        case f.Apart((_, _) as slots):
            return "together", (not negated,), slots
        case f.Together(slots) | f.Apart(slots):
            return formula.word, (negated,), slots
        case f.In(slots, clusters):
            return formula.word, (negated, *clusters), slots
        case f.Span(slots, low, high):
            return formula.word, (negated, low, high), slots
    raise TypeError(f"{formula.word} does not outlast `simplify`")


def _rename_slots(tree: _NormalForm, names: Sequence[int]) -> _NormalForm:
    """Every list is sorted, so trees that differ only in order come out equal."""
    word, settings, parts = tree
    if settings:
        return word, settings, tuple(sorted([names[slot] for slot in parts]))
    return word, settings, tuple(sorted([_rename_slots(part, names) for part in parts]))


def _ranks(tree: _NormalForm, n_slots: int) -> list[int]:
    """A numbering of the slots that follows from their parts in the tree, not from their names.

    Each number goes to the slot that gives the least tree while the later ones are all alike.
    """
    ranks = [n_slots] * n_slots
    for rank in range(n_slots):
        trials = [
            (_rename_slots(tree, [*ranks[:slot], rank, *ranks[slot + 1 :]]), slot)
            for slot in range(n_slots)
            if ranks[slot] == n_slots
        ]
        ranks[min(trials)[1]] = rank
    return ranks
