"""The compiler and the runtime on a system that lacks what only POSIX or Linux has."""

import ast
import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import dclk
from dclk_runtime.backends import threads
from helpers import loss_and_gradient, normal

ROOT = Path(__file__).parent.parent

# As sitecustomize, this reaches the SDD worker too.
HIDING = """
import os, select, signal, sys, threading
import subprocess  # which, on this system, needs some of the following

for module, names in [
    (os, "fork sched_getaffinity sysconf getuid killpg setsid mkfifo pipe2 getloadavg"),
    (signal, "SIGALRM SIGPIPE SIGHUP alarm setitimer pthread_kill pthread_sigmask"),
    (select, "select"),
]:
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.update(dict.fromkeys(["resource", "termios", "pty"]))

def stack_size(size=0, real=threading.stack_size):
    if size >= 2**28:
        raise ValueError("size not valid")  # Windows's bound
    return real(size)

threading.stack_size = stack_size
with open("hidden", "a", encoding="utf-8") as file:
    file.write("x")
"""

JOB = """
import dclk
from dclk_compiler.pool import usable_cores
from dclk_compiler.form_choice import export_sdd

circuits = dclk.compile("Together(0, 1)\\nTriplet(1, 2, 3)\\nspan(2) {0..49}", 100)
circuits.save("a.dclkc")
assert dclk.load("a.dclkc").satisfied([0] * 50).all()
assert dclk.find_conflict(circuits).status == "consistent"
assert "digraph" in export_sdd(circuits.shapes[0], 100).dot
assert usable_cores() >= 1
"""


def test_compiling_needs_no_posix_name_and_no_default_encoding(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HIDING, "utf-8")
    (temporary := tmp_path / "J\u00fcrgen").mkdir()
    settings = {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]),
        "PYTHONWARNDEFAULTENCODING": "1",
        "PYTHONWARNINGS": "error::EncodingWarning",
        "TMPDIR": str(temporary),
    }
    subprocess.run([sys.executable, "-c", JOB], check=True, cwd=tmp_path, env=os.environ | settings)
    assert len((tmp_path / "hidden").read_text("utf-8")) >= 3  # the workers lacked them too


def test_kernels_run_on_threads_without_gnu_openmp(monkeypatch):
    rows = np.random.default_rng(0).permutation(40_000).reshape(-1, 2)
    circuits, logits = dclk.from_pairs(rows, None, 10), normal(40_000, 10)
    expected = loss_and_gradient(dclk.ExpertLoss(circuits, backend="torch"), logits, logits=True)
    pools, pool = [], threads._pool
    monkeypatch.setattr(threads, "_pool", lambda process: pools.append(1) or pool(process))
    monkeypatch.setattr(threads, "_openmp", threads._openmp.__wrapped__)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    expert = dclk.ExpertLoss(circuits, backend="numba")
    expert(logits=logits)
    monkeypatch.setattr(ctypes, "CDLL", lambda _: object())
    pools.clear()
    torch.testing.assert_close(loss_and_gradient(expert, logits, logits=True), expected)
    assert pools


@pytest.mark.parametrize("folder", ["grammar", "compiler", "runtime", "dclk"])
def test_no_file_is_read_or_written_in_the_locales_encoding(folder):
    paths = list((ROOT / folder).rglob("*.py"))
    assert paths
    for path in paths:
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(call, ast.Call):
                needed = {"read_text": 1, "write_text": 2}.get(getattr(call.func, "attr", ""), 0)
                assert len(call.args) + len(call.keywords) >= needed, f"{path}:{call.lineno}"
