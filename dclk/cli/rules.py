"""Opens the files of rules that `check` and `fit` are given."""

from pathlib import Path

from dclk.cli.encodings import encoding_for
from dclk.training.constraints import Source, opened
from dclk_compiler.pipeline import read_source
from dclk_runtime.circuits import Circuits


def open_rules(path: Path, encoding: str | None) -> Circuits | Source:
    if path.suffix.lower() == ".dclk" and (named := encoding_for(path, encoding)):
        return Source(str(path), read_source(path, encoding=named))
    return opened(path)
