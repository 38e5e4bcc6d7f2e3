"""The reference implementations, scikit-learn and spectral-metric, as the tests and the benchmarks call them."""

from unittest.mock import patch

import numpy as np
import torch
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import TSNE, trustworthiness
from sklearn.manifold._barnes_hut_tsne import gradient as barnes_hut_gradient
from sklearn.manifold._t_sne import _joint_probabilities_nn
from sklearn.neighbors import NearestNeighbors
from spectral_metric.estimator import CumulativeGradientEstimator
from threadpoolctl import threadpool_limits

import csg_torch as csg
from csg_torch.neighbors.points import on_grid
from csg_torch.neighbors.search import nearest
from csg_torch.tsne import descent_numba
from csg_torch.tsne.affinities import NEIGHBOR_COUNT, Graph, affinities
from csg_torch.tsne.descent_torch import dense_affinities
from csg_torch.tsne.phase import GAIN_FALL, Phase, learning_rates


def perplexity(points):
    return min(30, (len(points) - 1) / 3)


def sklearn_tsne(points, threads=1):
    with threadpool_limits(threads):
        return TSNE(perplexity=perplexity(points), random_state=0).fit_transform(points)


def sklearn_affinities(points):
    search = NearestNeighbors(n_neighbors=min(len(points) - 1, int(3 * perplexity(points) + 1))).fit(points)
    graph = search.kneighbors_graph(mode="distance")
    graph.data **= 2
    return _joint_probabilities_nn(graph, perplexity(points), 0).toarray()


def our_affinities(points, device):
    lengths = torch.tensor([len(points)], device=device)
    found = nearest(on_grid(torch.tensor(points[None], device=device), lengths), lengths, NEIGHBOR_COUNT, 1 << 24)
    return dense_affinities(affinities(found, lengths, 1 << 24), lengths)[0].double().cpu().numpy()


def layout_quality(points, layout):
    """The exact KL divergence from scikit-learn's P, and trustworthiness."""
    p = squareform(sklearn_affinities(points), checks=False)
    w = 1 / (1 + pdist(np.asarray(layout, float), "sqeuclidean"))
    q = w[p > 0] / (2 * w.sum())
    return 2 * np.sum(p[p > 0] * np.log(p[p > 0] / q)), trustworthiness(points, layout)


def repulsion_errors(y):
    """How far the CPU's tree and scikit-learn's are from the exact forces on a layout [n,2], as shares of those."""
    n, lengths = len(y), torch.tensor([len(y)])
    no_edges = Graph(torch.zeros(n + 1, dtype=torch.int64), torch.zeros(8, dtype=torch.int32), torch.zeros(8))

    def forces(largest_exact):
        with patch.object(descent_numba, "LARGEST_EXACT", largest_exact):
            moved = descent_numba.descend(y[None], no_edges, lengths, Phase(1, 0.0, 0.5))[0]
        return (moved - y).double() / (4 * GAIN_FALL * learning_rates(lengths))

    theirs, exact = np.zeros((n, 2), np.float32), forces(n)
    edges = np.zeros(1, np.int64), np.zeros(n + 1, np.int64)
    barnes_hut_gradient(np.zeros(1, np.float32), y.numpy(), *edges, theirs, 0.5, 2, 0, compute_error=False)
    return [float((found - exact).norm() / exact.norm()) for found in (forces(0), -torch.from_numpy(theirs))]


def spectral_metric(points, labels, samples, k, queries=None):
    """With `queries`, a mask, in place of the package's own unseeded draw."""
    estimator = CumulativeGradientEstimator(M_sample=samples, k_nearest=k)
    if queries is None:
        return estimator.fit(points, labels)
    estimator.n_class = labels.max() + 1
    estimator.class_indices = {c: np.flatnonzero(queries & (labels == c)) for c in range(estimator.n_class)}
    estimator.compute(points, labels, {c: points[chosen] for c, chosen in estimator.class_indices.items()})
    return estimator


def metric_differences(points, labels, samples, k, device):
    """The largest absolute difference from spectral-metric in each output, on the same queries."""
    queries = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        queries[np.flatnonzero(labels == label)[:samples]] = True
    theirs = spectral_metric(points, labels, samples, k, queries)
    ours = csg.functional.csg(torch.tensor(points[None], device=device), labels[None], k, queries=queries[None])
    pairs = zip(("CSG", "S", "W", "eigenvalues"), ours, (theirs.csg, theirs.S, theirs.W, theirs.evals), strict=True)
    return {name: float(np.nan_to_num(np.abs(a[0].cpu().numpy() - b), nan=np.inf).max()) for name, a, b in pairs}


def baseline_csg(points, sides, k, queries=None, project=sklearn_tsne):
    """t-SNE and then spectral-metric, on one comparison. By default every point is a query."""
    queries = np.ones(len(sides), bool) if queries is None else queries
    return spectral_metric(project(points).astype(float), sides.astype(int), len(sides), k, queries).csg.item()


def scored_points(detector, reference, targets):
    """Each row of the comparison with its embedded images, their sides, and which of them were queries.

    Where a row uses more images than its queries, it uses all of the class.
    """
    ours, rows = detector.embed(reference[0]).cpu().numpy(), []
    for result, (images, labels) in zip(detector.compare(targets).results, targets.values(), strict=True):
        theirs = detector.embed(images).cpu().numpy()
        for row in result.rows:
            asked = [row.images.indices[row.images.is_target == side] for side in (False, True)]
            used = asked
            if len(row.images.indices) < row.n_reference + row.n_target:
                used = [np.flatnonzero(y == row.label) for y in (reference[1], labels)]
            queries = np.concatenate([np.isin(*pair) for pair in zip(used, asked, strict=True)])
            sides = np.repeat([0, 1], [len(part) for part in used])
            rows.append((row, np.concatenate([ours[used[0]], theirs[used[1]]]), sides, queries))
    return rows


def pipeline_parity(detector, reference, targets):
    """[rows, 3]: our CSG, the baseline's on the same embeddings, and its again with them changed by 1 in 10,000."""
    rng, scores = np.random.default_rng(0), []
    for row, points, sides, queries in scored_points(detector, reference, targets):
        inputs = points, points * (1 + 1e-4 * rng.normal(size=points.shape))
        scores.append([row.csg, *(baseline_csg(x, sides, row.k, queries) for x in inputs)])
    return np.array(scores)
