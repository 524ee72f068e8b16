"""Sharing a machine: how many threads work gets, and whether idle ones spin. Nothing is timed."""

import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, load_iris
from threadpoolctl import threadpool_info, threadpool_limits

from dclk.estimators.constrained import fitting
from helpers import quick

IRIS = load_iris().data
DIGITS = load_digits().data[:400]

needs_two_cores = pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2,
    reason="it needs Linux and two cores",
)


def pools():
    """The calling thread's count for torch, torch's MKL, and every library that is loaded."""
    own = dict(re.findall(r"(mkl_get_max_threads)\(\) : (\d+)", torch.__config__.parallel_info()))
    found = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
    return {"torch": torch.get_num_threads(), **found} | {name: int(own[name]) for name in own}


def blas(counts):
    return {count for name, count in counts.items() if "openblas" in name}


@pytest.fixture
def two_threads():
    for name in ("default", "linear"):  # they load every library
        quick(name).fit(IRIS)
    earlier = torch.get_num_threads()
    limits = threadpool_limits(2)
    with threadpool_limits(None):  # leaving a block lets other threads set OpenBLAS's limit again
        torch.set_num_threads(2)
    yield pools()
    with limits:
        torch.set_num_threads(earlier)


@pytest.fixture
def seen(monkeypatch):
    """The pools as the first training step found them, or the default estimator's search."""
    found = []

    def spy_on(function):
        def spy(*arguments):
            found.extend([] if found else [pools()])
            return function(*arguments)

        return spy

    monkeypatch.setattr(torch.Tensor, "backward", spy_on(torch.Tensor.backward))
    monkeypatch.setattr(fitting.Search, "find", spy_on(fitting.Search.find))
    return found


def test_a_small_fit_runs_on_one_thread_and_changes_nothing(make, two_threads, seen):
    environment = dict(os.environ)
    make().fit(IRIS, must_link=[(0, 1)])
    assert set(seen[0].values()) == {1}
    assert (pools(), dict(os.environ)) == (two_threads, environment)


@needs_two_cores
def test_a_larger_fit_has_torchs_threads_and_no_second_pool(two_threads, seen):
    quick("default", 10).fit(DIGITS)
    assert seen[0]["torch"] == 2
    assert blas(seen[0]) <= {1}
    assert pools() == two_threads


def control_groups(monkeypatch, folder, membership, files):
    for name, text in {"membership": membership, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n", "utf-8")
    monkeypatch.setattr("dclk_runtime.cpu_cores._MEMBERSHIP", folder / "membership")
    monkeypatch.setattr("dclk_runtime.cpu_cores._CGROUPS", folder)


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        ("1:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 64),
        ("4:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": 400, "cpu/cpu.cfs_period_us": 100}, 4),
    ],
)
def test_quotas_of_both_versions(membership, files, cores, monkeypatch, tmp_path):
    from dclk_runtime.cpu_cores import within_quota

    control_groups(monkeypatch, tmp_path, membership, files)
    assert within_quota(64) == cores


@needs_two_cores
@pytest.mark.parametrize("limit", ["quota", "affinity"])
def test_a_fit_keeps_to_its_cores(limit, two_threads, seen, monkeypatch, tmp_path):
    if limit == "quota":
        control_groups(monkeypatch, tmp_path, "0::/", {"cpu.max": "100000 100000"})
    else:
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    quick("default", 10).fit(DIGITS)
    assert set(seen[0].values()) == {1}


def test_fits_that_overlap_in_threads_leave_the_pools_as_they_were(two_threads, monkeypatch):
    """The first to start is the first to end, which a plain save and restore gets wrong."""
    alone = quick("default").fit(IRIS).probabilities_
    first_in, second_in, first_out = (threading.Event() for _ in range(3))
    find, late = fitting.Search.find, []

    def overlapping(search, *arguments):
        if search.proposals.k == 2:
            first_in.set()
            assert second_in.wait(60)
        else:
            second_in.set()
            assert first_out.wait(60)
            late.append(pools())
        return find(search, *arguments)

    monkeypatch.setattr(fitting.Search, "find", overlapping)
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(quick("default", 2).fit, IRIS)
        assert first_in.wait(60)
        second = threads.submit(quick("default").fit, IRIS)
        first.result()
        first_out.set()
        np.testing.assert_array_equal(second.result().probabilities_, alone)
        assert {count for counts in late for count in counts.values()} == {1}
        assert pools() == two_threads
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == 2


