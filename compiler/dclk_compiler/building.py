"""Builds all the shapes of one source, and reports those that are too large or constant."""

import time
from collections.abc import Callable, Sequence

from dclk_compiler import limits
from dclk_compiler.isolation import SddWorker
from dclk_compiler.report import Report
from dclk_compiler.shapes import build_shape
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.syntax import Extent
from dclk_runtime.errors import counted
from dclk_runtime.formula import Apart, Formula, Span, atoms
from dclk_runtime.plans import Plans
from dclk_runtime.shapes import Shape, SubsetSum


def build_shapes(
    formulas: Sequence[Formula], k: int, report: Report, first_use: Callable[[int], Extent]
) -> dict[int, Shape]:
    """The shapes by number. One that is too large is left out, and reported at its first use."""
    shapes: dict[int, Shape] = {}
    entries, wasted = 0, 0.0
    with SddWorker() as worker:
        for number, formula in enumerate(formulas):
            started = time.monotonic()
            try:
                shapes[number] = shape = build_shape(formula, k, worker)
                if isinstance(shape.form, SubsetSum):
                    entries += shape.form.clusters.size
                elif isinstance(shape.form, Plans):
                    entries += shape.form.n_entries
                if entries + worker.elements_made > limits.MAX_FILE_ELEMENTS:
                    report.stopped_early = True
                    raise limits.TooLarge(
                        f"with it, the file's circuits pass {limits.MAX_FILE_ELEMENTS:,} elements"
                    )
            except limits.TooLarge as error:
                message = f"this statement is too large: {error}"
                report.error(Mistake(first_use(number), message, _rewriting(formula)))
                wasted += time.monotonic() - started
                if wasted > limits.MAX_REFUSAL_SECONDS and number + 1 < len(formulas):
                    report.stopped_early = True
            if report.stopped_early:
                break
    return shapes


def report_constant(value: bool, at: Extent, k: int, report: Report) -> None:
    """A warning for a statement that always holds, and an error for one that never does."""
    with_k = f"with {counted(k, 'cluster')}"
    if value:
        advice = "it adds nothing to the loss; check its points, or remove it"
        report.warn(Mistake(at, f"this statement always holds {with_k}", advice))
    else:
        advice = "check its points and the number of clusters, or remove it"
        report.error(Mistake(at, f"this statement can never hold {with_k}", advice))


def _rewriting(formula: Formula) -> str:
    """How to say much the same within the limits."""
    large = [atom for atom in dict.fromkeys(atoms(formula)) if len(atom.slots) > 6]
    if len(large) > 1:
        return "give each large group a statement of its own"
    if large and isinstance(large[0], Apart):
        return "`size(1) g` says the same of a group g, at any size; so does `Apart` for each pair"
    if large and isinstance(large[0], Span):
        return (
            "name the clusters, as in `In(g, {0..4})`; or use a smaller number of clusters, "
            "or several statements on subsets of 8 points or so"
        )
    return "put the parts that `and` joins on lines of their own"
