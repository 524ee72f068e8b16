"""`dclkc demo`: the whole path, on the wines and the digits that ship with scikit-learn."""

import argparse
import io
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import dclk
from dclk.cli.commands import describe, edit, fit
from dclk.cli.output import AddParser, Outcome, Output, add_force, check_outputs, table
from dclk.data.provenance import CIRCUITS, REPORT, FileKind, seal, sealed_kind
from dclk_runtime.errors import DclkError
from dclk_runtime.files import reporting, write_atomically


def register(add_parser: AddParser) -> None:
    summary = "cluster, describe and correct a table of wines; then digits, under constraints"
    parser = add_parser("demo", help=summary, description=summary)
    parser.add_argument("--seed", type=int, metavar="N", default=0, help="default: 0")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="leave the files and the reports there"
    )
    add_force(parser)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    if not 0 <= options.seed < 2**32:
        options.parser.error("--seed must be from 0 to 4294967295")
    import numpy as np
    from sklearn.datasets import load_digits

    from dclk.cli.circuit_summary import circuit_facts, overview
    from dclk.cli.demos.digit_constraints import showcase
    from dclk.cli.demos.wine_rounds import show_rounds
    from dclk.metrics import accuracy, nmi, violations

    X, digits = load_digits(return_X_y=True)
    source = seal(showcase(digits, np.random.default_rng(options.seed)))
    # The report then cites the file that a reader can open.
    circuits = replace(dclk.compile(source), origins=(("digits.dclk", 0),))
    if options.keep:
        array = io.BytesIO()
        np.save(array, X)
        _keep(options.keep, array.getvalue(), source, circuits, options.force)

    print("Clustering a table of wines, and correcting the result.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        wines = show_rounds(options.keep or Path(scratch), _run_command, options)

    print("Clustering the digits without constraints, and then with them.", file=sys.stderr)
    model = dclk.ConstrainedClustering(circuits.n_clusters, random_state=options.seed)
    rows = []
    facts = {**circuit_facts(circuits), "wines": wines.facts}
    for name, given in (("without", None), ("with", circuits)):
        labels = model.fit_predict(X, constraints=given)
        right = accuracy(digits, labels)
        shared = nmi(digits, labels)
        violated = violations(circuits, labels)
        rows.append((f"{name} constraints", f"{right:.1%}", f"{shared:.3f}", violated))
        facts[f"{name}_constraints"] = {"acc": right, "nmi": shared, "violated": violated}
    lines = [
        f"{wines.text}\n",
        f"Constraints simulated from the digits' labels: {overview(circuits)}\n",
        table(("ConstrainedClustering", "ACC", "NMI", "violated"), rows),
    ]
    if options.keep:
        model.report(X, page := options.keep / "report.html", title="Digits")
        lines.append(f"\nThe report on the digits is {page}")
        lines.append(f"To correct the wines yourself, open {options.keep / 'second.html'}")
    return Outcome("\n".join(lines), facts)


def _run_command(words: list[str]) -> Outcome:
    parser = argparse.ArgumentParser(prog="dclkc")
    commands = parser.add_subparsers(dest="command")
    for module in (fit, describe, edit):
        module.register(commands.add_parser)
    options = parser.parse_args(words, argparse.Namespace(json=False))
    outcome: Outcome = options.run(options)
    if outcome.error:
        raise DclkError(outcome.error)
    return outcome


def _keep(folder: Path, array: bytes, source: str, circuits: "dclk.Circuits", force: bool) -> None:
    """Write the fit's inputs, once it is clear that they and the report replace nobody's files."""
    with reporting("write to", folder):
        folder.mkdir(parents=True, exist_ok=True)
    opening = source.partition(".")[0]
    digits = FileKind("the demo's data", lambda path: path.read_bytes() == array)
    outputs = [
        Output(folder / "digits.npy", digits),
        Output(folder / "digits.dclk", sealed_kind("the demo's source", opening)),
        Output(folder / "digits.dclkc", CIRCUITS),
        Output(folder / "report.html", REPORT),
    ]
    check_outputs(outputs, [], force=force, formats=(".npy", ".dclk"))
    write_atomically(folder / "digits.npy", array)
    write_atomically(folder / "digits.dclk", source.encode())
    circuits.save(folder / "digits.dclkc")
