"""IDEC-LK as a scikit-learn estimator."""

import copy
import math
import time
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from torch import Tensor

from dclk.core.fitted_model import FittedModel
from dclk.core.matrix import Matrix
from dclk.data.lazy_rows import Table, placed
from dclk.estimators.base import Estimator
from dclk.estimators.constrained.mixed_columns import linear_scaling
from dclk.estimators.feature_names import NamedCodes
from dclk.estimators.idec.idec_training import SIZE_SHARPNESS, Schedule, Training, student_logits
from dclk.estimators.idec.settings import PRESETS, RULES
from dclk.metrics import violations
from dclk.networks.autoencoder import Autoencoder
from dclk.training.fingerprint import Task
from dclk.training.pretraining import Pretraining, pretrain
from dclk.training.run import Run, auto_epochs, require_finite
from dclk.training.starts.k_means import first_centres, first_near_the_fewest
from dclk.training.starts.numbering import Numbering
from dclk.training.starts.warm_start import Labels, cluster_means, completed
from dclk.training.thread_limits import limited_threads
from dclk.training.wide.statements import Statements
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike
from dclk_runtime.loss.expert_loss import ExpertLoss

_NARROW = 8  # points in a statement
_MOST_PASSES = 32
_NARROW_LAYER = 128  # units, beyond which threads help even on few rows


