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

    Get one from a fitted `IDECLK`'s `autoencoder_`, or from `Autoencoder.load`. Give it to another
    `IDECLK` as `autoencoder=`, which then skips pretraining.

    Parameters
    ----------
    scaling : Scaling
        How the data's columns become the input.
    dims : sequence of int
        The widths of the hidden layers, and then of the code.

    Attributes
    ----------
    encoder, decoder : torch.nn.Sequential
        From scaled rows to codes, and back.
    n_features : int
        The number of columns of the data that it was trained on.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import dclk
    >>> from sklearn.datasets import load_iris
    >>> model = dclk.IDECLK(3, hidden_dims=(16,), pretrain_epochs=5, max_epochs=1, random_state=0)
    >>> autoencoder = model.fit(load_iris().data).autoencoder_
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     autoencoder.save(pathlib.Path(folder, "iris.autoencoder"))
    ...     dclk.Autoencoder.load(pathlib.Path(folder, "iris.autoencoder")).dims
    (16, 10)
    """

    def __init__(self, scaling: Scaling, dims: Sequence[int]) -> None:
        """The weights are left unset, for `initialise` or `load_state_dict`."""
        super().__init__()
        self.scaling = scaling
        self.dims = tuple(map(int, dims))
        widths = (scaling.width, *self.dims)
        self.encoder = _stack(widths)
        self.decoder = _stack(widths[::-1])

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
        """Write the layers and the scaling, without pickle.

        Parameters
        ----------
        path : path
            The file to write.
        """
        tensors = {name: value.cpu().numpy() for name, value in self.state_dict().items()}
        tensors |= {"offsets": self.scaling.offsets, "factors": self.scaling.factors}
        container.write(path, KIND, VERSION, {"dims": self.dims}, tensors)

    @classmethod
    def load(cls, path: PathLike) -> "Autoencoder":
        """Open the autoencoder that `save` wrote.

        Parameters
        ----------
        path : path
            The file to read.

        Returns
        -------
        Autoencoder
            On the CPU.
        """
        with container.read(path, KIND, VERSION) as (header, tensors):
            return read_autoencoder(Section(header, tensors), None)


def autoencoder_tree(autoencoder: Autoencoder) -> Tree:
    """As in an autoencoder's own file."""
    scaling = scaling_tree(autoencoder.scaling)
    return {"dims": list(autoencoder.dims), **scaling, **autoencoder.state_dict()}


def read_autoencoder(part: Section, n_features: int | None) -> Autoencoder:
    scaling = read_scaling(part, n_features)
    dims = part.value("dims", list)
    part.require(dims and all(type(width) is int and width > 0 for width in dims), "dims")
    widths = [scaling.width, *dims]
    state = {}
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
