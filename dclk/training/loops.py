"""A loop of training, which shows its progress and can go on from a checkpoint."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from dclk.training.checkpoints.states import Packed, restore, state_of
from dclk.training.run import Losses, Run, parameters_of, require_finite


class Loop:
    """`range(count)` as one stage of a fit. Leave it by `stop`, and not by `break`.

    `changed` holds all that the loop changes, besides the run's generators: see `state_of`. If the
    checkpoint has this stage, those are restored at once, and its finished epochs are left out.
    """

    def __init__(
        self,
        run: Run,
        count: int,
        title: str,
        changed: Mapping[str, Any],
        *,
        unit: str = "epoch",
        inputs: str = "",
    ) -> None:
        """`inputs` is a checksum of anything recomputed without which the state means nothing."""
        self.run = run
        self.count = count
        self.title = title
        self.unit = unit
        self._changed = {name: holder for name, holder in changed.items() if holder is not None}
        self._name = f"{title} {inputs}".strip()
        self._epoch = 0
        self._stopped = False
        self._pass: tuple[Tensor, int] | None = None  # an epoch's rows in order, and its steps done
        self._losses: tuple[Losses, ...] = ()
        stage = None if run.checkpoint is None else run.checkpoint.saved(self._name)
        self.finished = bool(stage and stage.finished)
        self.resumed = stage is not None and not self.finished
        if stage is not None:
            with run.reading(stage) as ((self._epoch, self._pass, states), self._saved_losses):
                for name, state in states.items():
                    restore(changed[name], state)

    @property
    def midway(self) -> bool:
        """Whether this epoch was resumed within `batches`, so that what comes before is done."""
        return self._pass is not None

    def __iter__(self) -> Iterator[int]:
        if self.finished:
            return
        # With `verbose=None` the bar shows only where someone can see it.
        hide = None if self.run.verbose is None else not self.run.verbose
        layout: dict[str, Any] = {"total": self.count, "initial": self._epoch, "unit": self.unit}
        with tqdm(desc=self.title, disable=hide, mininterval=0.5, **layout) as self._bar:
            while self._goes_on():
                yield self._epoch
                self._epoch += 1
                self._bar.update()
                if self._goes_on():
                    self._offer()
        if self.run.checkpoint:
            self.run.checkpoint.finish(self._name, self._state(finished=True))

    def batches(
        self, n_rows: int, batch_size: int, *losses: Losses
    ) -> Iterator[tuple[int, Tensor]]:
        """An epoch's steps, each with its rows. `losses` are those that the steps append to."""
        order, first = self._pass or (self.run.shuffled(n_rows), 0)
        if self.midway:
            for own, saved in zip(losses, self._saved_losses, strict=True):
                own.load_state_dict(saved)
        self._losses = losses
        batches = order.tensor_split(steps_in(n_rows, batch_size))
        for step in range(first, len(batches)):
            if step > first:
                self._pass = order, step
                self._offer()
            yield step, batches[step]
        self._pass = None
        self._losses = ()

    def show(self, record: Mapping[str, float]) -> None:
        self._bar.set_postfix(record, refresh=False)

    def stop(self) -> None:
        """Make this epoch the last."""
        self._stopped = True

    def _goes_on(self) -> bool:
        return self._epoch < self.count and not self._stopped

    def _offer(self) -> None:
        if self.run.checkpoint:
            self.run.checkpoint.offer(self._name, lambda: self._state(finished=False))

    def _state(self, finished: bool) -> Packed:
        self._require_finite_weights()
        states = {
            name: state_of(holder)
            for name, holder in self._changed.items()
            if not (finished and isinstance(holder, torch.optim.Optimizer))
        }
        own = [losses.state_dict() for losses in self._losses]
        return self.run.packed((self._epoch, self._pass, states), own, copy=finished)

    def _require_finite_weights(self) -> None:
        """Steps on a card are not checked, and their NaN must not replace a good checkpoint."""
        for holder in self._changed.values():
            if isinstance(holder, torch.optim.Optimizer):
                for weights in parameters_of(holder):
                    require_finite(weights, self.title)


def steps_in(n_rows: int, batch_size: int) -> int:
    """Those of an epoch. Its batches are of nearly equal size."""
    return -(-n_rows // batch_size)
