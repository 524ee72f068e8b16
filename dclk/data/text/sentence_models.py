"""Embeds sentences with a model of sentence-transformers, unless the cache has them all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from dclk.core.text_encoders import SentenceModel
from dclk.data.options import Options
from dclk.data.text.cache import VectorCache
from dclk_runtime.errors import DclkError

Vectors = NDArray[np.float32]
Encode = Callable[[Sequence[str]], Vectors]

# Its vector tells one model from another. Model files hold it, so the words must never change.
_PROBE = "The quick brown fox asked for a refund of 12 euros, but where is my card?"
_ROUNDING = 1e-2  # the distance between a sentence's vectors on two devices
_BATCH_SENTENCES = 256  # between two writes to the cache


def identity(name: str | None) -> str:
    """The name; or for a folder, a text that changes whenever one of its files does."""
    if not name or not (folder := Path(name).expanduser()).is_dir():
        return name or ""
    files = sorted(folder.glob("*.*")) + sorted(folder.glob("[0-9]_*/*.*"))
    stamps = [(file.name, file.stat().st_mtime_ns) for file in files if file.is_file()]
    return repr((str(folder.resolve()), stamps))


def embed(
    sentences: list[str], known: SentenceModel | None, options: Options
) -> tuple[SentenceModel, Vectors]:
    """(n, width), of length 1. Only a model that the user names is fetched, and no `known` one."""
    name = options.text_model or (known.name if known else "")
    if (folder := Path(name).expanduser()).is_dir():
        name = str(folder.resolve())
    key = identity(name)
    with closing(VectorCache(key)) as cache:
        found = cache.get([_PROBE, *sentences])
        is_whole = found.keys() >= {_PROBE, *sentences}
        if not is_whole or (known and not _alike(found[_PROBE], known.probe)):
            encode = _load(name, key, may_fetch=bool(options.text_model))
            probe = encode([_PROBE])[0]
            if known and not _alike(probe, known.probe):
                raise DclkError(
                    f"the sentence model {name!r} gives other vectors than it did in the fit"
                    "\nhelp: give the folder of the earlier one with --text-model, or fit again"
                )
            if _PROBE not in found or not _alike(probe, found[_PROBE]):
                found = {_PROBE: probe}
                cache.forget()
                cache.put(found)
            absent = [sentence for sentence in sentences if sentence not in found]
            for batch in _in_batches(absent, options.verbose):
                new = dict(zip(batch, encode(batch), strict=True))
                cache.put(new)
                found |= new
    model = known or SentenceModel(name, tuple(found[_PROBE].tolist()))
    vectors = np.array([found[sentence] for sentence in sentences], np.float32)
    return model, vectors.reshape(len(sentences), model.width)


def _alike(vector: Vectors, other: Vectors | tuple[float, ...]) -> bool:
    return len(vector) == len(other) and bool(np.linalg.norm(vector - other) < _ROUNDING)


def _in_batches(sentences: list[str], verbose: bool | None) -> Iterator[list[str]]:
    """Of like lengths, since a batch is padded to its longest."""
    ordered = sorted(sentences, key=lambda sentence: (-len(sentence), sentence))
    hide = None if verbose is None else not verbose
    total = len(ordered)
    with tqdm(desc="embedding", total=total, unit="sentence", disable=hide, mininterval=0.5) as bar:
        for start in range(0, total, _BATCH_SENTENCES):
            yield (batch := ordered[start : start + _BATCH_SENTENCES])
            bar.update(len(batch))


@lru_cache(maxsize=1)
def _load(name: str, key: str, *, may_fetch: bool) -> Encode:
    """`key` is only for `lru_cache`. No code that comes with a model is run."""
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise DclkError(
            f"the sentence model {name!r} needs sentence-transformers: {error}"
            "\nhelp: install the extra dclk[text], with pip install sentence-transformers; or fit "
            "without --text-model, to use tf-idf"
        ) from None

    failure = None
    # A model that is here already must not wait for the network.
    for is_local in (True, False)[: 1 + may_fetch]:
        try:
            with _hushed():
                model = SentenceTransformer(
                    name, trust_remote_code=False, local_files_only=is_local
                )
            break
        except Exception as error:  # the hub, its HTTP client and the loaders share no class
            failure = error
    else:
        raise _unavailable(name, failure, may_fetch=may_fetch)

    def encode(sentences: Sequence[str]) -> Vectors:
        vectors = model.encode(list(sentences), normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors, np.float32)

    return encode


@contextmanager
def _hushed() -> Iterator[None]:
    """Without the bar that transformers shows for loading weights, even in a pipe."""
    from transformers.utils import logging as bars

    was_enabled = bars.is_progress_bar_enabled()
    bars.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    finally:
        if was_enabled:
            bars.enable_progress_bar()  # type: ignore[no-untyped-call]


def _unavailable(name: str, error: Exception | None, *, may_fetch: bool) -> DclkError:
    if not may_fetch:
        return DclkError(
            f"the fit used the sentence model {name!r}, which is not on this computer"
            f"\nhelp: to download it, give --text-model {name}; or give its folder there"
        )
    cause = str(error).strip().partition("\n")[0][:200]
    return DclkError(
        f"cannot load the sentence model {name!r}: {cause}"
        "\nhelp: give a name on the Hugging Face Hub, such as "
        "sentence-transformers/all-MiniLM-L6-v2, which needs the network once; or a model's "
        "folder\nhelp: without --text-model, tf-idf needs no download"
    )
