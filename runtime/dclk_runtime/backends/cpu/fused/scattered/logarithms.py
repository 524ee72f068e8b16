"""Runs programs in log space, for the few statements that another kernel has left pending."""

from dclk_runtime.backends.cpu.fused.arguments import (
    TILE,
    Call,
    Forms,
    Kind,
    Statements,
    Variant,
)
from dclk_runtime.backends.cpu.fused.ledger import Ledger
from dclk_runtime.backends.cpu.fused.parts import Part, every_run
from dclk_runtime.backends.cpu.fused.scattered.tiles import Tile, take_logs
from dclk_runtime.backends.jit.control import loop, repeat, when
from dclk_runtime.backends.jit.elementary import exp, log
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import Pointer, Variable, local_array
from dclk_runtime.backends.jit.values import REAL, WHOLE, Value, maximum, minimum, where
from dclk_runtime.backends.job import LOG_ZERO
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO


def scratch_words(values: int) -> int:
    return 3 * values * TILE


@Kernel
def score_in_logs(
    variant: Variant, task: Task, call: Call, statements: Statements, forms: Forms
) -> None:
    """Each part adds to its own copy of the gradient."""
    part = Part(variant, task, call, statements, forms)
    k = part.k
    ledger = Ledger(part)
    pending = call.pending + part.head * statements.count
    chosen = local_array(WHOLE, TILE)
    log_scores = local_array(REAL, TILE)
    for run in every_run(statements, forms):
        first_step, n_steps, n_slots, root = (forms.programs[4 * run.number + i] for i in range(4))
        program = _Program(part, forms.code + 3 * first_step, n_steps, n_slots)
        has_program = run.is_of(Kind.PROGRAM) | (n_slots > 0)  # a constant one reads no slot
        low, high = part.share(where(has_program, run.length, 0))
        cursor = Variable(low)
        for _ in repeat(lambda: cursor.value < high):
            count = _choose(pending + run.first, cursor, high, chosen)
            with when(count > 0):
                for lane in loop(TILE):
                    start = run.start_of(chosen[minimum(lane, count - 1)])
                    program.read_lane(lane, start)
                program.forward()
                log_scores.store(program.logs[root])
                program.backward(root)
            for lane in loop(count):
                statement = run.first + chosen[lane]
                pending[statement] = 0
                pull = ledger.enter(statement, log_scores[lane])
                for slot in loop(where(call.copies > 0, n_slots, 0)):
                    point = statements.slots[run.start_of(chosen[lane]) + slot]
                    sums = part.summed(part.number) + point * k
                    gradient = (program.flows + (FIRST_INPUT + slot * k)).start + lane
                    for j in loop(k):
                        sums[j] += pull * gradient[j * TILE]
    ledger.close()


def _choose(pending: Pointer, cursor: Variable, stop: Value, chosen: Pointer) -> Value:
    """List the next pending statements, up to TILE, and count them."""
    count = Variable(0)
    for _ in repeat(lambda: (cursor.value < stop) & (count.value < TILE)):
        chosen[count.value] = cursor.value
        count.value += pending[cursor.value]
        cursor.value += 1
    return count.value


class _Program:
    def __init__(self, part: Part, code: Pointer, n_steps: Value, n_slots: Value) -> None:
        self._part = part
        self._code = code
        self._n_steps = n_steps
        self._n_slots = n_slots
        self._base = FIRST_INPUT + n_slots * part.k
        self.logs = Tile(part.scratch((self._base + n_steps) * TILE))
        # The share of the score that passes through each value.
        self.flows = Tile(part.scratch((self._base + n_steps) * TILE))
        self._ratios = Tile(part.scratch(n_steps * TILE))  # a step's smaller term over its larger

    def read_lane(self, lane: Value, start: Value) -> None:
        k = self._part.k
        for slot in loop(self._n_slots):
            row = self._part.row(start + slot)
            entries = (self.logs + (FIRST_INPUT + slot * k)).start + lane
            for j in loop(k):
                entries[j * TILE] = row[j]

    def forward(self) -> None:
        part = self._part
        logs = self.logs
        logs[ZERO] = LOG_ZERO
        logs[ONE] = 0.0
        for slot in loop(self._n_slots):
            take_logs(
                logs + (FIRST_INPUT + slot * part.k), part.k, part.variant.logits, part.call.tiny
            )
        for step in loop(self._n_steps):
            a, b, c = self._operands(step)
            product = maximum(logs[a] + logs[b], LOG_ZERO)
            self._ratios[step] = exp(-abs(product - logs[c]))
            logs[self._base + step] = maximum(product, logs[c]) + log(1.0 + self._ratios[step])

    def backward(self, root: Value) -> None:
        """The inputs' flows become the gradient of minus the log score by their logits."""
        logs = self.logs
        flows = self.flows
        k = self._part.k
        flows.start.clear((self._base + self._n_steps) * TILE)
        flows[root] = 1.0
        for done in loop(self._n_steps):
            step = self._n_steps - 1 - done
            a, b, c = self._operands(step)
            larger = flows[self._base + step] / (1.0 + self._ratios[step])
            smaller = larger * self._ratios[step]
            product_leads = logs[a] + logs[b] >= logs[c]
            flows[a] += where(product_leads, larger, smaller)
            flows[b] += where(product_leads, larger, smaller)
            flows[c] += where(product_leads, smaller, larger)
        for first in loop(FIRST_INPUT, self._base, k):
            through = Variable(0.0, TILE)
            for entry in loop(first, first + k):
                through.value += flows[entry]
            for entry in loop(first, first + k):
                flows[entry] = exp(logs[entry]) * through.value - flows[entry]

    def _operands(self, step: Value) -> list[Value]:
        return [self._code[3 * step + column] for column in range(3)]
