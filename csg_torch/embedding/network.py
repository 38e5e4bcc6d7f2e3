"""The features of a trained network, wherever it came from."""

import hashlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves

from csg_torch.data.form import Form
from csg_torch.data.values import finite_range
from csg_torch.embedding.base import Embedding
from csg_torch.errors import InputError
from csg_torch.runtime.tensors import bytes_of
from csg_torch.seeds import device_generator

_CHUNK_PIXELS = {"cpu": 1 << 18, "cuda": 1 << 23}
_LARGEST_CHUNK = {"cpu": 128, "cuda": 2048}
_MOST_POOLED = 1024  # Values that a feature map or a sequence of tokens is averaged down to


@dataclass(frozen=True)
class Model:
    name: str  # For messages
    run: Callable[[Tensor], Any]  # Takes float32 [n,C,*size]
    size: tuple[int, int]
    fit_to_size: Callable[[Tensor], Tensor]
    digest: Tensor
    batch: int | None = None  # If it takes no other number of images
    needs_unit_range: bool = False  # Even of values that have no scale, which are then stretched to 0-1


class Network(Embedding):
    def __init__(self, form: Form, model: Model, device: torch.device, state: dict[str, Tensor] | None = None) -> None:
        """`state` is that of an earlier one, whose weights these must equal."""
        if state is not None and not torch.equal(state.get("digest", model.digest[:0]).cpu(), model.digest):
            raise InputError(f"The weights of {model.name} are not those that this detector was fitted with.")
        self.model, values = model, form.values
        self.black, self.span = 0.0, 255.0
        if values.scale is None:
            self.black, self.span = (values.low, 255 * values.level) if model.needs_unit_range else (0.0, 1.0)
        # Small images are enlarged a chunk at a time, since a piece of a source may hold thousands.
        self.enlarge_late = not form.mixed_sizes and math.prod(form.shape[1:]) < math.prod(model.size)
        self._try_on_noise(form, device)

    def chunk_size(self, device_type: str) -> int:
        count = min(_CHUNK_PIXELS[device_type] // math.prod(self.model.size), _LARGEST_CHUNK[device_type])
        batch = self.model.batch or 1
        return max(count // batch, 1) * batch

    def views(self, images: Tensor) -> Tensor:
        return (images if self.enlarge_late else self.model.fit_to_size(images))[:, None]

    @torch.no_grad()
    def __call__(self, views: Tensor) -> Tensor:
        images = self.model.fit_to_size(views[:, 0]) if self.enlarge_late else views[:, 0]
        images = (images.float() - self.black).div_(self.span)
        features = torch.cat([self._features(batch) for batch in images.split(self.model.batch or len(images))])
        finite_range(f"The output of {self.model.name}", features)
        return features

    def state(self) -> dict[str, Tensor]:
        return {"digest": self.model.digest}

    def _features(self, images: Tensor) -> Tensor:
        outputs = [leaf for leaf in tree_leaves(self.model.run(images)) if isinstance(leaf, Tensor)]
        if not outputs or outputs[0].shape[:1] != images.shape[:1] or not outputs[0].numel():
            found = f"the shape {list(outputs[0].shape)}" if outputs else "no tensor"
            raise InputError(f"{self.model.name} must give a row an image, but gave {found} for {len(images)} images.")
        return pooled(outputs[0].float(), images.shape[2] / images.shape[3])

    def _try_on_noise(self, form: Form, device: torch.device) -> None:
        """So that a model that does not fit the images fails at once, with its own message."""
        shape = (self.model.batch or 2, form.shape[0], *(form.shape[1:] if self.enlarge_late else self.model.size))
        noise = torch.rand(shape, generator=device_generator(device, 0, "trial"), dtype=torch.float32, device=device)
        low, high = (form.values.low, form.values.high) if form.values.scale is None else (0, 255)
        try:
            self((low + noise * (high - low))[:, None])
        except (InputError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            given = ", ".join(map(str, (form.shape[0], *self.model.size)))
            raise InputError(f"{self.model.name} cannot take images as floats [n, {given}]: {error}") from error


def pooled(output: Tensor, aspect: float) -> Tensor:
    """-> [n,D]. Large maps are averaged to a coarser grid, and tokens [n,T,C] to one. `aspect` is the images' H / W."""
    if output[0].numel() > _MOST_POOLED:
        if output.ndim == 3:
            output = output.mean(1)
        elif output.ndim == 4:
            _, first, second, third = output.shape
            if abs(math.log(first / second / aspect)) < abs(math.log(second / third / aspect)):
                output = output.permute(0, 3, 1, 2)  # Its channels are last, as in Swin.
            cells = max(math.isqrt(_MOST_POOLED // output.shape[1]), 1)
            output = F.adaptive_avg_pool2d(output, (min(cells, output.shape[2]), min(cells, output.shape[3])))
    return output.reshape(len(output), -1)


def weights_digest(weights: Iterable[Any]) -> Tensor:
    """uint8 [32], the same on every device."""
    digest = hashlib.sha256()
    for leaf in tree_leaves(list(weights)):
        if isinstance(leaf, Tensor):
            dense = leaf.dequantize() if leaf.is_quantized else leaf.detach().to_dense()
            digest.update(bytes_of(dense))
    return torch.tensor(list(digest.digest()), dtype=torch.uint8)
