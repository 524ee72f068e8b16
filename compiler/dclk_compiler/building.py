"""Builds all the shapes of one source, and reports those that are too large or constant."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dclk_compiler import limits
from dclk_compiler.form_choice import constant_value, may_need_sdd
from dclk_compiler.frontend.diagnostic_log import Report
from dclk_compiler.frontend.progress import progress_bar
from dclk_compiler.pool import BuildResult, build_all
from dclk_compiler.shapes.simplify import simplify
from dclk_compiler.shapes.symmetry import find_twins, mirror_shape
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.syntax import Extent
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Apart, Formula, Span, atoms, count_slots
from dclk_runtime.circuits.shapes import Program, Shape
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE
from dclk_runtime.errors import counted


class Use(NamedTuple):
    """Where a statement stands."""

    at: Extent
    label: str = ""  # such as `for household = 17, `, which opens a message


def build_shapes(
    formulas: Sequence[Formula], k: int, report: Report, first_use: Callable[[int], Use]
) -> dict[int, Shape]:
    """The shapes by number. One that is too large is left out, and reported at its first use."""
    shapes: dict[int, Shape] = {}
    elements = 0
    wasted = 0.0
    with (
        progress_bar("compiling", len(formulas), "shape") as advance,
        closing(_results(formulas, k)) as results,
    ):
        for number, (shape, size, seconds) in enumerate(results):
            if isinstance(shape, Shape):
                shapes[number] = shape
            if (elements := elements + size) > (most := limits.MAX_FILE_ELEMENTS):
                report.stopped_early = True
                shape = limits.TooLarge(f"with it, the file's circuits pass {most:,} elements")
            if isinstance(shape, limits.TooLarge):
                at, label = first_use(number)
                message = f"{label}this statement is too large: {shape}"
                report.error(Mistake(at, message, _rewrite_advice(formulas[number])))
                wasted += seconds
                if wasted > limits.MAX_REFUSAL_SECONDS and number + 1 < len(formulas):
                    report.stopped_early = True
            if report.stopped_early:
                break
            advance(1)
    return shapes


def outline_shape(formula: Formula) -> Shape:
    """A shape that is good for any k, and for solvers, but scores nothing until it is rebuilt."""
    root = ONE if simplify(formula, MAX_CLUSTERS) is True else FIRST_INPUT
    return Shape(formula, count_slots(formula), Program(0, np.zeros((0, 3), np.int32), root))


def rebuild(circuits: Circuits, k: int) -> Circuits | None:
    """The same statements for k clusters, or None if one is then too large or can never hold."""
    report = Report("", "")
    formulas = [shape.formula for shape in circuits.shapes]
    shapes = tuple(build_shapes(formulas, k, report, lambda _: Use((0, 0))).values())
    if report.errors or any(constant_value(shape) is False for shape in shapes):
        return None
    return replace(circuits, n_clusters=k, shapes=shapes, joint=None)


def _results(formulas: Sequence[Formula], k: int) -> Generator[BuildResult, None, None]:
    """One for each formula. Those that mirror an earlier one take its SDD, or its refusal."""
    costly = [number for number, formula in enumerate(formulas) if may_need_sdd(formula, k)]
    twins = {
        costly[place]: twin._replace(original=costly[twin.original])
        for place, twin in find_twins([formulas[number] for number in costly], k).items()
    }
    originals = [formula for number, formula in enumerate(formulas) if number not in twins]
    earlier: dict[int, Shape | limits.TooLarge] = {}
    with closing(build_all(originals, k)) as results:
        for number, formula in enumerate(formulas):
            if (twin := twins.get(number)) is None:
                built = next(results)
                earlier[number] = built.shape
                yield built
            elif isinstance(original := earlier[twin.original], Shape):
                yield BuildResult(
                    mirror_shape(original, formula, twin.slots, k), original.cost, 0.0
                )
            else:
                yield BuildResult(original, 0, 0.0)


def report_constant(value: bool, use: Use, k: int | None, report: Report) -> None:
    """A warning for a statement that always holds, and an error for one that never does."""
    with_k = f"with {counted(k, 'cluster') if k else 'any number of clusters'}"
    if value:
        advice = "it adds nothing to the loss; check its points, or remove it"
        report.warn(Mistake(use.at, f"this statement always holds {with_k}", advice))
    else:
        advice = "check its points and the number of clusters, or remove it"
        report.error(Mistake(use.at, f"{use.label}this statement can never hold {with_k}", advice))


def _rewrite_advice(formula: Formula) -> str:
    """How to say much the same within the limits."""
    large = [atom for atom in dict.fromkeys(atoms(formula)) if len(atom.slots) > 6]
    if len(large) > 1:
        return "give each large group a statement of its own"
    if large and isinstance(large[0], Apart):
        return (
            "`size(1) g` says the same of a group g, at any size; "
            "to part some groups from each other, write `Apart(g, h)`"
        )
    if large and isinstance(large[0], Span):
        return (
            "name the clusters, as in `In(g, {0..4})`; or use a smaller number of clusters, "
            "or several statements on subsets of 8 points or so"
        )
    return "put the parts that `and` joins on lines of their own"
