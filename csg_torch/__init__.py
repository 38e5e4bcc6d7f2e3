"""How far image data has shifted from a reference, class by class, by the Cumulative Spectral Gradient."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from csg_torch.errors import Cancelled, InputError

if TYPE_CHECKING:
    from csg_torch import functional
    from csg_torch.detector import Detector, compare
    from csg_torch.estimator import CumulativeGradientEstimator
    from csg_torch.one_set import complexity, corrupt
    from csg_torch.report.complexity_result import Complexity
    from csg_torch.report.results import Report
    from csg_torch.runtime.progress import Progress

__version__ = "0.2.0"
__all__ = [
    "Cancelled",
    "Complexity",
    "CumulativeGradientEstimator",
    "Detector",
    "InputError",
    "Progress",
    "Report",
    "compare",
    "complexity",
    "corrupt",
    "functional",
]

# Imported on first use, so that `import csg_torch` and `csg --help` do not wait for torch or pandas.
_HOMES = {
    "Complexity": "report.complexity_result",
    "CumulativeGradientEstimator": "estimator",
    "Detector": "detector",
    "Progress": "runtime.progress",
    "Report": "report.results",
    "compare": "detector",
    "complexity": "one_set",
    "corrupt": "one_set",
}


def __getattr__(name: str) -> Any:
    if name == "functional":
        return import_module("csg_torch.functional")
    if name in _HOMES:
        return getattr(import_module(f"csg_torch.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'csg_torch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
