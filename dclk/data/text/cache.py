"""Keeps sentences' vectors on disk, so that the next round embeds only the new ones.

It holds a digest of each sentence and never the text. Whatever goes wrong with it costs only time.
"""

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

Vector = NDArray[np.float32]

VARIABLE = "DCLK_CACHE"  # a folder, or "off"

_MOST_BYTES = 2**30
_EVICTED = 0.25  # of a full cache, from the longest unused on
_PATIENCE = 10  # seconds, for another process's write
_DAY = 86_400
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, model BLOB, day, crc, vector BLOB)
"""


class VectorCache:
    """The vectors of one model."""

    def __init__(self, model: str) -> None:
        self._model = hashlib.sha256(model.encode(errors="replace")).digest()[:16]
        self._today = int(time.time() // _DAY)
        self._connection: sqlite3.Connection | None = None
        folder = os.environ.get(VARIABLE) or user_cache_path("dclk", appauthor=False)
        self._is_off = folder == "off"
        self._path = Path(folder).expanduser() / "sentences.sqlite"

    def get(self, sentences: Sequence[str]) -> dict[str, Vector]:
        """Those that it has."""
        found: dict[str, Vector] = {}
        query = (
            "SELECT day, crc, CAST(vector AS BLOB) FROM vectors WHERE key = ? AND vector NOTNULL"
        )
        with self._guarded():
            database = self._open()
            stale = []
            for sentence in sentences:
                key = self._key(sentence)
                for day, crc, vector in database.execute(query, [key]).fetchall():
                    if zlib.crc32(key + vector) == crc:
                        found[sentence] = np.frombuffer(vector, "<f4")
                        stale += [(self._today, key)] * (day != self._today)
            with database:
                database.executemany("UPDATE vectors SET day = ? WHERE key = ?", stale)
        return found

    def put(self, vectors: Mapping[str, Vector]) -> None:
        packed = {self._key(text): each.astype("<f4").tobytes() for text, each in vectors.items()}
        rows = [
            (key, self._model, self._today, zlib.crc32(key + vector), vector)
            for key, vector in packed.items()
        ]
        with self._guarded(), self._open() as database:
            database.executemany("REPLACE INTO vectors VALUES (?, ?, ?, ?, ?)", rows)
            if _used_bytes(database) > _MOST_BYTES:
                count = database.execute("SELECT count(*) FROM vectors").fetchone()[0]
                oldest = "SELECT rowid FROM vectors ORDER BY day, rowid LIMIT ?"
                evicted = int(_EVICTED * count) + 1
                database.execute(f"DELETE FROM vectors WHERE rowid IN ({oldest})", [evicted])

    def forget(self) -> None:
        with self._guarded(), self._open() as database:
            database.execute("DELETE FROM vectors WHERE model = ?", [self._model])

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _key(self, sentence: str) -> bytes:
        return hashlib.sha256(self._model + sentence.encode()).digest()[:16]

    def _open(self) -> sqlite3.Connection:
        if self._is_off:
            raise PermissionError
        if self._connection is None:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if not self._path.exists():
                self._path.touch(0o600)
            self._connection = sqlite3.connect(self._path, timeout=_PATIENCE)
            self._connection.execute(_SCHEMA)
        return self._connection

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """A damaged file makes way for a new one. A locked or unwritable one is left alone."""
        try:
            yield
        except (OSError, sqlite3.OperationalError):
            self.close()
            self._is_off = True
        except sqlite3.DatabaseError:
            self.close()
            with suppress(OSError):
                self._path.unlink()


def _used_bytes(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)
