"""The programs of some circuits, as the kernels read them."""

import numpy as np

from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.shapes import Program
from dclk_runtime.devices import Cached


class Library(Cached):
    """Every shape's program end to end, so that one kernel call can run them all."""

    def __init__(self, circuits: Circuits) -> None:
        self.circuits = circuits
        self.k = k = circuits.n_clusters
        self.widths = np.array([shape.n_slots for shape in circuits.shapes], np.int64)
        # Of every shape, or 0 if they differ.
        self.common_width = int(self.widths[0]) if len(set(self.widths.tolist())) == 1 else 0
        codes = [np.zeros((0, 3), np.int32)]
        # For each shape: first step, steps, slots read, root. Other forms have zeros.
        self.programs = np.zeros((len(circuits.shapes), 4), np.int64)
        self.n_values = np.zeros(len(circuits.shapes), np.int64)
        start = 0
        for number, shape in enumerate(circuits.shapes):
            if isinstance(program := shape.form, Program):
                self.programs[number] = start, len(program.code), program.n_slots, program.root
                self.n_values[number] = program.n_values(k)
                codes.append(program.code)
                start += len(program.code)
        self.code = np.concatenate(codes)
        self.all_programs = bool(self.n_values.all())
