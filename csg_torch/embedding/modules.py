"""The user's own `nn.Module`, and reading any module at a named layer."""

import copy
from collections.abc import Callable, Collection
from difflib import get_close_matches
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from csg_torch.data.form import Form, resized
from csg_torch.embedding.network import Model, weights_digest
from csg_torch.errors import InputError


def module_model(
    module: nn.Module, form: Form, layer: str | None, input_size: int | None, device: torch.device
) -> Model:
    """Runs a copy, so that the module keeps its mode, device and hooks, and may go on training meanwhile."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module, layer = module.module, layer and layer.removeprefix("module.")
    name = f"the {type(module).__name__} module"
    own = _copy_of(name, module, device)
    dtype = next((weight.dtype for weight in own.parameters() if weight.is_floating_point()), torch.float32)
    run = own if layer is None else up_to_layer(name, own, layer)
    size = (input_size, input_size) if input_size else (form.shape[1], form.shape[2])
    fit_to_size = partial(resized, height=size[0], width=size[1])
    return Model(
        name, lambda images: run(images.to(dtype)), size, fit_to_size, weights_digest(own.state_dict().values())
    )


def _copy_of(name: str, module: nn.Module, device: torch.device) -> nn.Module:
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise InputError(f"{name} has lazy layers with no weights yet.")
    # deepcopy refuses tensors that are part of a graph, which pruning, weight_norm and kept activations leave.
    attributes = [value for part in module.modules() for value in vars(part).values()]
    memo = {id(value): value.detach().clone() for value in attributes if isinstance(value, Tensor)}
    try:
        own = copy.deepcopy(module, memo).to(device)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"{name} cannot be copied to {device}: {error}") from error
    try:
        return own.eval()
    except NotImplementedError:  # An exported program's module has the mode that it was exported in.
        return own


class _Reached(BaseException):
    """Carries a layer's values out of `forward`: the rest need not run, and cannot change them in place."""


def up_to_layer(name: str, module: nn.Module, layer: str, before: bool = False) -> Callable[[Tensor], Any]:
    """A function that gives the layer's first output, or with `before` its input. It leaves a hook in `module`."""
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError(f"layer cannot be used with {name}: TorchScript takes no hooks.")
    layers = dict(module.named_modules(remove_duplicate=False))
    require_layer(name, layer, layers)

    def stop(_: nn.Module, *inputs_and_output: Any) -> None:
        raise _Reached(inputs_and_output[-1])

    (layers[layer].register_forward_pre_hook if before else layers[layer].register_forward_hook)(stop)

    def run(images: Tensor) -> Any:
        try:
            module(images)
        except _Reached as reached:
            return reached.args[0]
        raise InputError(f"{name} never calls its layer {layer!r}.")

    return run


def require_layer(name: str, layer: str, layers: Collection[str]) -> None:
    if layer not in layers:
        outermost = [path for path in layers if path and "." not in path]
        hints = ", ".join(dict.fromkeys([*get_close_matches(layer, layers), *outermost])) or "none"
        raise InputError(f"There is no layer {layer!r} in {name}. Its layers include: {hints}.")
