"""A fitted reference: all that a comparison needs of it, with no further access to its images."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from csg_torch.data.form import Form
from csg_torch.data.labels import Labels
from csg_torch.data.source import Piece, Source
from csg_torch.embedding import autoencoder
from csg_torch.embedding.base import Embedding
from csg_torch.embedding.choice import choose_embedding
from csg_torch.embedding.fingerprints import copies_among, fingerprints
from csg_torch.embedding.learned import Learned
from csg_torch.embedding.loader import embed, join, read_views
from csg_torch.engine import draws
from csg_torch.engine.scenes import same_scene_chance, scenes, scenes_by_class
from csg_torch.runtime.progress import Callback, Meter
from csg_torch.settings import Settings

# Independent images are linked by chance too: 4% of a thousand of MNIST, and 10% of a hundred digits.
_LINKED_BY_CHANCE, _SHARE_LINKED_BY_CHANCE = 12, 0.05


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
    def same_scene_chance(self) -> float:
        if self.groups is not None:
            return 0.0
        return same_scene_chance(self.fingerprints, self.form.is_features, self.codes, self.class_counts)

    @cached_property
    def scored_rows(self) -> np.ndarray:
        return np.arange(self.trained, len(self.indices))


def fit_reference(
    source: Source, settings: Settings, device: torch.device, progress: Callback, embedding: Embedding | None = None
) -> Reference:
    """`embedding` is the one that the settings name, if it has been built already."""
    form = Form.of(source)
    source = form.conform(source, device)
    embedding = embedding or choose_embedding(form, settings)
    scored, codes = draws.random_order(source, settings.seed), draws.class_codes(source)
    training, most = scored[:0], None if settings.score_all else settings.max_per_set
    if isinstance(embedding, Learned):
        # The code alone is not thrown by having seen an image, so then nothing is held out.
        if settings.residual:
            training, scored = draws.split_for_training(source, scored)
        views = _training_views(source, training, scored, embedding)
        if len(training) and source.groups is None and _has_repeats(views, form):
            candidates = np.concatenate([training, draws.capped(scored, codes, most)])
            grouped = _with_scenes(source, candidates, embedding, Meter(progress, "Finding repeats", len(candidates)))
            training, scored = draws.split_for_training(grouped, candidates)
            views = _training_views(source, training, scored, embedding)
        may_train = len(training) > 0 or not settings.residual
        embedding.fit(views, may_train, settings.seed, Meter(progress, "Training", autoencoder.STEPS))
    held = np.concatenate([training, draws.capped(scored, codes, most)])
    indices, features, prints = embed(source, held, embedding, Meter(progress, "Embedding", len(held)))
    labels = source.labels
    return Reference(
        name=source.name,
        count=source.count,
        form=form,
        notes=[*source.notes, *source.reading_notes()],
        labels=labels and replace(labels, codes=codes[indices]),
        class_counts=draws.independent_counts(source) if labels else np.array([source.count]),
        embedding=embedding,
        trained=int(np.isin(training, indices).sum()),
        indices=indices,
        names=None if source.names is None else source.names[indices],
        groups=None if source.groups is None else source.groups[indices],
        features=features,
        fingerprints=prints,
    )


def _training_views(source: Source, training: np.ndarray, scored: np.ndarray, embedding: Embedding) -> Tensor:
    return join(list(read_views(source, training if len(training) else draws.training_head(scored), embedding))).items


def _has_repeats(views: Tensor, form: Form) -> bool:
    """As many scored images as training images would have another frame of their scene among those trained on."""
    found = scenes(fingerprints(views[:, 0], form.values.level))
    return bool((np.bincount(found)[found] > 1).sum() > _LINKED_BY_CHANCE + _SHARE_LINKED_BY_CHANCE * len(found))


def _with_scenes(source: Source, indices: np.ndarray, embedding: Embedding, meter: Meter) -> Source:
    """The source, with the scenes of these images as its groups."""
    pieces = []
    for at, views in read_views(source, indices, embedding):
        pieces.append(Piece(at, fingerprints(views[:, 0], source.values.level)))
        meter(len(at))
    read, prints = join(pieces)
    groups = np.arange(source.count)
    groups[read] = read[scenes_by_class(prints, draws.class_codes(source)[read])]
    return replace(source, groups=groups)
