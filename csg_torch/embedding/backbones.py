"""Pretrained classifiers of torchvision and timm, by name, each with its own preprocessing."""

import math
import threading
from collections.abc import Callable
from contextlib import ExitStack
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torchvision import models, transforms

from csg_torch.data.form import MOST_SHRINKING, Form, resized
from csg_torch.embedding.modules import up_to_layer
from csg_torch.embedding.network import Model, weights_digest
from csg_torch.errors import InputError
from csg_torch.extras import require
from csg_torch.settings import TIMM_PREFIX

_LONGEST_ASPECT = 4
_building = threading.Lock()  # Or one thread would put back the generator state that another had moved


class _Pretrained(NamedTuple):
    module: nn.Module
    head: str | None  # The layer whose input is the features, unless the output is
    size: tuple[int, int]
    resize_and_crop: Callable[[Tensor], Tensor]
    mean: Any
    spread: Any


def backbone_model(name: str, form: Form, layer: str | None, input_size: int | None, device: torch.device) -> Model:
    if form.shape[0] not in (1, 3):
        raise InputError(f"{name} takes grey or colour images, but these have {form.shape[0]} channels.")
    with _building, torch.random.fork_rng(devices=[]):
        found = (_from_timm if name.startswith(TIMM_PREFIX) else _from_torchvision)(name, input_size)
    module = found.module.to(device, torch.float32).eval()
    digest = weights_digest(module.state_dict().values())
    module.to(memory_format=torch.channels_last)
    stop = layer or found.head
    forward = module if stop is None else up_to_layer(name, module, stop, before=layer is None)
    mean, spread = (
        torch.tensor(values, dtype=torch.float32, device=device)[:, None, None] for values in (found.mean, found.spread)
    )

    def run(images: Tensor) -> Any:
        return forward(((images - mean) / spread).contiguous(memory_format=torch.channels_last))  # Grey is broadcast.

    def fit_to_size(images: Tensor) -> Tensor:
        # The ends of a long strip would be enlarged only to be cropped.
        kept = [min(side, _LONGEST_ASPECT * min(images.shape[2:])) for side in images.shape[2:]]
        shorter = min(MOST_SHRINKING * min(found.size), *kept)
        shrunk = (math.ceil(side * shorter / min(kept)) for side in kept)  # Up, since `resize_and_crop` rounds down.
        return found.resize_and_crop(resized(transforms.functional.center_crop(images, kept), *shrunk))

    return Model(name, run, found.size, fit_to_size, digest, needs_unit_range=True)


def _from_torchvision(name: str, input_size: int | None) -> _Pretrained:
    weights = models.get_model_weights(name).DEFAULT
    file = Path(torch.hub.get_dir(), "checkpoints", Path(weights.url).name)
    try:
        if not file.exists():  # torchvision's own download would write to standard output.
            file.parent.mkdir(parents=True, exist_ok=True)
            checksum = torch.hub.HASH_REGEX.search(file.name)
            torch.hub.download_url_to_file(weights.url, str(file), checksum[1] if checksum else None, progress=False)
        torch.load(file, weights_only=True)  # torchvision reads it again, with no such restriction.
        module = models.get_model(name, weights=weights)
    except Exception as error:
        raise InputError(f"Cannot load the weights of {name} from {file} or {weights.url}: {error}") from error
    own = weights.transforms()
    side = input_size or own.crop_size[0]
    resize = transforms.Resize(round(own.resize_size[0] * side / own.crop_size[0]), own.interpolation)
    linear = [path for path, part in module.named_modules() if isinstance(part, nn.Linear)]
    resize_and_crop = transforms.Compose([resize, transforms.CenterCrop(side)])
    return _Pretrained(module, linear[-1] if linear else None, (side, side), resize_and_crop, own.mean, own.std)


def _from_timm(name: str, input_size: int | None) -> _Pretrained:
    timm = require("timm", f"The embedding {name}")
    from huggingface_hub import utils as hub

    short, known = name.removeprefix(TIMM_PREFIX), timm.list_pretrained()
    if short not in known and not timm.is_model_pretrained(short):
        hints = "".join(f" Did you mean {TIMM_PREFIX + close!r}?" for close in get_close_matches(short, known, n=1))
        raise InputError(f"timm has no pretrained model {short!r}.{hints}")
    sized = {"img_size": input_size} if input_size and timm.get_pretrained_cfg(short).fixed_input_size else {}
    with ExitStack() as stack:
        if not hub.are_progress_bars_disabled():
            hub.disable_progress_bars()
            stack.callback(hub.enable_progress_bars)
        try:
            module = timm.create_model(short, pretrained=True, num_classes=0, **sized)
        except Exception as error:
            raise InputError(f"Cannot load {name}: {error}") from error
    own = timm.data.resolve_model_data_config(module)
    size = (input_size, input_size) if input_size else own["input_size"][1:]
    resize_and_crop = timm.data.create_transform(**own | {"input_size": (3, *size)}, normalize=False)
    return _Pretrained(module, None, size, resize_and_crop, own["mean"], own["std"])
