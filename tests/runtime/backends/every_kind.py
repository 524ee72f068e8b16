"""Statements of every form, hard and soft, which the tests of other devices share."""

import numpy as np

import dclk

ROWS = 48
TEXT = """
    Triplet(0, 1, 2) confidence 0.9
    Apart(40, 41) weight 3
    Apart(41, 42)
    Apart(44, 45)
    Together(45, 46) implies Apart(46, 47)
    Together({0..32}) confidence 0.99
    Together({2..39}) weight 2 confidence 0.8
    In({0..34}, {0, 2}) confidence 0.999
    span(2) {3..38} confidence 0.999
    not Together({4..36}) weight 0.5 confidence 0.75
    size(8..30) all
    total(..20) load of {25..42} in 1
    mean(1..5) load of {30..39} confidence 0.9
    Apart({0..2}, {3..5})
"""


def every_kind(k=3):
    data = {"load": np.arange(ROWS) % 7}
    return dclk.compile(TEXT, k, data=data, joint=True, check=False)
