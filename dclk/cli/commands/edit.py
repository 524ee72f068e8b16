"""`dclkc edit`."""

import argparse
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import dclk
from dclk.cli.data_options import add_data_options, add_model_and_data, read
from dclk.cli.next_round import model_command
from dclk.cli.output import (
    AddParser,
    Outcome,
    Output,
    add_force,
    check_outputs,
    output_file,
    summary_stream,
)
from dclk_runtime.errors import DclkError

if TYPE_CHECKING:
    from dclk.review.edits.edits import Edits

_FLAGS = {
    "move": ("ROWS=CLUSTER", "put rows in a cluster, as in t-17,t-18=3"),
    "merge": ("A,B", "make one cluster of these"),
    "split": ("CLUSTER[=PARTS]", "divide a cluster; default: into 2"),
    "lock": ("CLUSTER", "keep its rows in it, and the other present rows out"),
    "unlock": ("CLUSTER", "take back a lock"),
    "rename": ("CLUSTER=NAME", "give a cluster a name"),
    "same": ("ROW,ROW", "these two share a cluster"),
    "different": ("ROW,ROW", "these two do not"),
}


def register(add_parser: AddParser) -> None:
    summary = "write corrections to a fit, for `fit --init` to apply"
    parser = add_parser("edit", help=summary, description=summary)
    add_model_and_data(parser, "the data that MODEL was fitted on, perhaps with new rows")
    add = parser.add_argument
    add("-o", "--output", type=output_file, metavar="FILE", required=True, help="a .dclk file")
    add("--from", dest="earlier", type=Path, metavar="FILE", help="add to these edits of MODEL")
    add_force(parser)
    add = parser.add_argument_group(
        "the edits",
        "They apply in order, and each flag may be repeated. A row is its id if there are ids, and "
        "else its number. A cluster is its number in MODEL, or its name.",
    ).add_argument
    for kind, (metavar, text) in _FLAGS.items():
        tagged = partial(_tagged, kind)
        add(f"--{kind}", dest="edits", action="append", type=tagged, metavar=metavar, help=text)
    add_data_options(parser, fitting=False)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    if not options.edits and not options.earlier:
        options.parser.error(f"give an edit: {', '.join(f'--{kind}' for kind in _FLAGS)}")
    from dclk.review.edits.earlier_fit import rules_of
    from dclk.review.edits.edits import EDITS

    output = options.output
    inputs = [options.model, options.data, options.ids]
    check_outputs([Output(output, EDITS)], inputs, force=options.force, formats=[".dclk"])
    model = dclk.load_model(options.model)
    edits = dclk.Edits.load(model, options.earlier) if options.earlier else dclk.Edits(model)
    editor = _Editor(edits, model.ids_, model.n_clusters_)
    for kind, text in options.edits or ():
        try:
            getattr(editor, kind)(text)
        except DclkError as error:
            raise DclkError(f"--{kind} {shlex.quote(text)}: {error}") from None

    flatten = not isinstance(model, dclk.SCANLK)
    data = read(options, rules_of(model).parts, layout=model.layout_, flatten=flatten)
    edits._check(data, str(output))
    stream = summary_stream(output)
    edits.save(output, force=options.force)
    ledger = edits._ledger
    command = model_command(options, ledger.ground.next_file)
    facts = {"output": str(output), "edits": ledger.counts(), "clusters": ledger.k, "next": command}
    return Outcome(f"{output}: {ledger.summary()}\nnext: {command}", facts, stream=stream)


def _tagged(kind: str, text: str) -> tuple[str, str]:
    return kind, text


class _Editor:
    """Has a method for each flag, which takes its text."""

    def __init__(self, edits: "Edits", ids: list[str] | None, k: int) -> None:
        self.edits = edits
        self.ids = None if ids is None else set(ids)
        self.numbers = {str(cluster): cluster for cluster in range(k)}

    def move(self, text: str) -> None:
        rows, cluster = _sides("move", text, str.rpartition)
        self.edits.move(self._rows(rows), to=self._cluster(cluster))

    def merge(self, text: str) -> None:
        if len(clusters := text.split(",")) < 2:
            raise _misspelt("merge")
        self.edits.merge(*map(self._cluster, clusters))

    def split(self, text: str) -> None:
        cluster, parts = _sides("split", text, str.rpartition) if "=" in text else (text, "2")
        if not parts.strip().isdecimal():
            raise _misspelt("split")
        self.edits.split(self._cluster(cluster), into=int(parts))

    def lock(self, text: str) -> None:
        for cluster in self._clusters(text):
            self.edits.lock(cluster)

    def unlock(self, text: str) -> None:
        for cluster in self._clusters(text):
            self.edits.unlock(cluster)

    def rename(self, text: str) -> None:
        cluster, name = _sides("rename", text, str.partition)
        self.edits.rename(self._cluster(cluster), name)

    def same(self, text: str) -> None:
        self.edits.answer(*self._pair(text), same=True)

    def different(self, text: str) -> None:
        self.edits.answer(*self._pair(text), same=False)

    def _cluster(self, text: str) -> int | str:
        return self.numbers.get(text.strip(), text.strip())

    def _clusters(self, text: str) -> list[int | str]:
        """A list of numbers, or else one name, which may hold a comma."""
        is_list = all(each.strip().isdecimal() for each in text.split(","))
        return list(map(self._cluster, text.split(",") if is_list else [text]))

    def _rows(self, text: str) -> list[int | str]:
        if self.ids is not None and text in self.ids:  # an id may hold a comma
            return [text]
        words = [word.strip() for word in text.split(",")]
        return [int(word) if self.ids is None and word.isdecimal() else word for word in words]

    def _pair(self, text: str) -> tuple[int | str, int | str]:
        if len(rows := self._rows(text)) != 2:
            raise _misspelt("same")
        return rows[0], rows[1]


def _sides(
    kind: str, text: str, partition: Callable[[str, str], tuple[str, str, str]]
) -> tuple[str, str]:
    left, sign, right = partition(text, "=" if "=" in text else ":")
    if not sign or not left:
        raise _misspelt(kind)
    return left, right


def _misspelt(kind: str) -> DclkError:
    return DclkError(f"this is not of the form {_FLAGS[kind][0]}\nhelp: see `dclkc edit --help`")
