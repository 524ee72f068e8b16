import importlib.util
import os
from functools import partial

import pytest
import torch

from helpers import QUICK, quick

# Without a GPU the Triton kernels run in Triton's interpreter. It is chosen on import.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

collect_ignore = ["training/two_ranks.py"]  # a script for torchrun, which runs on import

HAS_TRITON = importlib.util.find_spec("triton") is not None


@pytest.fixture(params=["numba", "torch", "triton"])
def backend(request):
    if request.param == "triton" and not HAS_TRITON:
        pytest.skip("Triton is built for Linux only")
    return request.param


@pytest.fixture
def device(backend):
    return "cuda" if backend == "triton" and torch.cuda.is_available() else "cpu"


@pytest.fixture(params=QUICK)
def make(request):
    """Makes each kind of estimator in turn, with settings for a short fit."""
    return partial(quick, request.param)


@pytest.fixture
def dclkc(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and gives its status, output and errors."""
    from dclk.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def pytest_addoption(parser):
    parser.addoption("--refresh-golden", action="store_true", help="rewrite tests/golden")


@pytest.fixture
def every_method(monkeypatch):
    """Steps through settings under which small problems take the paths of large ones."""
    from dclk_compiler.solving import branching, moves, search, unsatisfiable_cores
    from dclk_compiler.solving.solvers import clauses

    def settings():
        yield "as it is"
        monkeypatch.setattr(search, "eliminate", lambda *_: None)
        yield "no elimination"
        monkeypatch.setattr(search, "_SMALL_SIZE", 0)
        monkeypatch.setattr(unsatisfiable_cores, "_FEW_TIED", 0)
        monkeypatch.setattr(search, "_FEW_SPANS", 0)
        monkeypatch.setattr(branching, "_MEDIUM", 2)
        yield "every span is of medium width"
        for module in (branching, clauses, moves):
            monkeypatch.setattr(module, "WIDE", 2)
        yield "nearly everything is wide"

    return settings()
