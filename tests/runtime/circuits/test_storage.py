"""The `.dclkc` file."""

import json
import os
import random
import subprocess
import sys

import numpy as np
import pytest
import safetensors
import torch

import dclk
from dclk_runtime import container
from dclk_runtime.circuits import packing
from helpers import STORED, refusal, saved_bytes

IDS = [f"p{row}" for row in range(40)]


def compiled():
    return dclk.compile_file(STORED / "version1.dclk", ids=IDS)


def jointly():
    return dclk.compile_file(STORED / "version2.dclk", joint=True)


def over_columns():
    return dclk.compile_file(STORED / "version3.dclk", data=STORED / "version3.csv")


def rewritten(path, change, version=packing.VERSION, stored=1):
    """A stored file after `change`, with a checksum that matches."""
    source = STORED / f"version{stored}.dclkc"
    with container.read(source, packing.KIND, stored) as (header, tensors):
        tensors = {name: tensor.copy() for name, tensor in tensors.items()}
    shapes = json.loads(tensors["shapes"].tobytes())
    change(header, tensors, shapes)
    tensors["shapes"] = np.frombuffer(json.dumps(shapes).encode(), np.uint8)
    container.write(path, packing.KIND, version, header, tensors)
    return path


@pytest.mark.parametrize("opened", [compiled, lambda: dclk.load(STORED / "version1.dclkc")])
def test_version_1_files_open_whole(opened):
    circuits = opened()
    assert (circuits.n_clusters, circuits.n_points, list(circuits.ids)) == (4, 40, IDS)
    text = "hunch: Rivals(11, 12, 13) confidence 0.8"
    assert circuits.statement(4) == dclk.Statement(text, "hunch", 9, (11, 12, 13), 1.0, 0.8, 4)
    assert circuits.satisfied(np.arange(40) % 2).tolist() == [
        False,
        True,
        True,
        False,
        False,
        False,
    ]
    # Counted by hand for a uniform S.
    scores = [1 / 4, (13 / 16) ** 3, 6 * 2.0**-40 - 8 * 4.0**-40, 1 / 2, 0.2 + 0.6 * 9 / 16, 5 / 8]
    losses = dclk.ExpertLoss(circuits, "none")(torch.ones(40, 4, dtype=torch.float64))
    assert (-losses).exp().tolist() == pytest.approx(scores, rel=1e-12, abs=0)


@pytest.mark.parametrize("opened", [jointly, lambda: dclk.load(STORED / "version2.dclkc")])
def test_version_2_files_open_whole(opened):
    circuits = opened()
    assert circuits.joint.group_of.tolist() == [0, 0, 0, -1, -1, -1]
    text = "link: Apart(1, 2) weight 3"
    assert circuits.statement(1) == dclk.Statement(text, "link", 6, (1, 2), 3.0, 1.0, 1)
    assert circuits.satisfied(np.arange(60) % 3).tolist() == [False, *[True] * 5]
    # Counted by hand for a uniform S. The group has 1/3 * 2/3 * 2/3, at its mean weight of 5/3.
    group = (4 / 27) ** (5 / 9)
    spread = (1 - 3 * (2 / 3) ** 40 + 3 * 3.0**-40) ** 2
    scores = [group, group, group, spread, 0.1 + 0.8 * (56 / 81) ** 3, 20 / 27]
    losses = dclk.ExpertLoss(circuits, "none")(torch.ones(60, 3, dtype=torch.float64))
    assert (-losses).exp().tolist() == pytest.approx(scores, rel=1e-12, abs=0)


