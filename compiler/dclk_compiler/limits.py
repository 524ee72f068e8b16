"""What the compiler refuses, so that no input hangs it or exhausts memory.

docs/language.md states these. All but the time and the memory are counts, so whether a file
compiles, and to which bytes, does not depend on the machine.
"""

MAX_FILE_BYTES = 256 * 2**20
MAX_SET_POINTS = 2_000_000  # in one range, set or statement
MAX_DEF_SIZE = 10_000  # atoms and connectives in one def, with the defs that it calls expanded
MAX_STATEMENT_SIZE = 100_000  # the same in one statement
MAX_FILE_POINTS = 30_000_000  # points and clusters named in the whole file, all expanded
# Atoms, connectives and terms in the whole file, all expanded. The limit grows with the file's
# length, so that the time does too, and a short file is refused soon.
MAX_FILE_NODES = 500_000
MAX_NODES_PER_CHARACTER = 10
# With data, both limits grow with its rows. A statement that a loop makes counts as one term.
MAX_NODES_PER_ROW = 10
MAX_POINTS_PER_ROW = 30

MAX_CONDITION_DEPTH = 100
# Tests and connectives in all of a file's conditions. Each is a pass over the data, so there may
# be this many, and as many more as pass over this many rows in all.
MAX_TESTS = 1_000
MAX_TESTED_CELLS = 1_000_000_000
MAX_LOOP_KEYS = 20
MAX_LOOP_PATTERNS = 20_000  # groups that a file's loops expand one by one: see frontend/loops.py

MAX_VARIABLES = 30_000  # points x (k - 1) in one SDD
MAX_GATES = 2_000_000  # in one shape's propositional formula
MAX_SDD_ELEMENTS = 2_000_000  # made on the way to one SDD, in one variable order
MAX_SDD_SECONDS = 30.0
MAX_SDD_BYTES = 4 * 2**30
# In all shapes together: SDD elements made, the steps of the shapes that share an earlier one's
# SDD, and the entries of closed forms and plans.
MAX_FILE_ELEMENTS = 30_000_000

MAX_PLAN_STEPS = 1_000_000_000  # to score one statement by a plan or a closed form
MAX_PLAN_WORK = 400_000  # distinct transitions in one shape's automaton
MAX_PLAN_ATOMS = 200

MAX_BUCKET = 10_000  # assignments summed to eliminate one point of a joint group
MAX_PAIR_CLUSTERS = 2_000  # up to here, a point with one neighbour is eliminated whatever that is
MAX_GROUP_STEPS = 3_000  # such assignments in a group, for each of its points
MAX_JOINT_STEPS = 3_000_000  # in all the distinct routines of a file's joint groups

MAX_ERRORS = 100
MAX_WARNINGS = 20
MAX_REFUSAL_SECONDS = 3.0  # spent on shapes that are then refused; the rest are not tried


class TooLarge(Exception):
    """A shape is over a limit. The text completes "this statement is too large: ..."."""
