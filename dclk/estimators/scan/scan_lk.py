"""SCAN-LK as a scikit-learn estimator."""

import copy
import math
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from torch import Tensor, nn

from dclk.core.matrix import Matrix
from dclk.data.lazy_rows import placed, taken
from dclk.data.reading import Data
from dclk.estimators import checks
from dclk.estimators.base import Estimator
from dclk.estimators.feature_names import NamedCodes
from dclk.estimators.scan.backbones import codes_of, mined, output_width, outputs
from dclk.estimators.scan.inputs import Augment, Images, Vectors, checked
from dclk.estimators.scan.scan_training import Network, Schedule, Training
from dclk.networks.resnet import resnet18
from dclk.training.fingerprint import Task
from dclk.training.run import Run, auto_epochs
from dclk.training.simclr import Contrast, pretrain
from dclk.training.starts.warm_start import Labels, clear_logits, completed
from dclk.training.thread_limits import limited_threads
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError

_PRESETS: dict[str, dict[str, Any]] = {
    "laptop": {},
    "paper": {
        "backbone_width": 64,
        "pretrain_epochs": 500,
        "pretrain_batch_size": 512,
        "pretrain_optimizer": "sgd",
        "pretrain_learning_rate": 0.4,
        "temperature": 0.1,
        "n_neighbors": 20,
        "n_heads": 1,
        "max_epochs": 50,
        "batch_size": 128,
        "learning_rate": 1e-4,
        "head_learning_rate": 1e-4,
        "head_decay": 0.0,
        "entropy_weight": 5.0,
        "expert_weight": 0.1,
    },
}

_RULES: dict[str, checks.Rule] = {
    "backbone": checks.either(
        (lambda given: isinstance(given, nn.Module), "a torch.nn.Module"),
        checks.one_of("auto", "resnet18"),
    ),
    "augment": checks.either((callable, "a function"), checks.one_of("auto", None)),
    "scale": checks.SCALE,
    "pretrain_optimizer": checks.one_of("adam", "sgd"),
    "warm_start": checks.BOOLEAN,
    "distributed": checks.DISTRIBUTED,
    "head_learning_rate": checks.either(checks.RATE, checks.one_of("auto")),
    **dict.fromkeys(("pretrain_epochs", "max_epochs"), checks.EPOCHS),
    **dict.fromkeys(("backbone_width", "n_neighbors", "n_heads"), checks.whole(1)),
    **dict.fromkeys(("pretrain_batch_size", "batch_size"), checks.whole(2)),
    **dict.fromkeys(("pretrain_learning_rate", "learning_rate"), checks.RATE),
    "temperature": checks.POSITIVE,
    **dict.fromkeys(
        ("tol", "weight_decay", "head_decay", "entropy_weight", "expert_weight"),
        checks.NOT_NEGATIVE,
    ),
}


