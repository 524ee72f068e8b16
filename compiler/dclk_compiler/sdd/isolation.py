"""Starts the SDD worker, and turns its death into a refusal.

`subprocess` starts it, since `multiprocessing` would run an unguarded script again.
"""

import contextlib
import json
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import IO, Self, TypeVar, cast

from dclk_compiler import limits
from dclk_compiler.sdd.worker import (
    CompiledSdd,
    ExportedSdd,
    Original,
    Request,
    compile_sdd,
    export_texts,
)
from dclk_runtime.circuits.formula import Formula, count_slots

T = TypeVar("T")

# Not `multiprocessing`, which would run the user's unguarded script again.
_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from dclk_compiler.sdd.worker import serve; print(flush=True); serve()"
)


class SddWorker:
    """A context manager. The process starts on first use, and again after it has died."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._cancelled = False
        self.elements_made = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def compile(self, formula: Formula, k: int) -> CompiledSdd:
        _require_few_variables(formula, k)
        compiled = self.call(partial(compile_sdd, formula, k), limits.MAX_SDD_SECONDS)
        self.elements_made += compiled.elements_made
        return compiled

    def export(self, formula: Formula, k: int, original: Original | None = None) -> ExportedSdd:
        _require_few_variables(formula, k)
        return self.call(partial(export_texts, formula, k, original), limits.MAX_SDD_SECONDS)

    def call(self, work: Callable[[], T], seconds: float | None = None) -> T:
        """Do `work` in the process. It and its result must pickle."""
        requests, replies = self._pipes()
        started = time.monotonic()
        try:
            pickle.dump(Request(work, seconds), requests)
            requests.flush()
            reply = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._stop()
            if seconds is not None and time.monotonic() - started >= seconds:
                cause = f"its SDD passes the limit of {seconds:g} seconds"
            else:
                cause = "it ran out of memory or was killed"
            raise limits.TooLarge(f"building {cause}") from None
        if isinstance(reply, Exception):
            raise reply
        return cast(T, reply)

    def cancel(self) -> None:
        """From another thread: fail the call in progress, and every later one."""
        with self._lock:
            self._cancelled = True
            if (process := self._process) is not None:
                process.kill()

    def _pipes(self) -> tuple[IO[bytes], IO[bytes]]:
        with self._lock:
            if self._cancelled:
                raise RuntimeError("the SDD worker was cancelled")
            if starting := self._process is None:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _START, json.dumps(list(map(str, sys.path)))],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    # NumPy's threads would each take a share of the memory limit.
                    env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
                )
        assert self._process
        assert self._process.stdin
        assert self._process.stdout
        # An empty line says that it is ready; site hooks may print before that.
        if starting and not any(not line.strip() for line in self._process.stdout):
            raise RuntimeError(f"the SDD worker could not be started with {sys.executable}")
        return self._process.stdin, self._process.stdout

    def _stop(self) -> None:
        process = self._process
        self._process = None
        if process is not None:
            with contextlib.suppress(OSError), process:
                process.kill()


def _require_few_variables(formula: Formula, k: int) -> None:
    n_slots = count_slots(formula)
    if n_slots * (k - 1) > limits.MAX_VARIABLES:
        raise limits.TooLarge(
            f"{n_slots:,} points at {k:,} clusters need {n_slots * (k - 1):,} SDD variables, "
            f"and the limit is {limits.MAX_VARIABLES:,}"
        )
