"""One small fit of each kind of model that a file must hold."""

import warnings
from contextlib import nullcontext
from functools import cache, partial

import numpy as np
import pyarrow
import pytest
import torch
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from torch import nn

import dclk
from helpers import quick, teaching

X = np.c_[make_blobs(60, 5, centers=3, random_state=0)[0], np.ones(60)]
IDS = [f"é{row:03}" for row in range(len(X))]
IMAGES = np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype=np.uint8)
WORDS = sparse.csr_array(sparse.random(60, 300, density=0.1, random_state=0))
TABLE = pyarrow.table(
    {
        "sku": IDS,
        "größe": [None, *X[1:, 0]],
        "kind": ["tea", "jam", "oil"] * 20,
        "embedding": X[:, 1:4].tolist(),
    }
)
RULES = "Together(0, 1)\nhunch: Apart(1, 2) confidence 0.8\nApart(2, 3)\nsize(1..) {0..9}"
COLUMN_RULES = """names "tea"
In(0, "tea")
Apart({0, 3}, {1, 2})
total(..150) load in "tea"
for each g by kind: mean(-9..9) load of g
share(10%..) {where kind == "jam"}"""


def own_module(activation=nn.ReLU):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), activation(), nn.Linear(8, 4))


def jitter(rows):
    return rows + 0.01 * torch.randn_like(rows)


_IDEC = {"hidden_dims": (8,), "code_dim": 3, "pretrain_epochs": 3, "max_epochs": 2, "n_init": 1}
_SCAN = {"n_heads": 2, "max_epochs": 2}
_RESNET = {**_SCAN, "backbone_width": 1, "pretrain_epochs": 1, "max_epochs": 1}
# The estimator, its settings, its data, and a threshold to lower.
VARIANTS = {
    "default": ("default", {"random_state": np.random.RandomState(0)}, X, None),
    "head": ("default", {}, X, None),
    "cosine": ("default", {"metric": "cosine"}, X, None),
    "haversine": ("default", {"metric": "haversine"}, X[:, :2], None),
    "precomputed": ("default", {"metric": "precomputed"}, cdist(X, X), None),
    "sparse": ("default", {"enforce": False}, WORDS, None),
    "cells": ("default", {}, X, "nearest.neighbours.EXACT_ROWS"),
    "hnsw": ("default", {}, X, "graph.MANY_NODES"),
    "linear": ("linear", {"device": torch.device("cpu"), "n_steps": np.int64(10)}, X, None),
    "rbf": ("rbf", {"n_landmarks": 20, "enforce": True}, X, None),
    "means": ("kmeans", {"metric": "auto"}, X, None),
    "medoids": ("kmeans", {"metric": "precomputed", "centers": "medoid"}, cdist(X, X), None),
    "idec": ("idec", _IDEC, X, None),
    "scan": ("scan", _SCAN, X, None),
    "resnet": ("scan", _RESNET, IMAGES, None),
    "channels last": (
        "scan",
        {**_RESNET, "backbone_width": 16, "scale": 0.01},
        IMAGES[..., 0],
        None,
    ),
    "own": ("scan", {**_SCAN, "backbone": own_module(), "augment": jitter}, X, None),
}


@cache
def fitted(variant):
    """The model, its data, and what `load_model` must be given."""
    if variant == "table":
        data = dclk.read_data(TABLE, "sku", categories=["kind"], missing="median")
        return quick("linear").fit(data, must_link=[IDS[:2]]), TABLE, {}
    if variant == "edited":
        first = dclk.ConstrainedKMeans(3, n_init=1, random_state=0)
        given = {"labels": ["a", *[None] * 59], "must_link": [(1, 2)], "sample_weight": np.ones(60)}
        first.fit(X, constraints=dclk.compile("size(1..) {0..9}", 3), ids=IDS, **given)
        return dclk.Edits(first).split(0).lock(1).refit(X), X, {}
    if variant == "columns":
        circuits = dclk.compile(COLUMN_RULES, 3, data=TABLE.append_column("load", [X[:, 0]]))
        return quick("linear").fit(X, constraints=circuits, ids=IDS), X, {}
    name, settings, data, threshold = VARIANTS[variant]
    ids = IDS[: data.shape[0]]
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "only . of the")
        if threshold:
            patch.setattr(f"dclk.features.{threshold}", 10)
        circuits = dclk.compile(RULES, 3, ids=ids, joint=name == "default")
        make = (
            partial(dclk.ConstrainedKMeans, random_state=0, n_init=2, n_swaps=0)
            if name == "kmeans"
            else partial(quick, name)
        )
        with teaching() if variant == "head" else nullcontext():
            model = make(**settings).fit(data, constraints=circuits, ids=ids)
    return model, data, {key: settings[key] for key in ("backbone", "augment") if key in settings}
