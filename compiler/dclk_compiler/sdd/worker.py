"""The process in which PySDD runs, and any other building that is shared among cores.

The C library overflows an ordinary stack, calls `exit` when an allocation fails, and cannot be
interrupted. Here none of that reaches the user's interpreter. Requests and replies are pickled
over the two pipes that `isolation.py` opened.
"""

import contextlib
import faulthandler
import os
import pickle
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from dclk_compiler import limits
from dclk_compiler.sdd.tensorize import Code, tensorize
from dclk_runtime.circuits.formula import Formula

# An apply recurses once for each variable, with large frames. Only the pages touched are paid for.
_STACK_BYTES = (2**31 - 2**20, 2**28 - 2**20, 2**26)


# A formula whose variable order is to be taken, and what each of its slots is renamed to.
Original = tuple[Formula, Sequence[int]]


class Request(NamedTuple):
    work: Callable[[], object]
    seconds: float | None


class CompiledSdd(NamedTuple):
    code: Code
    order: str
    sdd_size: int
    elements_made: int


class ExportedSdd(NamedTuple):
    """An SDD in the SDD library's own text formats, and as a Graphviz graph."""

    sdd: str
    vtree: str
    dot: str


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the library prints its complaints to standard output
    _limit_resources()
    for size in _STACK_BYTES:
        with contextlib.suppress(ValueError, RuntimeError):  # more than this system grants
            threading.stack_size(size)
            thread = threading.Thread(target=_answer_all, args=(replies,))
            thread.start()
            thread.join()
            return


def _limit_resources() -> None:
    if sys.platform == "win32":
        return
    memory = limits.MAX_SDD_BYTES + _STACK_BYTES[0]
    for name, value in (("RLIMIT_AS", memory), ("RLIMIT_CORE", 0)):
        # The limit may be lower already, or this system may have none.
        with contextlib.suppress(ImportError, AttributeError, ValueError, OSError):
            import resource

            resource.setrlimit(getattr(resource, name), (value, value))


def _answer_all(replies: BinaryIO) -> None:
    threading.stack_size(0)  # or each watchdog's stack would be as large, and pass the memory limit
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            request = pickle.load(sys.stdin.buffer)
            # A watchdog in C: it fires during an apply, and also if the parent has died.
            if request.seconds is not None:
                faulthandler.dump_traceback_later(request.seconds, exit=True)
            try:
                reply = request.work()
            except limits.TooLarge as error:
                reply = error
            except MemoryError:
                reply = limits.TooLarge("building it ran out of memory")
            except Exception:
                reply = RuntimeError(f"the SDD worker failed:\n{traceback.format_exc()}")
            faulthandler.cancel_dump_traceback_later()
            pickle.dump(reply, replies)
            replies.flush()


def compile_sdd(formula: Formula, k: int) -> CompiledSdd:
    from dclk_compiler.sdd.construction import (  # the parent never loads PySDD
        as_diagram,
        smallest_sdd,
    )

    build = smallest_sdd(formula, k)
    code = tensorize(as_diagram(build), k)
    return CompiledSdd(code, build.name, build.root.size(), build.work)


def export_texts(formula: Formula, k: int, original: Original | None) -> ExportedSdd:
    from dclk_compiler.sdd.construction import Build, smallest_sdd
    from dclk_compiler.sdd.lower import lower, variable

    build = smallest_sdd(original[0] if original else formula, k)
    if original:
        places = (divmod(number - 1, k - 1) for number in build.order)
        order = [variable(original[1][slot], cluster, k) for slot, cluster in places]
        build = Build(lower(formula, k), build.name, order)
        while not build.done:
            build.step()
    # A relative name: on Windows, the C library cannot open a folder whose name is not ASCII.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        path = Path("export")
        texts = []
        for save in (build.root.save, build.manager.vtree().save, build.root.save_as_dot):
            save(bytes(path))
            texts.append(path.read_text("utf-8"))
    return ExportedSdd(*texts)
