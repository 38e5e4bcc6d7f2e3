"""Connecting to a Ray cluster, or starting one that stays on this machine."""

import os
import secrets
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from unittest.mock import patch
from urllib.parse import urlsplit

import torch

from csg_torch.errors import InputError
from csg_torch.extras import require

LOCAL = "local"
_ANSWER_SECONDS = 10

_one_at_a_time = threading.RLock()  # A process has one connection to Ray.


def require_ray() -> ModuleType:
    return require("ray", "A Ray cluster")


def checked_address(given: object) -> str | None:
    """From the `ray` argument. None for no cluster."""
    if given is None or given is False:
        return None
    if given is not True and not (isinstance(given, str) and given):
        raise InputError(f"ray must be True or a cluster's address, not {given!r}.")
    require_ray()
    address = LOCAL if given is True else str(given)
    if address not in (LOCAL, "auto"):
        _require_listener(address)
    return address


def _require_listener(address: str) -> None:
    """Ray would try a wrong address for minutes, and only after the training."""
    try:
        parts = urlsplit(f"//{address}")
        if not parts.hostname or not parts.port or parts.path:
            raise ValueError("give it as HOST:PORT, or auto")
        socket.create_connection((parts.hostname, parts.port), _ANSWER_SECONDS).close()
    except (OSError, ValueError) as error:
        raise _not_joined(address, error) from error


def _not_joined(address: str, error: Exception) -> InputError:
    return InputError(f"The Ray cluster at {address!r} cannot be joined: {error}")


@contextmanager
def connected(address: str) -> Iterator[ModuleType]:
    """A connection that the caller has made already is used, and left open."""
    ray = require_ray()
    with _one_at_a_time, ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(_reread_authentication)  # Last, once the environment is the caller's again
            stack.enter_context(patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0", RAY_IGNORE_UNHANDLED_ERRORS="1"))
            if threading.current_thread() is threading.main_thread():  # Ray installs a handler of its own.
                stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
            options = _stay_local(stack) if address == LOCAL else {}
            stack.callback(ray.shutdown)
            try:
                ray.init(address, configure_logging=False, log_to_driver=False, **options)
            except (ConnectionError, ValueError) as error:
                if address == LOCAL:
                    raise
                raise _not_joined(address, error) from error
        yield ray


def _reread_authentication() -> None:
    """Ray keeps its mode and token for the life of the process, and the next cluster would refuse them."""
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def _stay_local(stack: ExitStack) -> dict[str, object]:
    """Options for `ray.init`, and what it has no option for. If Ray renames either patched name, nothing starts."""
    # Otherwise Ray finds its address by opening a socket towards a public DNS server, and listens on every interface.
    stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    # Even with the dashboard and usage statistics off, this server starts and asks for cloud metadata.
    stack.enter_context(patch("ray._private.node.Node.start_api_server"))
    # Loopback is open to the machine's other users.
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    _reread_authentication()
    return {
        "include_dashboard": False,
        "num_gpus": torch.cuda.device_count(),
        "resources": {"TPU": 0},  # Ray asks a metadata server about any TPU that it counts.
        "_skip_env_hook": True,  # Under `uv run`, workers would each install the project again.
    }
