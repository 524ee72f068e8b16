"""From scores to losses, which are summed and written, and to the factors of their gradients."""

from dclk_runtime.backends.cpu.fused.arguments import TILE, Call, Outcome
from dclk_runtime.backends.cpu.fused.parts import Part
from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.elementary import exp, log
from dclk_runtime.backends.jit.memory import Variable, local_array
from dclk_runtime.backends.jit.values import REAL, Value, filled, first_lanes, maximum, where

# A gathered gradient multiplies a pull by up to 1 / LEAST_SCORE. Beyond these it might overflow.
LEAST_SCORE = 1e-200
_MOST_PULL = 1e20


class Ledger:
    """A statement's *pull* is minus the derivative of its scaled loss by its log score."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._call = part.call
        self._statements = part.statements
        self._before = part.head * part.statements.count
        self._totals = Variable(0.0, TILE)
        self._total = Variable(0.0)
        self._notes = local_array(REAL, TILE)

    def enter_tile(
        self, first: Value, count: Value, scores: Value, least: float
    ) -> tuple[Value, Value]:
        """Up to TILE statements, of which those that score `least` or less are left pending.

        Returns the weights with their scales, and the slope of the log by the score. Their product
        is the pull over the score.
        """
        statements = self._statements
        is_used = first_lanes(count, TILE)
        confidences = (statements.confidences + first).load(TILE, is_used, 1.0)
        weights = (statements.weights + first).load(TILE, is_used)
        pulls = Variable(weights)
        with when(self._call.has_scales > 0):
            for lane in loop(count):
                self._notes[lane] = self._call.scales[self._place(first + lane)]
            pulls.value *= self._notes.load(TILE, is_used)

        # p s + (1 - p)(1 - s), regrouped so that nothing is subtracted from the score.
        trust = 2.0 * confidences - 1.0
        believed = (1.0 - confidences) + trust * scores
        is_sound = (believed > least) & ~(abs(pulls.value) > _MOST_PULL)
        believed = where(is_sound & is_used, believed, 1.0)
        losses = weights * where(believed < 1.0, -log(believed), 0.0)
        self._totals.value += losses
        with when(self._call.has_losses > 0):
            self._notes.store(losses)
            for lane in loop(count):
                self._call.losses[self._place(first + lane)] = self._notes[lane]

        unsound = (is_used & ~is_sound).bits()
        with when(unsound > 0):
            for lane in loop(count):
                with when((unsound >> lane & 1) > 0):
                    self._leave_pending(first + lane)
        return where(is_sound, pulls.value, 0.0), trust / believed

    def enter(self, statement: Value, log_score: Value, is_sound: Value | None = None) -> Value:
        """One statement. With `is_sound` false, it is left pending. Returns its pull."""
        weight = self._statements.weights[statement]
        confidence = self._statements.confidences[statement]
        pull = Variable(weight)
        with when(self._call.has_scales > 0):
            pull.value *= self._call.scales[self._place(statement)]
        is_sound = filled(True) if is_sound is None else is_sound & ~(abs(pull.value) > _MOST_PULL)

        believed = Variable(log_score)
        with when(confidence < 1.0):
            trusted = (2.0 * confidence - 1.0) * exp(log_score)
            total = trusted + (1.0 - confidence)
            believed.value = log(total)
            pull.value *= trusted / total
        loss = where(is_sound, weight * maximum(-believed.value, 0.0), 0.0)
        self._total.value += loss
        with when(self._call.has_losses > 0):
            self._call.losses[self._place(statement)] = loss
        with when(~is_sound):
            self._leave_pending(statement)
        return where(is_sound, pull.value, 0.0)

    def close(self) -> None:
        part = self._part
        entry = part.number * part.call.heads + part.head
        self._call.outcome[entry + Outcome.SUMS] += self._totals.value.sum() + self._total.value

    def _place(self, statement: Value) -> Value:
        return self._before + self._statements.places[statement]

    def _leave_pending(self, statement: Value) -> None:
        self._call.pending[self._before + statement] = 1
        self._call.outcome[Outcome.HAS_TROUBLE] = 1


def report_bad_row(call: Call, saw_one: Value) -> None:
    with when(saw_one):
        call.outcome[Outcome.HAS_TROUBLE] = 1
        call.outcome[Outcome.HAS_BAD_ROW] = 1
