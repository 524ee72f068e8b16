"""Forward plus backward, beside a hand-written loss, eager and compiled, and beside the floor.

speed     the faster hand-written time over dclk's: above 1, dclk wins
/ floor   dclk's time over that of reading each named row once and writing its gradient once
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from statistics import geometric_mean

import torch

import dclk
from benchmarks import workloads as common
from benchmarks.speed import hand_written
from benchmarks.speed.floor import floor_loss
from benchmarks.speed.hand_written import Contest
from dclk.training.device import find_device

_CLEAR_LEAD = 1.5
_NEAR_FLOOR = 1.3
CONTESTS: dict[str, Callable[[int, torch.device], Contest]] = {
    "256 pairs": partial(hand_written.pairs, 256),
    "100,000 pairs": partial(hand_written.pairs, 100_000),
    "1,000,000 pairs": partial(hand_written.pairs, 1_000_000),
    "Together on 100,000": partial(hand_written.together, 100_000),
    "In on 100,000": partial(hand_written.within, 100_000),
    "span(2) on 100,000 / k": lambda k, device: hand_written.span(100_000 // k, k, device),
    "5,000 households": partial(hand_written.households, 5_000),
    "size on 60,000": partial(hand_written.size, 60_000),
}


def race(contest: Contest, logits: bool, device: torch.device, seconds: float) -> dict[str, float]:
    x = common.random_logits(contest.n_rows, contest.circuits.n_clusters, device)
    expert = dclk.ExpertLoss(contest.circuits)
    by_hand = contest.of_logits if logits else contest.of_chances
    torch.compiler.reset()  # or it would soon give up on code that it has seen at other sizes
    losses: dict[str, hand_written.Loss] = {
        "dclk": common.of_logits(expert) if logits else expert,
        "eager": by_hand,
        "compiled": torch.compile(by_hand, dynamic=False),
        "floor": floor_loss(contest.circuits, device),
    }
    given = x if logits else x.softmax(1)
    steps = {name: common.with_gradient(loss, given) for name, loss in losses.items()}
    if contest.is_exact:
        for name in ("eager", "compiled"):
            torch.testing.assert_close(steps[name]()[0], steps["dclk"]()[0], rtol=1e-3, atol=0)
    return common.median_seconds(steps, seconds)


def main() -> None:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    add = parser.add_argument
    add("--only", nargs="+", default=[""], help="the contests whose names hold one of these")
    add("--clusters", type=int, nargs="+", default=[10, 100])
    add("--threads", type=int, nargs="+", default=sorted({1, torch.get_num_threads()}))
    add("--seconds", type=float, default=0.5, help="for each contender in a cell")
    add("--device", default="auto")
    options = parser.parse_args()
    device = find_device(options.device)
    print(common.hardware(device))
    names = [name for name in CONTESTS if any(word in name for word in options.only)]
    speeds: list[float] = []
    n_ahead = 0
    for k, threads in product(options.clusters, options.threads):
        torch.set_num_threads(threads)
        columns = "dclk, ms", "eager", "compiled", "floor", "speed", "/ floor"
        print(f"\n{_line(f'k = {k}, threads = {threads}', 'from', *columns)}")
        first = len(speeds)
        for name in names:
            contest = CONTESTS[name](k, device)
            for logits in (False, True):
                times = race(contest, logits, device, options.seconds)
                speed = min(times["eager"], times["compiled"]) / times["dclk"]
                over_floor = times["dclk"] / times["floor"]
                if contest.is_exact:
                    speeds.append(speed)
                    n_ahead += speed >= _CLEAR_LEAD or over_floor <= _NEAR_FLOOR
                milliseconds = (f"{1e3 * each:.3f}" for each in times.values())
                cells = *milliseconds, f"{speed:.2f}", f"{over_floor:.2f}"
                print(_line(name, "logits" if logits else "S", *cells), flush=True)
        if own := speeds[first:]:
            print(f"The exact cells' speeds have the geometric mean {geometric_mean(own):.2f}.")
    if speeds:
        print(f"\nOver all {len(speeds)}, it is {geometric_mean(speeds):.2f}.", end=" ")
        print(f"{n_ahead} have a speed of {_CLEAR_LEAD}, or are within {_NEAR_FLOOR} of the floor.")


def _line(name: str, source: str, *cells: str) -> str:
    """Of fixed widths, so that a run that is cut short has printed all that it measured."""
    return f"{name:24}{source:7}" + "".join(f"{cell:>10}" for cell in cells)


if __name__ == "__main__":
    main()
