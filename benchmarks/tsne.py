"""t-SNE against its peers, on 64-wide autoencoder codes of MNIST: 1,000 iterations, affinities included.

Ours runs a batch. Peers take one problem a call, with every core, and are timed on the first problems of that batch.
"""

import importlib
import importlib.util
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from sklearn.manifold import trustworthiness

import csg_torch as csg
from benchmarks import common
from benchmarks.baseline import sklearn_tsne

# Points, problems, problems for the peers, and the goal: a ratio on the CPU, seconds on an H100
CASES = {
    "cpu": [(200, 200, 8, 40), (1000, 32, 3, 25), (2000, 12, 2, 20), (7000, 2, 1, 8), (60_000, 1, 1, 1)],
    "cuda": [
        (200, 9600, 8, 0.6),
        (1000, 2000, 3, 1.2),
        (2000, 960, 2, 1.6),
        (7000, 160, 1, 2.2),
        (1000, 1, 1, 0.02),
        (60_000, 1, 1, 1),
    ],
}
TOLERANCE = 0.003
_MOST_JUDGED = 7000


def by_opentsne(points, threads):
    import openTSNE

    return np.asarray(openTSNE.TSNE(n_iter=750, n_jobs=threads, random_state=0).fit(points))


def by_torchdr(points, device):
    import torchdr

    model = torchdr.TSNE(max_iter=1000, device=str(device), random_state=0)
    return model.fit_transform(torch.from_numpy(points).to(device)).detach().cpu().numpy()


def by_gpu_library(module, points):
    return np.asarray(importlib.import_module(module).TSNE(perplexity=30).fit_transform(points))


def peers(size, device):
    """Those that are installed, and that would not take many minutes."""
    threads, on_gpu = torch.get_num_threads(), device.type == "cuda"
    listed = [
        ("scikit-learn", "sklearn", partial(sklearn_tsne, threads=threads), size <= 7000),
        ("openTSNE", "openTSNE", partial(by_opentsne, threads=threads), True),
        ("TorchDR", "torchdr", partial(by_torchdr, device=device), size <= (7000 if on_gpu else 1000)),
        ("cuML", "cuml", partial(by_gpu_library, "cuml"), on_gpu),
        ("tsnecuda", "tsnecuda", partial(by_gpu_library, "tsnecuda"), on_gpu),
    ]
    return {name: call for name, module, call, suits in listed if suits and importlib.util.find_spec(module)}


def quality(problems, layouts):
    pairs = zip(problems, layouts, strict=False)
    return np.mean([trustworthiness(x[:_MOST_JUDGED], np.asarray(y)[:_MOST_JUDGED]) for x, y in pairs])


def a_process_a_core(call, problems):
    """Seconds a problem, with every core busy on one of its own."""
    cores = torch.get_num_threads()
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        list(pool.map(call, [problems[0][:100]] * cores))
        return common.timed(lambda: list(pool.map(call, [problems[0]] * cores)))[1] / cores


def case(codes, size, count, sampled, goal, options):
    rng = np.random.default_rng(size)
    x = codes[np.stack([rng.permutation(len(codes))[:size] for _ in range(count)])]
    sample, repeats = x[:sampled].cpu().numpy(), 1 if size > 7000 else 3
    common.forget_peak(options.device)
    layouts, seconds, spread = common.timed(partial(csg.functional.tsne, x), repeats)
    row = {"points": x.shape[1], "problems": count, "seconds, all": seconds, "range": spread, "ours": seconds / count}
    row["peak MB"], qualities = common.peak_megabytes(options.device), {}
    for name, call in peers(size, options.device).items():
        found, total, _ = common.timed(lambda call=call: [call(points) for points in sample])
        row[name], qualities[name] = total / sampled, quality(sample, found)
    fastest, ours = min(qualities, key=row.get), quality(sample, layouts.cpu())
    if ours < qualities[fastest] - TOLERANCE:
        raise SystemExit(f"{size} points: trustworthiness is {ours:.4f}, and {fastest}'s {qualities[fastest]:.4f}.")
    row |= {"lead": row[fastest] / row["ours"], "goal": goal, "trust": ours, "best peer's": max(qualities.values())}
    if size <= 2000 and not options.quick:
        calls = [partial(by_opentsne, threads=1)] if "openTSNE" in qualities else []
        row["best, a process a core"] = min(a_process_a_core(call, sample) for call in [sklearn_tsne, *calls])
    return row


def plot(table, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    colours = {"ours": "#0072b2", "scikit-learn": "#e69f00", "openTSNE": "#009e73", "TorchDR": "#cc79a7"}
    for (name, colour), marker in zip(colours.items(), "os^D", strict=True):
        if name in table:
            axes.loglog(table.points, table[name], marker=marker, color=colour, label=name.replace("ours", "csg-torch"))
    axes.set(xlabel="Points", ylabel="Seconds a t-SNE problem")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--plot", type=Path, help="where to draw the times")
    parser.add_argument("--sizes", type=int, nargs="+", help="only the cases of so many points")
    options = parser.parse_args()
    print(common.machine(options.device))
    source = common.load(options.data, "mnist", "train")
    codes = csg.Detector(residual=False, max_per_set=10, device=options.device).fit(source).embed(source[0])
    csg.functional.tsne(codes[None, :200])
    for call in peers(200, options.device).values():
        call(codes[:100].cpu().numpy())
    cases = [(200, 4, 4, None)] if options.quick else CASES[options.device.type]
    rows = [case(codes, *sizes, options) for sizes in cases if sizes[0] in (options.sizes or sizes[:1])]
    table = common.show("t-SNE, seconds a problem. Peers are timed on a sample of the problems.", rows)
    if options.plot:
        plot(table, options.plot)


if __name__ == "__main__":
    main()
