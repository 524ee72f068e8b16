"""Say in logic what you know about a clustering, and train on it as an exact loss.

>>> import dclk, torch
>>> circuits = dclk.compile("Together(0, 1)\\nApart(1, 2)", n_clusters=2)
>>> dclk.ExpertLoss(circuits)(torch.full((3, 2), 0.5))
tensor(1.3863)

Each name is imported on first use: compiling needs no torch, and `load` with `ExpertLoss` needs
no compiler.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from dclk.core.version import __version__ as __version__

_HOMES = {
    "Autoencoder": "dclk.networks.autoencoder",
    "Batch": "dclk_runtime.loss.batches",
    "Circuits": "dclk_runtime.circuits.circuits",
    "Conflict": "dclk_compiler.solving.conflicts",
    "ConflictWarning": "dclk_runtime.errors",
    "ConstrainedClustering": "dclk.estimators.constrained.constrained_clustering",
    "ConstrainedKMeans": "dclk.estimators.kmeans.constrained_k_means",
    "DclkError": "dclk_runtime.errors",
    "DclkWarning": "dclk_runtime.errors",
    "Decoding": "dclk_compiler.solving.decoding",
    "DiscriminativeClustering": "dclk.estimators.discriminative",
    "Edits": "dclk.review.edits.edits",
    "ExpertLoss": "dclk_runtime.loss.expert_loss",
    "IDECLK": "dclk.estimators.idec.idec_lk",
    "Rule": "dclk.rule",
    "SCANLK": "dclk.estimators.scan.scan_lk",
    "Statement": "dclk_runtime.circuits.statement_table",
    "combine": "dclk_compiler.combining",
    "compile": "dclk.compiling",
    "compile_file": "dclk.compiling",
    "decode": "dclk_compiler.solving.decoding",
    "find_conflict": "dclk_compiler.solving.conflicts",
    "from_pairs": "dclk_compiler.pairs",
    "import_constraints": "dclk.importing.converting",
    "load": "dclk_runtime.circuits.unpacking",
    "load_model": "dclk.model_file.loading",
    "read_data": "dclk.data.reading",
}

_MODULES = ("datasets", "metrics", "simulate")

if TYPE_CHECKING:
    from dclk import datasets as datasets
    from dclk import metrics as metrics
    from dclk import simulate as simulate
    from dclk.compiling import compile as compile
    from dclk.compiling import compile_file as compile_file
    from dclk.data.reading import read_data as read_data
    from dclk.estimators.constrained.constrained_clustering import (
        ConstrainedClustering as ConstrainedClustering,
    )
    from dclk.estimators.discriminative import DiscriminativeClustering as DiscriminativeClustering
    from dclk.estimators.idec.idec_lk import IDECLK as IDECLK
    from dclk.estimators.kmeans.constrained_k_means import ConstrainedKMeans as ConstrainedKMeans
    from dclk.estimators.scan.scan_lk import SCANLK as SCANLK
    from dclk.importing.converting import import_constraints as import_constraints
    from dclk.model_file.loading import load_model as load_model
    from dclk.networks.autoencoder import Autoencoder as Autoencoder
    from dclk.review.edits.edits import Edits as Edits
    from dclk.rule import Rule as Rule
    from dclk_compiler.combining import combine as combine
    from dclk_compiler.pairs import from_pairs as from_pairs
    from dclk_compiler.solving.conflicts import Conflict as Conflict
    from dclk_compiler.solving.conflicts import find_conflict as find_conflict
    from dclk_compiler.solving.decoding import Decoding as Decoding
    from dclk_compiler.solving.decoding import decode as decode
    from dclk_runtime.circuits.circuits import Circuits as Circuits
    from dclk_runtime.circuits.statement_table import Statement as Statement
    from dclk_runtime.circuits.unpacking import load as load
    from dclk_runtime.errors import ConflictWarning as ConflictWarning
    from dclk_runtime.errors import DclkError as DclkError
    from dclk_runtime.errors import DclkWarning as DclkWarning
    from dclk_runtime.loss.batches import Batch as Batch
    from dclk_runtime.loss.expert_loss import ExpertLoss as ExpertLoss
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
