"""Forward plus backward, from S to its gradient, beside KLay on the same SDDs."""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import klay
import torch
from torch import Tensor

import dclk
from benchmarks import workloads as common
from dclk.cli.output import table
from dclk.training.device import find_device
from dclk_compiler.form_choice import export_sdd

SEMIRINGS = ("real", "log")


def klay_loss(
    circuits: dclk.Circuits, semiring: str, compiled: bool, device: torch.device
) -> Callable[[Tensor], Tensor]:
    """One KLay module for each shape, called on all its statements at once."""
    parts = []
    for shape, _, rows in circuits.tables():
        circuit = klay.Circuit()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "shape.sdd")
            path.write_text(export_sdd(shape, circuits.n_clusters).sdd)
            circuit.add_sdd_from_file(str(path), (), ())
        module = circuit.to_torch_module(semiring, compile=compiled).to(device)
        parts.append((module, torch.tensor(rows, dtype=torch.int64, device=device)))

    def loss(S: Tensor) -> Tensor:
        total = S.new_zeros(())
        for module, rows in parts:
            probs = S.index_select(0, rows.flatten()).view(*rows.shape, -1)
            tails = probs.flip(-1).cumsum(-1).flip(-1)
            true = (probs[..., :-1] / tails[..., :-1]).flatten(1)  # (statements, variables)
            false = (tails[..., 1:] / tails[..., :-1]).flatten(1)
            if semiring == "log":
                total = total - module(true.log(), false.log()).sum()
            else:
                total = total - module(true, false).log().sum()
        return total

    return loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=60_000, help="rows of S")
    parser.add_argument("--clusters", type=int, default=10)
    parser.add_argument("--sizes", type=int, nargs="+", default=common.SIZES)
    parser.add_argument("--seconds", type=float, default=2.0, help="for each contender in a cell")
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--compile",
        action=argparse.BooleanOptionalAction,
        help="also time KLay under torch.compile; by default, on CUDA only",
    )
    options = parser.parse_args()
    device = find_device(options.device)
    S = common.random_logits(options.points, options.clusters, device).softmax(1)

    also_compiled = device.type == "cuda" if options.compile is None else options.compile
    modes = {
        f"KLay {semiring}{' compiled' * compiled}": (semiring, compiled)
        for compiled in (False, True)[: 1 + also_compiled]
        for semiring in SEMIRINGS
    }

    rows = []
    ratios = []
    for name in common.WORKLOADS:
        for count in options.sizes:
            torch.compiler.reset()  # or KLay would reach the limit on recompilations
            circuits = common.workload(name, count, options.points, options.clusters)
            steps = {"dclk": common.with_gradient(dclk.ExpertLoss(circuits), S)}
            loss, gradient = steps["dclk"]()
            for mode, settings in modes.items():
                steps[mode] = common.with_gradient(klay_loss(circuits, *settings, device), S)
                theirs = steps[mode]()
                torch.testing.assert_close(theirs[0], loss, rtol=1e-4, atol=0)
                torch.testing.assert_close(theirs[1] * S, gradient * S, rtol=0, atol=1e-3)
            seconds = common.median_seconds(steps, options.seconds)
            ratios.append(min(seconds[mode] for mode in modes) / seconds["dclk"])
            times = [f"{1e3 * seconds[contender]:.3f}" for contender in steps]
            rows.append((name, count, *times, f"{ratios[-1]:.1f}"))
    print(f"{common.hardware(device)}; S is {tuple(S.shape)} float32")
    header = ("workload", "statements", *(f"{name} ms" for name in steps), "times as fast")
    print(table(header, rows))
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")


if __name__ == "__main__":
    main()
