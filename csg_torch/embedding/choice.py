"""From the `embedding` setting to an embedding."""

from collections.abc import Callable

from torch import Tensor

from csg_torch.data.form import Form
from csg_torch.embedding.base import Embedding, Features, Pixels
from csg_torch.embedding.learned import Learned
from csg_torch.embedding.modules import module_model
from csg_torch.embedding.network import Model, Network
from csg_torch.runtime.devices import pick_device
from csg_torch.settings import EXPORT_SUFFIX, Settings


def choose_embedding(form: Form, settings: Settings, state: dict[str, Tensor] | None = None) -> Embedding:
    """`state` is that of a fitted one. A `Learned` without it has yet to be fitted."""
    if form.is_features:
        return Features()
    if settings.embedding == "pixels":
        return Pixels(form)
    if settings.embedding == "autoencoder":
        return Learned(form, settings.residual, state)
    device = pick_device(settings.device)
    model = _opener(settings.embedding)(settings.embedding, form, settings.layer, settings.input_size, device)
    return Network(form, model, device, state)


def _opener(embedding: object) -> Callable[..., Model]:
    if not isinstance(embedding, str):
        return module_model
    # torch.export and torchvision each take a second to import.
    if embedding.endswith(EXPORT_SUFFIX):
        from csg_torch.embedding.exported import exported_model

        return exported_model
    from csg_torch.embedding.backbones import backbone_model

    return backbone_model
