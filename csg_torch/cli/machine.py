"""What this installation can run."""

from importlib import import_module
from typing import Any

import torch

from csg_torch.report.provenance import versions
from csg_torch.runtime.devices import device_name, pick_device, why_no_cuda


def describe_machine() -> dict[str, Any]:
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    no_cuda = None if torch.cuda.is_available() else why_no_cuda()
    back_ends = [
        ("t-SNE on the CPU (Numba)", _why_not("numba"), "x86-64 with AVX-512"),
        ("t-SNE on CUDA (Triton)", no_cuda or _why_not("triton"), "no GPU yet; interpreted, and compiled for an H100"),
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


def _why_not(module: str) -> str | None:
    try:
        import_module(module)
    except ImportError as error:
        return str(error)
    return None
