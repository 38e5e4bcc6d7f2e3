"""Which device does the work, and how much memory it may use."""

from dataclasses import dataclass
from functools import cache

import psutil
import torch

from csg_torch.errors import InputError

# A CPU is fastest on pieces that stay in its cache; a GPU needs large ones to hide the cost of a launch.
_BEST_TILE_BYTES = {"cpu": 16 << 20, "cuda": 2 << 30}
_BEST_CPU_BATCH_BYTES_PER_THREAD = 96 << 20


def pick_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {str(name)!r}.")
    if device.type == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise InputError(f"device {str(name)!r} was asked for, but {why_no_cuda()}.")
    if device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    if device.index >= torch.cuda.device_count():
        raise InputError(f"device {str(name)!r} was asked for, but there are {torch.cuda.device_count()} CUDA devices.")
    return device


def why_no_cuda() -> str:
    return "PyTorch finds no CUDA device" if torch.version.cuda else "this build of PyTorch has no CUDA support"


@cache
def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({torch.backends.cpu.get_cpu_capability()})"


def free_memory(device: torch.device) -> int:
    if device.type == "cpu":
        return psutil.virtual_memory().available
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


@dataclass(frozen=True)
class Budget:
    """Bytes for what a batch of problems holds throughout, and for one tile of a stage's temporaries."""

    batch: int
    tile: int

    @classmethod
    def of(cls, device: torch.device, max_memory: int | None = None) -> "Budget":
        total = free_memory(device) if max_memory is None else max_memory
        batch = total // 2
        if device.type == "cpu":
            batch = min(batch, _BEST_CPU_BATCH_BYTES_PER_THREAD * torch.get_num_threads())
        return cls(batch, min(total // 4, _BEST_TILE_BYTES[device.type]))
