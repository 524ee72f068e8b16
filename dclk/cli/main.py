"""Parses the command line, and turns every outcome into a message and an exit status."""

import argparse
import errno
import gc
import json
import os
import sys
import warnings
from collections.abc import Sequence
from dataclasses import asdict, is_dataclass, replace
from pathlib import Path

import dclk
from dclk.cli.commands import (
    check,
    compile,
    demo,
    describe,
    edit,
    fit,
    import_,
    inspect,
    predict,
    suggest,
)
from dclk.cli.output import Outcome
from dclk_runtime.errors import DclkError, SourceWarning

_COMMANDS = (fit, describe, edit, predict, suggest, import_, compile, check, inspect, demo)
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    warned: list[str] = []

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        warned.append(str(message))
        located = issubclass(category, SourceWarning)
        print(message if located else f"dclkc: warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", dclk.DclkWarning)
        warnings.showwarning = show
        outcome = _attempt(options)
    if outcome is None:  # another process of torchrun speaks
        return 0
    if outcome.error:
        outcome = replace(outcome, facts={**outcome.facts, **_failed(outcome.error).facts})
    try:
        if options.json:
            facts = {"command": options.command, "status": outcome.status, **outcome.facts}
            print(json.dumps({**facts, "warnings": warned}, allow_nan=False), file=outcome.stream)
        elif outcome.text:
            print(outcome.text, file=outcome.stream)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try the write again on exit
        if not isinstance(error, BrokenPipeError):  # as in `dclkc inspect rules.dclkc | head`
            return _failed(str(error)).status
    return outcome.status


def run() -> None:
    """The installed command."""
    if hasattr(sys.stdout, "reconfigure"):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # The imports make a million objects that stay. Walking them again and again, and once more on
    # the way out, would take two seconds.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    try:
        status = main()
        gc.freeze()
        sys.exit(status)
    except KeyboardInterrupt:  # a second one, or one outside the command's work
        sys.exit(_INTERRUPTED)


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="dclkc", description="Cluster data under logical constraints."
    )
    parser.add_argument("--version", action="version", version=f"dclkc {dclk.__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )
    for module in _COMMANDS:
        module.register(commands.add_parser)
    for command in commands.choices.values():
        command.add_argument("--json", action="store_true", help="print the summary as JSON")
    options, rest = parser.parse_known_args(arguments)
    if options.command in ("fit", "predict") and not any(word.startswith("-") for word in rest):
        options.rules += map(Path, rest)  # argparse takes none that come after a flag
    elif rest:
        options.parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return options


def _attempt(options: argparse.Namespace) -> Outcome | None:
    try:
        outcome: Outcome | None = options.run(options)
    except DclkError as error:
        return _failed(str(error), error.diagnostics)
    except (Exception, KeyboardInterrupt) as error:
        if interrupt := _interrupt_behind(error):
            notes = getattr(interrupt, "__notes__", ())
            print("\ndclkc: interrupted", *notes, sep="\n", file=sys.stderr)
            return Outcome("", {"error": "interrupted", "diagnostics": []}, _INTERRUPTED)
        if _is_out_of_memory(error):
            advice = getattr(error, "__notes__", ())  # an estimator says what to lower
            return _failed("\n".join(["there is not enough memory for this input", *advice]))
        if not isinstance(error, OSError):
            raise
        return _failed(str(error))
    return outcome


def _is_out_of_memory(error: BaseException) -> bool:
    if "torch" in sys.modules:  # which has errors of its own for that
        from dclk.training.memory import is_out_of_memory

        return is_out_of_memory(error)
    return isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM


def _interrupt_behind(error: BaseException | None) -> BaseException | None:
    """Ctrl-C inside an import or a compiled kernel comes out wrapped in another error."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error


def _failed(message: str, diagnostics: Sequence[object] = ()) -> Outcome:
    print(message if diagnostics else f"dclkc: error: {message}", file=sys.stderr)
    located = [asdict(d) for d in diagnostics if is_dataclass(d) and not isinstance(d, type)]
    return Outcome("", {"error": message, "diagnostics": located}, 1)
