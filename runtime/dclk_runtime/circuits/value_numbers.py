"""How a program numbers its values: the two constants, then the inputs, then the results."""

ZERO = 0
ONE = 1
FIRST_INPUT = 2
