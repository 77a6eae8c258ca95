"""What the visual words look like, which of them go together, and one image's graph."""

from collections import defaultdict
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from cgc_spark import fitted
from cgc_spark.coding.codebook import Codebook
from cgc_spark.coding.codebook_graph import CodebookGraph
from cgc_spark.coding.descriptor_graphs import descriptor_edges
from cgc_spark.recipe.features import DescriptorSettings, GraphSettings
from cgc_spark.report.pictures import Originals, address
from cgc_spark.report.sample import some_images
from cgc_spark.vision.dense import patch_views
from cgc_spark.vision.descriptors import WIDTH, Layout
from cgc_spark.vision.extract import describe
from cgc_spark.workspace.manifest import Snapshot
from cgc_spark.workspace.storage import Storage

_IMAGES, _WORDS, _PATCHES, _HUBS, _NEIGHBOURS, _NODES, _EDGES = 48, 16, 8, 8, 6, 500, 2000
_TILE, _FIGURE_SIDE = 48, 640
# A keypoint's own scale is not kept.
_KEYPOINT_PATCH = 24


def vocabulary(storage: Storage, snapshot: Snapshot, originals: Originals) -> dict[str, Any] | None:
    record, recipe = snapshot.model, snapshot.model.recipe
    if record.codebook is None or record.imported:
        return None
    codebook: Codebook = fitted.fetch(storage, record.codebook)
    graph: CodebookGraph | None = fitted.fetch(storage, record.graph)
    patches: dict[int, list[tuple[int, np.ndarray]]] = defaultdict(list)
    uses, images, figure = np.zeros(codebook.size), 0, None
    for row, grey in originals.read(
        some_images(storage, snapshot, _IMAGES), recipe.images.long_side
    ):
        descriptors = describe(grey, recipe.descriptors)
        words, distances = codebook.finder.nearest(codebook.project(descriptors))
        layout, images = descriptors.layout, images + 1
        uses += np.bincount(words, minlength=codebook.size)
        widths, mirrored = _patch_shapes(layout, recipe.descriptors)
        # Each word's nearest patch, so that a word's examples come from different images.
        order = np.argsort(distances, kind="stable")
        for index in order[np.unique(words[order], return_index=True)[1]]:
            kept = patches[int(words[index])]
            view = grey[:, ::-1] if mirrored[index] else grey
            kept.append((distances[index], _crop(view, layout.xy[index], widths[index])))
            kept.sort(key=lambda patch: patch[0])
            del kept[_PATCHES:]
        if graph and figure is None and len(words):
            figure = _overlay(grey, layout, words, recipe.graph) | {"id": row["id"]}
    if not images and graph:
        uses += np.bincount(graph.src, graph.weight, codebook.size)

    def word(number: int, examples: int) -> dict[str, Any]:
        tiles = [_tile(patch) for _, patch in patches[number][:examples]]
        plain = codebook.projection is None and codebook.centres.shape[1] == WIDTH
        return {
            "number": number,
            "patches": address(np.hstack(tiles)) if tiles else None,
            "count": len(tiles),
            "glyph": _glyph(codebook.centres[number]) if plain else None,
            "share": uses[number] / uses.sum() if images and uses.any() else None,
        }

    # The commonest words are blank walls and skies, so show a spread of those with most contrast.
    contrast = [sum(patch.std() for _, patch in patches[n]) for n in range(codebook.size)]
    ranked = np.lexsort(np.array([uses, contrast]))[::-1][: max(codebook.size // 3, _WORDS)]
    shown = ranked[:: max(len(ranked) // _WORDS, 1)][:_WORDS].tolist()
    hubs = [
        (word(hub, 1), [(word(other, 1), share) for other, share in _neighbours(graph, hub)])
        for hub in shown[::2][:_HUBS]
        if graph
    ]
    listed = [word(number, _PATCHES) for number in shown]
    return {"words": listed, "hubs": hubs, "figure": figure, "images": images}


def _neighbours(graph: CodebookGraph, word: int) -> list[tuple[int, float]]:
    """The strongest, each with its share of the word's edges to other words."""
    edges = slice(*np.searchsorted(graph.src, [word, word + 1]))
    apart = graph.dst[edges] != word
    others, weights = graph.dst[edges][apart], graph.weight[edges][apart].astype(float)
    strongest = np.argsort(-weights, kind="stable")[:_NEIGHBOURS]
    return [(int(others[edge]), weights[edge] / weights.sum()) for edge in strongest]


def _patch_shapes(layout: Layout, settings: DescriptorSettings) -> np.ndarray:
    """(2, n): each descriptor's width, and whether it describes the mirror."""
    if not layout.grids:
        return np.repeat([[_KEYPOINT_PATCH], [0]], len(layout.xy), axis=1)
    shapes = patch_views(settings.patches, min(layout.height, layout.width))
    return np.repeat(shapes, [rows * columns for rows, columns in layout.grids], axis=0).T


def _crop(grey: np.ndarray, centre: np.ndarray, width: int) -> np.ndarray:
    left, top = (max(round(float(at) - (width - 1) / 2), 0) for at in centre)
    patch = grey[top : top + width, left : left + width]
    return patch.copy() if width <= _TILE else _tile(patch)


def _tile(patch: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(patch).resize((_TILE, _TILE)))


def _glyph(centre: np.ndarray) -> str:
    """A centre's 4 x 4 cells, with a stroke along each edge direction, as dark as it is strong."""
    strengths = centre.reshape(4, 4, 2, 4).max(axis=2) / max(int(centre.max()), 1)
    cell = _TILE
    picture = Image.new("L", (4 * cell, 4 * cell), 255)
    pen = ImageDraw.Draw(picture)
    for row, column, direction in sorted(np.ndindex(4, 4, 4), key=strengths.__getitem__):
        angle = direction * np.pi / 4
        along = 0.46 * cell * np.array([-np.sin(angle), np.cos(angle)])
        middle = cell * np.array([column + 0.5, row + 0.5])
        shade = round(255 * (1 - strengths[row, column, direction] ** 2))
        pen.line([*(middle - along), *(middle + along)], shade, width=cell // 7)
    return address(np.asarray(picture.reduce(2)))


def _overlay(
    grey: np.ndarray, layout: Layout, words: np.ndarray, settings: GraphSettings
) -> dict[str, Any]:
    """The descriptors in a square about the image's middle, at the first patch width."""
    count = layout.grids[0][0] * layout.grids[0][1] if layout.grids else len(words)
    reach = np.abs(layout.xy[:count] - (layout.width / 2, layout.height / 2)).max(axis=1)
    nodes = np.argsort(reach, kind="stable")[:_NODES]
    if count > _NODES and (inside := reach[nodes] < reach[nodes[-1]]).any():
        nodes = nodes[inside]
    edges = descriptor_edges(layout, settings)
    edges = edges[np.isin(edges, nodes).all(axis=1)][:_EDGES]
    low, high = np.zeros(2, int), np.array([layout.width, layout.height])
    if count > _NODES:
        low = np.maximum(layout.xy[nodes].min(axis=0).astype(int) - 8, low)
        high = np.minimum(layout.xy[nodes].max(axis=0).astype(int) + 9, high)
    scale = _FIGURE_SIDE / (high - low).max()
    width, height = np.maximum(np.rint((high - low) * scale), 1).astype(int).tolist()
    picture = Image.fromarray(grey[low[1] : high[1], low[0] : high[0]]).resize((width, height))
    xy = np.rint((layout.xy + 0.5 - low) * scale).astype(int)
    return {
        "picture": address(np.asarray(picture)),
        "width": width,
        "height": height,
        "nodes": list(zip(*xy[nodes].T.tolist(), words[nodes].tolist(), strict=True)),
        "edges": xy[edges].reshape(-1, 4).tolist(),
        "descriptors": len(words),
    }
