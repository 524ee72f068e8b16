"""Gives the clusters of compiled shapes other numbers, and builds no circuit for it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.formula import Formula, Whole, clusters_named, renumber
from dclk_runtime.circuits.plans import MAX_VALUES, Plans
from dclk_runtime.circuits.shapes import Form, Program, Shape, SubsetSum, whole_form
from dclk_runtime.circuits.value_numbers import FIRST_INPUT

Build = Callable[[Formula], Shape]
Numbers = NDArray[np.int32]  # each cluster's new number


def renumber_shape(shape: Shape, moves: Mapping[int, int], k: int | None, build: Build) -> Shape:
    """`moves` has the clusters that change. k is None for an outline, which has no circuit.

    Only a shape in which two clusters become one is built again.
    """
    own = {j: moves.get(j, j) for clusters in clusters_named(shape.formula) for j in clusters}
    if all(old == new for old, new in own.items()):
        return shape
    formula = renumber(shape.formula, own)
    if k is None:
        return replace(shape, formula=formula)
    if len(set(own.values())) < len(own):
        return build(formula)
    form = _permuted(shape.form, formula, _permutation(own, k))
    if isinstance(form, Plans) and form.n_values(k)[0] > MAX_VALUES:
        return build(formula)
    return replace(shape, formula=formula, form=form)


def _permutation(own: Mapping[int, int], k: int) -> Numbers:
    """A formula treats alike all the clusters that it does not name, so they go anywhere."""
    numbers = np.arange(k, dtype=np.int32)
    numbers[list(own)] = list(own.values())
    numbers[sorted(set(own.values()) - own.keys())] = sorted(own.keys() - set(own.values()))
    return numbers


def _permuted(form: Form, formula: Formula, numbers: Numbers) -> Form:
    k = len(numbers)
    match form:
        case Program(_, code, root):
            return replace(
                form,
                code=_new_inputs(code, form, numbers),
                root=int(_new_inputs(np.array(root), form, numbers)),
            )
        case SubsetSum(clusters):
            return replace(form, clusters=np.append(numbers, np.int32(k))[clusters])
        case Plans():
            return _after_copying(form, numbers)
    assert isinstance(formula, Whole)
    return whole_form(formula, k)


def _new_inputs(values: NDArray[np.int32], program: Program, numbers: Numbers) -> NDArray[np.int32]:
    k = len(numbers)
    clusters = (values - FIRST_INPUT) % k
    is_input = (values >= FIRST_INPUT) & (values < program.first_result(k))
    return np.where(is_input, values - clusters + numbers[clusters], values).astype(np.int32)


def _after_copying(plan: Plans, numbers: Numbers) -> Plans:
    """It first copies each slot's row in the old order, and then runs on the copies."""
    k = len(numbers)
    n_slots = int(plan.plans[0, 0])

    def joined(*tables: object) -> NDArray[np.int32]:
        return np.concatenate([np.asarray(table, np.int32) for table in tables])

    return Plans(
        routines=joined([[1, k, 0, k]], plan.routines),
        inputs=joined(np.column_stack([np.zeros(k), numbers]), plan.inputs),
        code=plan.code,
        outputs=joined(FIRST_INPUT + np.arange(k), plan.outputs),
        plans=joined(plan.plans + np.array([0, n_slots])),
        calls=joined(np.zeros(n_slots), plan.calls + 1),
        arguments=joined(k * np.arange(n_slots), plan.arguments + n_slots * k),
    )
