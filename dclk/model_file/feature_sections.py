"""The sections of the fitted maps from rows to features. Each has a writer and a reader."""

import numpy as np
import torch

from dclk.core.sections import Section, Tree, narrow, restored
from dclk.features.column_units import Columns
from dclk.features.coordinates import Coordinates, Given, Landmarks, metric_of
from dclk.features.distances import METRICS, Space
from dclk.features.embedding import Embedding
from dclk.features.graph import Graph
from dclk.features.kernel import KernelMap
from dclk.features.nearest.hnsw import SmallWorld
from dclk.features.nearest.hnsw_links import Links
from dclk.features.nearest.neighbours import PROBES, Index, members
from dclk.features.projection import Projection

_MOST_NEIGHBOURS = 1000


def kernel_tree(kernel: KernelMap) -> Tree:
    return {"gamma": float(kernel.gamma), "landmarks": kernel.landmarks, "basis": kernel.basis}


def read_kernel(part: Section, width: int) -> KernelMap:
    landmarks = part.tensor("landmarks", None, width)
    basis = part.tensor("basis", len(landmarks), None)
    return restored(KernelMap, landmarks=landmarks, gamma=part.number("gamma", 0), basis=basis)


def embedding_tree(embedding: Embedding) -> Tree:
    return {
        "projection": _projection_tree(embedding.projection),
        "plain": embedding.n_plain,
        "graph": _graph_tree(embedding.graph),
    }


def read_embedding(part: Section, n_features: int, n_rows: int) -> Embedding:
    projection = _read_projection(part.part("projection"), n_features)
    n_plain = part.integer("plain", 1, projection.axes.shape[1])
    return Embedding(projection, n_plain, _read_graph(part.part("graph"), n_plain, n_rows))


def columns_tree(columns: Columns) -> Tree:
    return {
        "amounts": narrow(columns.amounts),
        "measures": narrow(columns.measures),
        "units": columns.units,
        "centres": columns.centres,
        "spreads": columns.spreads,
        "ranges": columns.ranges,
    }


def _coordinates_tree(coordinates: Coordinates) -> Tree:
    if isinstance(coordinates, Columns):
        return columns_tree(coordinates)
    if isinstance(coordinates, Given):
        return {"origin": coordinates.origin, "unit": coordinates.unit}
    return {
        "landmarks": narrow(coordinates.rows),
        "onward": coordinates.onward,
        "scaling": coordinates.axes,
        "unit": coordinates.unit,
    }


def _projection_tree(projection: Projection) -> Tree:
    return {
        "metric": metric_of(projection.coordinates),
        **_coordinates_tree(projection.coordinates),
        "wide": projection.wide,
        "mean": projection.mean,
        "axes": projection.axes,
        "deviations": projection.deviations,
    }


def read_columns(part: Section, n_features: int) -> Columns:
    units = part.array("units", np.float64, n_features)
    kinds = {name: part.indices(name, n_features) for name in ("amounts", "measures")}
    for name, chosen in kinds.items():
        part.require((np.diff(chosen) > 0).all() and (units[chosen] > 0).all(), name)
    names = "centres", "spreads", "ranges"
    statistics = {name: part.array(name, np.float64, len(kinds["measures"])) for name in names}
    for name in names[1:]:
        part.require((statistics[name] > 0).all(), name)
    columns = restored(Columns, units=units, **kinds, **statistics)
    part.require(columns.width, "measures")
    return columns


def _read_coordinates(part: Section, n_features: int) -> Coordinates:
    metric = part.choice("metric", *METRICS) if part.has("metric") else "auto"  # as in version 1
    if metric == "auto":
        return read_columns(part, n_features)
    part.require((unit := part.number("unit")) > 0, "unit")
    if metric == "precomputed":
        rows = part.indices("landmarks", n_features, None)
        onward = part.array("onward", np.float32, n_features, len(rows))
        return Landmarks(rows, onward, part.array("scaling", np.float64, len(rows), None), unit)
    width = 3 if metric == "haversine" else n_features
    return Given(Space(metric), part.array("origin", np.float64, width), unit)


def _read_projection(part: Section, n_features: int) -> Projection:
    coordinates = _read_coordinates(part, n_features)
    axes = part.array("axes", np.float32, coordinates.width, None)
    deviations = part.tensor("deviations", axes.shape[1])
    part.require((deviations > 0).all(), "deviations")
    return restored(
        Projection,
        coordinates=coordinates,
        wide=part.value("wide", bool),
        mean=part.array("mean", np.float32, coordinates.width),
        axes=axes,
        deviations=deviations,
    )


def _graph_tree(graph: Graph) -> Tree:
    tree = {"rows": narrow(graph.firsts), "neighbours": graph.count}
    if isinstance(index := graph.index, SmallWorld):
        points, links = index.parts()
        tables = None if links is None else _links_tree(links)
        return {**tree, "search": "hnsw", "points": points, "reach": index.reach, "hnsw": tables}
    if index.centres is None:
        return {**tree, "search": "exact", "points": index.points}
    cell_of = np.empty(len(index.points), np.int32)
    for number, cell in enumerate(index.cells):
        cell_of[cell.numpy()] = number
    cells = {"centres": index.centres, "cells": cell_of}
    return {**tree, "search": "cells", "points": index.points, **cells}


def _read_graph(part: Section, width: int, n_rows: int) -> Graph:
    firsts = torch.from_numpy(part.indices("rows", n_rows, None))
    index: Index | SmallWorld
    if (search := part.choice("search", "exact", "cells", "hnsw")) == "hnsw":
        points = part.array("points", np.float32, len(firsts), width)
        links = _read_links(part.part("hnsw"), len(points)) if part.has("hnsw") else None
        index = SmallWorld.from_parts(points, links, part.number("reach", 0))
    else:
        index = restored(Index, points=part.tensor("points", len(firsts), width), centres=None)
        if search == "cells":
            index.centres = part.tensor("centres", None, width)
            part.require(len(index.centres) >= PROBES, "centres")
            cell_of = part.indices("cells", len(index.centres), len(firsts))
            index.cells = members(torch.from_numpy(cell_of), len(index.centres))
    return Graph(firsts, index, part.integer("neighbours", 1, min(len(firsts), _MOST_NEIGHBOURS)))


def _links_tree(links: Links) -> Tree:
    return {
        "nodes": links.keys,
        "levels": links.levels,
        "degrees": links.degrees,
        "links": links.targets,
        "entry": links.entry,
    }


def _read_links(part: Section, count: int) -> Links:
    """`SmallWorld.from_parts` checks their values."""
    return Links(
        part.array("nodes", np.int32, count),
        part.array("levels", np.uint8, count),
        part.vector("degrees", np.uint8),
        part.vector("links", np.int32),
        part.integer("entry", 0, count - 1),
    )
