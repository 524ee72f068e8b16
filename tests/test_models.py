"""Saving and loading fitted estimators."""

import copy
import pickle
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from torch import nn

import dclk
from dclk.features import hnsw
from dclk.models.sections import KIND, VERSION
from dclk_runtime import container, storage
from helpers import quick, refusal
from model_variants import IDS, IMAGES, RULES, STORED, VARIANTS, X, fitted, jitter, own_module

pytestmark = pytest.mark.filterwarnings("ignore:only . of the:dclk.DclkWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.dclkm"


def reloaded(model, path, **given):
    model.save(path)
    return dclk.load_model(path, **given)


def assert_same(first, second, where):
    """All the way down, so that nothing that an object gains can be lost unnoticed."""
    if isinstance(first, np.generic):
        first = first.item()
    assert type(first) is type(second), where
    if isinstance(first, torch.Tensor | np.ndarray):
        assert first.dtype == second.dtype, where
        assert getattr(first, "requires_grad", None) == getattr(second, "requires_grad", None)
        assert first.flatten().tolist() == second.flatten().tolist(), where
    elif isinstance(first, dict):
        assert set(first) == set(second), where
        for key in first:
            assert_same(first[key], second[key], f"{where}.{key}")
    elif isinstance(first, list | tuple):
        assert len(first) == len(second), where
        for at, pair in enumerate(zip(first, second, strict=True)):
            assert_same(*pair, f"{where}[{at}]")
    elif isinstance(first, np.random.RandomState):
        assert_same(first.get_state(), second.get_state(), where)
    elif isinstance(first, dclk.Circuits):
        assert first.origins == second.origins
        assert_same(*map(storage.pack, (first, second)), where)
    elif isinstance(first, hnsw.SmallWorld):
        assert_same((first.reach, first.parts()), (second.reach, second.parts()), where)
    elif hasattr(first, "__dict__") and first is not second and not isinstance(first, Path):
        mode = {"training": None} if isinstance(first, nn.Module) else {}
        assert_same(vars(first) | mode, vars(second) | mode, where)
    else:
        assert first == second or first != first, where


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_loaded_model_is_the_saved_one(variant, path):
    model, data, given = fitted(variant)
    loaded = reloaded(model, path, **given)
    for rows in (data, data[3:4], data[::2] * 1.1):
        assert np.array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
        if hasattr(model, "transform"):
            assert np.array_equal(loaded.transform(rows), model.transform(rows))
    assert_same(model, loaded, variant)
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first
