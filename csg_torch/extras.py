"""Optional libraries: whether each can be imported, and what to install if not."""

from importlib import import_module
from typing import Any

from csg_torch.errors import InputError

_HOW_TO_INSTALL = {
    "cupy": "pip install 'csg-torch[cupy]'",
    "faiss": "pip install 'csg-torch[faiss]', or 'csg-torch[faiss-gpu]' for CUDA",
    "timm": "pip install 'csg-torch[timm]'",
    "tsnecuda": "its authors' build for your CUDA version, from https://github.com/CannyLab/tsne-cuda",
}


def why_missing(module: str) -> str | None:
    try:
        import_module(module)
    except (ImportError, OSError, RuntimeError) as error:  # A CUDA build that lacks its libraries raises any of them.
        how = f" To install it: {_HOW_TO_INSTALL[module]}." if module in _HOW_TO_INSTALL else ""
        return f"{module} cannot be imported ({error}).{how}"
    return None


def require(module: str, asked_by: str) -> Any:
    if reason := why_missing(module):
        raise InputError(f"{asked_by} is not available: {reason}")
    return import_module(module)
