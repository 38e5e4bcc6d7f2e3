"""The descent on the CPU: a problem a thread, or a large problem's blocks of rows over all threads."""

from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from csg_torch.runtime.lanes import LANES
from csg_torch.tsne import kernels_numba as kernels
from csg_torch.tsne.affinities import Graph
from csg_torch.tsne.phase import FAR, Phase, learning_rates

# Blocks depend on the size alone, so the sums are the same however many threads share them.
_PAIRS_PER_BLOCK = 2_000_000
_MOST_BLOCKS = 64
LARGEST_EXACT = 16_384  # Larger problems repel through a mesh, and share the threads so that Ctrl-C need not wait.


def descend(y: Tensor, graph: Graph, lengths: Tensor, phase: Phase) -> Tensor:
    result = y.clone()
    layouts, width = result.numpy(), y.shape[1]
    starts, columns, weights = (part.numpy() for part in graph)
    problems = [
        _Problem(layouts[b, :n], (starts[b * width :], columns, weights), phase, rate)
        for b, (n, rate) in enumerate(zip(lengths.tolist(), learning_rates(lengths).tolist(), strict=True))
    ]
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads)
    try:
        shared = [p for p in problems if len(p.blocks) > 2 and (len(problems) < threads or p.n > LARGEST_EXACT)]
        alone = pool.map(_Problem.run_alone, [p for p in problems if p not in shared])
        for problem in shared:
            problem.run_shared(pool, threads)
        list(alone)
    finally:
        pool.shutdown(cancel_futures=True)
    return result


def _aligned_zeros(rows: int, length: int) -> np.ndarray:
    # PyTorch aligns to a cache line, and NumPy does not.
    return torch.zeros(rows, length, dtype=torch.float32).numpy()


class _Problem:
    """Moves `layout` [n,2] in place."""

    def __init__(self, layout: np.ndarray, graph: tuple[np.ndarray, ...], phase: Phase, rate: float) -> None:
        self.layout, self.graph, self.steps = layout, graph, phase.steps
        self.rule = float(phase.exaggeration), float(phase.momentum), rate
        self.n = n = len(layout)
        padded = -(-n // LANES) * LANES
        self.state = _aligned_zeros(4, 2 * padded)
        self.state[kernels.PAIRS, : 2 * n] = layout.ravel()
        self.state[kernels.PLANES] = FAR * (1 - np.arange(2 * padded) % LANES / 32)  # Far from each other too
        self.state[kernels.PLANES].reshape(2, padded)[:, :n] = layout.T
        self.state[kernels.GAINS] = 1
        count = min(1 << max(n * n // 2 // _PAIRS_PER_BLOCK, 1).bit_length() - 1, _MOST_BLOCKS)
        # Row i has i pairs, so equal work puts the bounds at square roots.
        self.blocks = np.append((n * np.sqrt(np.arange(count) / count)).astype(np.int64) // LANES * LANES, n)
        self.scratch = _aligned_zeros(count, 2 * padded), np.zeros(count), _aligned_zeros(1, 2 * padded)[0]

    def run_alone(self) -> None:
        kernels.run_steps(self.state, self.blocks, self.graph, self.scratch, self.rule, self.steps)
        self._finish()

    def run_shared(self, pool: ThreadPoolExecutor, threads: int) -> None:
        pushes, shares, pulls = self.scratch
        workers = min(threads, len(shares))

        def forces(worker: int, exact: bool) -> None:
            for block in range(worker, len(shares) * exact, workers):
                shares[block] = kernels.repel(self.state, self.blocks[block], self.blocks[block + 1], pushes[block])
            kernels.attract(
                self.state, self.n * worker // workers, self.n * (worker + 1) // workers, *self.graph, pulls
            )

        for _ in range(self.steps):
            exact = self.n <= LARGEST_EXACT or not self._repel_by_mesh(threads)
            others = pool.map(forces, range(1, workers), repeat(exact))
            forces(0, exact)
            list(others)
            filled = slice(None if exact else 1)
            kernels.move(self.state, self.n, pushes[filled], shares[filled], pulls, self.rule)
        self._finish()

    def _repel_by_mesh(self, threads: int) -> bool:
        from csg_torch.tsne import mesh

        pushes, shares, _ = self.scratch
        if (total := mesh.repel(self.state[kernels.PLANES], self.n, pushes[0], threads)) is not None:
            shares[0] = total
        return total is not None

    def _finish(self) -> None:
        self.layout[:] = self.state[kernels.PAIRS, : 2 * self.n].reshape(-1, 2)