@pytest.mark.parametrize("opened", [over_columns, lambda: dclk.load(STORED / "version3.dclkc")])
def test_version_3_files_open_whole(opened):
    circuits = opened()
    assert circuits.cluster_names == (("east", 1, False), ("west", 0, True))
    assert circuits.columns[:3] == (("home", "key"), ("load", "summed"), ("sex", "share"))
    assert circuits.checksums == over_columns().checksums
    text = 'Together(g) weight 2 for home = "h1"'
    assert circuits.statement(2) == dclk.Statement(text, "", 6, (3, 4, 5), 2.0, 1.0, 1)
    labels = np.arange(24) // 3 % 3
    assert circuits.satisfied(labels).tolist() == [False, True, True, *[False, True] * 2, False]

    # For a uniform S, from the table.
    table = np.genfromtxt(
        STORED / "version3.csv", delimiter=",", names=True, dtype=None, encoding="utf-8"
    )
    there = np.arange(64)[:, None] >> np.arange(6) & 1
    counts = there.sum(1)
    chances = 2.0 ** (6 - counts) / 3**6
    loads = there @ np.rint(10 * table["load"][:6])
    women = there @ (table["sex"][6:12] == "F")
    grades = there @ np.rint(10 * table["grade"][12:18])
    scores = [
        *(1 / 3, 1 / 81, 1 / 81, ((32 + 2 * 40 + 16) / 243) ** 3),
        chances[(loads >= 3) & (loads <= 25)].sum(),
        chances[(counts <= 4 * women) & (4 * women <= 3 * counts)].sum() ** 3,
        0.1 + 0.8 * chances[grades >= 65 * counts].sum() ** 3,
    ]
    losses = dclk.ExpertLoss(circuits, "none")(torch.ones(24, 3, dtype=torch.float64))
    assert (-losses[:7]).exp().tolist() == pytest.approx(scores, rel=1e-12, abs=0)
    units = np.zeros(20_001)  # the chance of each total of 0.02 kg, up to 400 kg
    units[0] = 1
    for size in (np.rint(table["weight_kg"] * 10_000) // 200).astype(int):
        units = units * 2 / 3 + np.append(np.zeros(size), units[:-size]) / 3
    assert losses[7].item() == pytest.approx(-3 * np.log(units.sum()), rel=1e-12)


@pytest.mark.parametrize(
    "make",
    [
        *(compiled, jointly, over_columns, lambda: dclk.from_pairs([(0, 1)], [(1, 2)], 5)),
        *(lambda: dclk.compile("", 2), lambda: dclk.compile("", 2, joint=True)),
    ],
)
def test_saving_what_was_loaded_changes_nothing(make, tmp_path):
    first = saved_bytes(make(), tmp_path)
    assert saved_bytes(dclk.load(tmp_path / "saved.dclkc"), tmp_path) == first


def test_the_same_source_gives_the_same_bytes_in_another_process(tmp_path):
    code = (
        f"import dclk, sys; dclk.compile_file(sys.argv[1], ids={IDS}).save('first')\n"
        "dclk.compile_file(sys.argv[2], joint=True).save('second')"
    )
    command = [sys.executable, "-c", code, STORED / "version1.dclk", STORED / "version2.dclk"]
    subprocess.run(command, check=True, cwd=tmp_path, env={**os.environ, "PYTHONHASHSEED": "123"})
    assert (tmp_path / "first").read_bytes() == saved_bytes(compiled(), tmp_path)
    assert (tmp_path / "second").read_bytes() == saved_bytes(jointly(), tmp_path)


def test_the_header_is_one_key_of_sorted_json(tmp_path):
    dclk.load(STORED / "version1.dclkc").save(tmp_path / "new.dclkc")
    for path in (STORED / "version1.dclkc", tmp_path / "new.dclkc"):
        with safetensors.safe_open(path, "numpy") as file:
            (text,) = file.metadata().values()
        assert list(json.loads(text)) == ["checksum", "k", "kind", "n", "version"]


def test_every_truncation_and_alteration_is_refused_by_name(tmp_path):
    content, path = (STORED / "version1.dclkc").read_bytes(), tmp_path / "hurt.dclkc"
    for at in [*range(200), *range(200, len(content), 11)]:
        path.write_bytes(content[:at])
        assert f"{path} is" in (report := refusal(dclk.load, path))
        assert "truncated" in report
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        assert str(path) in refusal(dclk.load, path)
    assert "altered" in refusal(dclk.load, path)


def test_other_files_are_refused_by_name(tmp_path):
    newer = rewritten(tmp_path / "newer.dclkc", lambda *_: None, version=4)
    assert "newer.dclkc is newer than this dclk: it has format version 4" in refusal(
        dclk.load, newer
    )
    assert "looks like source" in refusal(dclk.load, STORED / "version1.dclk")
    assert "dclk autoencoder file" in refusal(dclk.load, STORED / "version1.autoencoder")
    assert "No such file" in refusal(dclk.load, tmp_path / "missing.dclkc")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("code", value) for value in (-1, 10, 2**31 - 1)),
        *(("rows", value) for value in (-1, 40)),
        *(("shape_of", value) for value in (-1, 6, 2)),
        *(("clusters", value) for value in (-1, 4, 5)),
        ("coefficients", np.nan),
        ("weights", 0),
        ("confidences", 0.5),
        ("texts.ends", 10**9),
    ],
)
def test_indices_are_checked_even_under_a_valid_checksum(name, value, tmp_path):
    path = rewritten(tmp_path / "x", lambda _, tensors, __: tensors[name].put(0, value))
    assert "is damaged" in refusal(dclk.load, path)


