"""`dclkc fit`."""

import argparse
import time
import warnings
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dclk
from dclk.cli import label_column, method_options, side_columns
from dclk.cli.commands.compile import JOINT_HELP
from dclk.cli.data_options import DATA_HELP, LABELS_HELP, add_data_options, id_column
from dclk.cli.fit_results import Part, explain, write_parts
from dclk.cli.next_round import next_command
from dclk.cli.output import (
    AddParser,
    Outcome,
    Output,
    add_force,
    check_outputs,
    is_standard_output,
    open_clusters,
    output_file,
    seconds,
    summary_stream,
)
from dclk.cli.rounds.changes_file import CHANGES, summarise_changes, write_changes
from dclk.data.provenance import AUTOENCODER, CHECKPOINT, LABELS, MODEL, REPORT, is_foreign
from dclk_runtime.files import reporting

if TYPE_CHECKING:
    from dclk.cli.rounds.earlier_round import EarlierRound
    from dclk.data.reading import Data
    from dclk.estimators.constraints import Constraints, Source
    from dclk.review.report.findings import Findings
    from dclk.training.starts.warm_start import Start
    from dclk_runtime.circuits.circuits import Circuits


_LISTED = ("changes", "model", "report")  # the files that the summary ends with

INIT_HELP = "an earlier fit's labels or model, to start from; with edits, little else changes"
SHOW_HELP = "the columns of DATA that the report holds; default: those clustered on; '' for none"


def register(add_parser: AddParser) -> None:
    summary = "cluster a data file, under constraints if there are any"
    parser = add_parser(
        "fit",
        help=summary,
        description=summary,
        usage="%(prog)s DATA [RULES ...] -o FILE [options]",
    )
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help=DATA_HELP)
    add("rules", type=Path, metavar="RULES", nargs="*", help=".dclk or .dclkc files, and any edits")
    add("-o", "--output", type=output_file, metavar="FILE", required=True, help=LABELS_HELP)
    add(
        "--clusters",
        type=open_clusters,
        metavar="K",
        help="a number, auto, or a range such as 5..30; default: that of RULES or --init, or auto",
    )
    add("--outliers", action="store_true", help="give rows far from every cluster the label -1")
    add("--report", type=output_file, metavar="FILE", help="write an HTML page about the result")
    add("--show", metavar="A,B", action="append", help=SHOW_HELP)
    add(
        "--model",
        type=output_file,
        metavar="FILE",
        help="save the model, for `predict` and `suggest`",
    )
    add("--init", type=Path, metavar="FILE", help=INIT_HELP)
    add(
        "--changes",
        type=output_file,
        metavar="FILE",
        help="list the rows that left --init, and why",
    )
    add("--joint", action="store_true", help=JOINT_HELP)
    add("--seed", type=int, metavar="N", default=0, help="default: 0")
    add("--quiet", action="store_true", help="show no progress bars")
    add_force(parser)
    label_column.add_label_options(parser)
    add_data_options(parser, fitting=True)

    add = parser.add_argument_group("long fits").add_argument
    add("--resume", action="store_true", help="go on from the checkpoint of the same command")
    add("--checkpoint", type=Path, metavar="FILE", help="default: the output's name + .checkpoint")
    add("--checkpoint-every", type=seconds, metavar="SECONDS", default=60.0, help="default: 60")
    add("--no-checkpoint", action="store_true", help="write none")
    method_options.add_method_options(parser)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome | None:
    if options.data.suffix.lower() in (".dclk", ".dclkc"):
        options.parser.error(f"{options.data} holds rules; give the data first, and then the rules")
    if options.method != "default":
        _refuse_what_only_the_default_does(options)
    if options.joint and not options.rules:
        options.parser.error("--joint needs RULES")
    if options.changes and not options.init:
        options.parser.error("--changes needs --init, the labels or the model to compare with")
    if options.show and not options.report:
        options.parser.error("--show needs --report")
    label_column.check_options(options)
    settings = method_options.given_settings(options)
    if options.weight_column is not None:
        side_columns.check_column(options, "weight")
    if options.outliers:
        settings["outliers"] = True
    checkpoint = _checkpoint(options)
    from dclk.training.torchrun import launch

    if leads := launch.place()[0] == 0:
        check_outputs(
            [*_outputs(options).values(), Output(checkpoint, CHECKPOINT)],
            [options.data, options.ids, *options.rules, options.init, options.autoencoder],
            force=options.force,
        )
    elif options.method in method_options.SHARED_METHODS:
        warnings.simplefilter("ignore", dclk.DclkWarning)  # the first rank shows the same ones
    else:
        return None
    from dclk.cli.labels_file import check_room
    from dclk.cli.rounds.earlier_round import EarlierRound
    from dclk.estimators.constraints import opened
    from dclk.review.report.shown_columns import shown_columns

    rules = [opened(path, options.encoding) for path in options.rules]
    earlier = EarlierRound.open(options, rules)
    data = earlier.read_data()
    check_room(options.output, data)
    if options.show:
        shown_columns(data, options.show)  # a wrong name is refused before the fit
    column = label_column.read_label_column(options, data)
    arguments: dict[str, Any] = {"labels": column.classes if column else None}
    if options.weight_column is not None:
        arguments["sample_weight"] = side_columns.read_weights(options, data)
    model = earlier.estimator(settings)
    try:
        started = time.perf_counter()
        arguments["constraints"] = _constraints(options, rules, data)
        data, arguments = earlier.arguments(data, arguments)
        if leads and checkpoint:
            _make_way(checkpoint, options.force)
        model.fit(
            data,
            checkpoint=checkpoint,
            checkpoint_every=options.checkpoint_every,
            resume=options.resume,
            keep_checkpoint=checkpoint is not None,  # until the results are safe
            **arguments,
        )
        if not leads:
            return None
        spent = time.perf_counter() - started
        outcome = _write(earlier, arguments.get("init"), model, data, column, spent, checkpoint)
    except KeyboardInterrupt as interrupt:
        if checkpoint and checkpoint.exists():
            interrupt.add_note(f"help: the same command with --resume goes on from {checkpoint}")
        raise
    if checkpoint and not outcome.error:
        with suppress(OSError):
            checkpoint.unlink()
    return outcome


