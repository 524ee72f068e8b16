"""Whatever is in a `.dclkc`, it is read rightly or refused."""

import json

import numpy as np
import pytest
from fuzz_inputs import JSON, JUNK, one_of, use
from hypothesis import example, given
from hypothesis import strategies as st

import dclk
from dclk_runtime import container
from dclk_runtime.circuits import packing
from helpers import STORED, Outcomes, fuzzed, refusal

pytestmark = pytest.mark.filterwarnings("ignore::dclk.DclkWarning")


@fuzzed(50)
@given(JUNK)
def test_any_bytes_are_no_circuits(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "junk.dclkc"
    path.write_bytes(content)
    assert f"{path} is not a dclk circuit file" in refusal(dclk.load, path)


def opened(name):
    return packing.pack(dclk.load(STORED / name))


def places(tree):
    """Every list or dictionary in a tree of JSON, with each of its keys."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


EDGES = st.integers(-2, 12) | st.sampled_from([39, 40, 60, 10**4, 2**31 - 1, -(2**31)])
WORDS = one_of("together apart in span size not and or iff program plan tally total share mean")


def write_mangled(data, name, path):
    """With a checksum that matches. Returns the tensors that were written."""
    header, tensors = opened(name)
    tensors = {key: tensor.copy() for key, tensor in tensors.items()}
    tree = [header, json.loads(tensors.pop("shapes").tobytes())]
    for _ in range(data.draw(st.integers(1, 2))):
        if data.draw(st.booleans()):
            holder, key = data.draw(st.sampled_from([*places(tree[0]), *places(tree[1])]))
            holder[key] = data.draw(EDGES | WORDS | JSON | st.just(10**30))
            continue
        tensor = tensors[key := data.draw(st.sampled_from(sorted(tensors)))]
        at = data.draw(st.integers(0, len(tensor)))
        if at < len(tensor) and data.draw(st.integers(0, 3)):
            value = data.draw(st.floats() if tensor.dtype.kind == "f" else EDGES)
            tensor[at] = np.array(value).astype(tensor.dtype)
        else:
            tensors[key] = data.draw(st.sampled_from([tensor[:at], tensor[None], tensor != 0]))
    tensors["shapes"] = np.frombuffer(json.dumps(tree[1]).encode(), np.uint8)
    container.write(path, packing.KIND, packing.VERSION, header, tensors)
    return tensors


def test_circuits_with_a_true_checksum_are_refused_or_usable(tmp_path):
    path = tmp_path / "file"
    outcomes = Outcomes()

    @fuzzed(220)
    @given(st.sampled_from(["version1.dclkc", "version2.dclkc", "version3.dclkc"]), st.data())
    def trial(name, data):
        written = write_mangled(data, name, path)
        circuits = outcomes.attempt(dclk.load, path)
        if circuits is None:
            return
        for column in ("rows", "shape_of", "weights", "confidences", "lines"):
            assert getattr(circuits, column).tolist() == written[column].tolist()
        use(circuits)

    trial()
    outcomes.assert_both()


def test_damaged_circuits(tmp_path):
    path = tmp_path / "file"
    outcomes = Outcomes()
    content = (STORED / "version2.dclkc").read_bytes()

    @fuzzed(100)
    @example(at=0, piece=b"", dropped=0)
    @given(at=st.integers(0, 1500), piece=st.binary(max_size=4), dropped=st.integers(0, 4))
    def trial(at, piece, dropped):
        path.write_bytes(content[:at] + piece + content[at + dropped :])
        circuits = outcomes.attempt(dclk.load, path)
        if circuits is not None:
            assert len(circuits) == 6
            np.testing.assert_equal(packing.pack(circuits), opened("version2.dclkc"))

    trial()
    outcomes.assert_both(least_accepted=0)  # the checksum lets almost nothing through
