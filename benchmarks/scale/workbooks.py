"""Reading and writing a workbook, against the same table in CSV and against pandas.

python -m benchmarks.scale.workbooks [ROWS]
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import dclk
from dclk.data.results.labelled_table import write_labelled_table


def customers(n: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"c-{row}" for row in range(n)],
            "city": random.choice(["Lyon", "Nice", "Paris", "Lille"], n),
            "joined": np.datetime64("2020-01-01") + random.integers(0, 1500, n),
            "visits": random.integers(0, 50, n),
            **{f"spend {month}": random.gamma(2, 50, n).round(2) for month in range(1, 7)},
        }
    )


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main(n: int) -> None:
    warnings.simplefilter("ignore")
    frame = customers(n)
    labels = pa.table({"id": frame["id"], "cluster": np.arange(n) % 7, "probability": np.ones(n)})
    with tempfile.TemporaryDirectory() as folder:
        csv, book, out = (Path(folder, name) for name in ("t.csv", "t.xlsx", "out.xlsx"))
        frame.to_csv(csv, index=False)
        frame.to_excel(book, index=False, engine="xlsxwriter")
        data = dclk.read_data(book)
        assert np.array_equal(data.X, dclk.read_data(csv).X)
        labelled = frame.assign(cluster=labels["cluster"], probability=labels["probability"])
        work = {
            "read_data, CSV": lambda: dclk.read_data(csv),
            "read_data, .xlsx": lambda: dclk.read_data(book),
            "pandas.read_excel, calamine": lambda: pd.read_excel(book, engine="calamine"),
            "pandas.read_excel, openpyxl": lambda: pd.read_excel(book, engine="openpyxl"),
            "-o out.xlsx": lambda: write_labelled_table(out, data, labels),
            "pandas.to_excel, xlsxwriter": lambda: labelled.to_excel(
                out, index=False, engine="xlsxwriter"
            ),
        }
        print(f"{n:,} rows of {frame.shape[1]} columns, in CPU seconds")
        for name, each in work.items():
            print(f"{name:30} {seconds(each):6.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
