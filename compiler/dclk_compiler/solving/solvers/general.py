"""The general solver, for what no special method takes. It is loaded when it is first needed."""

import warnings
from collections.abc import Callable
from functools import cache

import numpy as np

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.problem import Ints, Outcome, Problem
from dclk_runtime.errors import DclkWarning


def search(problem: Problem, budget: Budget, hint: Ints | None) -> Outcome:
    if not budget.left:
        return Outcome(None, False)
    if np.isinf(problem.costs).all(1).any():
        return Outcome(None, True)
    return _solver()(problem, budget, hint)


@cache
def _solver() -> Callable[[Problem, Budget, Ints | None], Outcome]:
    try:
        from dclk_compiler.solving.solvers.cp_sat import search as cp_sat
    except Exception as error:  # a clash of libraries, or of protobuf's versions, takes any form
        from dclk_compiler.solving.solvers.integer_program import search as integer_program

        warnings.warn(
            f"OR-Tools cannot be imported, so a weaker solver takes its place: {error}"
            "\nhelp: if this program imports highspy, whose library clashes with that of OR-Tools, "
            "run dclk in a process without it; otherwise reinstall ortools",
            DclkWarning,
            stacklevel=2,
        )
        return integer_program
    return cp_sat
