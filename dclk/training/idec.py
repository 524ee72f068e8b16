"""IDEC-LK as a scikit-learn estimator."""

import copy
import math
import os
import time
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from dclk.training import checks
from dclk.training.autoencoder import Autoencoder
from dclk.training.constraints import gather
from dclk.training.idec_training import Schedule, Training, student_logits
from dclk.training.pretraining import Pretraining, pretrain
from dclk.training.run import Run, require_finite
from dclk.training.scaling import Scaling
from dclk.training.start import first_centres
from dclk_runtime.circuits import Circuits
from dclk_runtime.errors import DclkError, DclkWarning, counted
from dclk_runtime.files import PathLike
from dclk_runtime.loss import ExpertLoss

DEFAULT_CLUSTERS = 8  # as in scikit-learn's KMeans

PRESETS: dict[str, dict[str, Any]] = {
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
        "learning_rate": 1e-3,
        "clustering_weight": 0.1,
        "expert_weight": 0.01,
        "n_init": 20,
        "guided_start": False,
    },
}

_RULES: dict[str, checks.Rule] = {
    "n_clusters": checks.either(checks.whole(1), checks.one_of(None)),
    "hidden_dims": (
        lambda dims: isinstance(dims, list | tuple) and all(map(checks.whole(1)[0], dims)),
        "a tuple of layer widths",
    ),
    "scale": checks.either(checks.POSITIVE, checks.one_of("auto")),
    "autoencoder": (
        lambda given: isinstance(given, Autoencoder | str | os.PathLike | None),
        "a dclk.Autoencoder, its path or None",
    ),
    "guided_start": (lambda value: isinstance(value, bool | np.bool_), "True or False"),
    "noise": checks.FRACTION,
    "pretrain_optimizer": checks.one_of("adam", "sgd"),
    "layerwise_epochs": checks.whole(0),
    **dict.fromkeys(
        ("pretrain_epochs", "max_epochs"), checks.either(checks.whole(0), checks.one_of("auto"))
    ),
    **dict.fromkeys(("code_dim", "batch_size", "n_init"), checks.whole(1)),
    "statement_batch_size": checks.either(checks.whole(1), checks.one_of("auto")),
    **dict.fromkeys(("pretrain_learning_rate", "learning_rate"), checks.POSITIVE),
    **dict.fromkeys(("tol", "clustering_weight", "expert_weight"), checks.NOT_NEGATIVE),
}