@pytest.mark.parametrize("name", ["plans", "joint.plans", "joint.group_of", "joint.rows"])
def test_every_index_of_a_plan_is_checked(name, tmp_path):
    lengths = []
    rewritten(tmp_path / "x", lambda _, tensors, __: lengths.append(len(tensors[name])), stored=2)
    assert len(dclk.load(tmp_path / "x")) == 6  # so that only the change is refused below
    for at in range(0, lengths[0], 1 + lengths[0] // 150):
        for value in (-2, 10**8):
            path = rewritten(tmp_path / "x", lambda _, t, __: t[name].put(at, value), stored=2)  # noqa: B023
            assert "is damaged" in refusal(dclk.load, path)


def with_formula(number, place, value):
    return lambda _, __, shapes: shapes[number]["formula"].__setitem__(place, value)


def with_value(place, value):
    return lambda _, tensors, __: tensors["values"].put(place, value)


def with_entry(key, *entries):
    return lambda header, *_: header.update({key: list(entries)})


@pytest.mark.parametrize(
    "change",
    [
        *(with_value(0, value) for value in (np.nan, np.inf, 1e101)),
        with_value(6, 0.5),  # of a share
        lambda _, tensors, __: tensors.update(values=tensors["values"][:-1]),
        *(with_formula(2, 1, sizes) for sizes in ([5], [0, 5], [2, 10**12], [2, 2])),
        *(with_formula(3, 1, count) for count in (0, 5, 10**12, True)),
        *(with_formula(3, 2, low) for low in (3.0, -1e300, float("nan"), "1")),
        *(with_formula(3, 4, cluster) for cluster in (-1, 3)),
        with_formula(3, 0, "size"),
        with_entry("cluster names", ["a", 3, True]),
        with_entry("cluster names", ["a", 0, True], ["a", 1, True]),
        with_entry("cluster names", ["a", 0, True], ["b", 0, True]),
        with_entry("cluster names", ["", 0, True]),
        with_entry("columns", ["a", "other"]),
        with_entry("checksums", ["a", -1]),
    ],
)
def test_what_version_3_adds_is_checked(change, tmp_path):
    assert "is damaged" in refusal(dclk.load, rewritten(tmp_path / "x", change, stored=3))


@pytest.mark.parametrize(("stored", "shape"), [(1, (40, 4)), (2, (60, 3)), (3, (24, 3))])
def test_mangled_descriptions_are_refused_or_safe_to_run(stored, shape, tmp_path):
    rng = random.Random(0)
    junk = [None, -1, 0, 1, 3, 10**6, 10**30, 1.5, "x", [], {}, ["not"], ["in", [0], [9]]]

    def mangle(header, tensors, shapes):
        target = rng.choice([header, header.get("joint", header), *shapes])
        target[rng.choice([key for key in target if key != "checksum"])] = rng.choice(junk)

    outcomes = set()
    for _ in range(400):
        try:
            circuits = dclk.load(rewritten(tmp_path / "x", mangle, stored=stored))
            dclk.ExpertLoss(circuits)(torch.ones(shape, requires_grad=True)).backward()
            outcomes.add("ran")
        except dclk.DclkError:
            outcomes.add("refused")
    assert outcomes == {"ran", "refused"}


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    earlier = saved_bytes(dclk.compile("", 2), tmp_path)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in refusal(compiled().save, tmp_path / "saved.dclkc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]
