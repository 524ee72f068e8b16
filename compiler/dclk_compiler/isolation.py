"""Starts the SDD worker, and turns its death into a refusal."""

import contextlib
import json
import pickle
import subprocess
import sys
import time
from typing import IO, Self, cast

from dclk_compiler import limits
from dclk_compiler.worker import Compiled, Exported, Request
from dclk_runtime.formula import Formula, count_slots

# Not `multiprocessing`, which would run the user's unguarded script again.
_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from dclk_compiler.worker import serve; print(flush=True); serve()"
)


class SddWorker:
    """A context manager. The process starts on first use, and again after it has died."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self.elements_made = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def compile(self, formula: Formula, k: int) -> Compiled:
        compiled = cast(Compiled, self._ask(formula, k, export=False))
        self.elements_made += compiled.elements_made
        return compiled

    def export(self, formula: Formula, k: int) -> Exported:
        return cast(Exported, self._ask(formula, k, export=True))

    def _ask(self, formula: Formula, k: int, export: bool) -> object:
        n_slots = count_slots(formula)
        if n_slots * (k - 1) > limits.MAX_VARIABLES:
            raise limits.TooLarge(
                f"{n_slots:,} points at {k:,} clusters need {n_slots * (k - 1):,} SDD variables, "
                f"and the limit is {limits.MAX_VARIABLES:,}"
            )
        requests, replies = self._pipes()
        started = time.monotonic()
        try:
            pickle.dump(Request(formula, k, limits.MAX_SDD_SECONDS, export), requests)
            requests.flush()
            reply = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            timed_out = time.monotonic() - started >= limits.MAX_SDD_SECONDS
            self._stop()
            limit = f"{limits.MAX_SDD_SECONDS:g} seconds"
            cause = (
                f"passes the limit of {limit}" if timed_out else "ran out of memory or was killed"
            )
            raise limits.TooLarge(f"building its SDD {cause}") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _pipes(self) -> tuple[IO[bytes], IO[bytes]]:
        if starting := self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, json.dumps(list(map(str, sys.path)))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        assert self._process
        assert self._process.stdin
        assert self._process.stdout
        # An empty line says that it is ready; site hooks may print before that.
        if starting and not any(not line.strip() for line in self._process.stdout):
            raise RuntimeError(f"the SDD worker could not be started with {sys.executable}")
        return self._process.stdin, self._process.stdout

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(OSError), process:
                process.kill()