class IDECLK(NamedCodes, TransformerMixin, Estimator):  # type: ignore[misc]
    """Deep clustering under logical constraints (Nghiem, Vrain and Dao, Algorithm 1).

    A denoising autoencoder is pretrained, k-means places centres among its codes, and then each
    epoch makes one pass over the statements and one over the data. It takes dense rows.

    `IDECLK.preset("paper")` has the paper's settings, which want a GPU. They are the defaults,
    except where "Paper" says otherwise below.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters, k. `None` takes the constraints' k, or else that of `fit`'s `init`,
        or else 8.
    hidden_dims : sequence of int, default=(500, 500)
        The encoder's hidden layers. The decoder mirrors them. Paper: (500, 500, 2000).
    code_dim : int, default=10
        The width of the code.
    scale : float or "auto", default="auto"
        "auto" makes the result independent of each column's scale. It drops constant columns,
        divides each other column by its range, centres those whose least value is not 0, and
        brings the mean square to 1. A number multiplies the data instead.
        The paper uses 0.02 for MNIST's pixels, which the preset does not set.
    autoencoder : Autoencoder or path, optional
        A pretrained one to start from. It brings its own layers and scaling, and is not changed.
    noise : float, default=0.2
        The share of inputs masked in pretraining.
    layerwise_epochs : int, default=0
        Epochs of pretraining for each layer alone. Paper: 300.
    pretrain_epochs : int or "auto", default="auto"
        "auto" is about 1,500 steps, within 20 to 200 epochs. Paper: 500.
    pretrain_optimizer : {"adam", "sgd"}, default="adam"
        Adam warms up, and decays over the last fifth. SGD has momentum 0.9, and its rate is
        divided by 10 every 100 epochs. Paper: "sgd".
    pretrain_learning_rate : float, default=0.001
        That optimizer's rate. Paper: 0.1.
    max_epochs : int or "auto", default="auto"
        The most epochs of clustering. "auto" is about 500 steps, within 15 to 100 epochs.
        Paper: 200.
    tol : float, default=0.0001
        Training may stop when a smaller share of the labels changes in an epoch.
    batch_size : int, default=256
        Rows in a step.
    statement_batch_size : int or "auto", default="auto"
        Statements in a step. All their points pass through the network at once. "auto" is a 32nd
        of the statements, within 16 to 512. Paper: 128.
    statement_passes : int or "auto", default="auto"
        Passes over the statements in an epoch. "auto" is w (see the notes), rounded and at most
        32. Paper: 1.
    learning_rate : float, default=0.001
        Adam's, while clustering.
    clustering_weight : float, default=0.1
        Multiplies the KL divergence.
    expert_weight : float or "auto", default="auto"
        Multiplies a batch's mean expert loss. "auto" is 1 / w. Paper: 0.01, though it uses 0.1
        for implications and `span`.
    n_init : int, default=20
        Runs of k-means.
    guided_start : bool, default=True
        Whether runs of k-means that violate clearly more statements than the best are ruled out
        before inertia chooses. Paper: `False`.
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
        An entry for each epoch, with the losses `reconstruction` and `clustering`, and `changed`,
        the share of the rows that changed cluster. With statements, `expert` is their mean loss,
        and `violated` counts those that do not hold.
    n_iter_ : int
        The number of epochs.
    cluster_centers_ : ndarray of shape (k, code_dim)
        The centres, among the codes.
    autoencoder_ : Autoencoder
        The autoencoder after pretraining. Save it, and later fits can skip that stage.
    network_ : Autoencoder
        The autoencoder after clustering.
    seconds_ : dict
        The time of `pretraining`, of `clustering`, and of the `expert_loss` within that. After a
        resume from a checkpoint, it counts only the last run.

    Notes
    -----
    Above, w is the mean number of points in a batched statement over 8, and at least 1.
    Statements on many points so take many small steps, since one large step would wreck the
    codes. A wide statement's sample enters as a mean over its rows, times `expert_weight`, or 1
    for "auto". Sums and wide sets see eight times the logits, since IDEC's soft assignment is too
    flat for its sums to be the clusters' sizes.

    An epoch trains on batches of statements, refreshes the target distribution, and trains
    reconstruction and KL divergence on batches of rows. Training stops when under `tol` of the
    labels change, but waits while more statements are violated than before, or some are and the
    expert loss falls by 1% in 5 epochs.

    The steps on many points and the sharper logits are additions to the paper, as are these:

    - `guided_start`.
    - Centres are numbered to suit `In` and `in`.
    - An empty cluster takes half of the one with the most violations, except in a constrained fit's
      last quarter.

    Examples
    --------
    >>> import dclk
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(60, centers=3, random_state=0)
    >>> model = dclk.IDECLK(3, hidden_dims=(32,), pretrain_epochs=20, max_epochs=15, random_state=0)
    >>> labels = model.fit_predict(X, must_link=[(0, 1)])
    >>> bool(labels[0] == labels[1])
    True
    >>> model.transform(X).shape
    (60, 10)
    """

    _RULES = RULES
    _PRESETS = PRESETS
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
        """The rows' codes: the space in which `cluster_centers_` lie.

        `get_feature_names_out()` names the columns, so `set_output` works.

        Parameters
        ----------
        X : array-like or DataFrame
            Any rows, in the form that `fit` was given. A table's columns are matched by name.

        Returns
        -------
        ndarray of shape (n, code_dim)
            The codes, in float32.
        """
        with limited_threads():
            return self._codes(self._new_rows(X)).numpy()

    @property
    def _n_features_out(self) -> int:
        return self.network_.dims[-1]

    def __sklearn_tags__(self) -> Tags:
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
            autoencoder = self.autoencoder_
            network = copy.deepcopy(self.network_).to(run.device)
            run.team.synchronise(network)
            data = placed(network.scaling.table(X), run.device)
            codes = run.team.over_rows(data, network.encode).cpu()
            order = Numbering(circuits, len(X), k, init=init).order(self._assign(codes))
            start = run.team.decided(lambda: self.cluster_centers_[order.numpy()])
            pretrained = time.perf_counter()
        else:
            autoencoder, data = self._prepare_autoencoder(X, run)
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
            "expert_loss": training.expert_time.seconds(),
        }
        return self._assign(codes)

    def _learning_settings(self, earlier: FittedModel | None) -> dict[str, object]:
        if isinstance(earlier, IDECLK) and earlier.n_features_in_ == self.n_features_in_:
            return {"autoencoder": earlier.autoencoder_}
        return {}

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

    def _prepare_autoencoder(self, X: Matrix, run: Run) -> tuple[Autoencoder, Table]:
        """The autoencoder to start from and the scaled data, both on the run's device."""
        run.reseed()
        if self.autoencoder is None:
            scaling = linear_scaling(X, self.layout_, self.scale)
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
        weight = self.expert_weight
        passes = self.statement_passes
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
