"""Writes a fit's findings as one HTML page."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import jinja2
import numpy as np
from markupsafe import Markup

from dclk.core.fitted_model import FittedModel
from dclk.core.version import __version__
from dclk.data.frames import unpack
from dclk.review import wording
from dclk.review.descriptions.describing import describe_clusters
from dclk.review.doubts.suspect_statements import NARROW
from dclk.review.edits.for_page import page_state
from dclk.review.questions.choosing import suggest
from dclk.review.report.cell_texts import cell_texts
from dclk.review.report.coordinates import find_coordinates
from dclk.review.report.curves import curves_of, evidence_curve
from dclk.review.report.findings import Findings, examine_with_sample
from dclk.review.report.page_data import page_data
from dclk.review.report.refit_changes import count_changes
from dclk.review.report.satisfaction import MEANINGS
from dclk.review.report.scatter_map import draw
from dclk.review.report.shown_columns import shown_columns, without_hidden_keys
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike, check_writable, write_atomically

_MOST_CLUSTERS = 1000  # that are listed
_QUESTIONS = 20
_STYLES = "base", "controls", "clusters", "map", "rows", "findings", "print"
_SCRIPTS = (
    *("elements", "fit", "storage", "history", "dialogs"),
    *("clusters", "row_search", "rows", "map", "questions", "pending", "start"),
)


def write_report(
    model: FittedModel,
    X: object,
    path: PathLike,
    title: str | None = None,
    show: Sequence[str] | None = None,
    command: str | None = None,
) -> Findings:
    for name, value in (("title", title), ("command", command)):
        if not isinstance(value, str | None):
            raise DclkError(f"{name} must be text, not {value!r}")
    check_writable(path)
    data = unpack(X, None, model.layout_)
    uses = model.circuits_.columns if model.circuits_ else ()
    if show is None and data.table is None and model.get_params().get("metric") == "precomputed":
        show = ()  # its columns are distances to the rows
    shown = shown_columns(data, show, [use.name for use in uses])
    model = without_hidden_keys(model, shown)
    findings, sample = examine_with_sample(model, data)
    described = describe_clusters(model, data, sample, None if show is None else shown.allowed)
    listed = findings.largest(_MOST_CLUSTERS)
    exemplars = [row for cluster in listed for row in described[cluster.cluster].exemplars]
    named = np.array([*findings.named_rows(), *exemplars], np.int64)
    coordinates = find_coordinates(model, shown)
    atlas = draw(findings, sample, np.intersect1d(named, sample.rows), coordinates)
    questions = suggest(model, data, _QUESTIONS).pairs
    changes = None if model.changes_ is None else count_changes(model.changes_, model.ids_)
    changed = [change.row for change in changes.listed] if changes else []
    cells = cell_texts(shown.table, model.labels_, np.unique([*named, *questions.flat, *changed]))
    state = page_state(model)

    text = _render(
        title=title or "Clustering report",
        found=findings,
        listed=listed,
        described=described,
        cells=cells,
        n_unlisted=shown.n_unlisted,
        hides_sums=not all(shown.allows(use.name) for use in uses if use.role != "key"),
        atlas=atlas,
        evidence=evidence_curve(model),
        curves=curves_of(model),
        changes=changes,
        n_questions=len(questions),
        ids=model.ids_,
        command=command,
        edits_file=state["file"],
        data=Markup(page_data(model, state, described, cells, questions, atlas)),
    )
    write_atomically(path, text.encode())
    return findings


def _render(**content: object) -> str:
    style = "".join(_source(f"styles/{name}.css") for name in _STYLES)
    scripts = ["edits.js", *(f"scripts/{name}.js" for name in _SCRIPTS)]
    # In a block, its names cannot clash with those of the window.
    script = '"use strict";\n{\n' + "".join(map(_source, scripts)) + "}\n"
    policy = (
        f"default-src 'none'; style-src {_hashed(style)}; script-src {_hashed(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    page = _environment().get_template("page.html")
    return page.render(content, style=Markup(style), script=Markup(script), policy=policy)


@cache
def _environment() -> jinja2.Environment:
    """It keeps the compiled templates, which cost more than the rest of a small report."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        clipped=wording.clipped,
        opening=wording.opening,
        percent=wording.percent,
        figure=wording.figure,
        counted=counted,
        thousands="{:,}".format,
    )
    environment.globals.update(version=__version__, meanings=MEANINGS, narrow_rows=NARROW)
    return environment


def _source(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8")


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