class SCANLK(NamedCodes, TransformerMixin, Estimator):  # type: ignore[misc]
    """Clustering by neighbours under logical constraints (Nghiem, Vrain and Dao, Algorithm 2).

    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(60, centers=3, random_state=0)
    >>> model = SCANLK(n_clusters=3, random_state=0).fit(X, cannot_link=[(0, 1)])
    >>> bool(model.labels_[0] != model.labels_[1])
    True

    X holds feature vectors or images. Images go through a backbone, which SimCLR pretrains and
    SCAN trains further. docs/estimators.md lists the parameters and the fitted attributes.
    """

    _RULES = _RULES
    _PRESETS = _PRESETS
    _TAKES_SPARSE = False

    head_: int

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        backbone: nn.Module | str = "auto",
        backbone_width: int = 64,
        scale: str | float = "auto",
        augment: Augment | str | None = "auto",
        pretrain_epochs: int | str = "auto",
        pretrain_batch_size: int = 128,
        pretrain_optimizer: str = "adam",
        pretrain_learning_rate: float = 2e-3,
        temperature: float = 0.2,
        n_neighbors: int = 20,
        n_heads: int = 10,
        max_epochs: int | str = "auto",
        tol: float = 1e-4,
        batch_size: int = 256,
        learning_rate: float = 1e-4,
        head_learning_rate: float | str = "auto",
        weight_decay: float = 1e-4,
        head_decay: float = 3e-4,
        entropy_weight: float = 5.0,
        expert_weight: float = 0.1,
        warm_start: bool = False,
        enforce: bool = False,
        distributed: bool | str = "auto",
        device: str | torch.device = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.backbone = backbone
        self.backbone_width = backbone_width
        self.scale = scale
        self.augment = augment
        self.pretrain_epochs = pretrain_epochs
        self.pretrain_batch_size = pretrain_batch_size
        self.pretrain_optimizer = pretrain_optimizer
        self.pretrain_learning_rate = pretrain_learning_rate
        self.temperature = temperature
        self.n_neighbors = n_neighbors
        self.n_heads = n_heads
        self.max_epochs = max_epochs
        self.tol = tol
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.head_learning_rate = head_learning_rate
        self.weight_decay = weight_decay
        self.head_decay = head_decay
        self.entropy_weight = entropy_weight
        self.expert_weight = expert_weight
        self.warm_start = warm_start
        self.enforce = enforce
        self.distributed = distributed
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @property
    def backbone_(self) -> nn.Module:
        """The trained backbone. Another `SCANLK` can start from it."""
        return self.network_.backbone

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        """The backbone's output, (n, d). Without a backbone, the scaled vectors."""
        rows = self._new_rows(X)
        with limited_threads():
            codes = outputs(self.backbone_, self.inputs_, self.inputs_.store(rows))
        return codes.flatten(1).numpy()

    @property
    def _n_features_out(self) -> int:
        return len(self.network_.mean)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _checked(self, X: Data, *, reset: bool) -> Matrix:
        return checks.check_data(self, X, reset=reset, sparse=False, images=True)

    def _is_small(self, task: Task) -> bool:
        has_backbone = task.X.ndim > 2 or isinstance(self.backbone, nn.Module)
        return not has_backbone and super()._is_small(task)

    def _train(
        self, X: Matrix, circuits: Circuits | None, k: int, init: Labels | None, run: Run
    ) -> Tensor:
        if len(X) < 2:
            raise DclkError("the data has one row (n_samples=1), and so no neighbours")
        inputs = self.inputs_ if self._resumes() else self._inputs(X)
        data = placed(inputs.store(X), run.device)
        own = checked(self.augment) if callable(self.augment) else None
        automatic = inputs.augment if self.augment == "auto" else None

        def view(rows: Tensor, change: Augment | None) -> Tensor:
            return inputs.feed(taken(data, rows), change)

        with run.borrowing_global_generator():
            if self._resumes():
                network = copy.deepcopy(self.network_).to(run.device)
                network.keep(self.n_heads, self.head_)
                backbone, losses = network.backbone, self.pretraining_losses_
            else:
                backbone = self._backbone(inputs).to(run.device, torch.float32)
                width = output_width(backbone, inputs.feed(data[:2]))
                plan = self._contrast(backbone, len(X))
                losses = pretrain(
                    backbone, width, lambda rows: view(rows, own or automatic), len(X), plan, run
                )
            run.team.synchronise(backbone)
            codes = codes_of(backbone, inputs, data, run)
            if not self._resumes():
                network = Network(backbone, codes, k, self.n_heads, run)
            count = max(min(self.n_neighbors, len(X) // (2 * k)), 1)
            neighbours = run.kept("neighbours", lambda: mined(codes, count, run))
            if init is not None:
                network.imitate(codes, clear_logits(completed(init, codes, k), k))
            change = own or (automatic if isinstance(inputs, Images) else None)
            training = Training(
                network,
                lambda rows: view(rows, change),
                lambda: run.team.over_rows(data, partial(outputs, network, inputs)),
                neighbours,
                circuits,
                self._schedule(*codes.shape),
                run,
                init,
            )
            logits, self.head_ = training.train()

        network.zero_grad()
        self.inputs_: Vectors | Images = inputs
        self.network_: Network = network.cpu().eval()
        self.neighbours_ = neighbours.numpy()
        self.pretraining_losses_: list[float] = losses
        self.history_, self.n_iter_ = training.history, len(training.history)
        return logits

    @torch.no_grad()
    def _reorder(self, order: Tensor) -> None:
        for values in (self.network_.weights, self.network_.biases):
            values[..., self.head_] = values[..., order, self.head_]

    def _logits(self, X: Matrix) -> Tensor:
        return outputs(self.network_, self.inputs_, self.inputs_.store(X))[..., self.head_]

    def _inputs(self, X: Matrix) -> Vectors | Images:
        if X.ndim > 2:
            return Images(X, self.scale)
        if self.backbone == "resnet18":
            raise DclkError(
                f"resnet18 takes images, (n, channels, height, width), but the data is {X.shape}"
            )
        return Vectors(X, self.scale, whole=isinstance(self.backbone, nn.Module))

    def _backbone(self, inputs: Vectors | Images) -> nn.Module:
        if isinstance(self.backbone, nn.Module):
            try:
                return copy.deepcopy(self.backbone)
            except (RuntimeError, TypeError) as error:
                raise DclkError(
                    f"the backbone is trained as a copy, and cannot be copied: {error}"
                ) from error
        if isinstance(inputs, Vectors):
            return nn.Identity()
        network = resnet18(inputs.channels, inputs.side, self.backbone_width)
        if self.backbone_width % 16:
            return network  # on the CPU, torch 2.13 corrupts memory for narrow channels-last layers
        return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    def _contrast(self, backbone: nn.Module, n_rows: int) -> Contrast:
        epochs = self.pretrain_epochs
        if not any(parameter.requires_grad for parameter in backbone.parameters()):
            epochs = 0
        elif epochs == "auto" and isinstance(self.backbone, nn.Module):
            epochs = 0  # it may be pretrained
        if epochs and self.augment is None:
            raise DclkError("SimCLR needs augmentations: set augment, or pretrain_epochs=0")
        batches = math.ceil(n_rows / self.pretrain_batch_size)
        return Contrast(
            auto_epochs(epochs, batches, steps=4000, least=10, most=100),
            self.pretrain_batch_size,
            self.pretrain_optimizer,
            self.pretrain_learning_rate,
            self.temperature,
        )

    def _schedule(self, n_rows: int, width: int) -> Schedule:
        rate, batches = self.head_learning_rate, math.ceil(n_rows / self.batch_size)
        return Schedule(
            auto_epochs(self.max_epochs, batches, steps=600, least=10, most=200),
            self.tol,
            self.batch_size,
            self.learning_rate,
            0.3 / math.sqrt(width) if isinstance(rate, str) else rate,
            self.weight_decay,
            self.head_decay,
            self.entropy_weight,
            self.expert_weight,
        )
