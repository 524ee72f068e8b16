"""Makes a large neighbour graph's costly steps stages of the fit. They are most of its time."""

from typing import Any

import torch
from torch import Tensor

from dclk.features.graph import Builder
from dclk.features.nearest.hnsw import SmallWorld
from dclk.features.nearest.hnsw_links import Links
from dclk.features.nearest.neighbours import Index
from dclk.training.fingerprint import checksum_of_state
from dclk.training.run import Run


def builder_for(run: Run) -> Builder:
    return Builder() if run.checkpoint is None else _SavingBuilder(run)


class _SavingBuilder(Builder):
    """The features themselves are several times as large, and quick to compute from the graph."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.large = False

    def small_world(self, points: Tensor, generator: torch.Generator) -> SmallWorld:
        self.large = True
        built = []

        def parts() -> tuple[dict[str, Any], float, Tensor] | None:
            built.append(world := SmallWorld(points, generator))
            links = world.parts()[1]
            return None if links is None else (vars(links), world.reach, generator.get_state())

        saved = self.run.kept(f"indexing {checksum_of_state(points)}", parts)
        if built or saved is None:
            return built[0] if built else SmallWorld(points, generator)
        links, reach, state = saved
        generator.set_state(state)
        return SmallWorld.from_parts(points.numpy(), Links(**links), reach)

    def search(
        self, index: Index | SmallWorld, points: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        if not self.large:
            return index.query(points, count)
        return self.run.kept("neighbours", lambda: index.query(points, count))

    def diffuse(self, neighbours: Tensor, width: int, k: int, generator: torch.Generator) -> Tensor:
        diffuse = super().diffuse
        if not self.large:
            return diffuse(neighbours, width, k, generator)
        coordinates, state = self.run.kept(
            "diffusion", lambda: (diffuse(neighbours, width, k, generator), generator.get_state())
        )
        generator.set_state(state)
        return coordinates
