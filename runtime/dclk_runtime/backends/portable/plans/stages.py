"""Lays out a batch's plans, so that the calls which do not wait for each other run together.

A chunk is the plans whose memory is held at once. It is cut into bundles, which share nothing. A
bundle is a sequence of stages, and a stage is calls of one routine, from any of the bundle's plans.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dclk_runtime.backends.portable.plans.catalogue import Catalogue, catalogue_of
from dclk_runtime.backends.portable.tensor_math import Statements, statements_on, stretches
from dclk_runtime.backends.statement_tables import Indices, Tables
from dclk_runtime.devices import Cached, all_to_device, to_device
from dclk_runtime.ragged import places_within, ranges, starts_of

MAX_VALUES = 2**23  # held at once over plans and heads, unless one plan has more
_LEAST_BUNDLE = 2**13  # steps; smaller plans are bundled, to fill a program's lanes


@dataclass(eq=False)
class Chunk(Cached):
    """Its plans' memories lie end to end, and every address here is one in that whole."""

    n_values: int
    room: int  # the floats that its largest stage needs
    stages: Indices  # rows of: routine, calls, first entry in `addresses`
    bundles: Indices  # each one's first stage, and then the number of stages
    addresses: Tensor  # for each stage, (calls, arguments + 1): the last is that of the outputs
    roots: Tensor  # the address of each plan's score
    # For each slot:
    slots: Tensor  # its index into the rows in use
    entries: Tensor  # the address of its row
    owners: Tensor  # its plan
    # For each statement. A joint group's statements have one plan.
    plan_of: Tensor
    statements: Statements


class Interpreter(NamedTuple):
    """A way to run chunks, and the sizes that suit it."""

    # Fills in the memory, (heads, values, 2), and the flows, (heads, values), if there are any.
    run: Callable[[Catalogue, Chunk, Tensor, Tensor | None], None]
    most_bundles: int
    room: int  # for a stage, unless one call needs more


def lay_out(
    tables: Tables, runs: Indices, device: torch.device, interpreter: Interpreter
) -> list[Chunk]:
    """For the statements of these runs, and those of the joint groups."""
    catalogue = catalogue_of(tables.library)
    shapes, firsts, counts, starts, widths = runs.T
    plans = np.repeat(catalogue.plan_of_shape[shapes], counts)
    plan_of = np.arange(len(plans))
    slots = tables.on(device, "slots")[to_device(ranges(starts, counts * widths), device)].long()
    statements = statements_on(tables, device).at(to_device(ranges(firsts, counts), device))
    if len(tables.grouped):
        groups, group_of, points, members = _joint_groups(tables, device)
        plan_of = np.concatenate([plan_of, len(plans) + group_of])
        plans = np.concatenate([plans, catalogue.first_group + groups])
        slots = torch.cat([slots, points])
        statements = Statements(*map(torch.cat, zip(statements, members, strict=True)))

    first_slots = starts_of(catalogue.n_slots[plans])
    chunks = []
    for first, last in stretches(starts_of(catalogue.n_values[plans]), MAX_VALUES):
        own = slice(*np.searchsorted(plan_of, [first, last]).tolist())
        own_slots = slots[first_slots[first] : first_slots[last]]
        given = plans[first:last], own_slots, plan_of[own] - first, statements.at(own)
        chunks.append(_chunk(catalogue, tables.library.k, interpreter, *given))
    return chunks


def _joint_groups(
    tables: Tables, device: torch.device
) -> tuple[Indices, Indices, Tensor, Statements]:
    """The batch's groups, each statement's place among them, their slots, and the statements.

    A group's loss has its statements' mean weight, and is split evenly among them.
    """
    circuits = tables.library.circuits
    joint = circuits.joint
    assert joint is not None
    order = np.argsort(joint.group_of[tables.grouped], kind="stable")
    numbers = joint.group_of[tables.grouped[order]].astype(np.int64)
    groups, group_of = np.unique(numbers, return_inverse=True)
    sizes = joint.sizes[groups]
    totals = np.add.reduceat(circuits.weights[joint.members(groups)], starts_of(sizes)[:-1])
    members = Statements(
        places=to_device(tables.places[-len(order) :][order], device),
        weights=to_device((totals / sizes**2)[group_of], device),
        confidences=to_device(np.ones(len(order)), device),
    )
    return groups, group_of, to_device(tables.slots_of(joint.points(groups)), device), members


def _chunk(
    catalogue: Catalogue,
    k: int,
    interpreter: Interpreter,
    plans: Indices,
    slots: Tensor,
    plan_of: Indices,
    statements: Statements,
) -> Chunk:
    bases = starts_of(catalogue.n_values[plans])
    work = starts_of(catalogue.costs[plans])
    bundle_of = work[:-1] // max(_LEAST_BUNDLE, -(-work[-1] // interpreter.most_bundles))

    calls = ranges(catalogue.first_calls[plans], catalogue.n_calls[plans])
    callers = np.repeat(np.arange(len(plans)), catalogue.n_calls[plans])
    keys = np.stack([catalogue.called[calls], catalogue.depths[calls], bundle_of[callers]])
    order = np.lexsort(keys)
    calls = calls[order]
    keys = keys[:, order]
    routines = keys[0]
    alike = _stretch_starts(keys)
    most_calls = np.maximum(1, interpreter.room // catalogue.rooms[routines])
    firsts = np.flatnonzero(places_within(np.diff(alike)) % most_calls == 0)
    counts = np.diff(firsts, append=len(calls))

    widths = catalogue.widths[calls]
    addresses = catalogue.addresses[ranges(catalogue.first_addresses[calls], widths)]
    addresses += np.repeat(bases[callers[order]], widths)
    n_slots = catalogue.n_slots[plans]
    owners = np.repeat(np.arange(len(plans)), n_slots)
    entries = bases[owners] + places_within(n_slots) * k
    sent = all_to_device([addresses, bases[1:] - 1, entries, owners, plan_of], slots.device)
    return Chunk(
        n_values=int(bases[-1]),
        room=int((counts * catalogue.rooms[routines[firsts]]).max()),
        stages=np.stack([routines[firsts], counts, starts_of(widths)[firsts]], axis=1),
        bundles=_stretch_starts(keys[2:, firsts]),
        addresses=sent[0],
        roots=sent[1],
        slots=slots,
        entries=sent[2],
        owners=sent[3],
        plan_of=sent[4],
        statements=statements,
    )


def _stretch_starts(keys: Indices) -> Indices:
    """Where each stretch of equal columns begins, and where the last one ends."""
    return np.flatnonzero(np.diff(keys, prepend=-1, append=-1).any(0))
