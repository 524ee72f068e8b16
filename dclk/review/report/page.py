"""Writes a fit's findings as one HTML page."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

import jinja2
from markupsafe import Markup

from dclk.core.fitted_model import FittedModel
from dclk.core.version import __version__
from dclk.review import wording
from dclk.review.doubts.suspect_statements import NARROW
from dclk.review.report.curves import curves_of
from dclk.review.report.findings import Cluster, examine_with_sample
from dclk.review.report.satisfaction import MEANINGS
from dclk.review.report.scatter_map import draw
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike, check_writable, write_atomically

_MOST_CLUSTERS = 200  # that are listed, and numbered on the map


def write_report(
    model: FittedModel,
    X: object,
    path: PathLike,
    title: str | None = None,
    show: Sequence[str] | None = None,
    command: str | None = None,
) -> None:
    if not isinstance(title, str | None):
        raise DclkError(f"title must be text, not {title!r}")
    check_writable(path)
    findings, sample = examine_with_sample(model, X)
    named = _largest(findings.clusters)
    style = _source("page.css")
    script = _source("page.js")
    page = _environment().get_template("page.html")
    text = page.render(
        title=title or "Clustering report",
        found=findings,
        named=named,
        atlas=draw(findings, named, sample),
        curves=curves_of(model),
        ids=model.ids_,
        style=Markup(style),
        script=Markup(script),
        policy=(
            f"default-src 'none'; style-src {_hashed(style)}; script-src {_hashed(script)}; "
            "base-uri 'none'; form-action 'none'"
        ),
    )
    write_atomically(path, text.encode())


def _largest(clusters: Sequence[Cluster]) -> list[Cluster]:
    kept = sorted(clusters, key=lambda cluster: -cluster.size)[:_MOST_CLUSTERS]
    return sorted(kept, key=lambda cluster: cluster.cluster)


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        clipped=wording.clipped,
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
