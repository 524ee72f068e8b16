"""Makes Triton's interpreter refuse what a card would get wrong, and it would not.

The interpreter runs one program after another, and all of a program's threads in step. Here a
launch fails if it touches memory outside its arguments, or if two accesses to one address, not both
loads and not both atomic, have no order on a card: they are of two programs, or no barrier is
between them.
"""

from collections import defaultdict

import numpy as np
import torch
from triton.runtime import interpreter

from stand_in import OnDevice

_CLASHES = {"load": ("store", "atomic"), "store": ("load", "store", "atomic")}
_CLASHES["atomic"] = "load", "store"
# Each thread keeps to its own scratch, as compile_for_cards.py checks, so it needs no barrier.
_WITHOUT_BARRIERS = {"run_blocks"}


class Launch:
    def __init__(self, name, tensors):
        self.name = name
        self.spans = np.array([[x.data_ptr(), x.data_ptr() + x.nbytes] for x in tensors], np.uint64)
        self.of_others = defaultdict(set)  # addresses, by the kind of access
        self.of_program = defaultdict(set)
        self.since_barrier = defaultdict(set)

    def next_program(self):
        for kind, addresses in self.of_program.items():
            self.of_others[kind] |= addresses
        self.of_program.clear()
        self.since_barrier.clear()

    def note(self, kind, pointers, mask):
        touched = np.unique(pointers.data[np.broadcast_to(mask.data, pointers.data.shape)])[:, None]
        is_inside = (self.spans[:, 0] <= touched) & (touched < self.spans[:, 1])
        assert is_inside.any(1).all(), f"{self.name}: a {kind} lies outside its tensors"
        addresses = set(touched.ravel().tolist())
        for other in _CLASHES[kind]:
            race = f"{self.name}: a {kind} races with a {other}"
            assert addresses.isdisjoint(self.of_others[other]), f"{race} of another program"
            assert addresses.isdisjoint(self.since_barrier[other]), f"{race}: it needs a barrier"
        self.of_program[kind] |= addresses
        if self.name not in _WITHOUT_BARRIERS:
            self.since_barrier[kind] |= addresses


def watch_launches(monkeypatch):
    """Returns the launches as they come. Their tensors must be on the stand-in device."""
    launches = []
    builder = interpreter.interpreter_builder
    run = interpreter.InterpretedFunction.run

    def launch(kernel, *arguments, **options):
        tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
        assert all(isinstance(x, OnDevice) and x.is_contiguous() for x in tensors)
        launches.append(Launch(kernel.__name__, [x.held for x in tensors]))
        return run(kernel, *(getattr(x, "held", x) for x in arguments), **options)

    def before(name, note):
        method = getattr(builder, name)

        def noted(*arguments):
            note(launches[-1], *arguments)
            return method(*arguments)

        monkeypatch.setattr(builder, name, noted)

    monkeypatch.setattr(interpreter.InterpretedFunction, "run", launch)
    before("set_grid_idx", lambda own, *_: own.next_program())
    before("create_barrier", lambda own: own.since_barrier.clear())
    before("create_masked_load", lambda own, at, mask, *_: own.note("load", at, mask))
    before("create_masked_store", lambda own, at, _, mask, *__: own.note("store", at, mask))
    before("create_atomic_rmw", lambda own, _, at, __, mask, *___: own.note("atomic", at, mask))
    return launches
