"""`dclkc fit --init`: the labels file or the model of the round before."""

import argparse
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from dclk.cli import method_options
from dclk.cli.data_options import id_column, read
from dclk.cli.rounds.row_order import reordered_column
from dclk.core.layout import Layout
from dclk.core.text_encoders import SentenceModel
from dclk.data.labels import read_cluster_names, read_init
from dclk.data.names import listed
from dclk.data.options import flag
from dclk.data.reading import Data
from dclk.estimators.base import Estimator
from dclk.estimators.constraints import Opened, Source
from dclk.estimators.constraints.given_rules import separate_edits
from dclk.estimators.scan.scan_lk import SCANLK
from dclk.model_file.loading import load_model
from dclk.review.edits.earlier_fit import EarlierFit, rules_of
from dclk.training.starts.warm_start import Start
from dclk_runtime import container
from dclk_runtime.errors import DclkError, DclkWarning

_ABSENT = -2
_COLUMN_FLAGS = ("columns", "ignore_columns", "categories", "missing", "text_model")


@dataclass(frozen=True, eq=False)
class EarlierRound:
    options: argparse.Namespace
    given: Sequence[Opened]  # RULES, with any edits
    model: Estimator | None  # if --init is one

    @classmethod
    def open(cls, options: argparse.Namespace, given: Sequence[Opened]) -> Self:
        path = options.init
        is_model = path and (path.suffix == ".dclkm" or container.is_container(path))
        return cls(options, given, load_model(path) if is_model else None)

    @property
    def edits(self) -> Source | None:
        return separate_edits(self.given)[1]

    @property
    def edited(self) -> Estimator | None:
        """The model, if edits are applied to it. It then gives what the command leaves out."""
        return self.model if self.edits else None

    @property
    def layout(self) -> Layout | None:
        """The model's, for edits or for its sentence model, unless flags choose the columns."""
        layout = self.model.layout_ if self.model else None
        if layout is None or any(getattr(self.options, name) for name in _COLUMN_FLAGS):
            return None
        has_sentence_model = any(isinstance(c.encoder, SentenceModel) for c in layout.columns)
        return layout if self.edits or has_sentence_model else None

    def read_data(self) -> Data:
        options = self.options
        rules = separate_edits(self.given)[0]
        if self.edited and not rules:
            rules = list(rules_of(self.edited).parts)
        flatten = options.method != "scan" and not isinstance(self.edited, SCANLK)
        return read(options, rules, layout=self.layout, flatten=flatten)

    def estimator(self, settings: dict[str, object]) -> Estimator:
        options = self.options
        fresh: Estimator = method_options.estimator(options, settings)
        model = self.edited
        if model is None or (options.method != "default" and type(fresh) is not type(model)):
            return fresh
        own = model.get_params(deep=False)
        if foreign := settings.keys() - own.keys():
            given = flag(min(foreign))
            options.parser.error(f"{given} is not a setting of the model in {options.init}")
        seed = {"random_state": options.seed} if options.seed else {}
        changed = {"n_clusters": options.clusters, "verbose": fresh.verbose, **seed, **settings}
        again: Estimator = clone(model).set_params(**changed)
        return again

    def arguments(self, data: Data, given: dict[str, Any]) -> tuple[Data, dict[str, Any]]:
        """Those of `fit`, from those that the command line has `given`."""
        if self.options.init is None:
            if self.edits:
                warnings.warn(
                    f"without --init, the lines of {self.edits.file} hold, but all other rows are "
                    "clustered afresh\nhelp: to change little else, give --init the labels or the "
                    "model on which the edits were made",
                    DclkWarning,
                    stacklevel=1,
                )
            return data, given
        if self.model is None:
            return data, given | {"init": self._read_labels(data)}
        if self.edited is None:
            return data, given | {"init": EarlierFit.of(self.model, data, checked=False).start()}
        earlier = EarlierFit.of(self.model, data)
        rules, edits = separate_edits(self.given)
        assert edits is not None
        if rules:
            self._warn_of_replaced_rules(self.model)
        return earlier.data, earlier.arguments(
            edits, given if rules else given | {"constraints": None}
        )

    def _warn_of_replaced_rules(self, model: Estimator) -> None:
        """Someone who gives one new file may mean to add it."""
        own = {Path(part.file).name for part in rules_of(model).parts if isinstance(part, Source)}
        if lost := sorted(own - {path.name for path in self.options.rules}):
            warnings.warn(
                f"the rules given here replace those of {self.options.init}, so this fit is "
                f"without {listed(lost)}\nhelp: to add rules, give the earlier files too",
                DclkWarning,
                stacklevel=1,
            )

    def _read_labels(self, data: Data) -> Start:
        options = self.options
        labels = read_init(
            *(options.init, data.ids, data.X.shape[0], id_column(options, data), options.encoding),
            table=data.table,
            absent=_ABSENT,
        )
        self._require_same_order(data)
        # Without --outliers, -1 has always meant that the cluster is unknown.
        known = labels > (_ABSENT if options.outliers else -1)
        names = read_cluster_names(options.init, options.encoding) if options.init.is_file() else {}
        return Start(np.maximum(labels, -1), known, _distinct(names))

    def _require_same_order(self, data: Data) -> None:
        options = self.options
        if self.edits is None or data.ids or data.table is None or not options.init.is_file():
            return
        if column := reordered_column(data.table, options.init, options.encoding):
            raise DclkError(
                f"{self.edits.file} names rows by their numbers, but the column {column!r} shows "
                f"that {options.data} no longer has them in that order\nhelp: restore the order, "
                "with any new rows last; or give the rows ids, from the first fit on"
            )


def _distinct(names: dict[int, str]) -> dict[int, str]:
    """A name that someone has given to two clusters stays with the first."""
    first_with = {name: cluster for cluster, name in sorted(names.items(), reverse=True)}
    return {cluster: name for name, cluster in first_with.items()}
