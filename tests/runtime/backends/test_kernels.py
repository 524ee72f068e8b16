"""The parts of the CPU kernel: schedules, threads and the disk cache."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
import torch

import dclk
from dclk_runtime.backends import numba_support, schedules, threads
from dclk_runtime.backends.library import Library
from helpers import loss_and_gradient, normal


def test_a_schedule_copies_nothing_and_reuses_its_places():
    library = Library(dclk.compile("Together(0, 1)\nTriplet(0, 1, 2)", 10))
    pair, triplet = schedules.schedules_of(library).shapes
    assert pair[schedules.STEPS] == pair[schedules.FORWARD] == 10
    assert triplet[schedules.PLACES] < library.n_values[1] < triplet[schedules.STEPS]


@pytest.mark.parametrize("heads", [1, 2, 3, 13])
def test_torchs_threads_and_pythons_give_the_same_bits(heads, monkeypatch):
    rows = np.random.default_rng(0).integers(0, 2000, (9000, 2)) * 3 + np.array([0, 1])
    expert = dclk.ExpertLoss(dclk.from_pairs(rows[:4000], rows[4000:], 10), "mean")
    z, before = normal(heads, 6100, 10), torch.get_num_threads()
    z[:, :30] *= 3000  # some statements are done again in log space
    try:
        torch.set_num_threads(1)
        alone = loss_and_gradient(expert, z, logits=True)
        torch.set_num_threads(3)
        together = loss_and_gradient(expert, z, logits=True)
        monkeypatch.setattr(threads, "_openmp", lambda: None)
        pooled = loss_and_gradient(expert, z, logits=True)
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(together, pooled, rtol=0, atol=0)
    torch.testing.assert_close(together, alone, rtol=1e-12, atol=1e-15)


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_does_not_wait_for_its_parents_threads():
    assert python(
        "import os, signal, dclk, torch\ntorch.set_num_threads(2)\n"
        "expert = dclk.ExpertLoss(dclk.from_pairs([(0, 1)] * 9000, None, 10))\n"
        "loss = expert(S := torch.ones(2, 10)).item()\n"
        "if not os.fork(): signal.alarm(60); os._exit(expert(S).item() != loss)\n"
        "print(os.wait()[1])"
    ) == ["0"]


LOSS = "dclk.ExpertLoss(dclk.from_pairs([(0, 1)], None, 2))(torch.ones(2, 2))"


def test_a_second_process_compiles_nothing():
    eval(LOSS)
    assert python(
        "import sys, dclk, torch\nfrom dclk_runtime.backends.jit import machine_code\n"
        f"machine_code.compile_object = None\n{LOSS}\nprint('numba' in sys.modules)",
        PYTHONWARNINGS="error:the numba back end",
    ) == ["False"]


def test_kernels_work_where_no_cache_can_be_written(tmp_path):
    """Files stand where the folders would go, since permissions do not bind root."""
    (tmp_path / "module.py").write_text("def doubled(x): return 2 * x")
    (blocked := tmp_path / "__pycache__").touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert python(
        f"import sys\nsys.path.append({str(tmp_path)!r})\nfrom module import doubled\n"
        "from dclk_runtime.backends.numba_support import kernel\n"
        "print((compiled := kernel(doubled))(21), compiled.stats.cache_path)",
        **places,
    ) == ["42", "None"]


def doubled(x):
    return 2 * x


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Calls a kernel as a new process would, and says whether it came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def call(x=21):
        compiled = numba_support.kernel(doubled)
        assert compiled(x) == 2 * x
        return bool(compiled.stats.cache_hits)

    return call


DAMAGE = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "zeros": lambda content: bytes(len(content)),
    "one bit": lambda content: content.replace(b"doubled", b"doublee", 1),
}


@pytest.mark.parametrize("pattern", ["*.nb?", "*.nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_heals(damage, pattern, new_process, tmp_path):
    assert [new_process(), new_process()] == [False, True]
    for path in tmp_path.rglob(pattern):
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [new_process(), new_process()] == [False, True]


def test_a_full_disk_only_costs_the_time_to_compile(new_process, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        hits = [new_process(), new_process()]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [*hits, new_process(), new_process()] == [False, False, False, True]


def test_one_signature_never_gets_the_code_of_another(new_process, tmp_path):
    new_process(21)
    new_process(0.25)
    first, second = tmp_path.rglob("*.nbc")
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[0])
    assert [new_process(21), new_process(0.25)] == [False, False]
