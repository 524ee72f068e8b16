"""The recommended estimator."""

import numpy as np
import torch
from torch import Tensor

from dclk.core.matrix import Matrix
from dclk.estimators import checks
from dclk.estimators.base import Estimator
from dclk.estimators.constrained.selection import Selection
from dclk.features.views import Views
from dclk.training.heads import Problem
from dclk.training.run import Run
from dclk.training.saved_graph import builder_for
from dclk.training.starts.warm_start import Labels
from dclk_runtime.circuits.circuits import Circuits

_RULES = dict.fromkeys(("n_init", "n_steps"), checks.whole(1))


class ConstrainedClustering(Estimator):
    """Clustering under logical constraints, for dense or sparse data, with nothing to tune.

    Softmax heads on linear, kernel and graph features are trained on the expert loss and on
    agreement between neighbours. Held-out statements choose how much to trust each.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters, k. `None` takes the constraints' k, or else that of `fit`'s `init`,
        or else 8.
    n_init : int, default=4
        Random starts for each of the 12 searches.
    n_steps : int, default=200
        Steps in each stage, and twice that in the last. A step takes up to 512 rows and 512
        statements.
    enforce : bool, default=True
        Whether `labels_` is decoded, as by `dclk.decode`, so that it violates no hard statement if
        such labels are found. It may then differ from `predict(X)`.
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
        Each training row's cluster. Clusters bear the numbers that `In` and `size ... in` use.
    probabilities_ : ndarray of shape (n,)
        The model's probability for that cluster.
    n_clusters_ : int
        The number of clusters, k.
    circuits_ : Circuits or None
        The constraints as they were used.
    decoding_ : Decoding or None
        The enforced labels, with `optimal`, `violated`, `overruled` and `wrong_share`.
    ids_ : list of str or None
        The rows' ids.
    layout_ : Layout or None
        How a table's columns were read, so that new rows are read alike. `None` for an array.
    n_features_in_ : int
        The number of features, as in scikit-learn.
    history_ : list of dict
        The means over each stretch of the chosen head's last training, in at most 50 entries. The
        keys are `step`, the stretch's last, and `loss`. With statements, `expert` is their part of
        the loss, estimated from the steps' samples.
    candidates_ : list of dict
        The recipes that were cross-validated, each with its `held_out_error`, and with whether it
        was `chosen`. Under 30 statements there is only the first, and its error is NaN.

    Examples
    --------
    >>> import dclk
    >>> from sklearn.datasets import make_moons
    >>> X, moon = make_moons(200, noise=0.05, random_state=0)
    >>> model = dclk.ConstrainedClustering(n_clusters=2, n_init=1, n_steps=30, random_state=0)
    >>> labels = model.fit_predict(X, cannot_link=[(0, 1)])
    >>> dclk.metrics.accuracy(moon, labels)
    1.0
    """

    _RULES = _RULES

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_init: int = 4,
        n_steps: int = 200,
        enforce: bool = True,
        device: str | torch.device = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_init = n_init
        self.n_steps = n_steps
        self.enforce = enforce
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _train(
        self, X: Matrix, circuits: Circuits | None, k: int, init: Labels | None, run: Run
    ) -> Tensor:
        views = Views()
        features, neighbours = views.fit(X, k, run.reseed(), builder_for(run))
        problem = Problem(features, circuits, k, run, neighbours=neighbours, init=init)
        del features  # on a GPU, the problem has its own copy
        selection = Selection(problem, self.n_init, self.n_steps)
        heads, best = selection.best()
        weights = heads.linear_map(best)
        self.history_ = heads.history(best)
        self.views_ = views
        self.weights_ = weights.cpu()
        self.candidates_ = selection.candidates
        return problem.logits(weights)

    def _reorder(self, order: Tensor) -> None:
        self.weights_ = self.weights_[:, order]

    def _logits(self, X: Matrix) -> Tensor:
        return torch.cat([features @ self.weights_ for features in self.views_.apply(X)])
