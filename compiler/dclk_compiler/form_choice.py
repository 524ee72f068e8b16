"""Chooses how a shape is scored, and builds that form.

Small atoms get programs: of a known SDD, of a chain that all sizes of a group share, or of an SDD
that PySDD builds. Closed forms serve large `In`, `Together` and `span(2)` statements, up to 10,000
terms, but no complement, whose cancellation has no bound. Plans, the dynamic programs, serve the
rest. Tests hold each form equal to PySDD's own count or to an independent recursion.
"""

from collections.abc import Sequence
from functools import partial
from math import comb

import numpy as np

from dclk_compiler import limits
from dclk_compiler.counting.chains import Chain, find_chain
from dclk_compiler.counting.closed_forms import closed_form
from dclk_compiler.counting.sweeps import sweep
from dclk_compiler.sdd.isolation import SddWorker
from dclk_compiler.sdd.known import is_known, known_sdd
from dclk_compiler.sdd.worker import ExportedSdd
from dclk_compiler.shapes.simplify import simplify
from dclk_compiler.shapes.symmetry import find_twins
from dclk_runtime.circuits.formula import Apart, Atom, Formula, Span, Whole, atoms, count_slots
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.shapes import Form, Program, Shape, SubsetSum, whole_form
from dclk_runtime.circuits.value_numbers import ONE, ZERO
from dclk_runtime.errors import DclkError

# Up to here an atom is part of an SDD, for the fused kernels' sake.
_SMALL_GROUP = 32
_SMALL_SDD = 20_000
_FEW_POINTS = 8  # beyond them, a group's sizes share one chain, and no SDD is built for each


def build_shape(formula: Formula, k: int, worker: SddWorker, remote: bool = False) -> Shape:
    """Raises `TooLarge` for a shape that is over a limit.

    An SDD is always built in the worker. With `remote`, so is a sweep.
    """
    n_slots = count_slots(formula)
    simple = simplify(formula, k)
    form: Form | bool
    if isinstance(simple, bool):
        form = simple
    elif isinstance(simple, Whole):
        form = whole_form(simple, k)
    elif _has_large_atom(simple, k):
        form = _large_form(simple, n_slots, k, worker if remote else None)
    elif is_known(simple, n_slots):
        return Shape(formula, n_slots, *known_sdd(simple, k))
    elif chain := _find_chain(simple, n_slots, k):
        form = chain.program(n_slots)
    else:
        (slots, steps, root), order, sdd_size, _ = worker.compile(simple, k)
        code = np.array(steps, np.int32).reshape(-1, 3)
        return Shape(formula, n_slots, Program(slots, code, root), order, sdd_size)
    if isinstance(form, bool):
        form = Program(0, np.zeros((0, 3), np.int32), ONE if form else ZERO)
    return Shape(formula, n_slots, form)


def may_need_sdd(formula: Formula, k: int) -> bool:
    """Whether its form is a program that is not known at once."""
    simple = simplify(formula, k)
    if isinstance(simple, bool | Whole):
        return False
    return not (_has_large_atom(simple, k) or is_known(simple, count_slots(formula)))


def _has_large_atom(formula: Formula, k: int) -> bool:
    return any(_is_large(atom, k) for atom in atoms(formula))


def _find_chain(formula: Formula, n_slots: int, k: int) -> Chain | None:
    return find_chain(formula, n_slots, k) if n_slots > _FEW_POINTS else None


def _large_form(formula: Formula, n_slots: int, k: int, worker: SddWorker | None) -> Form | bool:
    if form := closed_form(formula, n_slots, k):
        return form
    if chain := _find_chain(formula, n_slots, k):
        return chain.plan(n_slots)
    work = partial(sweep, formula, n_slots, k)
    return worker.call(work) if worker else work()


def entries_of(shape: Shape) -> int:
    """The size of a form, for one that PySDD did not build."""
    match shape.form:
        case Program(code=code):
            return len(code)
        case SubsetSum(clusters):
            return int(clusters.size)
        case Plans():
            return shape.form.n_entries
    return 0


def constant_value(shape: Shape) -> bool | None:
    """True if the shape always holds, False if it never does."""
    if isinstance(shape.form, Program) and shape.form.root in (ZERO, ONE):
        return shape.form.root == ONE
    return None


def export_sdd(shape: Shape, k: int, among: Sequence[Shape] = ()) -> ExportedSdd:
    """The SDD behind a shape, built again from its formula. B_ij is variable i(k - 1) + j + 1.

    `among` is its file's shapes, since it may have taken its variable order from one of them.
    """
    simple = simplify(shape.formula, k)
    if isinstance(simple, bool) or not isinstance(shape.form, Program):
        raise DclkError(f"this statement has no SDD: {_why_no_sdd(simple)}")
    alike = [s.formula for s in among if (s.order, s.sdd_size) == (shape.order, shape.sdd_size)]
    original = None
    if shape.order and (twin := find_twins([*alike, shape.formula], k).get(len(alike))):
        earlier = simplify(alike[twin.original], k)
        assert not isinstance(earlier, bool)
        original = earlier, twin.slots
    try:
        with SddWorker() as worker:
            return worker.export(simple, k, original)
    except limits.TooLarge as error:
        raise DclkError(f"this statement is too large to export: {error}") from None


def _why_no_sdd(simple: Formula | bool) -> str:
    if isinstance(simple, bool):
        return "it always holds"
    if isinstance(simple, Whole):
        return "sums and `Apart` of sets are scored cluster by cluster, at any size"
    return "its atoms are too large for one"


def _is_large(atom: Atom, k: int) -> bool:
    """Judged by the rough size of the atom's SDD in its better order."""
    n = len(atom.slots)
    if n > _SMALL_GROUP:
        return True
    nodes = 2 * n * k if n > 2 else 0
    if isinstance(atom, Apart) and n > 2:
        nodes = (1 << n) * max(k - n, 1) * n // 2
    elif isinstance(atom, Span):
        counted = atom.low - 1 if atom.high == min(n, k) else atom.high
        by_cluster = (1 << n) * max(counted - 1, 1) * k * n // 2
        subsets = sum(comb(k, size) for size in range(1, counted + 1))
        nodes = min(by_cluster, max(n - counted, 1) * subsets * k // 2)
    return nodes > _SMALL_SDD
