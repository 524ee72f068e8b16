"""Every plan of some circuits in one set of tables, so that one launch can run any of them."""

from typing import NamedTuple

import numpy as np

from dclk_runtime.backends.library import Library
from dclk_runtime.backends.portable.plans.levels import Levels, backward_levels, forward_levels
from dclk_runtime.backends.statement_tables import Indices
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.devices import Cached
from dclk_runtime.ragged import ranges, starts_of


class Routine(NamedTuple):
    n_arguments: int
    inputs: Indices  # (2, inputs): an argument's number, and an offset from it
    forward: Levels
    backward: Levels

    @property
    def room(self) -> int:
        """The floats that one call needs. A forward value is two: see `scoring`."""
        return 2 * self.forward.n_values + self.backward.n_values


class Catalogue(Cached):
    """The shapes' plans, and then the joint groups'. Equal routines are kept once."""

    def __init__(self, circuits: Circuits) -> None:
        k = circuits.n_clusters
        forms = [shape.form for shape in circuits.shapes]
        sets = [form for form in forms if isinstance(form, Plans)]
        self.plan_of_shape = starts_of(np.array([isinstance(form, Plans) for form in forms]))[:-1]
        self.first_group = len(sets)
        if circuits.joint:
            sets.append(circuits.joint.plans)

        self.routines: list[Routine] = []
        self._numbers: dict[tuple[int, bytes, bytes, bytes], int] = {}
        # For each plan:
        self.n_slots, self.n_calls = np.concatenate([each.plans for each in sets], dtype=np.int64).T
        self.n_values = np.concatenate([each.n_values(k) for each in sets])
        self.costs = np.concatenate([each.costs for each in sets])
        self.first_calls = starts_of(self.n_calls)
        # For each call:
        self.called = np.concatenate([self._enter(each)[each.calls] for each in sets])
        self.depths = np.concatenate([_depths(each, k) for each in sets])
        self.widths = np.array([routine.n_arguments + 1 for routine in self.routines])[self.called]
        self.first_addresses = starts_of(self.widths)
        self.addresses = np.concatenate([_addresses(each, k) for each in sets])
        self.rooms = np.array([routine.room for routine in self.routines])

    def _enter(self, plans: Plans) -> Indices:
        """The numbers that these plans' routines have here."""
        starts = plans.starts
        numbers = []
        for number, n_arguments in enumerate(plans.routines[:, 0].tolist()):
            inputs = plans.inputs[starts.inputs[number] : starts.inputs[number + 1]]
            code = plans.code[starts.code[number] : starts.code[number + 1]]
            outputs = plans.outputs[starts.outputs[number] : starts.outputs[number + 1]]
            key = n_arguments, inputs.tobytes(), code.tobytes(), outputs.tobytes()
            if key not in self._numbers:
                self._numbers[key] = len(self.routines)
                forward = forward_levels(len(inputs), code, outputs)
                sources = inputs.T.astype(np.int64, order="C")
                self.routines.append(
                    Routine(n_arguments, sources, forward, backward_levels(forward))
                )
            numbers.append(self._numbers[key])
        return np.array(numbers, np.int64)


def catalogue_of(library: Library) -> Catalogue:
    return library.derived("plan catalogue", lambda: Catalogue(library.circuits))


def _written(plans: Plans, k: int) -> Indices:
    """Where each call's outputs begin in its plan's memory."""
    starts = plans.starts
    opening = np.diff(starts.slots) * k - starts.results[starts.calls[:-1]]
    written: Indices = np.repeat(opening, plans.plans[:, 1]) + starts.results[:-1]
    return written


def _addresses(plans: Plans, k: int) -> Indices:
    """Each call's arguments and then the place of its outputs, end to end."""
    ends = plans.starts.arguments[1:]
    return np.insert(plans.arguments.astype(np.int64), ends, _written(plans, k))


def _depths(plans: Plans, k: int) -> Indices:
    """For each call, the length of the longest chain of calls that it must wait for."""
    starts = plans.starts
    n_arguments, n_inputs = plans.routines.T[:2]
    first = starts_of(n_arguments)
    reach = np.zeros(first[-1], np.int64)  # of each routine from each of its arguments
    np.maximum.at(reach, np.repeat(first[:-1], n_inputs) + plans.inputs[:, 0], plans.inputs[:, 1])

    counts = n_arguments[plans.calls]
    callers = np.repeat(np.arange(len(counts)), counts)
    # Addresses as places among the outputs of all calls. A slot's row lies before its plan's.
    lows = plans.arguments + (starts.results[:-1] - _written(plans, k))[callers]
    highs = lows + reach[ranges(first[plans.calls], counts)]
    openings = np.repeat(starts.results[starts.calls[:-1]], plans.plans[:, 1])[callers]
    firsts = np.searchsorted(starts.results, np.maximum(lows, openings), "right") - 1
    ends = np.searchsorted(starts.results, highs, "right")

    depths = [0] * len(counts)
    for caller, start, end in np.stack([callers, firsts, ends], axis=1)[highs >= openings].tolist():
        depths[caller] = max(depths[caller], 1 + max(depths[start:end]))
    return np.array(depths, np.int64)
