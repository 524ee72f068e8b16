"""What the sums' kernels need of `jit`: the fast transform, and functions of small numbers."""

import numpy as np
import pytest

from dclk_runtime.backends.jit import elementary, fourier
from dclk_runtime.backends.jit.control import loop
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.records import Array, Number, Record, RecordList
from dclk_runtime.backends.jit.values import REAL, WHOLE


class Signal(Record):
    length = Number(WHOLE)
    parts = Array(REAL)  # (2, length)
    memory = Array(REAL)


@Kernel
def transform_each(variant: None, task: Task, signals: RecordList) -> None:
    signal = signals.at(task.number, Signal)
    parts = fourier.Complexes(signal.parts, signal.parts + signal.length)
    transform = fourier.Transform(signal.memory, signal.length)
    transform.prepare()
    given = transform.blank()
    for index in loop(signal.length):
        given.store(index, parts.load(index))
    found = transform.run()
    for index in loop(signal.length):
        parts.store(index, found.load(index))


def test_transforms_of_many_lengths_in_one_launch():
    rng = np.random.default_rng(0)
    signals = [rng.normal(size=(2, fourier.SHORTEST << shift)) for shift in range(11)]
    expected = [np.fft.ifft(each[0] + 1j * each[1], norm="forward") for each in signals]
    records = [
        Signal.pack(each.shape[1], each, np.empty(fourier.WORDS_PER_ENTRY * each.shape[1]))
        for each in signals
    ]
    transform_each(None, len(records), 2, RecordList.of(records))
    for (real, imaginary), wanted in zip(signals, expected, strict=True):
        assert np.abs(real + 1j * imaginary - wanted).max() < 1e-14 * np.sqrt(len(real))


@Kernel
def apply(name: str, task: Task, signal: Signal) -> None:
    signal.parts[task.number] = getattr(elementary, name)(signal.parts[task.number])


@pytest.mark.parametrize("name", ["expm1", "log1p"])
def test_small_numbers_keep_their_digits(name):
    x = np.concatenate([np.geomspace(1e-300, 500, 999), -np.geomspace(1e-20, 0.9, 999)])
    found = x.copy()
    apply(name, len(x), 1, Signal.pack(len(x), found, found))
    np.testing.assert_allclose(found, getattr(np, name)(x), rtol=2e-15)
