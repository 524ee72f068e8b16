"""IDEC-LK as a scikit-learn estimator."""

import copy
import math
import os
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from torch import Tensor

from dclk.core.matrix import Matrix
from dclk.data.lazy_rows import Table, placed
from dclk.estimators import checks
from dclk.estimators.base import Estimator
from dclk.estimators.feature_names import NamedCodes
from dclk.estimators.idec.idec_training import SIZE_SHARPNESS, Schedule, Training, student_logits
from dclk.features.scaling import Scaling
from dclk.metrics import violations
from dclk.networks.autoencoder import Autoencoder
from dclk.training.fingerprint import Task
from dclk.training.pretraining import Pretraining, pretrain
from dclk.training.run import Run, auto_epochs, require_finite
from dclk.training.starts.k_means import first_centres, first_near_the_fewest
from dclk.training.starts.numbering import Numbering
from dclk.training.starts.warm_start import Labels, cluster_means, completed
from dclk.training.thread_limits import limited_threads
from dclk.training.wide_statements import Statements
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike
from dclk_runtime.loss.expert_loss import ExpertLoss

_PRESETS: dict[str, dict[str, Any]] = {
    "laptop": {},
    "paper": {
        "hidden_dims": (500, 500, 2000),
        "code_dim": 10,
        "noise": 0.2,
        "layerwise_epochs": 300,
        "pretrain_epochs": 500,
        "pretrain_optimizer": "sgd",
        "pretrain_learning_rate": 0.1,
        "max_epochs": 200,
        "tol": 1e-4,
        "batch_size": 256,
        "statement_batch_size": 128,
        "statement_passes": 1,
        "learning_rate": 1e-3,
        "clustering_weight": 0.1,
        "expert_weight": 0.01,
        "n_init": 20,
        "guided_start": False,
    },
}

_NARROW = 8  # points in a statement
_MOST_PASSES = 32
_NARROW_LAYER = 128  # units, beyond which threads help even on few rows

_RULES: dict[str, checks.Rule] = {
    "hidden_dims": checks.WIDTHS,
    "scale": checks.SCALE,
    "autoencoder": (
        lambda given: isinstance(given, Autoencoder | str | os.PathLike | None),
        "a dclk.Autoencoder, its path or None",
    ),
    **dict.fromkeys(("guided_start", "warm_start"), checks.BOOLEAN),
    "distributed": checks.DISTRIBUTED,
    "noise": checks.FRACTION,
    "pretrain_optimizer": checks.one_of("adam", "sgd"),
    "layerwise_epochs": checks.whole(0),
    **dict.fromkeys(("pretrain_epochs", "max_epochs"), checks.EPOCHS),
    **dict.fromkeys(("code_dim", "batch_size", "n_init"), checks.whole(1)),
    **dict.fromkeys(
        ("statement_batch_size", "statement_passes"),
        checks.either(checks.whole(1), checks.one_of("auto")),
    ),
    "expert_weight": checks.either(checks.NOT_NEGATIVE, checks.one_of("auto")),
    **dict.fromkeys(("pretrain_learning_rate", "learning_rate"), checks.RATE),
    **dict.fromkeys(("tol", "clustering_weight"), checks.NOT_NEGATIVE),
}