@pytest.mark.filterwarnings("ignore:only 1 of the 2 clusters")
def test_fits_in_threads_do_not_draw_from_each_others_generator():
    images = np.random.default_rng(0).integers(0, 255, (16, 8, 8), np.uint8)

    def fit(_):
        model = quick("scan", 2, backbone_width=4, pretrain_epochs=2, max_epochs=1)
        return model.fit(images).pretraining_losses_

    state = torch.get_rng_state()
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(fit, range(2))) == [fit(0)] * 2
    assert torch.equal(torch.get_rng_state(), state)


def test_k_means_gives_the_same_bits_on_any_number_of_threads(two_threads):
    from dclk.training.starts.k_means import first_centres

    codes = np.random.default_rng(0).normal(size=(3000, 4)).astype(np.float32)
    together = first_centres(codes, 5, None, 3, False, 0)
    with threadpool_limits(1):
        np.testing.assert_array_equal(first_centres(codes, 5, None, 3, False, 0), together)


# How often the threads go to sleep in 40 parallel operations. One that spins never does.
SLEEPS = """
import os, resource, threading, time, torch, dclk
from sklearn.datasets import load_digits

x = torch.ones(2**17)

def sleeps():
    time.sleep(0.3)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
    for _ in range(40):
        x.mul_(1)
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before

def crowd():
    "The team's two threads get one core, as beside another job."
    x.mul_(1)
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {min(os.sched_getaffinity(0))})

def at_rest():
    for thread in threading.enumerate():
        if thread.name.startswith("dclk-"):
            thread.join(60)

class Probe(torch.nn.Flatten):
    def forward(self, rows):
        if len(counts) == wanted:
            crowd()
            counts.append(sleeps())
        return rows

counts, wanted, cores = [], 0, os.sched_getaffinity(0)
X = load_digits().data[:100]
model = dclk.SCANLK(3, backbone=Probe(), max_epochs=1, device="cpu").fit(X)
for wanted, use in enumerate([model.predict, model.transform], 1):
    at_rest()
    os.sched_setaffinity(0, cores)
    use(X)
expert = dclk.ExpertLoss(dclk.from_pairs([(0, 1)], None, 2))
expert(torch.ones(2, 2))  # loading the kernels may outlast the watch
at_rest()
expert(torch.ones(2, 2))
counts.append(sleeps())
at_rest()
print(*counts, sleeps())
"""


@needs_two_cores
def test_idle_threads_sleep_on_a_busy_machine_and_only_while_dclk_works():
    if not any("torch" in name and "libgomp" in name for name in pools()):
        pytest.skip("torch has another OpenMP")
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment |= {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}
    done = subprocess.run(
        [sys.executable, "-c", SLEEPS], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    fit, predict, transform, loss, afterwards = map(int, done.stdout.split())
    assert min(fit, predict, transform, loss) > 20 > afterwards


@needs_two_cores
@pytest.mark.parametrize(("idle_cores", "parks"), [(2, False), (0, True)])
def test_threads_spin_only_beside_idle_cores(idle_cores, parks, two_threads, monkeypatch):
    from dclk_runtime.backends import spinning

    looks, looked = [], threading.Event()

    def idle_seconds(_):
        if threading.current_thread() not in earlier:
            looks.append(any(team._release for team in teams))
            if len(looks) == 4:
                looked.set()
        return idle_cores * spinning.time.monotonic()

    earlier, teams = threading.enumerate(), [spinning._ParkedTeam()]
    monkeypatch.setattr(spinning, "_ParkedTeam", lambda: teams[0])
    monkeypatch.setattr(spinning, "_idle_seconds", idle_seconds)
    monkeypatch.setattr(spinning, "_LINGER_SECONDS", 0)
    with spinning.Watch().holding():
        assert looked.wait(60)
    assert looks[:4] == [True, True, parks, parks]
