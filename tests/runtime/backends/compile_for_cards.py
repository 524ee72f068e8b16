"""Compiles the Triton launches of real calls, and fails if a kernel is not among them.

To save time, sm_80 gets the variants of a usual step and of wide rows, and sm_90 one other variant
of each kernel.
"""

import re
from functools import partial
from importlib import import_module
from pkgutil import walk_packages

import torch
import triton
from every_kind import ROWS, every_kind
from triton.backends.compiler import GPUTarget

import dclk
from dclk_runtime.backends import choice, cuda
from dclk_runtime.backends.cuda import triton_kernels


class AbsentCard:
    def __init__(self, capability):
        self.capability = capability

    def get_current_device(self):
        return self.capability  # Triton keeps a kernel for each device

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)


def kernels():
    """The functions that Triton compiles, but for those that another one calls."""
    modules = walk_packages(cuda.__path__, f"{cuda.__name__}.")
    members = (value for module in modules for value in vars(import_module(module.name)).values())
    functions = {value for value in members if isinstance(value, triton.JITFunction)}
    called = {name for function in functions for name in function.fn.__code__.co_names}
    return {function for function in functions if function.__name__ not in called}


def launches_of(loss, word, shape, dtype, ordered):
    """The launches of a step, none of which is made."""
    launches = []

    def record(kernel, grid):
        return lambda *arguments, **options: launches.append((kernel, grid, arguments, options))

    triton.JITFunction.__getitem__ = record
    torch.are_deterministic_algorithms_enabled = lambda: ordered
    x = torch.ones(shape, dtype=dtype, device="meta", requires_grad=True)
    loss(**{word: x}).sum().backward()
    return launches


def compile_for(capability, launches):
    assert not (left_out := kernels() - {launch[0] for launch in launches}), left_out
    triton.runtime.driver.set_active(AbsentCard(capability))
    for kernel, grid, arguments, options in launches:
        compiled = kernel.warmup(*arguments, grid=grid, **options)
        assert compiled.asm["cubin"]
        assert f"sm_{capability}" in compiled.asm["ptx"]
        assert "ld.global.nc" not in compiled.asm["ptx"]  # which no barrier would bring up to date
        if kernel is triton_kernels.run_blocks:
            # One layout with one lane on each thread: no thread reads another's scratch.
            (layout,) = re.findall(r"#ttg\.blocked<(.*)>", compiled.asm["ttgir"])
            assert "sizePerThread = [1]" in layout
            assert 32 * compiled.metadata.num_warps == triton_kernels.LANES.value
        print(f"{kernel.__name__}:sm_{capability}")


if __name__ == "__main__":
    choice.choose = lambda *_: "triton"
    circuits = every_kind()
    wide = dclk.compile("In(0, 1)\nIn(all, {0..499})", 1000, ROWS, check=False)
    rule = partial(dclk.Rule("Triplet(a, b, c)"), points=[[0, 1, 2]] * 2, weight=torch.ones(2))
    usual = launches_of(rule, "S", (ROWS, 3), torch.float32, False)
    usual += launches_of(dclk.ExpertLoss(circuits), "S", (ROWS, 3), torch.float32, False)
    usual += launches_of(dclk.ExpertLoss(wide), "logits", (ROWS, 1000), torch.float64, True)
    compile_for(80, usual)
    each = launches_of(dclk.ExpertLoss(circuits, "none"), "logits", (ROWS, 3), torch.float32, True)
    compile_for(90, {launch[0]: launch for launch in usual + each}.values())
