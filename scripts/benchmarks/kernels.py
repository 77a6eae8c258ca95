"""Kernels on one thread."""

from functools import partial

import numpy as np
from benchmarks import plain_coding
from benchmarks.peer_job import nearest_words
from benchmarks.timing import race, versus
from benchmarks.vlfeat import dsift
from sklearn.cluster import KMeans

import cgc_spark
from cgc_spark.coding.assignment import WordFinder
from cgc_spark.coding.codebook import Codebook, Words
from cgc_spark.coding.codebook_graph import CodebookGraph, count_edges
from cgc_spark.coding.descriptor_graphs import descriptor_edges
from cgc_spark.coding.encoder import Encoder
from cgc_spark.coding.mixture import mixture_sums, mixture_update
from cgc_spark.learning.additive import build_tables, look_up
from cgc_spark.learning.ridge import train_ridge
from cgc_spark.learning.targets import Targets
from cgc_spark.learning.transform.plan import plan_transform
from cgc_spark.model import Model
from cgc_spark.recipe.features import EncodingSettings, GraphSettings
from cgc_spark.recipe.loading import built_in_names, load_recipe
from cgc_spark.vision.dense import dense_sift
from cgc_spark.vision.extract import describe
from cgc_spark.workspace.workspace import Workspace


def each(function, items):
    """A contestant that keeps no results, so that memory stays in the cache as it does in a job."""

    def call():
        for item in items:
            function(item)

    return call


