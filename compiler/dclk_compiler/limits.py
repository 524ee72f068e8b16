"""What the compiler refuses, so that no input hangs it or exhausts memory.

docs/language.md states these. All but the time and the memory are counts, so whether a file
compiles, and to which bytes, does not depend on the machine.
"""

MAX_FILE_BYTES = 256 * 2**20
MAX_SET_POINTS = 2_000_000  # in one range, set or statement
MAX_DEF_SIZE = 10_000  # atoms and connectives in one def, with the defs that it calls expanded
MAX_STATEMENT_SIZE = 100_000  # the same in one statement
MAX_FILE_SIZE = 30_000_000  # points, atoms and connectives in the whole file, all expanded

MAX_VARIABLES = 30_000  # points x (k - 1) in one SDD
MAX_GATES = 2_000_000  # in one shape's propositional formula
MAX_SDD_ELEMENTS = 2_000_000  # made on the way to one SDD, in one variable order
MAX_SDD_SECONDS = 60.0
MAX_SDD_BYTES = 4 * 2**30
MAX_FILE_STEPS = 20_000_000  # in all shapes' circuits together

MAX_CLOSED_FORM_TERMS = 100_000
MAX_CLOSED_FORM_COST = 100_000_000  # points x terms x clusters in a term
# The sum of the coefficients' magnitudes bounds how much cancellation magnifies rounding.
MAX_CLOSED_FORM_GAIN = 100_000

MAX_ERRORS = 100
MAX_WARNINGS = 20
MAX_REFUSED_SHAPES = 2  # each may have taken a while


class TooLarge(Exception):
    """A shape is over a limit. The text completes "this statement is too large: ..."."""
