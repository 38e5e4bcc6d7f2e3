"""FAISS's brute-force search as the proposer of a shortlist."""

import threading
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from csg_torch.errors import InputError
from csg_torch.extras import require

_MOST_ON_GPU = 2048
_GPU_SCRATCH_BYTES = 512 << 20  # Outside PyTorch's allocator, and kept
_gpu = threading.Lock()  # FAISS's GPU resources are not safe to share between threads.


def propose_by_faiss(asked: Tensor, points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    faiss = require("faiss", "neighbors 'faiss'")
    if not points.is_cuda:
        # FAISS may bring an OpenMP of its own, which has not heard of torch.set_num_threads.
        wanted, found = torch.get_num_threads(), faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(wanted)
        try:
            distances, indices = faiss.knn(asked.numpy(), points.numpy(), count)
        finally:
            faiss.omp_set_num_threads(found)
        return torch.from_numpy(distances), torch.from_numpy(indices)
    if count > _MOST_ON_GPU:
        raise InputError(f"k is too large for FAISS, which finds {_MOST_ON_GPU:,} neighbours at most on a GPU.")
    import_module("faiss.contrib.torch_utils")  # With it, knn_gpu takes CUDA tensors and uses the current stream.
    with _gpu, torch.cuda.device(points.device):
        listed = faiss.knn_gpu(_resources(), asked.contiguous(), points.contiguous(), count, device=points.device.index)
        torch.cuda.current_stream().synchronize()  # The next caller, on another stream, gets the same scratch memory.
    return listed


@cache
def _resources() -> Any:
    resources = import_module("faiss").StandardGpuResources()
    resources.setTempMemory(_GPU_SCRATCH_BYTES)
    return resources
