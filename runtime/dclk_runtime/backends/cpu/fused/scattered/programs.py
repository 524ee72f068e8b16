"""Interprets schedules, so that one compilation serves every shape.

TILE statements of one shape are gathered, normalised, run in linear space and scattered, all within
a scratch area that stays in the cache.
"""

from dclk_runtime.backends import schedules
from dclk_runtime.backends.cpu.fused.arguments import (
    TILE,
    Call,
    Column,
    Forms,
    Kind,
    Statements,
    Variant,
)
from dclk_runtime.backends.cpu.fused.ledger import Ledger, report_bad_row
from dclk_runtime.backends.cpu.fused.parts import Part, Run
from dclk_runtime.backends.cpu.fused.rows import prefetch
from dclk_runtime.backends.cpu.fused.scattered.tiles import Mover, Tile
from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import Pointer, Variable
from dclk_runtime.backends.jit.values import Value, minimum, where
from dclk_runtime.backends.job import SAFE_SCORE
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO


def scratch_words(k: int, places: int) -> int:
    return (k + places) * TILE


@Kernel
def score_programs(
    variant: Variant, task: Task, call: Call, statements: Statements, forms: Forms
) -> None:
    """Each part clears and fills its own copy of the gradient."""
    part = Part(variant, task, call, statements, forms)
    k = part.k
    mover = Mover(variant, part.x, part.k, call.tiny)
    ledger = Ledger(part)
    spare = Tile(part.scratch(k * TILE))
    values = spare + k
    wants_gradient = call.copies > 0
    sums = part.summed(part.number)
    with when(wants_gradient):
        sums.clear(statements.n_points * k)
    values[ZERO] = 0.0
    values[ONE] = 1.0
    for run, low, high in part.runs(Kind.PROGRAM, _each_tile):
        shape = forms.schedules + run.number * schedules.COLUMNS
        steps = forms.steps + 4 * shape[schedules.START]
        n_steps = where(wants_gradient, shape[schedules.STEPS], shape[schedules.FORWARD])
        n_slots = shape[schedules.SLOTS]
        for done in loop(low * TILE, high * TILE, TILE):
            count = minimum(run.length - done, TILE)
            start = run.start_of(done)
            # Rows lie anywhere in x, and waiting for them costs more than a small circuit does.
            coming = start + count * run.width
            last = minimum(coming + TILE * run.width, statements.n_named)
            for slot in loop(run.width):
                for mention in loop(coming + slot, last, run.width):
                    prefetch(part.row(mention), k)
                # A slot that the circuit does not read is still checked.
                inputs = spare + where(slot < n_slots, k + FIRST_INPUT + slot * k, 0)
                mover.read(statements.named + start + slot, run.width, count, inputs)
            _run(values.start, steps, n_steps)
            scores = values[shape[schedules.ROOT]]
            weights, slopes = ledger.enter_tile(run.first + done, count, scores, SAFE_SCORE)
            for slot in loop(where(wants_gradient, n_slots, 0)):
                for mention in loop(coming + slot, last, run.width):
                    prefetch(sums + statements.slots[mention] * k, k)
                inputs = values + (FIRST_INPUT + slot * k)
                places = forms.slopes + shape[schedules.SLOPES] + slot * k
                mean = Variable(0.0, TILE)
                for j in loop(k):
                    mean.value += inputs[j] * (values.start + places[j]).load(TILE)
                for j in loop(k):
                    # In this order, no intermediate product underflows or overflows.
                    ratio = (mean.value - (values.start + places[j]).load(TILE)) * slopes
                    spare[j] = ratio * inputs[j] * weights
                mover.add(spare, statements.slots + start + slot, run.width, count, sums)
    ledger.close()
    report_bad_row(call, mover.saw_bad_row)


def _each_tile(run: Run) -> tuple[Value, Value]:
    return (run.length + (TILE - 1)) // TILE, run.shape[Column.COST]


def _run(values: Pointer, steps: Pointer, count: Value) -> None:
    for first in loop(0, 4 * count, 4):
        a, b, c, d = (values + steps[first + column] for column in range(4))
        d.store(a.load(TILE) * b.load(TILE) + c.load(TILE))
