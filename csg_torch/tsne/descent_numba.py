"""The descent on the CPU: a problem a thread, or a large problem's points over all threads, with the same bits."""

import numpy as np
import torch
from torch import Tensor

from csg_torch.runtime.compiling import kernel
from csg_torch.runtime.lanes import LANES
from csg_torch.runtime.threads import in_threads
from csg_torch.tsne import kernels_numba as kernels
from csg_torch.tsne import tree_forces
from csg_torch.tsne.affinities import Graph
from csg_torch.tsne.kernels_numba import GAINS, PAIRS, PLANES, Problem
from csg_torch.tsne.phase import FAR, Phase, learning_rates
from csg_torch.tsne.tree import Tree, empty_tree, refresh
from csg_torch.tsne.tree_forces import BAND, SHARE_UNIT, Walk, empty_walk

LARGEST_EXACT = 512  # Above it, a tree is faster than the sum over all pairs.

_LEAST_SHARED = 3000  # With fewer points, threads would spend a step waking each other.
_LARGEST_ALONE = 16_384  # So that Ctrl-C need not wait
_STEPS_AN_ORDER = 16


def descend(y: Tensor, graph: Graph, lengths: Tensor, phase: Phase) -> Tensor:
    result, sizes = y.clone(), lengths.tolist()
    layouts, rates = result.numpy(), learning_rates(lengths).tolist()
    starts, columns, weights = (part.numpy() for part in graph)

    def run(b: int, shared: bool = False) -> None:
        n, rule = sizes[b], (float(phase.exaggeration), float(phase.momentum), rates[b])
        problem = Problem(n, *_started(layouts[b, :n]), starts[b * y.shape[1] :], columns, weights, rule)
        if n <= LARGEST_EXACT:
            kernels.run_exactly(problem, phase.steps)
        else:
            _run_by_tree(problem, phase.steps, shared)
        layouts[b, :n] = problem.state[PAIRS, : 2 * n].reshape(n, 2)

    least_shared = _LEAST_SHARED if len(sizes) < torch.get_num_threads() else _LARGEST_ALONE + 1
    in_threads(run, [b for b, n in enumerate(sizes) if n < least_shared])
    for b, n in enumerate(sizes):
        if n >= least_shared:
            run(b, shared=True)
    return result


def _started(layout: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The state, and room for pushes and pulls."""
    n = len(layout)
    padded = n + -n % LANES
    rows = torch.zeros(6, 2 * padded, dtype=torch.float32).numpy()  # PyTorch aligns to a cache line; NumPy does not.
    rows[PAIRS, : 2 * n] = layout.ravel()
    rows[PLANES] = FAR * (1 - np.arange(2 * padded) % LANES / 32)  # Far from each other too
    rows[PLANES].reshape(2, padded)[:, :n] = layout.T
    rows[GAINS] = 1
    return rows[:4], rows[4], rows[5]


def _run_by_tree(problem: Problem, steps: int, shared: bool) -> None:
    tree, shares = empty_tree(problem.n), np.zeros(-(-problem.n // BAND), np.int64)
    if not shared:
        _run_alone(problem, tree, empty_walk(tree), shares, steps)
        return
    workers = torch.get_num_threads()
    walks = [empty_walk(tree) for _ in range(workers)]
    for step in range(steps):
        refresh(tree, problem.state[PAIRS], step % _STEPS_AN_ORDER == 0)
        in_threads(lambda worker: _forces(problem, tree, walks[worker], shares, worker, workers), range(workers))
        kernels.move(problem, shares.sum() / SHARE_UNIT)


@kernel
def _run_alone(problem: Problem, tree: Tree, walk: Walk, shares: np.ndarray, steps: int) -> None:
    for step in range(steps):
        refresh(tree, problem.state[PAIRS], step % _STEPS_AN_ORDER == 0)
        _forces(problem, tree, walk, shares, np.int64(0), np.int64(1))  # Literals would compile it again.
        kernels.move(problem, shares.sum() / SHARE_UNIT)


@kernel
def _forces(problem: Problem, tree: Tree, walk: Walk, shares: np.ndarray, worker: int, workers: int) -> None:
    tree_forces.repel(tree, walk, worker, workers, problem.pushes, shares)
    kernels.attract(problem, problem.n * worker // workers, problem.n * (worker + 1) // workers)
