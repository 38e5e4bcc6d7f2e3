"""What a result was made with."""

import platform
from importlib.metadata import version

import torch

from csg_torch import __version__
from csg_torch.records import Run
from csg_torch.runtime.devices import device_name
from csg_torch.settings import Settings


def describe_run(
    reference: str, notes: list[str], settings: Settings, device: torch.device, are_features: bool = False
) -> Run:
    values = vars(settings) | {"device": str(device)}
    if are_features:
        values |= {"embedding": "none", "residual": False}
    elif not isinstance(settings.embedding, str):
        values["embedding"] = type(settings.embedding).__name__
    return Run(reference, notes, values, device_name(device), versions())


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "numba")}
    return {"csg-torch": __version__, "python": platform.python_version(), **libraries}
