"""What the benchmarks share: their data, their timer and their tables."""

import argparse
import platform
import resource
import statistics
import time
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from csg_torch.runtime.devices import device_name, pick_device

SUITE_OF = {"cifar10": "cifar-c", "mnist": "mnist-c"}


def parser(description):
    """--data holds {mnist,cifar10}_{train,test}.npz, each with `images` and `labels`, and corruption_facts.csv."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--data", type=Path, help="folder of the real images; without it, scikit-learn's digits")
    result.add_argument("--device", type=pick_device, default="auto")
    result.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    return result


def load(data, name, split):
    """(uint8 images [N,C,H,W], labels). With no folder, halves of the digits, enlarged to 32 pixels."""
    if data is None:
        from csg_torch.cli.others import demo_digits

        return demo_digits()[split == "test"]
    with np.load(data / f"{name}_{split}.npz") as archive:
        images, labels = torch.from_numpy(archive["images"]), archive["labels"].astype(int)
    return (images[:, None] if images.ndim == 3 else images.permute(0, 3, 1, 2)).contiguous(), labels


def subset(source, indices):
    return source[0][indices], source[1][indices]


def timed(call, repeats=1):
    """The last result, and the median and the range of the times in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times), max(times) - min(times)


def forget_peak(device):
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)


def peak_megabytes(device):
    """Of the GPU, or of the whole process so far."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if platform.system() == "Darwin" else 1024) / 1e6


def machine(device):
    found = {}
    for name in ("csg-torch", "torch", "numba", "triton", "scikit-learn", "openTSNE", "torchdr", "spectral-metric"):
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            continue
    return {"device": device_name(device), "threads": torch.get_num_threads(), **found}


def show(title, rows):
    table = pd.DataFrame(rows)
    print(
        f"\n{title}\n{table.to_string(index=False, na_rep='', float_format=lambda value: f'{value:.4g}')}", flush=True
    )
    return table
