"""Small line charts of a model's training history, and of the evidence for k."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from dclk.core.fitted_model import FittedModel

_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 292, 10, 112  # the plot's edges, as in parts.html
_MOST_POINTS = 240
_TITLES = {
    "pretraining": "Pretraining loss",
    "loss": "Total loss",
    "expert": "Loss of the statements",
    "violated": "Statements violated",
    "changed": "Share of rows moved",
    "reconstruction": "Reconstruction loss",
    "clustering": "Clustering loss",
}


@dataclass(frozen=True)
class Curve:
    title: str
    unit: str  # of the axis across, such as "epoch"
    first: int
    last: int
    low: float
    high: float
    final: float  # the value that is marked
    points: tuple[tuple[float, float], ...]  # in the chart
    marked: tuple[float, float]


def curves_of(model: FittedModel) -> list[Curve]:
    history = model.history_
    unit = "step" if history and "step" in history[0] else "epoch"
    pretraining = list(enumerate(getattr(model, "pretraining_losses_", []), 1))
    series: dict[str, list[tuple[int, float]]] = {name: [] for name in _TITLES}
    series["pretraining"] = pretraining
    for epoch, record in enumerate(history, 1):
        for name, value in record.items():
            if name != unit and isinstance(value, int | float):
                series.setdefault(name, []).append((int(record.get(unit, epoch)), value))
    finite = {name: [p for p in pairs if math.isfinite(p[1])] for name, pairs in series.items()}
    return [_curve(_TITLES.get(name, name), unit, pairs) for name, pairs in finite.items() if pairs]


def evidence_curve(model: FittedModel) -> Curve | None:
    """The score of each k that was tried, with the chosen one marked."""
    records = model.k_evidence_ or ()
    scores = {cast(int, each["k"]): cast(float, each.get("score", math.nan)) for each in records}
    pairs = sorted((k, score) for k, score in scores.items() if math.isfinite(score))
    if len(pairs) < 2 or model.n_clusters_ not in dict(pairs):
        return None
    chosen = [k for k, _ in pairs].index(model.n_clusters_)
    return _curve("Score", "clusters, on a log scale", pairs, chosen, log_scale=True)


def _curve(
    title: str, unit: str, pairs: list[tuple[int, float]], marked: int = -1, log_scale: bool = False
) -> Curve:
    times, values = np.array(pairs, np.float64).T
    times = np.log(times) if log_scale else times
    low = float(values.min())
    high = float(values.max())
    if 0 <= low <= high / 2 or low == high > 0:
        low = 0.0
    high = high if high > low else low + 1
    xs = _LEFT + (_RIGHT - _LEFT) * (times - times[0]) / (times[-1] - times[0] or 1)
    ys = _BOTTOM - (_BOTTOM - _TOP) * (values - low) / (high - low)
    kept = np.linspace(0, len(xs) - 1, min(len(xs), _MOST_POINTS)).round().astype(np.int64)
    points = tuple(zip(xs[kept].round(1).tolist(), ys[kept].round(1).tolist(), strict=True))
    final = float(values[marked])
    mark = round(float(xs[marked]), 1), round(float(ys[marked]), 1)
    return Curve(title, unit, pairs[0][0], pairs[-1][0], low, high, final, points, mark)
