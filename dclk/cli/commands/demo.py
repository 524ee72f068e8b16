"""`dclkc demo`: the whole path, on the digits that ship with scikit-learn."""

import argparse
import io
import sys
from dataclasses import replace
from pathlib import Path

import dclk
from dclk.cli.output import AddParser, Outcome, Output, add_force, check_outputs, table
from dclk.data.provenance import CIRCUITS, REPORT, FileKind, seal, sealed_kind
from dclk_runtime.files import reporting, write_atomically


def register(add_parser: AddParser) -> None:
    summary = "cluster scikit-learn's digits with and without constraints of every kind"
    parser = add_parser("demo", help=summary, description=summary)
    parser.add_argument("--seed", type=int, metavar="N", default=0, help="default: 0")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="leave the files and a report there"
    )
    add_force(parser)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    if not 0 <= options.seed < 2**32:
        options.parser.error("--seed must be from 0 to 4294967295")
    import numpy as np
    from sklearn.datasets import load_digits

    from dclk.cli.circuit_summary import circuit_facts, overview
    from dclk.cli.demo_constraints import showcase
    from dclk.metrics import accuracy, nmi, violations

    X, digits = load_digits(return_X_y=True)
    source = seal(showcase(digits, np.random.default_rng(options.seed)))
    # The report then cites the file that a reader can open.
    circuits = replace(dclk.compile(source), origins=(("digits.dclk", 0),))
    if options.keep:
        array = io.BytesIO()
        np.save(array, X)
        _keep(options.keep, array.getvalue(), source, circuits, options.force)

    print("Clustering the digits without constraints, and then with them.", file=sys.stderr)
    model = dclk.ConstrainedClustering(circuits.n_clusters, random_state=options.seed)
    rows = []
    facts = circuit_facts(circuits)
    for name, given in (("without", None), ("with", circuits)):
        labels = model.fit_predict(X, constraints=given)
        right = accuracy(digits, labels)
        shared = nmi(digits, labels)
        violated = violations(circuits, labels)
        rows.append((f"{name} constraints", f"{right:.1%}", f"{shared:.3f}", violated))
        facts[f"{name}_constraints"] = {"acc": right, "nmi": shared, "violated": violated}
    lines = [
        f"Constraints simulated from the digits' labels: {overview(circuits)}\n",
        table(("ConstrainedClustering", "ACC", "NMI", "violated"), rows),
    ]
    if options.keep:
        model.report(X, page := options.keep / "report.html", title="Digits")
        lines.append(f"\nThe report on the second fit is {page}")
    return Outcome("\n".join(lines), facts)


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
