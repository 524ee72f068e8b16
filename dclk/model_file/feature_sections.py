"""The sections of the fitted maps from rows to features. Each has a writer and a reader."""

import numpy as np
import torch

from dclk.core.sections import Section, Tree, narrow, restored
from dclk.features.column_units import Columns
from dclk.features.graph import Graph
from dclk.features.hnsw import SmallWorld
from dclk.features.hnsw_links import Links
from dclk.features.kernel import KernelMap
from dclk.features.neighbours import PROBES, Index, members
from dclk.features.projection import Projection
from dclk.features.views import Views

_MOST_NEIGHBOURS = 1000


def kernel_tree(kernel: KernelMap) -> Tree:
    return {"gamma": float(kernel.gamma), "landmarks": kernel.landmarks, "basis": kernel.basis}


def read_kernel(part: Section, width: int) -> KernelMap:
    landmarks = part.tensor("landmarks", None, width)
    basis = part.tensor("basis", len(landmarks), None)
    return restored(KernelMap, landmarks=landmarks, gamma=part.number("gamma", 0), basis=basis)


def views_tree(views: Views) -> Tree:
    return {
        "projection": _projection_tree(views.projection),
        "plain": views.n_plain,
        "graph": _graph_tree(views.graph),
        "kernel": kernel_tree(views.kernel),
        "means": views.means,
        "sizes": views.sizes,
    }


def read_views(part: Section, n_features: int, n_rows: int) -> Views:
    projection = _read_projection(part.part("projection"), n_features)
    components = projection.axes.shape[1]
    n_plain = part.integer("plain", 1, components)
    graph = _read_graph(part.part("graph"), n_plain, n_rows)
    kernel = read_kernel(part.part("kernel"), components)
    widths = {
        "plain": n_plain,
        "graph": graph.diffusion.shape[1],
        "whitened": components,
        "kernel": kernel.basis.shape[1],
    }
    return restored(
        Views,
        projection=projection,
        n_plain=n_plain,
        graph=graph,
        kernel=kernel,
        means={name: part.part("means").tensor(name, width) for name, width in widths.items()},
        sizes={name: part.part("sizes").tensor(name) for name in widths},
    )


def columns_tree(columns: Columns) -> Tree:
    return {
        "amounts": narrow(columns.amounts),
        "measures": narrow(columns.measures),
        "units": columns.units,
        "centres": columns.centres,
        "spreads": columns.spreads,
        "ranges": columns.ranges,
    }


def _projection_tree(projection: Projection) -> Tree:
    return {
        **columns_tree(projection.columns),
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


def _read_projection(part: Section, n_features: int) -> Projection:
    columns = read_columns(part, n_features)
    axes = part.array("axes", np.float32, columns.width, None)
    deviations = part.tensor("deviations", axes.shape[1])
    part.require((deviations > 0).all(), "deviations")
    return restored(
        Projection,
        columns=columns,
        wide=part.value("wide", bool),
        mean=part.array("mean", np.float32, columns.width),
        axes=axes,
        deviations=deviations,
    )


def _graph_tree(graph: Graph) -> Tree:
    tree = {"rows": narrow(graph.firsts), "neighbours": graph.count, "diffusion": graph.diffusion}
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
    return restored(
        Graph,
        firsts=firsts,
        index=index,
        count=part.integer("neighbours", 1, min(len(firsts), _MOST_NEIGHBOURS)),
        diffusion=torch.from_numpy(part.array("diffusion", np.float32, len(firsts), None)),
    )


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
