"""Reads a file of edits back into a ledger."""

from dclk.estimators.constraints import Source
from dclk.estimators.refitting.edit_statements import EditStatements
from dclk.estimators.refitting.lineage import Lineage
from dclk.review.edits.ground import Ground
from dclk.review.edits.ledger import Ledger
from dclk.training.starts.warm_start import Start
from dclk_runtime.errors import DclkError


def read_ledger(ground: Ground, source: Source) -> Ledger:
    """The file takes the place of the earlier rounds' edits, which it carries on."""
    model = ground.model
    labels = model.labels_
    edits = EditStatements.read(source, model.ids_, len(labels))
    named = {cluster: name for cluster, name in enumerate(model._given_names) if name}
    start = Start(labels, labels >= 0, named, model)
    lineage = Lineage.of(start, edits)
    heirs = {old: new for old, new in lineage.heirs.items() if old < model.n_clusters_}
    # A cluster that has lost all its rows has no tie, so any number that is left will do for it.
    emptied = (cluster for cluster in range(model.n_clusters_) if cluster not in heirs)
    left = sorted(set(range(edits.k)).difference(*heirs.values()))
    heirs |= {cluster: [number] for cluster, number in zip(emptied, left, strict=False)}
    parent_of = {new: old for old in sorted(heirs, reverse=True) for new in heirs[old]}
    if len(parent_of) != edits.k:
        raise DclkError(
            f"{source.file} is for {edits.k} clusters, which it does not make of the model's "
            f"{model.n_clusters_}\nhelp: load it with the model on which the edits were made"
        )

    ledger = Ledger.blank(ground)
    names = lineage.names(start, edits)
    for cluster in range(model.n_clusters_):
        root = parent_of[heirs[cluster][0]] if cluster in heirs else min(parent_of.values())
        ledger.roots[cluster] = root
        ledger.names[cluster] = names[heirs[root][0]] if root == cluster else ""
    ledger.splits = {old: len(new) for old, new in lineage.splits.items()}
    for move in edits.moves:
        ledger.moves |= dict.fromkeys(move.rows.tolist(), parent_of[move.clusters[0]])
    ledger.locked = {parent_of[pin.clusters[0]] for pin in (*edits.locks, *edits.fences)}
    ledger.answers = dict(edits.answers)
    ledger.ties = [tie.rows.tolist() for tie in edits.ties if len(set(labels[tie.rows])) == 1]
    ledger.others = [edits.circuits.statement(number).text for number in edits.others]
    return ledger