class IDECLK(ClusterMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Deep clustering under logical constraints (Nghiem, Vrain and Dao, Algorithm 1).

    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(60, centers=3, random_state=0)
    >>> model = IDECLK(n_clusters=3, random_state=0).fit(X, must_link=[(0, 1)])
    >>> bool(model.labels_[0] == model.labels_[1])
    True

    A denoising autoencoder is pretrained, k-means places centres among its codes, and then each
    epoch makes one pass over the statements and one over the data. docs/api.md lists the
    parameters and the fitted attributes.
    """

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
        learning_rate: float = 1e-3,
        clustering_weight: float = 0.1,
        expert_weight: float = 1.0,
        n_init: int = 20,
        guided_start: bool = True,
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
        self.learning_rate = learning_rate
        self.clustering_weight = clustering_weight
        self.expert_weight = expert_weight
        self.n_init = n_init
        self.guided_start = guided_start
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def preset(cls, name: str, **settings: Any) -> Self:
        """An estimator with the "paper" or "laptop" settings, and `settings` on top."""
        if name not in PRESETS:
            raise DclkError(f"there is no preset {name!r}; choose from {tuple(PRESETS)}")
        if unknown := settings.keys() - cls().get_params().keys():
            raise DclkError(f"{cls.__name__} has no parameter {min(unknown)!r}")
        return cls(**{**PRESETS[name], **settings})

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        constraints: Circuits | PathLike | None = None,
        must_link: ArrayLike | None = None,
        cannot_link: ArrayLike | None = None,
        ids: Iterable[object] | None = None,
    ) -> Self:
        """Cluster X. `constraints` is circuits, or a `.dclk` or `.dclkc` path. `y` is ignored."""
        if isinstance(y, Circuits | str | os.PathLike):
            raise DclkError("constraints go by keyword: fit(X, constraints=...)")
        checks.check_settings(self, _RULES)
        run = Run(self.random_state, self.device, self.verbose)
        array = checks.check_data(self, X, reset=True)
        if isinstance(y, list | tuple | np.ndarray) and len(y) != len(array):
            raise DclkError(
                f"the data has {counted(len(array), 'row')} but y has {len(y):,}; y is ignored, "
                "and pairs go by keyword: fit(X, must_link=..., cannot_link=...)"
            )
        circuits = gather(constraints, must_link, cannot_link, ids, len(array), self.n_clusters)
        k = (self.n_clusters or DEFAULT_CLUSTERS) if circuits is None else circuits.n_clusters
        if len(array) < k:
            raise DclkError(f"the data has {counted(len(array), 'row')}, too few for {k} clusters")

        started = time.perf_counter()
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(run.device.type, enabled=False),
        ):
            autoencoder, data = self._pretrained(array, run)
            pretrained = time.perf_counter()
            codes = autoencoder.encode(data).cpu()
            require_finite(codes, "pretraining")
            start = first_centres(
                codes.numpy(), k, circuits, self.n_init, self.guided_start, run.reseed()
            )
            centres = data.new_tensor(start)
            expert = ExpertLoss(circuits, "mean") if circuits and self.expert_weight else None
            schedule = self._schedule(len(data), len(circuits or ()))
            network = copy.deepcopy(autoencoder)
            training = Training(network, centres, data, expert, schedule, run)
            self.history_ = training.train()

        self.autoencoder_, self.network_ = autoencoder.cpu(), network
        self.cluster_centers_: NDArray[np.float32] = training.centres.detach().cpu().numpy()
        self.labels_ = self._assign(network.encode(data)).argmax(axis=1)
        self.network_.cpu()
        self.circuits_, self.n_clusters_, self.n_iter_ = circuits, k, len(self.history_)
        self.seconds_ = {
            "pretraining": pretrained - started,
            "clustering": time.perf_counter() - pretrained,
            "expert_loss": training.expert_seconds,
        }
        if (found := len(np.unique(self.labels_))) < k:
            warnings.warn(
                f"only {found} of the {k} clusters hold any row", DclkWarning, stacklevel=2
            )
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        """The rows' codes, (n, code_dim): the space in which `cluster_centers_` lie."""
        return self._codes(X).numpy()

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The soft assignment S, (n, k)."""
        return self._assign(self._codes(X))

    def predict(self, X: ArrayLike) -> NDArray[np.int64]:
        labels: NDArray[np.int64] = self.predict_proba(X).argmax(axis=1)
        return labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _pretrained(self, X: NDArray[Any], run: Run) -> tuple[Autoencoder, Tensor]:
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
        data = autoencoder.scaling.apply(X).to(run.device)
        autoencoder.to(run.device)
        if self.autoencoder is None:
            plan = Pretraining(
                self._epochs(self.pretrain_epochs, len(X), steps=1500, least=20, most=200),
                self.layerwise_epochs,
                self.noise,
                self.pretrain_optimizer,
                self.pretrain_learning_rate,
                self.batch_size,
            )
            pretrain(autoencoder, data, plan, run)
            autoencoder.zero_grad()
        return autoencoder, data

    def _schedule(self, n_rows: int, n_statements: int) -> Schedule:
        statements = self.statement_batch_size
        if isinstance(statements, str):  # about 32 steps, so that few statements still count
            statements = min(max(math.ceil(n_statements / 32), 16), 512)
        return Schedule(
            self._epochs(self.max_epochs, n_rows, steps=500, least=15, most=100),
            self.tol,
            self.batch_size,
            statements,
            self.learning_rate,
            self.clustering_weight,
            self.expert_weight,
        )

    def _epochs(self, setting: int | str, n_rows: int, steps: int, least: int, most: int) -> int:
        """ "auto" aims at a number of steps, since an epoch of a small table is only a few."""
        if not isinstance(setting, str):
            return setting
        return min(max(steps // math.ceil(n_rows / self.batch_size), least), most)

    def _codes(self, X: ArrayLike) -> Tensor:
        check_is_fitted(self, "labels_")
        array = checks.check_data(self, X, reset=False)
        return self.network_.encode(self.network_.scaling.apply(array))

    def _assign(self, codes: Tensor) -> NDArray[np.float64]:
        centres = torch.from_numpy(self.cluster_centers_.astype(np.float64))
        return student_logits(codes.cpu().double(), centres).softmax(1).numpy()
