"""Makes real calls in which each Triton launch stops after it is specialised and compiled."""

import re

import torch
import triton
from triton.backends.compiler import GPUTarget

import dclk
from dclk_runtime.backends import choice
from dclk_runtime.backends.cuda import triton_kernels


class AbsentHopper:
    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)


def compile_only(kernel, grid):
    def launch(*arguments, **options):
        compiled = kernel.warmup(*arguments, grid=grid, **options)
        assert compiled.asm["cubin"]
        assert "sm_90" in compiled.asm["ptx"]
        if kernel is triton_kernels.run_blocks:
            # One layout with one lane on each thread: no thread reads another's scratch.
            (layout,) = re.findall(r"#ttg\.blocked<(.*)>", compiled.asm["ttgir"])
            assert "sizePerThread = [1]" in layout
            assert 32 * compiled.metadata.num_warps == triton_kernels.LANES.value
        print(kernel.__name__)

    return launch


if __name__ == "__main__":
    triton.runtime.driver.set_active(AbsentHopper())
    triton.JITFunction.__getitem__ = compile_only
    choice.choose = lambda *_: "triton"
    torch.Tensor.is_cpu = False
    for k, dtype, reduction, word in [
        (10, torch.float32, "sum", "S"),
        (1000, torch.float64, "none", "logits"),
    ]:
        torch.use_deterministic_algorithms(k > 10)
        expert = dclk.ExpertLoss(dclk.compile("In(0, 1)\nTogether(0, 1)", k), reduction)
        expert(**{word: torch.ones(2, k, dtype=dtype, requires_grad=True)}).sum().backward()
    dclk.Rule("Triplet(a, b, c)")(torch.ones(3, 2), [[0, 1, 2]] * 2, weight=torch.ones(2))
