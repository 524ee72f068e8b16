"""Writes the results of `dclkc fit`, each whatever becomes of the others."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dclk.cli.output import Output
from dclk.data.provenance import MODEL, REPORT, check_replaceable
from dclk_runtime.errors import DclkError
from dclk_runtime.files import reporting

Writer = Callable[[Path], object]


@dataclass(frozen=True)
class Part:
    name: str
    output: Output
    write: Writer


@dataclass(frozen=True)
class Failure:
    part: Part
    reason: str
    spare: Path | None  # where it was written instead


def write_parts(parts: Sequence[Part], force: bool) -> list[Failure]:
    failures = []
    for part in parts:
        path, kind = part.output
        assert path is not None
        try:
            if not force:  # someone may have worked on the earlier file during a long fit
                check_replaceable(path, kind)
            part.write(path)
        except Exception as error:
            if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
                raise
            failures.append(Failure(part, _reason(error), _write_spare(part.write, path.name)))
    return failures


def explain(
    failures: Sequence[Failure], parts: Sequence[Part], save_model: Writer, checkpoint: Path | None
) -> str:
    """What is missing, and how to get it. It names only what is on disk."""
    lines = []
    for failure in failures:
        path = failure.part.output.path
        lines.append(f"{path} ({failure.part.name}) was not written: {failure.reason}")
        if failure.spare:
            lines.append(f"help: it is saved as {failure.spare} instead; move it from there")
    lost = [failure.part.output for failure in failures if failure.spare is None]
    if checkpoint and checkpoint.exists():
        lines.append(
            f"help: the same command with --resume writes it all from {checkpoint}, and does not "
            "train again"
        )
    elif lost:
        model = _saved_model(failures, parts, save_model)
        if model is None:
            lines.append("note: there is no checkpoint and no model, so that takes another fit")
        else:
            lines.append(f"help: the fit is kept in {model}, which dclk.load_model opens in Python")
            if any(output.kind is REPORT for output in lost):
                lines[-1] += "; its .report(X, path) writes the report, with no training"
    return "\n".join(lines)


def _saved_model(failures: Sequence[Failure], parts: Sequence[Part], save: Writer) -> Path | None:
    for failure in failures:
        if failure.part.output.kind is MODEL:
            return failure.spare
    asked = (part.output.path for part in parts if part.output.kind is MODEL)
    return next(asked, None) or _write_spare(save, "model.dclkm")


def _write_spare(write: Writer, name: str) -> Path | None:
    """In a temporary folder that only this user can read. It may be on a disk with more room."""
    with suppress(DclkError), reporting("write", name):
        folder = Path(tempfile.mkdtemp(prefix="dclk-"))
        with suppress(Exception):
            write(folder / name)
            return folder / name
        shutil.rmtree(folder)
    return None


def _reason(error: Exception) -> str:
    if isinstance(error, DclkError):
        return str(error).partition("\nhelp:")[0]  # which would be advice for before the fit
    return f"{type(error).__name__}: {error}".removesuffix(": ")
