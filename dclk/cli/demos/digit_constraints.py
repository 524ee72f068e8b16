"""The demo's constraints."""

import numpy as np
from numpy.typing import NDArray

from dclk.simulate import pair_lines


def showcase(classes: NDArray[np.int64], rng: np.random.Generator) -> str:
    """A `.dclk` file with every kind of constraint. `classes` counts from 0 and has 4 or more."""
    k = int(classes.max()) + 1

    def of(*wanted: int, count: int = 1) -> str:
        """`count` different rows from each of these classes."""
        rows = [rng.choice(np.flatnonzero(classes == c), count, replace=False) for c in wanted]
        return ", ".join(map(str, np.concatenate(rows)))

    def kinds(count: int, times: int) -> list[list[int]]:
        return [rng.choice(k, count, replace=False).tolist() for _ in range(times)]

    def implication(same: int, other: int) -> str:
        a, b = of(same, count=2).split(", ")
        c, d = of(other, count=2).split(", ")
        return f"Together({a}, {b}) and Apart({a}, {c}) implies Together({c}, {d})"

    sections = {
        "Pairs drawn at random.": pair_lines(classes, 600, rng),
        "Triplets: if the first point goes with the third, it goes with the second too.": [
            f"Triplet({of(a, count=2)}, {of(b)})" for a, b in kinds(2, 50)
        ],
        "Implications.": [implication(a, b) for a, b in kinds(2, 50)],
        "Small sets, alike or all different.": [
            *(f"Together({of(a, count=4)})" for (a,) in kinds(1, 10)),
            *(f"Apart({of(*three)})" for three in kinds(3, 10)),
        ],
        "A large group of two classes, and a small one of two or three.": [
            f"group lookalikes = {{{of(*kinds(2, 1)[0], count=30)}}}",
            "span(2) lookalikes",
            f"span(2..3) {{{of(*kinds(3, 1)[0], count=2)}}}",
        ],
        "No cluster is far from an equal share.": [
            f"size({len(classes) * 9 // (10 * k)}..{len(classes) * 11 // (10 * k)}) all"
        ],
        "One example of each class fixes the clusters' numbers.": [
            *(f"In({of(c)}, {c}) weight 3" for c in range(k)),
            f"In({{{of(0, 1, count=2)}}}, {{0, 1}})",
        ],
        "A rule of one's own, and hunches that may be wrong.": [
            "def OddOneOut(a, b, c) = Together(a, b) and not Together(a, c)",
            *(
                f"hunch: OddOneOut({of(a, count=2)}, {of(b)}) confidence 0.9"
                for a, b in kinds(2, 20)
            ),
        ],
    }
    head = f"# Simulated from known labels.\nclusters {k}\npoints {len(classes)}"
    blocks = ["\n".join([f"# {title}", *lines]) for title, lines in sections.items()]
    return "\n\n".join([head, *blocks]) + "\n"
