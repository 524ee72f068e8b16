"""Say in logic what you know about a clustering, and train on it as an exact loss.

>>> import dclk, torch
>>> circuits = dclk.compile("Together(0, 1)\\nApart(1, 2)", n_clusters=2)
>>> dclk.ExpertLoss(circuits)(torch.full((3, 2), 0.5))
tensor(1.3863)

Each name is imported on first use: compiling needs no torch, and training needs no compiler.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

_HOMES = {
    "Autoencoder": "dclk.training.autoencoder",
    "Batch": "dclk_runtime.batches",
    "Circuits": "dclk_runtime.circuits",
    "Conflict": "dclk_compiler.solving.conflicts",
    "ConflictWarning": "dclk_runtime.errors",
    "ConstrainedClustering": "dclk.training.default",
    "DclkError": "dclk_runtime.errors",
    "DclkWarning": "dclk_runtime.errors",
    "Decoding": "dclk_compiler.solving.decoding",
    "DiscriminativeClustering": "dclk.training.discriminative",
    "ExpertLoss": "dclk_runtime.loss",
    "IDECLK": "dclk.training.idec",
    "Rule": "dclk.rule",
    "SCANLK": "dclk.training.scan",
    "Statement": "dclk_runtime.circuits",
    "combine": "dclk_compiler.combining",
    "compile": "dclk_compiler.pipeline",
    "compile_file": "dclk_compiler.pipeline",
    "decode": "dclk_compiler.solving.decoding",
    "find_conflict": "dclk_compiler.solving.conflicts",
    "from_pairs": "dclk_compiler.pairs",
    "import_constraints": "dclk.importing.converting",
    "load": "dclk_runtime.storage",
    "load_model": "dclk.models.loading",
    "read_data": "dclk.data.reading",
}

_MODULES = ("datasets", "metrics", "simulate")

if TYPE_CHECKING:
    from dclk import datasets as datasets
    from dclk import metrics as metrics
    from dclk import simulate as simulate
    from dclk.data.reading import read_data as read_data
    from dclk.importing.converting import import_constraints as import_constraints
    from dclk.models.loading import load_model as load_model
    from dclk.rule import Rule as Rule
    from dclk.training.autoencoder import Autoencoder as Autoencoder
    from dclk.training.default import ConstrainedClustering as ConstrainedClustering
    from dclk.training.discriminative import DiscriminativeClustering as DiscriminativeClustering
    from dclk.training.idec import IDECLK as IDECLK
    from dclk.training.scan import SCANLK as SCANLK
    from dclk_compiler.combining import combine as combine
    from dclk_compiler.pairs import from_pairs as from_pairs
    from dclk_compiler.pipeline import compile as compile
    from dclk_compiler.pipeline import compile_file as compile_file
    from dclk_compiler.solving.conflicts import Conflict as Conflict
    from dclk_compiler.solving.conflicts import find_conflict as find_conflict
    from dclk_compiler.solving.decoding import Decoding as Decoding
    from dclk_compiler.solving.decoding import decode as decode
    from dclk_runtime.batches import Batch as Batch
    from dclk_runtime.circuits import Circuits as Circuits
    from dclk_runtime.circuits import Statement as Statement
    from dclk_runtime.errors import ConflictWarning as ConflictWarning
    from dclk_runtime.errors import DclkError as DclkError
    from dclk_runtime.errors import DclkWarning as DclkWarning
    from dclk_runtime.loss import ExpertLoss as ExpertLoss
    from dclk_runtime.storage import load as load
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f"dclk.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'dclk' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES, *_MODULES})
