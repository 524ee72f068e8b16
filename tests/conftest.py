import gc
import importlib.util
import inspect
import os
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch

from dclk_compiler.sdd.isolation import SddWorker
from helpers import QUICK, quick
from stand_in import StandIn

HAS_CUDA = torch.cuda.is_available()
RUNTIME_TESTS = Path(__file__).parent / "runtime"

# Without a GPU the Triton kernels run in Triton's interpreter. It is chosen on import.
if not HAS_CUDA:
    os.environ["TRITON_INTERPRET"] = "1"

collect_ignore = ["training/two_ranks.py"]  # a script for torchrun, which runs on import

HAS_TRITON = importlib.util.find_spec("triton") is not None


def needs_a_card(item):
    """Whether a test runs otherwise where there is one."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if "backend" in parameters:
        return parameters["backend"] == "triton"
    is_of_runtime = isinstance(item, pytest.Function) and RUNTIME_TESTS in item.path.parents
    return is_of_runtime and bool(re.search("cuda|triton", inspect.getsource(item.function), re.I))


def pytest_collection_modifyitems(config, items):
    if config.getoption("--card"):
        items[:] = filter(needs_a_card, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Other tests, their fixtures and their child processes see no card, so "auto" is the CPU.

    They compare seeded fits, and a card draws other noise and adds in any order.
    """
    with pytest.MonkeyPatch.context() as patch:
        if HAS_CUDA and RUNTIME_TESTS not in item.path.parents and not needs_a_card(item):
            patch.setattr(torch.cuda, "is_available", lambda: False)
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
        return (yield)


def pytest_configure():
    gc.set_threshold(*gc.get_threshold()[:2], 100)  # full collections took 3% of the time


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks the million objects of the imports


@pytest.fixture(scope="session", autouse=True)
def quick_interpreter():
    """Spares Triton's interpreter two chores that change no result, and most of its time."""
    if not HAS_TRITON or os.environ.get("TRITON_INTERPRET") != "1":
        return
    from triton.runtime import interpreter

    # It works out whether each sum of integers overflows, for a check that only debugging makes.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=False)

    # It patches triton.language at each call within a kernel, though the launch has done that.
    patch_and_call = interpreter.InterpretedFunction.__call__

    def call(function, *arguments, **keywords):
        if function.fn.__module__.startswith("dclk_runtime."):
            return function.rewrite()(*arguments, **keywords)
        return patch_and_call(function, *arguments, **keywords)

    interpreter.InterpretedFunction.__call__ = call


@pytest.fixture(scope="session", autouse=True)
def own_sentence_cache(tmp_path_factory):
    """No test reads or fills the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DCLK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def idle_sdd_processes():
    idle = []
    yield idle
    for process in idle:
        with process:
            process.kill()


@pytest.fixture(autouse=True)
def shared_sdd_processes(request, idle_sdd_processes):
    """A compilation takes over an earlier one's process, since starting one is most of its time."""
    connect = SddWorker._pipes

    def take_over(worker):
        if worker._process is None:
            with suppress(IndexError):
                worker._process = idle_sdd_processes.pop()
        return connect(worker)

    def hand_on(worker, error, *_):
        if worker._process is None or worker._cancelled or error:  # it may be halfway through
            worker._stop()
        else:
            idle_sdd_processes.append(worker._process)
            worker._process = None

    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("own_sdd_processes"):
            patch.setattr(SddWorker, "_pipes", take_over)
            patch.setattr(SddWorker, "__exit__", hand_on)
        yield


@pytest.fixture(params=["numba", "torch", "triton"])
def backend(request):
    if request.param == "triton" and not HAS_TRITON:
        pytest.skip("Triton is built for Linux only")
    return request.param


@pytest.fixture
def device(backend):
    return "cuda" if backend == "triton" and torch.cuda.is_available() else "cpu"


@pytest.fixture
def card():
    """A second device, which records what would make a CUDA host wait."""
    with StandIn() as card:
        yield card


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


@pytest.fixture(scope="module")
def browser():
    """A headless Chromium that stays off the network.

    It ends with each module, since playwright keeps an event loop running in this thread, and a
    child process, which later tests must not find.
    """
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    off = "gpu", "quic", "background-networking", "component-update", "sync"
    flags = ["--no-first-run", *(f"--disable-{name}" for name in off)]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


def pytest_addoption(parser):
    parser.addoption("--refresh-golden", action="store_true", help="rewrite tests/golden")
    parser.addoption("--card", action="store_true", help="run only the tests that use CUDA")


@pytest.fixture
def every_method(monkeypatch):
    """Steps through settings under which small problems take the paths of large ones."""
    from dclk_compiler.solving import branching, moves, network, search, unsatisfiable_cores
    from dclk_compiler.solving.solvers import clauses

    def settings():
        yield "as it is"
        monkeypatch.setattr(search, "eliminate", lambda *_: None)
        yield "no elimination"
        monkeypatch.setattr(search, "_SMALL_SUM", 0)
        monkeypatch.setattr(unsatisfiable_cores, "_FEW_TIED", 0)
        monkeypatch.setattr(network, "_MOST_PAIRS", 0)
        monkeypatch.setattr(search, "_FEW_SPANS", 0)
        monkeypatch.setattr(branching, "_MEDIUM", 2)
        yield "every span is of medium width"
        for module in (branching, clauses, moves):
            monkeypatch.setattr(module, "WIDE", 2)
        yield "nearly everything is wide"

    return settings()
