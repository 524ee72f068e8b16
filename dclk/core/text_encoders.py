"""What a layout keeps of a column of sentences, to embed new ones alike."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Tf-idf weights, and the leading singular vectors of the fitted sentences."""

    terms: tuple[str, ...] = field(repr=False)
    idf: NDArray[np.float32] = field(repr=False)  # (terms,)
    components: NDArray[np.float16] = field(repr=False)  # (terms, width)

    @property
    def name(self) -> str:
        return "tf-idf"

    @property
    def width(self) -> int:
        return int(self.components.shape[1])

    @cached_property
    def _digest(self) -> bytes:
        parts = "\n".join(self.terms).encode(), self.idf.tobytes(), self.components.tobytes()
        return hashlib.sha256(b"".join(parts)).digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)


@dataclass(frozen=True)
class SentenceModel:
    """A model of sentence-transformers, by its name or its folder."""

    name: str
    probe: tuple[float, ...] = field(repr=False)  # its vector for one fixed sentence

    @property
    def width(self) -> int:
        return len(self.probe)


TextEncoder = Vocabulary | SentenceModel
