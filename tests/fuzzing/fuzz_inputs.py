"""What the fuzzers draw their inputs from, and what they do with the circuits that come out."""

import json

import numpy as np
import torch
from hypothesis import strategies as st

import dclk
from dclk.cli.circuit_summary import circuit_facts, overview
from dclk_grammar import syntax
from dclk_grammar.parser import parse


def one_of(text, mark=" "):
    return st.sampled_from(text.split(mark))


def joined(parts, mark, least=0, most=6):
    return st.lists(parts, min_size=least, max_size=most).map(mark.join)


def template(text, *parts):
    return st.builds(text.format, *parts)


@st.composite
def mangled(draw, texts, pieces):
    text = draw(texts)
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(pieces) + text[at + draw(st.integers(0, 3)) :]
    return text


NUMBER = one_of("0 1 2 3 4 5 0 1 2 3 4 5 -1 007 2147483647 1e999 0.75 " + "9" * 19)
POINT = st.one_of(one_of("0 1 2 3 4 5"), NUMBER, one_of(r'a b "a" "" "\u0000" "\ud800" "\x"'))
RANGE = template("{}..{}", NUMBER, NUMBER)
SET = one_of("g all") | template("{{{}}}", joined(POINT | RANGE | st.just("g"), ", ", 1, 3))
BOUNDS = NUMBER | RANGE | template("{}..", NUMBER)
ATOM = st.one_of(
    template("{}({})", one_of("Together Apart"), joined(POINT, ", ", 2, 3) | SET),
    template("{}({})", one_of("Triplet In F"), joined(POINT | SET, ", ", 2, 3)),
    template("span({}) {}", BOUNDS, SET),
    template("size({}) {}{}", BOUNDS, SET, one_of("| in 0| in 9", "|")),
)
FORMULA = st.recursive(
    ATOM,
    lambda inner: (
        template("not {}", inner)
        | template("({} {} {})", inner, one_of("and or implies iff"), inner)
    ),
    max_leaves=3,
)
LINE = st.one_of(
    FORMULA,
    template("tag: {} {} {}", FORMULA, one_of("weight confidence"), NUMBER),
    template("def G(a, b) = {}", FORMULA),
    template("group h = {}", SET),
    template("{} {}", one_of("clusters points"), NUMBER | RANGE | st.just("auto")),
    template("names {} = {}", POINT, NUMBER),
)
PRELUDE = "group g = {1, 2}\ndef F(a, b) = Apart(a, b)\n"
PIECE = one_of('( ) { } , : = " \n \r # \\ .. - \0 \ud800 \ufeff in not def \u0663') | st.text(
    max_size=2
)
SOURCE = joined(LINE, "\n", 1, 3).map(PRELUDE.__add__)


JUNK = st.binary(max_size=40) | SOURCE.map(lambda text: text.encode("utf-16")[:-1])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 9) | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=6,
)


def statements_in(source):
    return [item for item in parse(source) if isinstance(item, syntax.Statement)]


def use(circuits):
    """What a user does with circuits, on data that is small enough. None of it may be refused."""
    circuits.describe(range(len(circuits)), 20)
    circuits._repr_html_()
    json.dumps([overview(circuits), circuit_facts(circuits)], allow_nan=False)
    assert all(shape.cost >= 0 for shape in circuits.shapes)
    n, k = circuits.n_points or circuits.min_rows or 1, circuits.n_clusters
    if n * k > 10_000:
        return
    logits = torch.linspace(-3, 3, n * k).reshape(n, k).sin().requires_grad_()
    expert = dclk.ExpertLoss(circuits)
    expert(logits=logits).backward()
    assert sum(map(len, expert.batches(2))) == len(circuits)
    assert len(dclk.combine(circuits, circuits)) == 2 * len(circuits)
    held = circuits.satisfied(labels := np.arange(n) % k)
    if circuits.ids:
        moved = circuits.match_ids(list(circuits.ids)[::-1])
        assert moved.satisfied(labels[::-1]).tolist() == held.tolist()
    best = dclk.decode(circuits, logits.softmax(1))
    assert best.violated == np.flatnonzero(~circuits.satisfied(best.labels)).tolist()
    if dclk.find_conflict(circuits).status == "conflict":
        assert best.violated


def assert_scores_follow_the_labels(circuits):
    """Where every row is sure of its cluster, just the statements that hold are probable."""
    k = circuits.n_clusters
    labels = torch.randint(k, (8, circuits.n_points), generator=torch.Generator().manual_seed(0))
    logits = 50 * torch.eye(k, dtype=torch.float64)[labels]
    losses = dclk.ExpertLoss(circuits, "none")(logits=logits).numpy()
    probable = np.exp(-losses / circuits.weights) > 0.5
    assert probable.tolist() == [circuits.satisfied(each).tolist() for each in labels]
