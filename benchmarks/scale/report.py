"""The report's size and time beside its fit, and how fast Chromium works with it.

"digits" are the rows of `million_rows`, read from a memory map, and "table" is a generated one of
five numbers and a category, whose cells the page holds. Each row has an id. There are as many
pairs as rows, simulated from the classes, and 5% of them are flipped. The fit is a short linear
one, unless --default is given, so that the report is set beside one of the cheapest fits.
Python's times are CPU seconds. The browser's are from the clock, and include the layout.
"""

import argparse
import shutil
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from playwright.sync_api import Browser, sync_playwright
from sklearn.datasets import make_blobs

import dclk
from benchmarks import workloads as common
from benchmarks.scale.million_rows import write_digits
from dclk.cli.output import table
from dclk.review.report.findings import examine

_OFF = "gpu", "quic", "background-networking", "component-update", "sync"
_HEADER = (
    *("data", "rows", "fit s", "report s", "MB", "listed that were flipped"),
    *("open s", "first search s", "next search s", "sort s", "move s"),
)
_STEPS = (
    "search.value = 'doc-00012'; search.dispatchEvent(new Event('input'))",
    "search.value = 'doc-000'; search.dispatchEvent(new Event('input'))",
    "order.value = 'certainty'; order.dispatchEvent(new Event('change'))",
    """document.querySelector('#row-table tbody button').click();
    const list = document.querySelector('#move select');
    list.value = (parseInt(document.querySelector('#row-table tbody button').innerText) + 1) % 10;
    list.form.requestSubmit()""",
)


def workload(name: str, folder: Path, size: int) -> tuple[Any, NDArray[np.int64]]:
    if name == "digits":
        classes = write_digits(folder / f"{size}.npy", size)
        return np.load(folder / f"{size}.npy", mmap_mode="r"), classes
    values, classes = make_blobs(size, 5, centers=10, random_state=0)
    columns = {f"measure {place}": column.round(2) for place, column in enumerate(values.T)}
    towns = np.array(["Lyon", "Nice", "Lille", "Nantes"])[classes % 4]
    return dclk.read_data(pa.table({**columns, "town": towns})), classes


def measure(name: str, page: Path, size: int, default: bool) -> tuple[object, ...]:
    X, classes = workload(name, page.parent, size)
    circuits = dclk.simulate.pairs(classes, size, flipped=0.05, random_state=0)
    ids = [f"doc-{row:07}" for row in range(size)]
    model = (
        dclk.ConstrainedClustering(enforce=False, device="cpu", random_state=0)
        if default
        else dclk.DiscriminativeClustering(n_init=4, n_steps=100, device="cpu", random_state=0)
    )
    started = time.process_time()
    model.fit(X, constraints=circuits, ids=ids)
    fitted = time.process_time()
    model.report(X, page)
    seconds = fitted - started, time.process_time() - fitted
    listed = [doubt.statement for doubt in examine(model, X).doubts.narrow]
    flipped = int((~circuits.satisfied(classes))[listed].sum())
    return (
        *(name, size, *(f"{value:.1f}" for value in seconds)),
        *(f"{page.stat().st_size / 1e6:.1f}", f"{flipped} of {len(listed)}"),
    )


def measure_in(browser: Browser, path: Path) -> list[str]:
    page = browser.new_page()
    page.goto(path.as_uri(), timeout=0)
    times = [page.evaluate("document.body.offsetHeight && performance.now()")]
    for step in _STEPS:
        timed = f"{step}; return document.body.offsetHeight && performance.now() - started"
        times.append(page.evaluate(f"() => {{ const started = performance.now(); {timed} }}"))
    assert page.inner_text("#edit-count") == "Review 1 edit", page.inner_text("#move .warning")
    page.close()
    return [f"{milliseconds / 1000:.2f}" for milliseconds in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=(10_000, 100_000, 1_000_000))
    parser.add_argument("--data", nargs="+", choices=("digits", "table"), default=("table",))
    parser.add_argument("--default", action="store_true", help="fit ConstrainedClustering")
    options = parser.parse_args()
    print(common.hardware(torch.device("cpu")))
    warnings.simplefilter("ignore", dclk.ConflictWarning)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[f"--disable-{name}" for name in _OFF]
        )
        page = Path(folder, "report.html")
        measure("table", page, 200, False)  # imports and kernels are loaded first
        rows = [
            (*measure(name, page, size, options.default), *measure_in(browser, page))
            for name in options.data
            for size in options.sizes
        ]
    print(table(_HEADER, rows))


if __name__ == "__main__":
    main()
