"""Times a part of each step, without making the host wait for a GPU."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import torch


class Stopwatch:
    """On CUDA it marks the stream, and reads the marks once the GPU has passed them."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.current_stream(device) if device.type == "cuda" else None
        self._unread: deque[tuple[torch.cuda.Event, torch.cuda.Event]] = deque()
        self._seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        if self._stream is None:
            started = time.perf_counter()
            yield
            self._seconds += time.perf_counter() - started
            return
        start = self._stream.record_event(torch.cuda.Event(enable_timing=True))
        yield
        end = self._stream.record_event(torch.cuda.Event(enable_timing=True))
        self._unread.append((start, end))
        self._read_passed()

    def seconds(self) -> float:
        """The total so far. This does wait."""
        if self._stream is not None:
            self._stream.synchronize()
            self._read_passed()
        return self._seconds

    def _read_passed(self) -> None:
        while self._unread and self._unread[0][1].query():
            start, end = self._unread.popleft()
            self._seconds += start.elapsed_time(end) / 1000
