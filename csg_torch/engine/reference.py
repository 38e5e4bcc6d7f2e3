"""A fitted reference: all that a comparison needs of it, with no further access to its images."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from csg_torch.data.form import Form
from csg_torch.data.labels import Labels
from csg_torch.data.source import Source
from csg_torch.embedding import autoencoder
from csg_torch.embedding.base import Embedding
from csg_torch.embedding.choice import choose_embedding
from csg_torch.embedding.fingerprints import copies_among
from csg_torch.embedding.learned import Learned
from csg_torch.embedding.loader import embed, join, read_views
from csg_torch.engine import draws
from csg_torch.runtime.progress import Callback, Meter
from csg_torch.settings import Settings


@dataclass(frozen=True, eq=False)
class Reference:
    """It holds some of the source's images, as rows: those trained on, and then those to score, in random order."""

    name: str
    count: int  # Of the whole source
    form: Form
    notes: list[str]
    labels: Labels | None  # Of the rows; a class may have none of them.
    class_counts: np.ndarray  # Of the whole source
    embedding: Embedding
    trained: int
    indices: np.ndarray  # [R] in the source
    names: np.ndarray | None  # [R]
    groups: np.ndarray | None  # [R]
    features: Tensor  # [R,D]
    fingerprints: Tensor  # [R,F]

    @property
    def device(self) -> torch.device:
        return self.features.device

    @cached_property
    def codes(self) -> np.ndarray:
        return np.zeros_like(self.indices) if self.labels is None else self.labels.codes

    @cached_property
    def seen(self) -> Tensor:
        """[R], true for rows that copy an image that was trained on."""
        return copies_among(self.fingerprints, self.fingerprints[: self.trained])

    @cached_property
    def scored_rows(self) -> np.ndarray:
        return np.arange(self.trained, len(self.indices))


def fit_reference(source: Source, settings: Settings, device: torch.device, progress: Callback) -> Reference:
    form = Form.of(source)
    source = form.conform(source, device)
    embedding = choose_embedding(form, settings)
    scored = draws.random_order(source, settings.seed)
    training = scored[:0]
    if isinstance(embedding, Learned):
        if settings.residual:
            training, scored = draws.split_for_training(source, scored)
        # The code alone is not thrown by having seen an image, so then nothing is held out.
        may_train = len(training) > 0 or not settings.residual
        views = join(list(read_views(source, training if len(training) else draws.training_head(scored), embedding)))
        embedding.fit(views.items, may_train, settings.seed, Meter(progress, "Training", autoencoder.STEPS))
    codes = draws.class_codes(source)
    held = np.concatenate([training, draws.capped(scored, codes, None if settings.score_all else settings.max_per_set)])
    indices, features, fingerprints = embed(source, held, embedding, Meter(progress, "Embedding", len(held)))
    labels = source.labels
    return Reference(
        name=source.name,
        count=source.count,
        form=form,
        notes=[*source.notes, *source.unreadable_notes()],
        labels=labels and replace(labels, codes=codes[indices]),
        class_counts=draws.independent_counts(source) if labels else np.array([source.count]),
        embedding=embedding,
        trained=int(np.isin(training, indices).sum()),
        indices=indices,
        names=None if source.names is None else source.names[indices],
        groups=None if source.groups is None else source.groups[indices],
        features=features,
        fingerprints=fingerprints,
    )
