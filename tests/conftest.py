import importlib.util
import os

import pytest
import torch

# Without a GPU the Triton kernels run in Triton's interpreter. It is chosen on import.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

HAS_TRITON = importlib.util.find_spec("triton") is not None


@pytest.fixture(params=["numba", "torch", "triton"])
def backend(request):
    if request.param == "triton" and not HAS_TRITON:
        pytest.skip("Triton is built for Linux only")
    return request.param


@pytest.fixture
def device(backend):
    return "cuda" if backend == "triton" and torch.cuda.is_available() else "cpu"


def pytest_addoption(parser):
    parser.addoption("--refresh-golden", action="store_true", help="rewrite tests/golden")


@pytest.fixture
def every_method(monkeypatch):
    """Steps through settings under which small problems take the paths of large ones."""
    from dclk_compiler.solving import branching, cores, cp_sat, moves, search

    def settings():
        yield "as it is"
        monkeypatch.setattr(search, "eliminate", lambda *_: None)
        yield "no elimination"
        monkeypatch.setattr(search, "_SMALL_SIZE", 0)
        monkeypatch.setattr(cores, "_FEW_TIED", 0)
        for module in (branching, cp_sat, moves):
            monkeypatch.setattr(module, "WIDE", 2)
        yield "nearly everything is wide"

    return settings()
