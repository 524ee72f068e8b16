"""An import from end to end: a file in, source and a summary out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dclk.data.names import listed
from dclk.data.provenance import seal
from dclk.importing import OPENING
from dclk.importing.import_job import Job, Translation
from dclk.importing.recognition import read
from dclk.importing.settings import CANNOT, FORMS, MUST, TRIPLET, Settings
from dclk.importing.words import literal
from dclk_compiler import limits
from dclk_compiler.pipeline import checked_count
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike
from dclk_runtime.ids import GUESSED_ROWS


@dataclass(frozen=True)
class Conversion:
    source: str
    summary: list[str]
    facts: dict[str, Any]


def import_constraints(
    path: PathLike,
    n_clusters: int | None = None,
    *,
    form: str | None = None,
    kind: str | None = None,
    one_based: bool = False,
    by: str | None = None,
    confidence: float | None = None,
    last_column: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    header: bool | None = None,
    unknown: Sequence[str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    skip_lines: int | None = None,
    sheet: str | None = None,
) -> str:
    r"""Turn another tool's constraints, partial labels or answered questions into `.dclk` source.

    The keywords are the flags of `dclkc import`. What they leave open is found from the content,
    and a file that could be read in two ways is refused.

    Parameters
    ----------
    path : path
        A text file, a workbook, or a Parquet table with a column of labels.
    n_clusters : int, optional
        Written as the source's `clusters` line.
    form : {"tagged", "signed", "sheet", "bare", "matrix", "json", "labels"}, optional
        The file's form.
    kind : {"must-link", "cannot-link", "triplet"}, optional
        What bare pairs or triplets are.
    one_based : bool, default False
        Whether the file's row numbers count from 1, as in R and MATLAB.
    by : {"row", "id"}, optional
        Whether the points are row numbers or ids.
    confidence : float, optional
        That of each statement with none of its own: above 0.5, and at most 1.
    last_column : {"weight", "confidence"}, optional
        What a further number on a line is, as in `ML 1 2 0.8`.
    id_column, label_column : str, optional
        The columns of a table of partial labels that hold the rows' ids, and their classes.
    header : bool, optional
        Whether the first line names the columns.
    unknown : list of str, optional
        The labels that are no class, in place of -1, NA, unsure and the like.
    encoding, delimiter : str, optional
        As in `read_data`.
    skip_lines : int, optional
        As in `read_data`.
    sheet : str, optional
        Which sheet of a workbook.

    Returns
    -------
    str
        The source. Hand it to `dclk.compile`, or save it.

    Notes
    -----
    Partial labels become `names` for the classes, and one `In(rows, name)` for each. With a
    `confidence`, each row gets a statement of its own, since a wide one is all or nothing.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "pairs.txt")
    ...     _ = path.write_text("ML 1 2\nCL 2 3\n")
    ...     source = import_constraints(path, one_based=True)
    >>> source.splitlines()[-2:]
    ['Together(0, 1)  # line 1', 'Apart(1, 2)  # line 2']
    """
    settings = Settings(
        n_clusters,
        form,
        kind,
        one_based,
        by,
        confidence,
        last_column,
        id_column,
        label_column,
        header,
        unknown,
        encoding,
        delimiter,
        skip_lines,
        sheet,
    )
    return convert(Job(path, settings)).source


def convert(job: Job) -> Conversion:
    k = checked_count(job.settings.n_clusters, "clusters")
    if k == 1:
        raise DclkError("with 1 cluster there is nothing to constrain\nhelp: ask for 2 or more")
    found = read(job)
    if job.settings.unknown is not None and found.classes is None:
        raise job.refusal("holds no partial labels, which --unknown is for", "leave the flag out")
    job.deliver()
    summary = _summary(job, found)
    total = found.counts.total()
    opening = [f"{OPENING}{literal(Path(job.path).name)}.", *(f"# {s}" for s in summary)]
    headers = [f"{word} {n}" for word, n in (("clusters", k), ("points", found.n_points)) if n]
    parts = ("\n".join(opening), "\n".join(headers), found.text.rstrip("\n"))
    source = seal("\n\n".join(filter(None, parts)) + "\n")
    if (len(source) if source.isascii() else len(source.encode())) > limits.MAX_FILE_BYTES:
        raise job.refusal(
            f"makes {counted(total, 'statement')}, more than a `.dclk` file may hold",
            "split it; or in Python, give any number of pairs to `dclk.from_pairs`",
        )
    facts = {
        "form": found.form,
        "by": "id" if found.by_id else "row",
        "statements": total,
        **{f"{kind.replace('-', '_')}s": found.counts[kind] for kind in (MUST, CANNOT, TRIPLET)},
        **{name: job.tally[name] for name in ("soft", "unanswered", "unlabelled", "left_out")},
        "classes": found.classes,
        "unknown": dict(job.unknown),
        "clusters": k,
        "points": found.n_points,
        "notes": job.notes,
    }
    return Conversion(source, summary, facts)


def _summary(job: Job, found: Translation) -> list[str]:
    """Each is one printable line."""
    tally = job.tally
    kinds = ", ".join(counted(count, kind) for kind, count in found.counts.items() if count)
    soft = f"; {tally['soft']:,} soft" if tally["soft"] else ""
    lines = [f"{counted(found.counts.total(), 'statement')} from {FORMS[found.form]}"]
    lines[0] += f": {kinds}{soft}" if kinds else ""
    if found.classes is not None:
        labelled = sum(found.classes.values())
        lines.append(f"{labelled:,} of {counted(labelled + tally['unlabelled'], 'row')} labelled")
        if found.classes:
            lines[-1] += f"; the classes are {listed(list(found.classes))}"
    if job.unknown:
        values = ", ".join(f"{listed([v])} ({counted(n, 'row')})" for v, n in job.unknown.items())
        lines.append(f"taken as unknown: {values}; to choose others, list them with --unknown")
    if tally["unanswered"]:
        lines.append(f"{counted(tally['unanswered'], 'pair')} with no answer skipped")
    if tally["left_out"]:
        lines.append(f"{counted(tally['left_out'], 'statement')} left out, and kept as comments")
    if found.by_id:
        lines.append("points are ids")
    elif job.settings.one_based and found.form != "matrix" and found.classes is None:
        lines.append("points are row numbers, which counted from 1 and now count from 0")
    else:
        lines.append("points are row numbers, which count from 0")
    if job.guessed_rows:
        lines.append(GUESSED_ROWS)
    return lines + job.notes
