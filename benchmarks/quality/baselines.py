"""k-means, and PCK-means and MPCK-means from `active-semi-supervised-clustering`. Unix only."""

import multiprocessing
import signal
import sys
import time
from functools import partial
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

import dclk
from benchmarks.experiment import Record, Results, pair_arrays, quality
from dclk.datasets import Dataset

PEERS = {"PCK-means": "PCKMeans", "MPCK-means": "MPCKMeans"}


def prepared(name: str, data: Dataset) -> Any:
    """Tables whose columns have different units are standardised, as a careful user would."""
    mixed = name in ("seeds", "wine", "breast_cancer")
    return scale(data.X) if mixed else data.X.astype(np.float32 if data.X.size > 1e6 else float)


def k_means(results: Results, name: str, data: Dataset, sets: int) -> None:
    def work(seed: int) -> Record:
        started = time.perf_counter()
        runs = 3 if data.X.size > 1e7 else 10
        model = KMeans(int(data.y.max()) + 1, n_init=runs, random_state=seed)
        labels = model.fit_predict(prepared(name, data))
        return quality(data.y, labels) | {"seconds": time.perf_counter() - started}

    for seed in range(sets):
        results.run((name, "k-means", 0), seed, partial(work, seed))


def peers(results: Results, name: str, data: Dataset, count: int, sets: int, limit: float) -> None:
    """A peer that has overrun this limit on a data set is not tried on that one again."""
    for peer in PEERS:
        for seed in range(sets):
            late = any(
                key.startswith(f"{name} {peer} ") and record.get("gave up after", 0) >= limit
                for key, record in results.saved.items()
            )
            work = None if late else partial(_limited, peer, name, data, count, seed, limit)
            results.run((name, peer, count), seed, work)


def _limited(peer: str, name: str, data: Dataset, count: int, seed: int, limit: float) -> Record:
    """In a child process, which can be stopped, and keeps the package's `np.seterr` to itself."""
    k = int(data.y.max()) + 1
    must, cannot = pair_arrays(name, data, count, seed)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work() -> None:
        signal.setitimer(signal.ITIMER_PROF, limit)  # processor time, so a busy machine costs none
        sender.send(_fit(peer, prepared(name, data), k, must.tolist(), cannot.tolist(), seed))

    child = context.Process(target=work)
    child.start()
    sender.close()
    try:
        labels, seconds = receiver.recv()
    except EOFError:
        child.join()
        if child.exitcode != -signal.SIGPROF:
            raise RuntimeError(f"{peer} crashed") from None
        return {"gave up after": limit}
    child.join()
    if labels is None:
        return {}
    return quality(data.y, labels, dclk.from_pairs(must, cannot, k)) | {"seconds": seconds}


def _fit(peer: str, X: Any, k: int, must: Any, cannot: Any, seed: int) -> tuple[Any, float]:
    import active_semi_clustering
    from active_semi_clustering.exceptions import EmptyClustersException

    np.seterr(under="ignore")
    np.random.seed(seed)
    # PCK-means adds its penalty to half a squared distance, so the default of 1 would vanish beside
    # data in large units. MPCK-means scales its own.
    weight = X.var(axis=0).sum() / 2 if peer == "PCK-means" else 1
    model = getattr(active_semi_clustering, PEERS[peer])(k, w=weight)
    started = time.perf_counter()
    try:
        labels = model.fit(X, ml=must, cl=cannot).labels_
    except (EmptyClustersException, FloatingPointError) as error:
        print(f"{peer} failed: {error!r}", file=sys.stderr)
        labels = None
    return labels, time.perf_counter() - started
