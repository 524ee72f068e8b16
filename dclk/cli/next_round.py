"""The command that applies a report's edits: the one just run, with the next round's files."""

import argparse
import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path

from dclk.cli.output import is_standard_output
from dclk_runtime.files import is_stream

# Each round has its own of these. All other flags are said again.
_OF_ONE_RUN = (
    *("output", "report", "model", "changes", "save_autoencoder", "force", "json", "help"),
    *("checkpoint", "resume"),
)
_OF_THE_START = ("init", "clusters")


def next_command(
    options: argparse.Namespace, edits_file: str, applied: Path | None, *, needs_model: bool
) -> str:
    """`applied` is this round's file of edits, whose place `edits_file` takes.

    If the fit took its rules and settings from a model, the next one `needs_model` too.
    """
    number = _round(edits_file)
    taken = [options.data, options.init, *options.rules]
    taken += [options.output, options.report, options.model, options.changes]

    def fresh(earlier: Path | None, default: str) -> Path:
        path = _fresh(earlier if earlier and _is_file(earlier) else Path(default), number, taken)
        taken.append(path)
        return path

    starts = [options.model] if needs_model else [options.output, options.model]
    start = next((path for path in starts if path and _is_file(path)), None)
    commands = []
    if start is None:  # the same seed gives the same labels again
        labels = fresh(None, "labels.csv")
        saved = {"--model": fresh(None, "model.dclkm")} if needs_model else {}
        start = saved.get("--model", labels)
        commands.append(_fit(options, options.rules, _OF_ONE_RUN, {"-o": labels, **saved}))

    files = {"--init": start, "-o": fresh(options.output, "labels.csv")}
    files["--changes"] = fresh(options.changes, "changes.csv")
    files["--report"] = fresh(options.report, "report.html")
    if options.model or needs_model:
        files["--model"] = fresh(options.model, "model.dclkm")
    rules = [*(path for path in options.rules if path != applied), Path(edits_file)]
    commands.append(_fit(options, rules, (*_OF_ONE_RUN, *_OF_THE_START), files))
    return " && ".join(commands)


def model_command(options: argparse.Namespace, edits_file: str) -> str:
    """For what `dclkc edit` has written. The model gives the rules and the settings."""
    fresh = partial(_fresh, number=_round(edits_file), taken=())
    is_workbook = options.data.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
    labels = Path("labels.xlsx" if is_workbook else "labels.csv")
    files = {"--init": options.model, "-o": fresh(labels)}
    files |= {"--changes": fresh(Path("changes.csv")), "--model": fresh(options.model)}
    edits = options.output if _is_file(options.output) else Path(edits_file)
    return _fit(options, [edits], (*_OF_ONE_RUN, "edits", "earlier"), files)


def _round(edits_file: str) -> int:
    """That of the fit which these edits correct, from 1."""
    return int("".join(filter(str.isdigit, edits_file)) or 1)


def _fit(
    options: argparse.Namespace,
    rules: Sequence[Path],
    left_out: Collection[str],
    files: dict[str, Path],
) -> str:
    named = (word for flag, path in files.items() for word in (flag, _spell(path)))
    inputs = map(_spell, (options.data, *rules))
    return shlex.join(["dclkc", "fit", *inputs, *_flags(options, left_out), *named])


def _flags(options: argparse.Namespace, left_out: Collection[str]) -> Iterator[str]:
    """Those whose values are not the defaults."""
    for action in options.parser._actions:
        if not action.option_strings or action.dest in left_out:
            continue
        if (value := getattr(options, action.dest)) == action.default:
            continue
        flag = action.option_strings[0]
        if isinstance(value, bool):
            yield flag if value else action.option_strings[-1]
            continue
        for each in value if isinstance(value, list) else [value]:
            text = _spell(each, ".." if action.dest == "clusters" else ",")
            yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def _spell(value: object, separator: str = ",") -> str:
    if isinstance(value, tuple):
        return separator.join(map(str, value))
    return f"./{value}" if isinstance(value, Path) and str(value).startswith("-") else str(value)


def _is_file(path: Path) -> bool:
    return not is_standard_output(path) and not is_stream(path)


def _fresh(earlier: Path, number: int, taken: Collection[Path | None]) -> Path:
    """That name if it is free. `out2.csv` follows `out.csv`, and `out3.csv` follows that."""
    ending = rf"(?<=\D)-?({number}|{number + 1})$"
    stem = re.sub(ending, "", earlier.stem) if number > 1 else earlier.stem
    stem += "-" if stem[-1:].isdigit() else ""
    names = (earlier.with_stem(f"{stem}{later}") for later in count(number + 1))
    free = (path for path in chain([earlier], names) if path not in taken)
    return next(path for path in free if not os.path.lexists(path))
