"""What the engine asks of an embedding, and the two that need no training."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from torch import Tensor

from csg_torch.data.form import Form, resized, size_within

_PIXELS_SIDE = 128
_MIXED_PIXELS_SIDE = 64


class Embedding(ABC):
    blocks: Mapping[str, slice] = {"features": slice(None)}
    """Columns of the features that are tested each by itself."""

    def chunk_size(self, device_type: str) -> int | None:
        """Images a call. Short chunks are padded, because another size can round otherwise. None for any size."""
        return None

    @abstractmethod
    def views(self, images: Tensor) -> Tensor:
        """Conformed images [n,C,H,W] of any one size -> [n,V,C,h,w] of a fixed size. View 0 is the whole picture."""

    @abstractmethod
    def __call__(self, views: Tensor) -> Tensor:
        """-> [n,D]"""

    def state(self) -> dict[str, Tensor]:
        """What was learned from the reference."""
        return {}


class Features(Embedding):
    def views(self, images: Tensor) -> Tensor:
        return images

    def __call__(self, views: Tensor) -> Tensor:
        return views


class Pixels(Embedding):
    def __init__(self, form: Form) -> None:
        self.size = (_MIXED_PIXELS_SIDE,) * 2 if form.mixed_sizes else size_within(_PIXELS_SIDE, *form.shape[1:])

    def views(self, images: Tensor) -> Tensor:
        return resized(images, *self.size)[:, None]

    def __call__(self, views: Tensor) -> Tensor:
        return views.flatten(1)
