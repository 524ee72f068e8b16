"""SCAN-LK as a scikit-learn estimator."""

import copy
import math
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from torch import Tensor, nn

from dclk.core.fitted_model import FittedModel
from dclk.core.matrix import Matrix
from dclk.data.lazy_rows import placed, taken
from dclk.data.reading import Data
from dclk.estimators import checks
from dclk.estimators.base import Estimator
from dclk.estimators.constrained.mixed_columns import linear_scaling
from dclk.estimators.feature_names import NamedCodes
from dclk.estimators.scan.backbones import (
    codes_of,
    mine_neighbours,
    new_backbone,
    output_width,
    outputs,
)
from dclk.estimators.scan.inputs import Augment, Images, Vectors, with_shape_check
from dclk.estimators.scan.scan_training import Network, Schedule, Training
from dclk.estimators.scan.settings import PRESETS, RULES
from dclk.training.fingerprint import Task
from dclk.training.run import Run, auto_epochs
from dclk.training.simclr import Contrast, pretrain
from dclk.training.starts.warm_start import Labels, clear_logits, completed
from dclk.training.thread_limits import limited_threads
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError


class SCANLK(NamedCodes, TransformerMixin, Estimator):  # type: ignore[misc]
    """Clustering by neighbours under logical constraints (Nghiem, Vrain and Dao, Algorithm 2).

    X holds dense vectors, (n, d), or images: (n, height, width), or with the channels second or
    last. Images go through a backbone, which SimCLR pretrains and SCAN trains further.

    `SCANLK.preset("paper")` has the paper's settings. They are the defaults, except where "Paper"
    says otherwise below. They want a GPU and images: their rates are too low for a few epochs of
    vectors.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters, k. `None` takes the constraints' k, or else that of `fit`'s `init`,
        or else 8.
    backbone : "auto", "resnet18" or torch.nn.Module, default="auto"
        "auto" is no backbone for vectors, and "resnet18" for images. Any module from a float32
        batch to one row for each input is copied, and its parameters that require gradients are
        trained. Frozen parts stay in eval mode.
    backbone_width : int, default=64
        The channels of ResNet-18's first stage. The work grows with its square.
    scale : float or "auto", default="auto"
        "auto" makes the result independent of each column's scale. It drops constant columns,
        divides each other column by its range, centres those whose least value is not 0, and
        brings the mean square to 1. A number multiplies the data instead.
        For images, "auto" standardises each channel. New images must be in the training images'
        units.
    augment : "auto", callable or None, default="auto"
        A function of a batch gets images as (n, channels, height, width) from 0 to 1, and vectors
        scaled. On images, "auto" is SimCLR's augmentations, in both stages; pass your own where a
        flip changes the meaning, as for digits. On vectors it masks a fifth of the entries, for
        SimCLR only.
    pretrain_epochs : int or "auto", default="auto"
        Epochs of SimCLR. "auto" is about 4,000 steps, within 10 to 100 epochs. For your own module
        it is 0, as that may be pretrained. Paper: 500.
    pretrain_batch_size : int, default=128
        Rows in a step of SimCLR. Paper: 512.
    pretrain_optimizer : {"adam", "sgd"}, default="adam"
        Both warm up, and decay along a cosine. Paper: "sgd".
    pretrain_learning_rate : float, default=0.002
        That optimizer's rate. Paper: 0.4.
    temperature : float, default=0.2
        SimCLR's. Paper: 0.1.
    n_neighbors : int, default=20
        The neighbours mined for each row, at most n / 2k.
    n_heads : int, default=10
        The heads trained at once. The one with the least loss gives the labels. A warm start adds
        none; with fewer, it keeps the best one among them. Paper: 1.
    max_epochs : int or "auto", default="auto"
        The most epochs of clustering. "auto" is about 600 steps, within 10 to 200 epochs. The
        learning rates fall linearly over the second half. Paper: 50, though it uses 100 for STL-10.
    tol : float, default=0.0001
        Training may stop when a smaller share of the labels changes in an epoch.
    batch_size : int, default=256
        Rows in a step, before neighbours and statements complete it. Paper: 128.
    learning_rate : float, default=0.0001
        Adam's, for the backbone.
    head_learning_rate : float or "auto", default="auto"
        "auto" is 0.3 / √d, for a backbone whose output is d wide. Paper: 0.0001.
    weight_decay : float, default=0.0001
        Adam's.
    head_decay : float, default=0.0003
        Multiplies d times a head's squared weights. It removes many poor local optima. Paper: 0.0.
    entropy_weight : float, default=5.0
        Multiplies the entropy of the clusters' sizes. Lower it for clusters of unequal size.
    expert_weight : float, default=0.1
        Multiplies the sum of a batch's expert losses.
    warm_start : bool, default=False
        Whether `fit` goes on from the last fit, with any new constraints.
    enforce : bool, default=False
        Whether `labels_` is decoded, as by `dclk.decode`, so that it violates no hard statement if
        such labels are found. It may then differ from `predict(X)`.
    distributed : bool or "auto", default="auto"
        "auto" shares a fit among the processes of `torchrun`, if there are any. `False` keeps it
        to the one that calls `fit`, and `True` requires several.
    device : str or torch.device, default="auto"
        "auto" is CUDA if it works, and otherwise the CPU, with a warning if a card is present but
        unusable. The features or the scaled data are held there; the rows of a memory map go there
        a batch at a time. No estimator has been run on a GPU.
    random_state : int or RandomState, optional
        A seed repeats exactly on one CPU and thread count. torch's global generator is left as it
        was.
    verbose : bool, optional
        Whether to show progress bars on standard error. `None` shows them on a terminal or in a
        notebook. Under `torchrun`, only rank 0 shows them.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Each training row's cluster. Clusters bear the numbers that `In` and `in` use.
    probabilities_ : ndarray of shape (n,)
        The model's probability for that cluster.
    n_clusters_ : int
        The number of clusters, k.
    cluster_names_ : ndarray of shape (k,)
        A text for each cluster: its class in `fit`'s `labels`, or else its number.
    circuits_ : Circuits or None
        The constraints as they were used.
    changes_ : pyarrow.Table or None
        After a fit with `init`, each `row` that changed: `before`, `after` and the `reason`.
    decoding_ : Decoding or None
        The enforced labels, with `optimal`, `violated`, `overruled` and `wrong_share`.
    ids_ : list of str or None
        The rows' ids.
    layout_ : Layout or None
        How a table's columns were read, so that new rows are read alike. `None` for an array.
    n_features_in_ : int
        The number of features, as in scikit-learn.
    k_evidence_, outlier_scores_ : None
        Only `ConstrainedClustering` chooses k and scores outliers.
    history_ : list of dict
        An entry for each epoch, with `loss`, a mean over the heads, and `changed`, the share of
        the rows that changed cluster. With statements, `expert` is the best head's summed loss,
        and `violated` counts those that do not hold.
    n_iter_ : int
        The number of epochs.
    backbone_ : torch.nn.Module
        The trained backbone. To pretrain once, fit with `max_epochs=0`, and pass this on as
        `backbone=`, with `pretrain_epochs=0`.
    neighbours_ : ndarray of shape (n, n_neighbors)
        The mined neighbours.
    pretraining_losses_ : list of float
        SimCLR's loss in each epoch.

    Notes
    -----
    Neighbours are mined in the backbone's output, by angle if that is wider than 32. A step takes a
    batch of rows, each with one neighbour and one of its statements, and sums the neighbour,
    entropy and expert losses. Training stops as in `IDECLK`, after at least 100 steps.

    Both stages use SimCLR's augmentations, where SCAN has RandAugment in the second: a crop of a
    fifth or more, a flip, colour jitter, grey, and blur from 64 pixels up. Images that come as
    bytes stay so, and nothing needs torchvision.

    For a checkpoint, your own `backbone` is compared by its layers, and gets the saved
    `state_dict`. Your own `augment` is compared by name, and repeats if it draws from torch's
    global generator.

    Examples
    --------
    >>> import dclk
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(60, centers=3, random_state=0)
    >>> model = dclk.SCANLK(n_clusters=3, max_epochs=30, random_state=0)
    >>> labels = model.fit_predict(X, cannot_link=[(0, 1)])
    >>> bool(labels[0] != labels[1])
    True
    """

    _RULES = RULES
    _PRESETS = PRESETS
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
        """The backbone's output. Without a backbone, the scaled vectors.

        `get_feature_names_out()` names the columns, so `set_output` works.

        Parameters
        ----------
        X : array-like or DataFrame
            Any rows, in the form that `fit` was given. A table's columns are matched by name.

        Returns
        -------
        ndarray of shape (n, d)
            The output, in float32.
        """
        rows = self._new_rows(X)
        with limited_threads():
            codes = outputs(self.backbone_, self.inputs_, self.inputs_.store(rows))
        return codes.flatten(1).numpy()

    @property
    def _n_features_out(self) -> int:
        return len(self.network_.mean)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _check_data(self, X: Data, *, reset: bool) -> Matrix:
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
        own = with_shape_check(self.augment) if callable(self.augment) else None
        automatic = inputs.augment if self.augment == "auto" else None

        def view(rows: Tensor, change: Augment | None) -> Tensor:
            return inputs.feed(taken(data, rows), change)

        with run.borrowing_global_generator():
            if self._resumes():
                network = copy.deepcopy(self.network_).to(run.device)
                network.keep(self.n_heads, self.head_)
                backbone = network.backbone
                losses = self.pretraining_losses_
            else:
                backbone = new_backbone(self.backbone, self.backbone_width, inputs)
                backbone.to(run.device, torch.float32)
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
            neighbours = run.kept("neighbours", lambda: mine_neighbours(codes, count, run))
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
        self.history_ = training.history
        self.n_iter_ = len(training.history)
        return logits

    def _learning_settings(self, earlier: FittedModel | None) -> dict[str, object]:
        if isinstance(earlier, SCANLK) and not isinstance(earlier.backbone_, nn.Identity):
            return {"entropy_weight": 0.0, "backbone": earlier.backbone_, "pretrain_epochs": 0}
        return {"entropy_weight": 0.0}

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
        scaling = linear_scaling(X, self.layout_, self.scale)
        return Vectors(scaling, whole=isinstance(self.backbone, nn.Module))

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
        rate = self.head_learning_rate
        batches = math.ceil(n_rows / self.batch_size)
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
