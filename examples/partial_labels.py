r"""A table with ids, in which a few rows have a label. It writes its files to the current folder.

The table is scikit-learn's wines (Forina et al.), with the cultivar kept for every twelfth. The
same job on the command line:
    dclkc import wines.csv --id-column id --label-column cultivar -o known.dclk
    dclkc fit wines.csv known.dclk --clusters 3 --id-column id --ignore-columns cultivar \
        -o labels.csv --report wines.html
"""

import csv
from pathlib import Path

from sklearn.datasets import load_wine

import dclk

wines = load_wine()
with Path("wines.csv").open("w", encoding="utf-8", newline="") as file:
    writer = csv.writer(file)
    writer.writerow(["id", *wines.feature_names, "cultivar"])
    for row, (measures, cultivar) in enumerate(zip(wines.data, wines.target, strict=True)):
        writer.writerow([f"wine-{row:03}", *measures, "" if row % 12 else "ABC"[cultivar]])

source = dclk.import_constraints("wines.csv", id_column="id", label_column="cultivar")
Path("known.dclk").write_text(source, "utf-8")

data = dclk.read_data("wines.csv", id_column="id", ignore_columns=["cultivar"])
model = dclk.ConstrainedClustering(n_clusters=3, random_state=0)
model.fit(data, constraints="known.dclk")
model.report(data, "wines.html", title="Wines")

right = dclk.metrics.accuracy(wines.target, model.labels_)
print(f"{right:.0%} of the wines are with their cultivar; the report is wines.html")
