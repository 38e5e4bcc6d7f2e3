"""One guard that makes results independent of the caller's torch flags, and puts those flags back."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_backends: Any = torch.backends

# Parents stand before their children, which inherit a precision until they are given their own.
_ATTRIBUTES: list[tuple[Any, str, Any, tuple[Any, ...]]] = [
    *(
        (owner, "fp32_precision", "ieee", ("none",))
        for owner in (
            _backends,
            _backends.cudnn,
            _backends.cudnn.conv,
            _backends.cuda.matmul,
            _backends.mkldnn.conv,
            _backends.mkldnn.matmul,
        )
    ),
    (_backends.cudnn, "enabled", True, ()),
    (_backends.cudnn, "benchmark", False, ()),
    (_backends.cudnn, "deterministic", True, ()),
    (_backends.mkldnn, "enabled", True, ()),
    (_backends.mkldnn, "deterministic", False, ()),
]

_lock = threading.Lock()
_calls_inside = 0
_restore = ExitStack()


@contextmanager
def fixed_flags() -> Iterator[None]:
    """Process-wide flags are set by the first call in and restored by the last call out; the rest are per thread."""
    global _calls_inside
    with ExitStack() as stack:
        with _lock:
            stack.callback(_leave)
            _calls_inside += 1
            if _calls_inside == 1:
                _set_process_flags(_restore.callback)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


def _leave() -> None:
    global _calls_inside
    with _lock:
        _calls_inside -= 1
        if _calls_inside == 0:
            _restore.close()


def _set_process_flags(on_exit: Callable[..., Any]) -> None:
    for owner, name, wanted, as_good in _ATTRIBUTES:
        if (found := getattr(owner, name)) not in (wanted, *as_good):
            on_exit(setattr, owner, name, found)
            setattr(owner, name, wanted)
    # Every operation used here is deterministic on its inputs, but this mode refuses some of them on CUDA.
    if torch.are_deterministic_algorithms_enabled():
        warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
        on_exit(torch.use_deterministic_algorithms, True, warn_only=warn_only)
        torch.use_deterministic_algorithms(False)
