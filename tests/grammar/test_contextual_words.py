"""The words that came with columns are still good names."""

import random
import re

import pyarrow as pa
import pytest

import dclk
from dclk_compiler.pipeline import compile_source
from dclk_grammar.contextual_words import TERMINALS
from helpers import seeds

# G is a group, D a def of one point, E a def of two, P and Q are parameters, and N is a label.
SOURCE = """
group G = {1, 2}
def D(P) = In(P, 0)
def E(P, Q,) = not Together({P, Q}) and D(Q)
D(3)
D(3) weight 2
D(4,) confidence 0.9
D(
3
)
E(1, 2) and D(5) or
D(4)
(D(3) and
D(4))
N: D(3)
N:
  E(0, 3)
Together({G})
Together({G, 3}, G)
Together({3, G
}, 0,
G)
Apart({
G,})
span(1) G
size(1) G in 1
size(1) G weight 2
In(G, {0, 1})
"""


def meaning(names):
    text = re.sub(r"\b[GDEPQN]\b", lambda letter: names[letter[0]], SOURCE)
    circuits = compile_source(text, "", 3, None, None, outline=True)
    columns = (circuits.rows, circuits.shape_of, circuits.weights, circuits.lines)
    return [shape.formula for shape in circuits.shapes], [each.tolist() for each in columns]


@pytest.mark.parametrize("word", TERMINALS)
def test_a_word_may_be_any_name(word):
    plain = {letter: letter for letter in "GDEPQN"}
    expected = meaning(plain)
    for letters in ("GPN", "DQN", "E"):
        assert meaning(plain | dict.fromkeys(letters, word)) == expected


def test_they_may_be_all_the_names_at_once():
    expected = meaning({letter: letter for letter in "GDEPQN"})
    words = [*TERMINALS, *map(str.upper, TERMINALS)]
    for seed in seeds(10):
        assert (
            meaning(dict(zip("GDEPQN", random.Random(seed).sample(words, 6), strict=True)))
            == expected
        )


@pytest.mark.parametrize("word", TERMINALS)
def test_a_word_may_be_a_column_beside_its_other_uses(word):
    text = """group X = {where X == 1 or X is missing}
    def total_(X) = In({X, 1 where X in {1}}, 0)
    size(1) {X where X > 0}
    total(1) X of X in 0
    share(..0.5) X
    X: for each X by X in X: Together({X where X is not missing})
    """
    found = dclk.compile(
        text.replace("X", word), 2, data=pa.table({word: [0, 1, 1, 0]}), check=False
    )
    assert [found.statement(index).points for index in range(4)] == [
        (1, 2),
        (1, 2),
        (0, 3, 1, 2),
        (1, 2),
    ]
