"""Optional libraries: whether each can be used, and what to install if not."""

from importlib import import_module
from typing import Any

from csg_torch.errors import InputError

_FAISS_GPU = "pip install faiss-gpu"
_HOW_TO_INSTALL = {
    "cupy": "pip install 'cupy-cuda13x>=14', or cupy-cuda12x with a PyTorch for CUDA 12",
    "faiss": f"pip install faiss-cpu or, for CUDA, {_FAISS_GPU}",
    "pyarrow": "pip install pyarrow",
    "ray": "pip install ray",
    "timm": "pip install timm",
    "tsnecuda": "build version 4 as docs/back-ends.md describes; the wheel on PyPI needs CUDA 10.2",
}
# A CUDA build that lacks its libraries raises any of these.
_LOAD_ERRORS = ImportError, OSError, RuntimeError


def why_missing(module: str) -> str | None:
    try:
        import_module(module)
    except _LOAD_ERRORS as error:
        how = f" To install it: {_HOW_TO_INSTALL[module]}." if module in _HOW_TO_INSTALL else ""
        return f"{module} cannot be imported ({error}).{how}"
    return None


def require(module: str, asked_by: str) -> Any:
    refuse_if(why_missing(module), asked_by)
    return import_module(module)


def refuse_if(reason: str | None, asked_by: str) -> None:
    if reason:
        raise InputError(f"{asked_by} is not available: {reason}")


def require_back_ends(projection: str, neighbors: str, device: str) -> None:
    """Before any work, since a back end that was asked for is never replaced by another."""
    if projection != "tsnecuda" and neighbors != "faiss":
        return
    from csg_torch.runtime.devices import pick_device

    on_cuda = pick_device(device).type == "cuda"
    if projection == "tsnecuda":
        refuse_if(why_no_tsnecuda() or (None if on_cuda else "it needs a CUDA device."), "projection 'tsnecuda'")
    if neighbors == "faiss":
        refuse_if(why_no_faiss_gpu() if on_cuda else why_missing("faiss"), "neighbors 'faiss'")


def why_no_faiss_gpu() -> str | None:
    if reason := why_missing("faiss"):
        return reason
    if hasattr(import_module("faiss"), "StandardGpuResources"):
        return None
    return f"this build of faiss has no GPU support. To replace it: pip uninstall faiss-cpu, then {_FAISS_GPU}."


def why_no_tsnecuda() -> str | None:
    if reason := why_missing("tsnecuda"):
        return reason
    try:
        import_module("tsnecuda").TSNE()  # Only this loads its compiled library.
    except _LOAD_ERRORS as error:
        return f"tsnecuda cannot load its library ({error}). To install it: {_HOW_TO_INSTALL['tsnecuda']}."
    return None
