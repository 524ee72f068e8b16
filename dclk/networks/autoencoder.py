"""The autoencoder that IDEC starts from, and its file."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from dclk.core.sections import Section, Tree
from dclk.data.lazy_rows import Table, collected
from dclk.features.scaling import Scaling, read_scaling, scaling_tree
from dclk_runtime import container
from dclk_runtime.files import PathLike

KIND = "autoencoder"
VERSION = 1

_ENCODE_ROWS = 2048


class Autoencoder(nn.Module):
    """Mirrored ReLU layers with a linear code and output, and the scaling of their input.

    Get one from a fitted `IDECLK`'s `autoencoder_`, or from `Autoencoder.load`.
    """

    def __init__(self, scaling: Scaling, dims: Sequence[int]) -> None:
        """`dims` lists the hidden layers and then the code. The weights are left unset."""
        super().__init__()
        self.scaling = scaling
        self.dims = tuple(map(int, dims))
        widths = (scaling.width, *self.dims)
        self.encoder, self.decoder = _stack(widths), _stack(widths[::-1])

    @property
    def n_features(self) -> int:
        return len(self.scaling.factors)

    def initialise(self, generator: torch.Generator) -> None:
        """torch's usual distribution, drawn without touching its global generator."""
        self.to_empty(device="cpu")
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                bound = 1 / math.sqrt(layer.in_features)
                for parameter in layer.parameters():
                    nn.init.uniform_(parameter, -bound, bound, generator=generator)

    def level(self, depth: int) -> tuple[nn.Module, nn.Module]:
        """The encoder's layer at this depth, and the decoder's layer that undoes it."""
        return self.encoder[depth], self.decoder[-1 - depth]

    def forward(self, scaled: Tensor) -> Tensor:
        rebuilt: Tensor = self.decoder(self.encoder(scaled))
        return rebuilt

    @torch.no_grad()
    def encode(self, scaled: Table) -> Tensor:
        """The codes of any number of scaled rows, without gradients."""
        with torch.autocast(scaled.device.type, enabled=False):
            return collected(scaled, self.encoder, _ENCODE_ROWS)

    def save(self, path: PathLike) -> None:
        tensors = {name: value.cpu().numpy() for name, value in self.state_dict().items()}
        tensors |= {"offsets": self.scaling.offsets, "factors": self.scaling.factors}
        container.write(path, KIND, VERSION, {"dims": self.dims}, tensors)

    @classmethod
    def load(cls, path: PathLike) -> "Autoencoder":
        with container.read(path, KIND, VERSION) as (header, tensors):
            return read_autoencoder(Section(header, tensors), None)


def autoencoder_tree(autoencoder: Autoencoder) -> Tree:
    """As in an autoencoder's own file."""
    scaling = scaling_tree(autoencoder.scaling)
    return {"dims": list(autoencoder.dims), **scaling, **autoencoder.state_dict()}


def read_autoencoder(part: Section, n_features: int | None) -> Autoencoder:
    scaling, dims = read_scaling(part, n_features), part.value("dims", list)
    part.require(dims and all(type(width) is int and width > 0 for width in dims), "dims")
    widths, state = [scaling.width, *dims], {}
    for half, order in (("encoder", widths), ("decoder", widths[::-1])):
        for depth, (before, after) in enumerate(pairwise(order)):
            for name, shape in (("weight", (after, before)), ("bias", (after,))):
                key = f"{half}.{depth}.0.{name}"
                state[key] = part.tensor(key, *shape)
    autoencoder = Autoencoder(scaling, dims)
    autoencoder.load_state_dict(state, assign=True)
    return autoencoder


def _stack(widths: Sequence[int]) -> nn.Sequential:
    """One block for each layer. The last has no ReLU."""
    layers = (nn.Linear(*pair, device="meta", dtype=torch.float32) for pair in pairwise(widths))
    blocks = [nn.Sequential(layer) for layer in layers]
    for block in blocks[:-1]:
        block.append(nn.ReLU())
    return nn.Sequential(*blocks)
