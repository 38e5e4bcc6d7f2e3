"""What this installation can run."""

from typing import Any

import torch

from csg_torch.extras import why_missing, why_no_faiss_gpu, why_no_tsnecuda
from csg_torch.report.provenance import versions
from csg_torch.runtime.devices import device_name, pick_device, why_no_cuda

_CPU, _NO_GPU = "x86-64 CPUs", "no GPU yet"


def describe_machine() -> dict[str, Any]:
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    no_cuda = None if torch.cuda.is_available() else why_no_cuda()
    back_ends = [
        ("t-SNE and neighbours on the CPU (Numba)", why_missing("numba"), _CPU),
        (
            "t-SNE on CUDA (Triton)",
            no_cuda or why_missing("triton"),
            f"{_NO_GPU}; interpreted, and compiled for an H100",
        ),
        ("Neighbours on CUDA (PyTorch)", no_cuda, f"{_NO_GPU}; the same code on a CPU"),
        ("Neighbours on the CPU (FAISS)", why_missing("faiss"), _CPU),
        ("Neighbours on CUDA (FAISS)", no_cuda or why_no_faiss_gpu(), _NO_GPU),
        ("t-SNE by scikit-learn", why_missing("sklearn"), _CPU),
        ("t-SNE by tsnecuda", no_cuda or why_no_tsnecuda(), _NO_GPU),
        ("Eigenvalues by CuPy", no_cuda or why_missing("cupy"), _NO_GPU),
        ("Backbones of timm", why_missing("timm"), _CPU),
        ("Clusters (Ray)", why_missing("ray"), f"{_CPU}, one machine"),
    ]
    return {
        "versions": versions(),
        "devices": {str(device): device_name(device) for device in (torch.device("cpu"), *gpus)},
        "default_device": str(pick_device("auto")),
        "threads": torch.get_num_threads(),
        "back_ends": [
            {"name": name, "available": reason is None, "reason": reason, "has_run_on": hardware}
            for name, reason, hardware in back_ends
        ],
    }
