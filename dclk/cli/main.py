"""Parses the command line, and turns every outcome into a message and an exit status."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import dclk
from dclk.cli import checking, compiling, demo, fitting, inspecting
from dclk.cli.output import Outcome
from dclk_runtime.errors import DclkError, SourceWarning


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="dclkc", description="Compile logical constraints, and cluster data under them."
    )
    parser.add_argument("--version", action="version", version=f"dclkc {dclk.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (compiling, checking, inspecting, fitting, demo):
        module.register(commands.add_parser)
    options = parser.parse_args(arguments)
    status = int(options.run is checking.run)  # a check that is cut short has not passed
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", dclk.DclkWarning)
            warnings.showwarning = _show_warning
            outcome = options.run(options)
        if isinstance(outcome, Outcome):
            print(outcome.text, file=outcome.stream)
            outcome = outcome.status
        status = outcome or 0
        sys.stdout.flush()
    except DclkError as error:
        print(error if error.diagnostics else f"dclkc: error: {error}", file=sys.stderr)
        return 1
    except (MemoryError, RuntimeError) as error:
        # torch reports a failed allocation as a RuntimeError.
        if isinstance(error, RuntimeError) and not re.search("allocate|out of memory", str(error)):
            raise
        print("dclkc: error: there is not enough memory for this input", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\ndclkc: interrupted", file=sys.stderr)
        return 130
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try the write again on exit
        if not isinstance(error, BrokenPipeError):  # as in `dclkc inspect rules.dclkc | head`
            print(f"dclkc: error: {error}", file=sys.stderr)
            return 1
    return status


def run() -> None:
    """The installed command."""
    if hasattr(sys.stdout, "reconfigure"):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(main())


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    located = issubclass(category, SourceWarning)
    print(message if located else f"dclkc: warning: {message}", file=sys.stderr)
