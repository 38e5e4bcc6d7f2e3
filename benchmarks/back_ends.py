"""One job through each chain of back ends: the autoencoder, a projection, a neighbour search and `eigvalsh`."""

from functools import partial

import numpy as np
import torch

import csg_torch as csg
from benchmarks import common
from csg_torch.metric.eigenvalues import eigenvalues_of, require_eigensolver
from csg_torch.metric.spectrum import laplacian

CHAINS = [("tsne", "torch"), ("tsne", "faiss"), ("sklearn", "torch"), ("tsnecuda", "faiss")]
LAPLACIANS = [(1, 100), (8, 33), (100, 100), (8, 512), (8, 1_000)]  # Matrices, and their side


def chains(options):
    reference, target = (common.load(options.data, "cifar10", split) for split in ("train", "test"))
    settings = {"device": options.device, "progress": False}
    if options.quick:
        reference, target = (common.subset(part, np.flatnonzero(part[1] < 2)) for part in (reference, target))
        settings |= {"embedding": "pixels", "max_per_set": 20}

    def job(**chain):
        return csg.compare(reference, target, corrupt=["gaussian_blur"], severities=[3], **settings, **chain).table

    expected = job()  # This also warms the kernels.
    for projection, neighbors in CHAINS:
        chain = {"projection": projection, "neighbors": neighbors}
        try:
            table, seconds, _ = common.timed(partial(job, **chain))
        except csg.InputError as error:
            print(error)
            yield chain | {"ran": False}
            continue
        assert table.shifted.equals(expected.shifted)
        moved = (table.csg - expected.csg).abs().mean()
        yield chain | {"ran": True, "rows": len(table), "seconds": seconds, "mean difference in CSG": moved}


def eigenvalues(options):
    solvers = ["torch", "cupy"]
    try:
        require_eigensolver("cupy", options.device)
    except csg.InputError as error:
        print(error)
        solvers.pop()
    for count, side in LAPLACIANS[:2] if options.quick else LAPLACIANS:
        halves = torch.rand(count, side, side, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
        matrices = laplacian((halves + halves.mT) / 2)
        expected, row = np.linalg.eigvalsh(matrices), {"matrices": count, "side": side}
        for solver in solvers:
            solve = partial(eigenvalues_of, matrices.to(options.device), solver)
            np.testing.assert_allclose(solve().cpu(), expected, atol=1e-8)
            row[f"{solver} ms"] = 1000 * common.timed(solve, 3)[1]
        yield row


def main():
    options = common.parser(__doc__).parse_args()
    print(common.machine(options.device))
    common.show("A target, clean and blurred, training included", list(chains(options)))
    common.show("Eigenvalues of a batch of Laplacians", list(eigenvalues(options)))


if __name__ == "__main__":
    main()