def dense_rows(bench, count, seed=0):
    """Distinct dense RootSIFT descriptors in random order."""
    greys = bench.greys(max(count // 300, 50))
    rows = np.vstack([dense_sift(g, step=11, patches=[16], root=True).values for g in greys])
    return np.random.default_rng(seed).permutation(np.unique(rows, axis=0))[:count]


def dense(bench):
    greys = bench.greys(50)
    for step in range(2, 9):
        ours = partial(dense_sift, step=step, patches=[16], root=True)
        contestants = {"ours": ours, "VLFeat": partial(dsift, step=step, patch=16)}
        seconds = race({name: each(function, greys) for name, function in contestants.items()})
        yield versus(f"step {step}, an image", seconds, len(greys))


def words(bench):
    import faiss
    from sklearn.metrics import pairwise_distances_argmin

    rows = dense_rows(bench, 20_000)
    for size in (1024, 4096):
        centres, values = rows[:size], rows[-12_000:]
        real_centres, real = centres.astype(np.float32), values.astype(np.float32)
        index, half_norms = faiss.IndexFlatL2(128), (real_centres**2).sum(axis=1) / 2
        index.add(real_centres)
        own, portable = WordFinder(centres), WordFinder(centres, "float32")
        seconds = race(
            {
                "ours": partial(own.nearest, values),
                "ours in float32": partial(portable.nearest, values),
                "blocked GEMM": partial(nearest_words, real, real_centres, half_norms),
                "scikit-learn": partial(pairwise_distances_argmin, real, real_centres),
                "faiss": partial(index.search, real, 1),
            }
        )
        yield versus(f"{size:,} words, a descriptor", seconds, len(values), "µs")
        same = (own.nearest(values)[0] == portable.nearest(values)[0]).mean()
        yield f"{size:,} words: the integer and float32 paths agree on {same:.1%}"


def rounding(bench):
    """Accuracy with centres as they are and rounded to bytes, over 10 half-and-half splits."""
    sample = dense_rows(bench, 60_000).astype(np.float32)
    exact = (
        KMeans(1024, init="random", n_init=1, max_iter=8, random_state=0)
        .fit(sample)
        .cluster_centers_
    )
    plain = {"encoding.diffusion": "none", "encoding.pyramid": [[1, 1], [2, 2], [4, 4]]}
    settings = load_recipe("default", plain).encoding
    encoder, features = Encoder(Codebook(np.rint(exact).astype(np.uint8)), None, settings), ([], [])
    for grey in bench.greys(len(bench.paths)):
        found = dense_sift(grey, step=4, patches=[16], root=True)
        ids = nearest_words(found.values.astype(np.float32), exact, (exact**2).sum(axis=1) / 2)
        features[0].append(encoder.encode(words=Words(found.layout, ids.astype(np.uint16), 0))[0])
        features[1].append(encoder.encode(found)[0])
    labels = np.array([path.parent.name for path in bench.paths])
    for name, matrix in zip(("exact", "rounded"), map(np.stack, features), strict=True):
        right = []
        for seed in range(10):
            train, test = np.array_split(np.random.default_rng(seed).permutation(len(labels)), 2)
            model = train_ridge(matrix[train], Targets.from_labels(labels[train, None].tolist()))
            right += list(
                np.array(model.classes)[model.scores(matrix[test]).argmax(1)] == labels[test]
            )
        yield f"{name} centres: accuracy {np.mean(right):.2%}"


def coding(bench):
    from skimage.feature import fisher_vector

    settings = load_recipe("paper-cgc")
    found = [describe(grey, settings.descriptors) for grey in bench.greys(20)]
    codebook, layouts = (
        Codebook(np.vstack([f.values for f in found])[::5][:1024]),
        [f.layout for f in found],
    )
    for kind, peers in plain_coding.GRAPHS.items():
        graph = GraphSettings(kind=kind, neighbours=3)
        ours = each(partial(descriptor_edges, settings=graph), layouts)
        theirs = {
            name: each(peer, [layout.xy for layout in layouts]) for name, peer in peers.items()
        }
        yield versus(f"{kind} graph, an image", race({"ours": ours, **theirs}, 3), len(found))

    encoder = Encoder(codebook, None, load_recipe("paper-llc").encoding)
    peer = partial(plain_coding.llc, centres=codebook.centres.astype(np.float32))
    yield versus(
        "LLC, an image",
        race({"ours": each(encoder.encode, found), "NumPy": each(peer, found)}),
        len(found),
    )

    assigned = [codebook.words(one) for one in found]
    graph = CodebookGraph.from_counts(count_edges(assigned, codebook.size, settings.graph))
    encoder, codes = Encoder(codebook, graph, settings.encoding), plain_coding.cgc_codes(graph)
    ours, peer = partial(encoder.encode, None), partial(plain_coding.cgc, codes=codes)
    yield versus(
        "CGC pooling, an image",
        race({"ours": each(ours, assigned), "NumPy": each(peer, assigned)}),
        len(found),
    )

    rows = dense_rows(bench, 20_000)
    centres, mixture = mixture_update(mixture_sums(rows, rows[:256], None), rows[:256])
    fisher = EncodingSettings(assign="fisher", power=0.5)
    encoder = Encoder(Codebook(centres, None, mixture), None, fisher)
    found = [dense_sift(grey, step=4, patches=[16], root=True) for grey in bench.greys(5)]
    gmm = plain_coding.gaussian_mixture(centres, mixture)
    peer = each(lambda one: fisher_vector(one.values.astype(np.float32), gmm, improved=True), found)
    yield versus(
        "Fisher vector, an image",
        race({"ours": each(encoder.encode, found), "scikit-image": peer}),
        len(found),
    )


def crossing(bench):
    files = [path.read_bytes() for path in bench.paths[:600]]
    keys, vectors = np.random.default_rng(0).integers(0, 2**63, len(files), np.uint64), {}
    for name in ("paper-cross", "default"):
        recipe, spaces = load_recipe(name), []
        found = [Model(recipe).describe(data) for data in files]
        for seed in (0, 1):
            rows = np.unique(np.vstack([one.values[seed::97] for one in found]), axis=0)
            book = Codebook(np.random.default_rng(seed).permutation(rows)[: recipe.codebook.size])
            counts = count_edges(map(book.words, found[:50]), book.size, recipe.graph)
            encoder = Encoder(book, CodebookGraph.from_counts(counts), recipe.encoding)
            vectors[name, seed] = np.stack([encoder.encode(one)[0] for one in found])
            spaces.append(Model(recipe, book, encoder).space(str(seed)))
        plan = plan_transform(*spaces, None, has_auxiliary=True)
        learnt = np.resize(vectors[name, 1], (1500, spaces[1].dimension))
        transform = plan.solve(plan.accumulate(vectors[name, 0], vectors[name, 1], keys), learnt)
        extract = each(Model(recipe, book, encoder).encode, files)
        seconds = race(
            {"ours": partial(transform.apply, vectors[name, 0]), "extracting again": extract}, 3
        )
        yield versus(f"transform, {name}, an image", seconds, len(files), "µs")

    support, tested = vectors["paper-cross", 0], vectors["paper-cross", 1][:200]
    coefficients = np.random.default_rng(0).normal(size=(len(support), 5)).astype(np.float32)
    ours = partial(look_up, tested, *build_tables(support, coefficients))
    exact = each(lambda row: np.minimum(support, row).sum(axis=1) @ coefficients, tested)
    title = f"table look-up, {len(support)} support vectors, an image"
    yield versus(title, race({"ours": ours, "exact kernel": exact}), len(tested), "µs")


def recipes(bench):
    """Bytes to vector, and stored size. Codebooks are fitted on 300 images by `lloyd`."""
    images, files = bench.distinct(300), [path.read_bytes() for path in bench.paths[-100:]]
    chosen = {name: (name, {}) for name in built_in_names()}
    chosen["default, no graph"] = "default", {"encoding.diffusion": "none"}
    for title, (name, settings) in chosen.items():
        workspace, settings = (
            bench.fresh("workspace"),
            settings | {"codebook.engine": "lloyd", "codebook.passes": 3},
        )
        cgc_spark.run(images, workspace, recipe=name, settings=settings)
        model, stored = (
            cgc_spark.load_model(workspace),
            Workspace(workspace).published().files("features"),
        )
        milliseconds = np.median(race({"": each(model.encode, files)}, 3)[""]) * 1000 / len(files)
        size = sum(file.bytes for file in stored) / sum(file.rows for file in stored)
        columns = model.encoder.dimension
        yield f"{title}: {milliseconds:.1f} ms, {size / 1000:.1f} kB, {columns:,} columns"
