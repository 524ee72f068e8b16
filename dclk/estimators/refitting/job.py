"""The arguments of `fit`, once they are read; and how edits combine with the other statements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dclk.core.classes import Classes
from dclk.core.matrix import Matrix
from dclk.estimators.constraints import Opened, Source, title_of
from dclk.estimators.partial_labels import check_enough_clusters
from dclk.estimators.refitting.edit_statements import EditStatements
from dclk.estimators.refitting.lineage import Lineage
from dclk.training.fingerprint import Task
from dclk.training.starts.warm_start import Start
from dclk_compiler.combining import combine, with_numbers
from dclk_compiler.joint import with_joint
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import clusters_named
from dclk_runtime.circuits.merging.classes import loose_classes, quote
from dclk_runtime.errors import DclkError, counted

Gather = Callable[..., Circuits | None]  # `gather`, which is still to get the constraints and k


@dataclass(frozen=True, eq=False)
class Job:
    task: Task  # with edits, its circuits end with theirs
    start: Start | None = None
    edits: EditStatements | None = None
    lineage: Lineage | None = None  # if there are both a start and edits
    blank_rows: Sequence[int] = ()  # which have no value to cluster on


def check_asked_clusters(asked: object, edits: EditStatements, start: Start | None) -> None:
    """A number that the first fit was given too gives way, as does a choice."""
    if isinstance(asked, int | np.integer) and asked not in (edits.k, start and start.k):
        raise DclkError(
            f"{counted(int(asked), 'cluster')} were asked for, but {edits.file} is for {edits.k}"
            "\nhelp: leave out --clusters or n_clusters=; the edits give the number"
        )


def outline(source: Source, ids: list[str] | None, n_rows: int, table: pa.Table | None) -> Circuits:
    """Its statements for any k."""
    from dclk_compiler.pipeline import compile_source  # a saved model predicts without Lark

    data = table if source.columns else None
    return compile_source(source.text, source.file, 2, n_rows, ids, data=data, outline=True)


def edited_job(
    X: Matrix,
    rules: Sequence[Opened],
    gather: Gather,
    outline_of: Callable[[Source], Circuits],
    edits: EditStatements,
    start: Start | None,
    classes: Classes | None,
) -> Job:
    k = edits.k
    if X.shape[0] < k:
        raise DclkError(f"the data has {counted(X.shape[0], 'row')}, too few for {k} clusters")
    if classes is not None:
        check_enough_clusters(classes, k)
    lineage = Lineage.of(start, edits) if start else None
    if start and lineage:
        _refuse_renumbering(rules, outline_of, start, edits, lineage)
    at_k = [_at_edited_count(each, edits) for each in rules]
    try:
        gathered = gather(at_k, n_clusters=k)
    except DclkError as error:
        if start is None or start.k == k:
            raise
        note = f"note: {edits.file} changes the number of clusters from {start.k} to {k}"
        raise DclkError(f"{error}\n{note}", error.diagnostics) from None
    circuits = _with_edits(gathered, edits, start, lineage)
    return Job(
        Task(X, circuits, k, start.labels if start else None, classes), start, edits, lineage
    )


def _at_edited_count(rules: Opened, edits: EditStatements) -> Opened:
    """Circuits are built again for the edits' k, unless they came from a `.dclkc` file."""
    if not isinstance(rules, Circuits) or rules.n_clusters == edits.k:
        return rules
    from dclk_compiler.building import rebuild

    is_file = any(file.endswith(".dclkc") for file, _ in rules.origins)
    if is_file or (rebuilt := rebuild(rules, edits.k)) is None:
        fault = f"were compiled for {rules.n_clusters}" if is_file else "cannot then hold"
        advice = "give `fit` their `.dclk` source" if is_file else "loosen them"
        raise DclkError(
            f"{edits.file} makes {counted(edits.k, 'cluster')}, but {title_of(rules)} {fault}"
            f"\nhelp: {advice}; or keep the number of clusters, with a split for each merge"
        )
    return rebuilt if rules.joint is None else with_joint(rebuilt)


def _refuse_renumbering(
    rules: Sequence[Opened],
    outline_of: Callable[[Source], Circuits],
    start: Start,
    edits: EditStatements,
    lineage: Lineage,
) -> None:
    """A rule about cluster 7 would otherwise come to be about another."""
    if not (renumbered := lineage.renumbered):
        return
    earlier = {name: number for number, name in start.names.items()}
    for each in rules:
        if isinstance(each, Circuits):
            circuits = each
        elif isinstance(each, Source) and not each.is_import:
            circuits = outline_of(each)
        else:
            continue
        floating = {n.number: earlier.get(n.name) for n in circuits.cluster_names if not n.is_fixed}
        for number, shape in enumerate(circuits.shapes):
            named = {floating.get(j, j) for own in clusters_named(shape.formula) for j in own}
            if (cluster := next((j for j in renumbered if j in named), None)) is None:
                continue
            fate = f"gives cluster {cluster} the number {renumbered[cluster]}, to fill a gap"
            if cluster in lineage.absorbed:
                fate = f"merges cluster {cluster} into {lineage.absorbed[cluster]}"
            statement = int((circuits.shape_of == number).argmax())
            raise DclkError(
                f"{edits.file} {fate}, but one of {title_of(circuits)} names it:"
                f"\n{circuits.describe([statement])}\nhelp: undo the merge, or remove that rule"
            )


def _with_edits(
    rules: Circuits | None, edits: EditStatements, start: Start | None, lineage: Lineage | None
) -> Circuits:
    """A name in the rules stays with the cluster that had it."""
    if rules is None:
        return edits.build()
    if start is None or lineage is None:
        return combine(rules, edits.build())
    numbers = {name: j for j, name in enumerate(lineage.names(start, edits)) if name}
    classes = loose_classes(rules)
    for old, name in start.names.items():
        is_needed = name in rules.named_clusters or (name in classes and name in numbers)
        if is_needed and old in lineage.heirs and numbers.get(name) != lineage.heirs[old][0]:
            raise DclkError(
                f"{edits.file} takes the name {quote(name)} from cluster {old}, but "
                f"{title_of(rules)} call it that\nhelp: undo the edit, or change the name there too"
            )
    return combine(with_numbers(rules, numbers, edits.file), edits.build())
