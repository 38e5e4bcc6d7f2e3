"""From the `embedding` setting to an embedding."""

from torch import Tensor

from csg_torch.data.form import Form
from csg_torch.embedding.base import Embedding, Features, Pixels
from csg_torch.embedding.learned import Learned
from csg_torch.settings import Settings


def choose_embedding(form: Form, settings: Settings, state: dict[str, Tensor] | None = None) -> Embedding:
    """`state` is that of a fitted one. A `Learned` without it has yet to be fitted."""
    if form.is_features:
        return Features()
    if settings.embedding == "pixels":
        return Pixels(form)
    return Learned(form, settings.residual, state)