def _refuse_what_only_the_default_does(options: argparse.Namespace) -> None:
    if options.outliers:
        options.parser.error("--outliers needs --method default")
    if isinstance(options.clusters, str | tuple):
        options.parser.error("only --method default can choose --clusters; give one number")
    if not (options.rules or options.init or options.label_column) and options.clusters is None:
        options.parser.error("give the number of clusters with --clusters, or give RULES")


def _outputs(options: argparse.Namespace) -> dict[str, Output]:
    """In the order of writing: the labels first, and the report, which takes longest, last."""
    return {
        "labels": Output(options.output, LABELS),
        "changes": Output(options.changes, CHANGES),
        "model": Output(options.model, MODEL),
        "autoencoder": Output(options.save_autoencoder, AUTOENCODER),
        "report": Output(options.report, REPORT),
    }


def _make_way(checkpoint: Path, force: bool) -> None:
    """An estimator replaces no file at all. A checkpoint stays, since it holds a fit."""
    with reporting("write", checkpoint):
        is_empty = checkpoint.is_file() and not checkpoint.stat().st_size
        if is_empty or (force and is_foreign(checkpoint, CHECKPOINT)):
            checkpoint.unlink()


def _checkpoint(options: argparse.Namespace) -> Path | None:
    output: Path = options.output
    if options.no_checkpoint:
        if options.checkpoint or options.resume:
            options.parser.error("--no-checkpoint goes with neither --checkpoint nor --resume")
        return None
    if options.checkpoint:
        return Path(options.checkpoint)
    with suppress(OSError):  # `check_outputs` says what is wrong with such a name
        # /dev/stdout may lead to a plain file, but its own folder takes none.
        streamed = is_standard_output(output) or (output.exists() and not output.is_file())
        if not streamed:
            return output.with_name(f"{output.name}.checkpoint")
    if options.resume:
        options.parser.error(f"--resume needs --checkpoint, since {output} is not a plain file")
    return None


