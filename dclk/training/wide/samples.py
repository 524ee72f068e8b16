"""What sums and `Apart` of sets share: they are trained on, a sample of their rows at a time.

The host draws the rows. All that depends on the logits stays on their device.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dclk.training.surrogates.sum_table import Floats, Ints, doubted
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.devices import to_device, working_dtype
from dclk_runtime.ragged import ranges, starts_of

Lookup = Callable[[Tensor], Tensor]  # from rows to their logits, (rows, k, heads)

_SAMPLES_IN_A_STEP = 4  # of full size. Smaller sets come in greater numbers.


@dataclass(frozen=True)
class Draw:
    rows: Tensor  # on the CPU
    # From those rows' logits, (rows, k, heads), and each head's weights of the statements, to a
    # term for each head. Its gradient is the one to follow. Its value only estimates the loss.
    loss: Callable[[Tensor, Tensor | None], Tensor]


@dataclass(frozen=True)
class Sampling:
    count: int  # the most rows in a sample
    generator: torch.Generator
    sharpness: float  # multiplies the logits
    most_sets: float  # that a step's loss stands for


class Sampled:
    """Sets of rows take turns. Each statement weighs as one on only its sample would."""

    def __init__(
        self, circuits: Circuits, statements: Ints, widths: Ints, sampling: Sampling
    ) -> None:
        """`widths` are those of the sets."""
        self.circuits = circuits
        self.statements = statements
        self.widths = widths
        self.sampling = sampling
        self.turn = 0
        self.share = min(sampling.most_sets / len(widths), 1)

    def _next_sets(self) -> Ints:
        room = _SAMPLES_IN_A_STEP * self.sampling.count
        sets = (self.turn + np.arange(min(len(self.widths), room))) % len(self.widths)
        sets = sets[np.minimum(self.widths[sets], self.sampling.count).cumsum() <= room]
        self.turn = (self.turn + len(sets)) % len(self.widths)
        return sets

    def _sample(self, sets: Ints) -> tuple[Ints, Ints]:
        """The places drawn within each set, end to end, and how many each set has."""
        widths = self.widths[sets]
        counts = np.minimum(widths, self.sampling.count)
        places = ranges(np.zeros_like(counts), counts)
        starts = starts_of(counts)
        for wide in np.flatnonzero(widths > counts):
            drawn = sample(int(widths[wide]), self.sampling.count, self.sampling.generator)
            places[starts[wide] : starts[wide + 1]] = drawn.numpy()
        return places, counts

    def _samples(self, per_row: bool) -> Iterator[tuple[int, Ints, float]]:
        """Each of a step's sets, with the places drawn within it and the factor of its loss."""
        sets = self._next_sets()
        places, counts = self._sample(sets)
        for number, own in zip(sets.tolist(), np.split(places, counts.cumsum()[:-1]), strict=True):
            yield number, own, self._scale(counts, per_row)

    def _scale(self, counts: Ints, per_row: bool) -> float:
        return 1 / counts.sum() if per_row else self.share * len(self.widths) / len(counts)

    def _weigh(
        self, numbers: Ints, losses: Tensor, seen: Tensor | None, raw: bool
    ) -> tuple[Tensor, Tensor]:
        """From hard losses, (statements, heads), each head's term and its slopes by those."""
        device = losses.device
        losses, slopes = doubted(losses, to_device(self.circuits.confidences[numbers], device))
        weights = to_device(self.circuits.weights[numbers, None], device)
        if seen is not None:
            weights = weights * seen.to(device)[:, to_device(numbers, device)].T
        if raw:
            losses = -(-losses).exp()
            slopes = -losses * slopes
        return (weights * losses).sum(0), weights * slopes

    def _weighted(self, losses: Floats) -> Floats:
        """The hard losses of all statements, (statements, heads), as `ExpertLoss` gives them."""
        soft = doubted(losses, self.circuits.confidences[self.statements])[0]
        return self.circuits.weights[self.statements, None] * soft


def sample(bound: int, count: int, generator: torch.Generator) -> Tensor:
    if bound <= 8 * count:
        return torch.randperm(bound, generator=generator, device="cpu")[:count]
    return torch.randint(bound, (count,), generator=generator, device="cpu")


def for_doubles(values: Tensor) -> Tensor:
    """The values without their gradient, and on the CPU if their device has no float64."""
    has_doubles = working_dtype(values.device) == torch.float64
    return values.detach() if has_doubles else values.detach().cpu()
