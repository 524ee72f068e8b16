"""What the fit was told, so that a refit of the loaded model can say it again."""

from collections.abc import Callable

import numpy as np

from dclk.core.classes import Classes
from dclk.core.sections import Section, Tree, narrow, strings_tree
from dclk.estimators.constraints import Source
from dclk.estimators.constraints.given_rules import GivenRules, Pairs
from dclk_runtime.circuits.circuits import Circuits


def rules_tree(
    rules: GivenRules, used: Circuits | None, circuits_tree: Callable[[Circuits], Tree]
) -> Tree:
    """Circuits that were `used` as they were given are in the file already."""

    def part_tree(part: Source | Circuits) -> Tree:
        if isinstance(part, Source):
            return {"source": _source_tree(part)}
        return {"circuits": None if part is used else circuits_tree(part)}

    classes = rules.classes
    return {
        "count": len(rules.parts),
        "parts": {str(place): part_tree(part) for place, part in enumerate(rules.parts)},
        "must link": None if rules.must_link is None else narrow(rules.must_link.ravel()),
        "cannot link": None if rules.cannot_link is None else narrow(rules.cannot_link.ravel()),
        "classes": _classes_tree(classes) if classes else None,
        "weights": rules.weights,
        "edits": rules.edits and _source_tree(rules.edits),
    }


def read_rules(
    section: Section,
    n_rows: int,
    used: Circuits | None,
    read_circuits: Callable[[Section], Circuits],
) -> GivenRules:
    def read_part(part: Section) -> Source | Circuits:
        if part.has("source"):
            return _read_source(part.part("source"))
        circuits = read_circuits(part.part("circuits")) if part.has("circuits") else used
        part.require(circuits is not None, "circuits")
        assert circuits is not None
        return circuits

    def read_pairs(name: str) -> Pairs | None:
        return section.indices(name, n_rows).reshape(-1, 2) if section.has(name) else None

    places = range(section.integer("count", 0))
    return GivenRules(
        tuple(read_part(section.part("parts").part(str(place))) for place in places),
        read_pairs("must link"),
        read_pairs("cannot link"),
        _read_classes(section.part("classes"), n_rows) if section.has("classes") else None,
        section.array("weights", np.float64, n_rows) if section.has("weights") else None,
        _read_source(section.part("edits")) if section.has("edits") else None,
    )


def _source_tree(source: Source) -> Tree:
    return {"file": source.file, "text": strings_tree([source.text]), "joint": source.joint}


def _read_source(part: Section) -> Source:
    return Source(part.value("file", str), part.strings("text", 1)[0], part.value("joint", bool))


def _classes_tree(classes: Classes) -> Tree:
    names = strings_tree(classes.names)
    return {"count": len(classes), "names": names, "of rows": narrow(classes.class_of + 1)}


def _read_classes(part: Section, n_rows: int) -> Classes:
    names = part.strings("names", part.integer("count", 1))
    return Classes(names, part.indices("of rows", len(names) + 1, n_rows) - 1)
