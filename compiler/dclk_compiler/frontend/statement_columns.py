"""A file's statements as columns, since it may hold millions."""

from array import array
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dclk_grammar.syntax import Extent
from dclk_runtime.circuits.formula import Formula
from dclk_runtime.strings import Strings

# Shape, weight, confidence, line, start, stop, name and text.
StatementRecord = tuple[int, float, float, int, int, int, str, str]

_NUMBERS = {
    "shape_of": np.int32,
    "weights": np.float64,
    "confidences": np.float64,
    "lines": np.int32,
    "starts": np.int32,
    "stops": np.int32,
}


@dataclass
class Statements:
    """To add one, extend `rows` and append to `records`. `pack` moves those into the columns."""

    shapes: dict[Formula, int] = field(default_factory=dict)
    rows: "array[int]" = field(default_factory=lambda: array("i"))
    records: list[StatementRecord] = field(default_factory=list)
    _numbers: dict[str, bytearray] = field(
        default_factory=lambda: {n: bytearray() for n in _NUMBERS}
    )
    _names: list[Strings] = field(default_factory=list)
    _texts: list[Strings] = field(default_factory=list)

    def pack(self) -> None:
        if not self.records:
            return
        *numbers, names, texts = zip(*self.records, strict=True)
        for (name, dtype), values in zip(_NUMBERS.items(), numbers, strict=True):
            self._numbers[name] += np.fromiter(values, dtype, len(values)).data
        self._names.append(Strings.pack(names))
        self._texts.append(Strings.pack(texts))
        self.records.clear()

    def column(self, name: str) -> NDArray[Any]:
        return np.frombuffer(self._numbers[name], _NUMBERS[name])

    def extent(self, index: int) -> Extent:
        return int(self.column("starts")[index]), int(self.column("stops")[index])

    def fields(self) -> dict[str, Any]:
        """What `Circuits` holds for each statement."""
        return {
            **{name: self.column(name) for name in ("shape_of", "weights", "confidences", "lines")},
            "rows": np.frombuffer(self.rows, np.int32),
            "names": Strings.join(self._names),
            "texts": Strings.join(self._texts),
        }
