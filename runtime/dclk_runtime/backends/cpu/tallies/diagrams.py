"""Short statements, by a decision diagram whose nodes are every state of `layers`.

It depends on no chance, so one diagram serves all clusters and heads, in the lanes of a vector.
Probabilities are kept as a mantissa and a power of two, and only added and multiplied. So no odds
are too sharp, and the terms may be of any size.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dclk_runtime.backends.cpu.fused.arguments import LINE, TILE
from dclk_runtime.backends.cpu.fused.parts import rounded_up
from dclk_runtime.backends.cpu.fused.scattered.tiles import Tile
from dclk_runtime.backends.cpu.fused.sizes.log_odds import Scratch
from dclk_runtime.backends.cpu.tallies.items import Ints, Items, Lanes, Statement, Statements
from dclk_runtime.backends.cpu.tallies.layers import DROPPED, MET, NextLayer, Step, pair_at
from dclk_runtime.backends.jit.control import loop, repeat, when
from dclk_runtime.backends.jit.elementary import Scaled, power_of_two, scaled_exp
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import INDEX, Pointer, Variable, local_array
from dclk_runtime.backends.jit.records import Array, Record
from dclk_runtime.backends.jit.values import WHOLE, Operand, Value, filled, maximum, minimum, where
from dclk_runtime.backends.job import LOG_FLOOR
from dclk_runtime.backends.library import Library
from dclk_runtime.circuits.shapes import Shape, Tally, WeightedTally
from dclk_runtime.circuits.sums import FEW_ROWS
from dclk_runtime.ragged import starts_of

LONGEST = 256  # points. Every `size` of so many fits, as does any statement of `FEW_ROWS`.

_MOST_NODES = 2**FEW_ROWS
_NODES_PER_CLUSTER = 2**12  # which cost about as much as an inversion
_ZERO = -(2**60)  # as a power of two
_ENDS = 2  # `MET` and `DROPPED`, whose entries lie before a layer's
_STEP_WORDS = 3  # a slot, and its two terms


class _Event(NamedTuple):
    """Two inequalities that some clusters must meet."""

    first_cluster: int
    n_clusters: int
    upper: int  # the first one's limit
    lower: int
    most_nodes: int


class Tables(Record):
    """What is known of each shape. The places have one entry more, for the end."""

    event_places = Array(WHOLE)
    step_places = Array(WHOLE)
    events = Array(WHOLE)
    steps = Array(WHOLE)
    is_left = Array(WHOLE)


class Diagrams:
    """Scores the tallies whose diagrams are small."""

    def __init__(self, library: Library) -> None:
        shapes = library.circuits.shapes
        events = [list(_events(shape)) if shape.n_slots <= LONGEST else [] for shape in shapes]
        self._most_nodes = np.array([own[0].most_nodes if own else 0 for own in events])
        widths = library.widths * (self._most_nodes > 0)
        # 1 for the weighted tallies that are too long. The kernel adds those with too many nodes.
        is_weighted = [isinstance(shape.form, WeightedTally) for shape in shapes]
        self._is_left = (is_weighted & (widths == 0)).astype(np.int64)
        self._tables = Tables.pack(
            starts_of(np.array(list(map(len, events)))),
            starts_of(widths),
            np.array([event for own in events for event in own], np.int64),
            _steps(shapes, widths),
            self._is_left,
        )

    def score(self, items: Items) -> Ints:
        """Returns the statements that are left."""
        nodes = self._most_nodes[items.shapes] * (1 - self._is_left[items.shapes])
        if len(chosen := np.flatnonzero(nodes)):
            scratch = Scratch.of(_Diagram.words(int(nodes.max())), items.threads)
            _score(None, len(chosen), items.threads, items.pack(chosen), self._tables, scratch)
        return np.flatnonzero(self._is_left[items.shapes])


def _events(shape: Shape) -> Iterator[_Event]:
    n = shape.n_slots
    match shape.form:
        case Tally(lows, highs):
            first = 0
            for (low, high), alike in groupby(zip(lows.tolist(), highs.tolist(), strict=True)):
                count = len(list(alike))
                if low > 0 or high < n:
                    yield _Event(first, count, high, -low, n * (n + 1) // 2)
                first += count
        case WeightedTally(inequalities, clusters):
            upper, lower = [*(each.limit for each in inequalities), 0, 0][:2]
            most = 2**n if n <= FEW_ROWS else len(clusters) * _NODES_PER_CLUSTER
            yield _Event(clusters.start, len(clusters), upper, lower, min(most, _MOST_NODES))


def _steps(shapes: tuple[Shape, ...], widths: Ints) -> Ints:
    """The largest terms come first, which settles the most states early."""
    starts = starts_of(widths)
    owners = np.arange(len(shapes)).repeat(widths)
    steps = np.zeros((starts[-1], _STEP_WORDS), np.int64)
    steps[:, 0] = np.arange(starts[-1]) - starts[owners]
    for number in np.flatnonzero(widths).tolist():
        terms = steps[starts[number] : starts[number + 1], 1:]
        if isinstance(form := shapes[number].form, WeightedTally):
            for column, inequality in enumerate(form.inequalities):
                terms[:, column] = inequality.terms
        else:
            terms[:] = 1, -1
    return steps[np.lexsort((-np.abs(steps[:, 1]), owners))]


class _Diagram:
    """Side 1 of a point is inside the cluster."""

    @staticmethod
    def words(most_nodes: int) -> int:
        """The layer that shows a diagram to be too large may triple its nodes."""
        per_node = 3 * 2 + 1 + TILE + 4 * TILE
        return (most_nodes + _ENDS + 1) * per_node + 2 * TILE * LONGEST + 2 * LINE

    def __init__(self, width: Value, steps: Pointer, event: Pointer, memory: Pointer) -> None:
        self._width = width
        self._steps = steps
        self._layers = local_array(WHOLE, LONGEST + 2)  # where each begins
        self._widest = Variable(1)
        _, _, upper, lower, most = (event[field] for field in range(len(_Event._fields)))
        self._children = memory.to(INDEX)  # for each node and side, a place in the next layer
        free = memory + rounded_up(most, LINE)
        self.fits = self._build(free.to(WHOLE), (upper, lower), most)

        self._chances = Tile(free)  # for each step and side
        # For each node, the lesser side's share in its probability. It is negative for side 0.
        self._shares = self._chances + 2 * width
        self._free = self._shares + self._layers[width]

    def score(self, lanes: Lanes) -> Value:
        """From the last layer to the root, each node's probability of meeting both limits."""
        for layer in (0, 1):
            self._write(layer, MET, Scaled(filled(1.0), filled(0)))
            self._write(layer, DROPPED, Scaled(filled(1.0), filled(_ZERO)))
        for done in loop(self._width):
            step = self._width - 1 - done
            chances = self._read_chances(lanes, step)
            for node in loop(self._layers[step], self._layers[step + 1]):
                ways = []
                for side, chance in enumerate(chances):
                    child = self._read(step + 1, self._children[2 * node + side])
                    ways.append(
                        Scaled(chance.mantissa * child.mantissa, chance.power + child.power)
                    )
                power = maximum(ways[0].power, ways[1].power)
                outside, inside = (way.mantissa * power_of_two(way.power - power) for way in ways)
                total = outside + inside
                self._shares[node] = where(inside < outside, inside, outside * -1.0) / total
                self._write(step, node - self._layers[step], Scaled(total, power).tidied())
        root = self._read(0, 0)
        return where(root.power > _ZERO // 2, root.log(), LOG_FLOOR)

    def write_slopes(self, lanes: Lanes, is_possible: Value) -> None:
        """From the root on, the share of the probability that flows through each node."""
        self._layer(0)[0] = where(is_possible, 1.0, 0.0)
        for step in loop(self._width):
            start, end, stop = (self._layers[step + index] for index in range(3))
            flows = self._layer(step)
            later = self._layer(step + 1)
            for node in loop(-_ENDS, stop - end):
                later[node] = 0.0
            totals = Variable(0.0, TILE), Variable(0.0, TILE)
            for node in loop(start, end):
                share = self._shares[node]
                is_inside_less = share.reread() >= 0  # the sign of 0 counts too
                lesser = flows[node - start] * abs(share)
                greater = flows[node - start] - lesser
                for side, is_less in enumerate((~is_inside_less, is_inside_less)):
                    flow = where(is_less, lesser, greater)
                    later[self._children[2 * node + side]] += flow
                    totals[side].value += flow
            outside, inside = (self._chances[2 * step + side] for side in (0, 1))
            slopes = totals[1].value * outside - totals[0].value * inside
            lanes.write_slopes(self._steps[_STEP_WORDS * step], slopes)

    def _build(self, rooms: Pointer, limits: tuple[Value, Value], most_nodes: Value) -> Value:
        least = Variable(0), Variable(0)
        most = Variable(0), Variable(0)

        def count_in(step: Value, sign: int) -> tuple[Value, Value]:
            terms = pair_at(self._steps + (_STEP_WORDS * step + 1))
            for term, low, high in zip(terms, least, most, strict=True):
                low.value += sign * minimum(term, 0)
                high.value += sign * maximum(term, 0)
            return terms

        for each in loop(self._width):
            count_in(each, 1)
        rooms[0], rooms[1] = limits
        self._layers[0] = 0
        self._layers[1] = 1
        step = Variable(0)
        for _ in repeat(
            lambda: (step.value < self._width) & (self._layers[step.value + 1] <= most_nodes)
        ):
            terms = count_in(step.value, -1)
            later = Step(terms, (least[0].value, least[1].value), (most[0].value, most[1].value))
            start, end = pair_at(self._layers + step.value)
            layer = NextLayer(rooms, start, end)
            for way in layer.ways(later):
                self._children[2 * way.parent + way.side], _ = layer.enter(way)
            self._layers[step.value + 2] = end + layer.size
            self._widest.value = maximum(self._widest.value, layer.size)
            step.value += 1
        return step.value.equals(self._width)

    def _read_chances(self, lanes: Lanes, step: Value) -> list[Scaled]:
        odds = lanes.odds(self._steps[_STEP_WORDS * step])
        ratio = scaled_exp(-abs(odds))
        usual = 1.0 / (1.0 + ratio.plain())
        chances = []
        for side, is_usual in enumerate((odds <= 0.0, odds > 0.0)):
            mantissa = where(is_usual, usual, usual * ratio.mantissa)
            chances.append(Scaled(mantissa, where(is_usual, 0, ratio.power)))
            self._chances[2 * step + side] = chances[side].plain()
        return chances

    def _layer(self, step: Operand) -> Tile:
        """Only two are kept. Each has its nodes' mantissas, and then their powers."""
        return self._free + ((filled(step) & 1) * 2 * self._length + _ENDS)

    @property
    def _length(self) -> Value:
        return self._widest.value + _ENDS

    def _read(self, step: Operand, node: Operand) -> Scaled:
        layer = self._layer(step)
        return Scaled(layer[node], layer[self._length + node].reread())

    def _write(self, step: Operand, node: Operand, number: Scaled) -> None:
        layer = self._layer(step)
        layer[node] = number.mantissa
        layer[self._length + node] = number.power.reread()


@Kernel
def _score(variant: None, task: Task, given: Statements, tables: Tables, scratch: Scratch) -> None:
    statement = Statement(task, given)
    steps = tables.steps + _STEP_WORDS * tables.step_places[statement.shape]
    for index in loop(*pair_at(tables.event_places + statement.shape)):
        event = tables.events + index * len(_Event._fields)
        diagram = _Diagram(statement.width, steps, event, scratch.own(task))
        with when(~diagram.fits):
            tables.is_left[statement.shape] = 1
        with when(diagram.fits):
            for lanes in statement.items(*pair_at(event)):
                log_scores = diagram.score(lanes)
                lanes.write_log_scores(log_scores)
                with when(given.wants_slopes > 0):
                    diagram.write_slopes(lanes, log_scores > LOG_FLOOR)