def _constraints(
    options: argparse.Namespace, rules: "list[Circuits | Source]", data: "Data"
) -> "Constraints | None":
    if not options.joint:
        return rules or None
    from dclk.estimators.constraints import Source, gather
    from dclk_compiler.joint import with_joint

    # Source is left for `fit` to compile, once it knows k.
    is_open = isinstance(options.clusters, str | tuple)
    if is_open or any(isinstance(each, Source) for each in rules):
        return [replace(each, joint=True) if isinstance(each, Source) else each for each in rules]
    circuits = gather(rules, None, None, data.ids, data.X.shape[0], options.clusters)
    assert circuits is not None
    return with_joint(circuits) if circuits.joint is None else circuits


def _write_report(earlier: "EarlierRound", model: Any, data: "Data", path: Path) -> "Findings":
    from dclk.review.edits.ground import Ground
    from dclk.review.report.page import write_report
    from dclk.training.thread_limits import limited_threads

    options = earlier.options
    applied = Path(earlier.edits.file) if earlier.edits else None
    needs_model = bool(earlier.edited or earlier.layout)
    command = next_command(options, Ground(model).next_file, applied, needs_model=needs_model)
    with limited_threads():
        return write_report(model, data, path, options.data.name, options.show, command)


def _write(
    earlier: "EarlierRound",
    start: "Start | None",
    model: Any,
    data: "Data",
    column: label_column.LabelColumn | None,
    spent: float,
    checkpoint: Path | None,
) -> Outcome:
    from dclk.cli.fit_summary import ColumnRoles, doubted_statements, summary_facts, summary_lines
    from dclk.cli.labels_file import Labelling

    options = earlier.options
    result = Labelling(model.labels_, model.probabilities_, model, data, id_column(options, data))
    reported: list[Findings] = []
    writers = {
        "labels": result.write,
        "changes": partial(write_changes, model),
        "model": model.save,
        "autoencoder": lambda path: model.autoencoder_.save(path),
        "report": lambda path: reported.append(_write_report(earlier, model, data, path)),
    }
    outputs = _outputs(options)
    parts = [Part(name, output, writers[name]) for name, output in outputs.items() if output.path]
    stream = summary_stream(*(output.path for output in outputs.values()))
    failures = write_parts(parts, options.force)
    error = explain(failures, parts, model.save, checkpoint) if failures else ""

    missing = {failure.part.name: failure.spare and str(failure.spare) for failure in failures}
    written = {name: output.path for name, output in outputs.items() if name not in missing}
    sizes = result.summary(written.get("labels"))
    files = {name: written.get(name) and str(written[name]) for name in _LISTED}
    doubted = doubted_statements(model, data, reported[0] if reported else None)
    roles = ColumnRoles.of(data, model.layout_)
    changes = summarise_changes(model, start) if start else Outcome("", {})
    lines = [
        sizes.text,
        *filter(None, [changes.text]),
        *roles.summary(),
        *(column.summary() if column else ()),
        *summary_lines(model, doubted, spent),
    ]
    lines += [f"{name}: {path}" for name, path in files.items() if path]
    facts = {**sizes.facts, **changes.facts, **files, "missing": missing}
    if options.json:
        facts |= summary_facts(model, doubted, spent)
        facts |= asdict(roles)
        facts |= column.facts() if column else {}
    return Outcome("\n".join(lines), facts, 1 if failures else 0, stream, error)
