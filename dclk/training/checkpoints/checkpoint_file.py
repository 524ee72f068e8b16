"""The checkpoint's file: whose it is, when it is written, and when it may be replaced.

A fit is a row of stages. The file holds the result of each finished one, and the state of the one
that is running. A resumed fit runs the same code from its start, and its stages take from here.
"""

import math
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from time import monotonic
from typing import Any

from dclk.training.checkpoints.states import Packed
from dclk.training.torchrun.team import Team
from dclk_runtime import container
from dclk_runtime.errors import DclkError, DclkWarning
from dclk_runtime.files import PathLike, check_writable, reporting

KIND = "checkpoint"
VERSION = 1

_WORK_PER_WRITE = 20  # times as long as the last write took, at least
_STEPS_PER_POLL = 8  # in a team, whose ranks must all hear that a write is due


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    finished: bool
    state: Packed


class Checkpoint:
    """Every rank must call the same methods in the same order. Only the first uses the file."""

    def __init__(
        self,
        path: PathLike,
        seconds: float,
        describe: Callable[[], Mapping[str, str]],
        team: Team,
    ) -> None:
        """`describe` tells this fit from others. It reads all the data, so it is called late."""
        self.path = Path(path)
        self.seconds = seconds
        self.team = team
        self._given = path
        self._describe = cache(describe)
        self.stages: list[Stage] = []
        self._place = 0  # of the running stage
        self._due = monotonic() + seconds
        self._polls = 0
        self._owned = self._warned = self._unsaved = False

    def open(self, resume: bool) -> None:
        self.stages = self.team.decided(lambda: self._opened(resume))

    def saved(self, name: str) -> Stage | None:
        """What there is of the stage that starts now."""
        if self._place == len(self.stages):
            return None
        if (stage := self.stages[self._place]).name != name:
            self._warn(
                f"{self.path} was computed with other rounding, so part of training is done again"
                "\nhelp: resume on the same machine, with the same number of threads"
            )
            del self.stages[self._place :]
            return None
        self._place += stage.finished
        return stage

    def finish(self, name: str, state: Packed) -> None:
        self.stages[self._place :] = [Stage(name, True, state)]
        self._place = self._place + 1
        self._unsaved = True
        if self.team.decided(self._is_late):
            self._write(self.stages)

    def offer(self, name: str, state: Callable[[], Packed]) -> None:
        """Write the running stage's state, if it is time to."""
        self._polls += 1
        if self.team.size > 1 and self._polls % _STEPS_PER_POLL:
            return
        if self.team.decided(self._is_late):
            self._write([*self.stages[: self._place], Stage(name, False, state())])

    def close(self, keep: bool) -> None:
        """The fit is done. A file that is kept then holds all of it."""
        if self._owned and not keep:
            with suppress(OSError):
                self.path.unlink()
        elif keep and self._unsaved and (self._owned or self._is_late()):
            self._write(self.stages)

    def _is_late(self) -> bool:
        return monotonic() >= self._due

    def _opened(self, resume: bool) -> list[Stage]:
        check_writable(self._given)
        with reporting("read", self.path):
            exists = self.path.exists()
            is_file = self.path.is_file()
        if not exists:
            if resume:
                self._warn(f"there is no checkpoint at {self.path}, so the fit starts afresh")
            return []
        elsewhere = "give the checkpoint another path"
        if not is_file or not container.is_container(self.path):
            raise DclkError(
                f"{self.path} exists, and is no checkpoint or a damaged one"
                f"\nhelp: move or delete it, or {elsewhere}"
            )
        try:
            with container.read(self.path, KIND, VERSION) as (header, tensors):
                theirs = dict(header["fit"])
                stages = [
                    Stage(name, finished, Packed(tree, [tensors[f"{i}.{j}"] for j in range(count)]))
                    for i, (name, finished, tree, count) in enumerate(header["stages"])
                ]
        except DclkError as error:
            cause = str(error).partition("\nhelp:")[0]
            raise DclkError(f"{cause}\nhelp: move or delete it, or {elsewhere}") from error
        if differences := _differences(theirs, self._describe()):
            raise DclkError(
                f"{self.path} is the checkpoint of another fit, which differs in {differences}"
                "\nhelp: resume that fit as it was started; to start afresh, delete the file "
                f"or {elsewhere}"
            )
        if not resume:
            raise DclkError(
                f"{self.path} is the checkpoint of an earlier run of this fit"
                "\nhelp: resume=True (--resume) goes on from it; to start afresh, delete the file"
            )
        self._owned = True
        return stages

    def _write(self, stages: list[Stage]) -> None:
        if self.team.rank:
            return
        header: dict[str, Any] = {
            "fit": list(self._describe().items()),
            "stages": [(s.name, s.finished, s.state.tree, len(s.state.arrays)) for s in stages],
        }
        tensors = {
            f"{i}.{j}": array
            for i, s in enumerate(stages)
            for j, array in enumerate(s.state.arrays)
        }
        started = monotonic()
        try:
            with reporting("write", self.path):
                if not self._owned and self.path.exists():
                    raise DclkError(f"cannot write {self.path}: another program has made that file")
            container.write(self.path, KIND, VERSION, header, tensors)
            self._owned = True
            self._unsaved = False
            self._warned = False
        except DclkError as error:
            if not self._warned:
                self._warned = True
                self._warn(f"{error}\nnote: training goes on, and tries the checkpoint again later")
        rest = _WORK_PER_WRITE * (monotonic() - started)
        self._due = monotonic() + max(self.seconds, rest) if self.seconds else -math.inf

    def _warn(self, message: str) -> None:
        if not self.team.rank:
            warnings.warn(message, DclkWarning, stacklevel=2)


def _differences(theirs: Mapping[str, str], ours: Mapping[str, str]) -> str:
    names = [name for name in {**ours, **theirs} if theirs.get(name) != ours.get(name)]
    if "the estimator" in names:  # and so in most settings
        names = ["the estimator"]
    return "; ".join(
        f"{name}: {theirs.get(name)} there, but {ours.get(name)} here" for name in names
    )
