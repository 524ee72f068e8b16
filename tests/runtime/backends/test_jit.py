"""The language of the vector kernels: its functions, other processors, and its cache."""

import numpy as np
import pytest
from llvmlite import binding as llvm

from dclk_runtime.backends.cpu.fused.arguments import Variant
from dclk_runtime.backends.cpu.fused.gathered import pairs
from dclk_runtime.backends.jit import elementary, machine_code
from dclk_runtime.backends.jit.control import loop
from dclk_runtime.backends.jit.kernels import Kernel
from dclk_runtime.backends.jit.listing import writing
from dclk_runtime.backends.jit.records import Array, Number, Record
from dclk_runtime.backends.jit.values import REAL, WHOLE, filled, first_lanes

FUNCTIONS = {
    "exp": elementary.exp,
    "short exp": lambda x: elementary.exp(x, is_short=True),
    "log": elementary.log,
    "twice": lambda x: 2 * x,
}


class Vectors(Record):
    count = Number(WHOLE)
    x = Array(REAL)
    out = Array(REAL)


def write_map(name, task, given: Vectors):
    for start in loop(0, given.count, 8):
        mask = first_lanes(given.count - start, 8)
        (given.out + start).store(FUNCTIONS[name]((given.x + start).load(8, mask, 1.0)), mask)


def mapped(name, x):
    out = np.full(len(x) + 1, 7.0)
    Kernel(write_map)(name, 1, 1, Vectors.pack(len(x), np.array(x, float), out))
    assert out[-1] == 7
    return out[:-1]


def test_exp_and_log_are_right_to_a_few_last_places():
    x = -np.geomspace(1e-20, 708, 9999)
    np.testing.assert_allclose(mapped("exp", x), np.exp(x), rtol=1e-15)
    np.testing.assert_allclose(mapped("short exp", x), np.exp(x), rtol=3e-12)
    for name in ("exp", "short exp"):
        edges = mapped(name, [0, -710, -1e308, -np.inf, np.nan])
        np.testing.assert_array_equal(edges, [1, 0, 0, 0, np.nan])
    y = [*np.geomspace(2.3e-308, 1e308, 999), *np.exp(x / 700), *1 - np.geomspace(1e-16, 0.5)]
    np.testing.assert_allclose(mapped("log", y), np.log(y), rtol=1e-15)


def test_pythons_own_branch_on_a_value_is_refused():
    with writing(), pytest.raises(TypeError, match="use `when`"):
        bool(filled(1) > 0)


def test_an_array_of_another_type_or_layout_is_refused():
    for x in (np.zeros(4, np.float32), np.zeros(8)[::2]):
        with pytest.raises(AssertionError):
            Vectors.pack(4, x, np.zeros(4))


@pytest.mark.parametrize("name", ["x86-64", "haswell"])
def test_a_kernel_compiles_for_processors_without_masks(name):
    triple = machine_code.processor()[0]
    if not triple.startswith("x86_64"):
        pytest.skip("those are x86 processors")
    assembly = pairs.fill_table.assembly(Variant(True, True, 16))
    assert llvm.ObjectFileRef.from_data(machine_code.compile_object(assembly, triple, name, ""))


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Calls a kernel as a new process would, and says whether it came from the cache."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    compiled = []
    real = machine_code.compile_object
    monkeypatch.setattr(machine_code, "compile_object", lambda *a: compiled.append(1) or real(*a))

    def call(name="twice"):
        compiled.clear()
        assert mapped(name, [1]) == {"twice": 2, "log": 0}[name]
        return not compiled

    return call


def test_damaged_or_swapped_code_is_compiled_again(new_process, tmp_path):
    assert [new_process(), new_process(), new_process("log")] == [False, True, False]
    first, second = tmp_path.rglob("*.kernel")
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[1][:-1] + b"!")
    assert [new_process(), new_process("log"), new_process()] == [False, False, True]


def test_new_sources_replace_old_code(new_process, tmp_path, monkeypatch):
    new_process()
    monkeypatch.setattr(machine_code, "_sources", lambda _: "others")
    assert [new_process(), new_process()] == [False, True]
    assert len(list(tmp_path.rglob("*.kernel"))) == 1


def test_a_cache_that_cannot_be_written_only_costs_time(new_process, tmp_path):
    (tmp_path / "cache").touch()
    assert [new_process(), new_process()] == [False, False]