class IDECLK(NamedCodes, TransformerMixin, Estimator):  # type: ignore[misc]
    """Deep clustering under logical constraints (Nghiem, Vrain and Dao, Algorithm 1).

    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(60, centers=3, random_state=0)
    >>> model = IDECLK(n_clusters=3, random_state=0).fit(X, must_link=[(0, 1)])
    >>> bool(model.labels_[0] == model.labels_[1])
    True

    A denoising autoencoder is pretrained, k-means places centres among its codes, and then each
    epoch makes one pass over the statements and one over the data. docs/estimators.md lists the
    parameters and the fitted attributes.
    """

    _RULES = _RULES
    _PRESETS = _PRESETS
    _TAKES_SPARSE = False

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        hidden_dims: Sequence[int] = (500, 500),
        code_dim: int = 10,
        scale: str | float = "auto",
        autoencoder: Autoencoder | PathLike | None = None,
        noise: float = 0.2,
        layerwise_epochs: int = 0,
        pretrain_epochs: int | str = "auto",
        pretrain_optimizer: str = "adam",
        pretrain_learning_rate: float = 1e-3,
        max_epochs: int | str = "auto",
        tol: float = 1e-4,
        batch_size: int = 256,
        statement_batch_size: int | str = "auto",
        statement_passes: int | str = "auto",
        learning_rate: float = 1e-3,
        clustering_weight: float = 0.1,
        expert_weight: float | str = "auto",
        n_init: int = 20,
        guided_start: bool = True,
        warm_start: bool = False,
        enforce: bool = False,
        distributed: bool | str = "auto",
        device: str | torch.device = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.hidden_dims = hidden_dims
        self.code_dim = code_dim
        self.scale = scale
        self.autoencoder = autoencoder
        self.noise = noise
        self.layerwise_epochs = layerwise_epochs
        self.pretrain_epochs = pretrain_epochs
        self.pretrain_optimizer = pretrain_optimizer
        self.pretrain_learning_rate = pretrain_learning_rate
        self.max_epochs = max_epochs
        self.tol = tol
        self.batch_size = batch_size
        self.statement_batch_size = statement_batch_size
        self.statement_passes = statement_passes
        self.learning_rate = learning_rate
        self.clustering_weight = clustering_weight
        self.expert_weight = expert_weight
        self.n_init = n_init
        self.guided_start = guided_start
        self.warm_start = warm_start
        self.enforce = enforce
        self.distributed = distributed
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        """The rows' codes, (n, code_dim): the space in which `cluster_centers_` lie."""
        with limited_threads():
            return self._codes(self._new_rows(X)).numpy()

    @property
    def _n_features_out(self) -> int:
        return self.network_.dims[-1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _is_small(self, task: Task) -> bool:
        given = self.autoencoder is not None or self._resumes()
        narrow = not given and max(self.hidden_dims, default=0) <= _NARROW_LAYER
        return narrow and super()._is_small(task)

    def _train(
        self, X: Matrix, circuits: Circuits | None, k: int, init: Labels | None, run: Run
    ) -> Tensor:
        started = time.perf_counter()
        if self._resumes():
            run.reseed()
            autoencoder, network = self.autoencoder_, copy.deepcopy(self.network_).to(run.device)
            run.team.synchronise(network)
            data = placed(network.scaling.table(X), run.device)
            codes = run.team.over_rows(data, network.encode).cpu()
            order = Numbering(circuits, len(X), k, init=init).order(self._assign(codes))
            start = run.team.decided(lambda: self.cluster_centers_[order.numpy()])
            pretrained = time.perf_counter()
        else:
            autoencoder, data = self._pretrained(X, run)
            pretrained = time.perf_counter()
            network = copy.deepcopy(autoencoder)
            codes = run.team.over_rows(data, network.encode).cpu()
            require_finite(codes, "pretraining")
            settings = self.n_init, self.guided_start, run.reseed(), init
            k_means = partial(first_centres, codes.numpy(), k, circuits, *settings)
            start = run.kept("k-means", lambda: run.team.decided(k_means))
        if init is not None:
            start = run.team.decided(partial(self._earlier_centres, codes, circuits, init, start))
        statements = None
        if circuits and self.expert_weight:
            expert = ExpertLoss(circuits, "mean")
            statements = Statements(expert, self.batch_size, run.generator, SIZE_SHARPNESS)
        widths = (
            np.diff(circuits.offsets)[statements.narrow].tolist() if circuits and statements else []
        )
        schedule = self._schedule(len(data), widths)
        centres = torch.tensor(start, dtype=data.dtype, device=data.device)
        training = Training(network, centres, data, statements, schedule, run)
        self.history_ = training.train()

        codes = run.team.over_rows(data, network.encode)
        self.autoencoder_: Autoencoder = autoencoder.cpu()
        self.network_: Autoencoder = network.cpu()
        self.cluster_centers_: NDArray[np.float32] = training.centres.detach().cpu().numpy()
        self.n_iter_ = len(self.history_)
        self.seconds_ = {
            "pretraining": pretrained - started,
            "clustering": time.perf_counter() - pretrained,
            "expert_loss": training.expert_seconds,
        }
        return self._assign(codes)

    def _earlier_centres(
        self, codes: Tensor, circuits: Circuits | None, init: Labels, rival: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """The means of `init`'s clusters, unless `rival` violates clearly fewer statements."""
        k = len(rival)
        labels = completed(init, codes, k)
        numbers = Numbering(circuits, len(codes), k, init=init).numbers(labels.numpy())
        starts = cluster_means(codes, labels, k)[np.argsort(numbers)], rival
        if not circuits:
            return starts[0]
        found = (student_logits(codes, codes.new_tensor(start)).argmax(1) for start in starts)
        return starts[first_near_the_fewest(np.array([violations(circuits, own) for own in found]))]

    def _pretrained(self, X: NDArray[Any], run: Run) -> tuple[Autoencoder, Table]:
        """The autoencoder to start from and the scaled data, both on the run's device."""
        run.reseed()
        if self.autoencoder is None:
            scaling = Scaling.fit(X, self.scale)
            autoencoder = Autoencoder(scaling, (*self.hidden_dims, self.code_dim))
            autoencoder.initialise(run.generator)
        elif isinstance(self.autoencoder, Autoencoder):
            autoencoder = copy.deepcopy(self.autoencoder)
        else:
            autoencoder = Autoencoder.load(self.autoencoder)
        if autoencoder.n_features != X.shape[1]:
            raise DclkError(
                f"the data has {counted(X.shape[1], 'column')}, "
                f"but the autoencoder was trained on {autoencoder.n_features:,}"
            )
        data = placed(autoencoder.scaling.table(X), run.device)
        autoencoder.to(run.device)
        if self.autoencoder is None:
            batches = math.ceil(len(X) / self.batch_size)
            plan = Pretraining(
                auto_epochs(self.pretrain_epochs, batches, steps=1500, least=20, most=200),
                self.layerwise_epochs,
                self.noise,
                self.pretrain_optimizer,
                self.pretrain_learning_rate,
                self.batch_size,
            )
            pretrain(autoencoder, data, plan, run)
            autoencoder.zero_grad()
        run.team.synchronise(autoencoder)
        return autoencoder, data

    def _schedule(self, n_rows: int, widths: Sequence[int]) -> Schedule:
        """`widths` are those of the statements that go in batches."""
        n_statements = len(widths)
        statements = self.statement_batch_size
        if isinstance(statements, str):  # about 32 steps, so that few statements still count
            statements = min(max(math.ceil(n_statements / 32), 16), 512)
        # Statements on many points take many small steps. One large one would wreck the codes.
        width = max(float(np.mean(widths)) / _NARROW, 1) if n_statements else 1
        weight, passes = self.expert_weight, self.statement_passes
        batches = math.ceil(n_rows / self.batch_size)
        return Schedule(
            auto_epochs(self.max_epochs, batches, steps=500, least=15, most=100),
            self.tol,
            self.batch_size,
            statements,
            self.learning_rate,
            self.clustering_weight,
            1 / width if isinstance(weight, str) else weight,
            min(round(width), _MOST_PASSES) if isinstance(passes, str) else passes,
            1 if isinstance(weight, str) else weight,
        )

    def _reorder(self, order: Tensor) -> None:
        self.cluster_centers_ = self.cluster_centers_[order.numpy()]

    def _logits(self, X: Matrix) -> Tensor:
        return self._assign(self._codes(X))

    def _codes(self, X: Matrix) -> Tensor:
        return self.network_.encode(self.network_.scaling.table(X))

    def _assign(self, codes: Tensor) -> Tensor:
        centres = torch.from_numpy(self.cluster_centers_.astype(np.float64))
        return student_logits(codes.cpu().double(), centres)
