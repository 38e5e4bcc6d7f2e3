"""Reading chosen images and embedding them, a chunk at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from csg_torch.data.source import Piece, Source
from csg_torch.embedding.base import Embedding
from csg_torch.embedding.fingerprints import fingerprints
from csg_torch.errors import InputError
from csg_torch.runtime.tensors import empty_rows


class Embedded(NamedTuple):
    indices: np.ndarray  # In the source, without those that could not be read
    features: Tensor  # [n,D]
    fingerprints: Tensor  # [n,F]; for a source of features, the features again


def embed(
    source: Source,
    indices: np.ndarray,
    embedding: Embedding,
    advance: Callable[[int], None] = lambda _: None,
    with_fingerprints: bool = True,
) -> Embedded:
    """`source` is conformed."""
    found, prints, filled = [], [], 0
    features = torch.empty(0)
    for chunk_indices, views in _chunks(read_views(source, indices, embedding), embedding):
        count = len(chunk_indices)
        found.append(chunk_indices)
        rows = embedding(views)[:count]
        if not filled:
            features = empty_rows(len(indices), rows, rows.dtype)
        features = features.to(torch.promote_types(features.dtype, rows.dtype))
        features[filled : filled + count] = rows
        filled += count
        if with_fingerprints and not source.is_features:
            prints.append(fingerprints(views[:, 0], source.values.level)[:count])
        advance(count)
    features = features[:filled]
    return Embedded(np.concatenate(found), features, torch.cat(prints) if prints else features)


def read_views(source: Source, indices: np.ndarray, embedding: Embedding) -> Iterator[Piece]:
    empty = True
    for piece in source.read(indices):
        empty = False
        yield Piece(piece.indices, embedding.views(piece.items))
    if empty:
        raise InputError(f"No image of {source.name} can be read. {next(iter(source.unreadable.values()), '')}")


def _chunks(pieces: Iterator[Piece], embedding: Embedding) -> Iterator[Piece]:
    """Pieces regrouped to the embedding's own size. The last is padded, and has fewer indices than items."""
    waiting: list[Piece] = []
    held = 0
    for piece in pieces:
        size = embedding.chunk_size(piece.items.device.type) or len(piece.indices)
        waiting.append(piece)
        held += len(piece.indices)
        if held >= size:
            indices, items = join(waiting)
            whole = held - held % size
            yield from (Piece(indices[at : at + size], items[at : at + size]) for at in range(0, whole, size))
            held -= whole
            waiting = [Piece(indices[whole:], items[whole:])] if held else []
    if waiting:
        indices, items = join(waiting)
        yield Piece(indices, torch.cat([items, items[:1].expand(size - held, *items.shape[1:])]))


def join(pieces: list[Piece]) -> Piece:
    """Always in one memory layout, since a kernel may round otherwise in another."""
    items = torch.cat([piece.items for piece in pieces]) if len(pieces) > 1 else pieces[0].items
    return Piece(np.concatenate([piece.indices for piece in pieces]), items.contiguous())
