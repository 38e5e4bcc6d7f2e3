"""A `DataLoader`, and datasets that can only be gone through in order."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    SubsetRandomSampler,
    default_collate,
)

from csg_torch.data.ahead import attempt
from csg_torch.data.items import ITEM_OVERHEAD, item_source
from csg_torch.data.labels import parse_labels
from csg_torch.data.objects import as_item, items_digest, plain_label, split_record
from csg_torch.data.source import Source
from csg_torch.errors import InputError

MAX_STREAM_BYTES = 2 << 30


def dataset_behind(loader: DataLoader[Any]) -> Any:
    """What the loader only shuffles and batches, which can then be read by index. None if it does more than that."""
    sampler, dataset = loader.sampler, loader.dataset
    if type(loader) is not DataLoader or isinstance(dataset, IterableDataset):
        return None
    if loader.collate_fn is not default_collate or loader.worker_init_fn is not None:
        return None
    if type(loader.batch_sampler) is not BatchSampler or loader.batch_sampler.sampler is not sampler:
        return None
    if type(sampler) is SubsetRandomSampler:
        return Subset(dataset, sorted(map(int, sampler.indices)))
    in_full = type(sampler) is SequentialSampler or (type(sampler) is RandomSampler and not sampler.replacement)
    return dataset if in_full and len(sampler) == len(dataset) else None  # type: ignore[arg-type]


def stream_source(name: str, stream: Iterable[Any], class_names: Any = None) -> Source:
    """It is gone through once, and held in memory."""
    items, labels, held = [], [], 0
    for data, label in _records(name, stream):
        items.append(item := attempt(partial(as_item, name), data))
        labels.append(plain_label(label))
        held += ITEM_OVERHEAD + (0 if isinstance(item, str) else item.array.nbytes)
        if held > MAX_STREAM_BYTES:
            raise InputError(
                f"{name} can only be read in order, and is over the limit of {MAX_STREAM_BYTES / (1 << 30):.3g} GiB "
                f"after {len(items):,} items. Pass a part of it, or a Dataset that gives items by index."
            )
    source = item_source(name, len(items), lambda indices, _: (items[index] for index in indices))
    source.content_digest = lambda: items_digest(items)
    if any(label is not None for label in labels):
        source.labels = parse_labels(f"The labels of {name}", labels, len(items), class_names)
    return source


def _records(name: str, stream: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    is_batched = isinstance(stream, DataLoader) and stream.batch_sampler is not None
    for record in stream:
        if is_batched and isinstance(record, list) and isinstance(record[0], tuple | dict):  # Left uncollated
            yield from (split_record(name, inner) for inner in record)
            continue
        data, labels = split_record(name, record)
        if not (is_batched or getattr(data, "ndim", 0) == 4 or _is_a_label_each(data, labels)):
            yield data, labels
        elif labels is not None and len(labels) != len(data):
            raise InputError(f"A batch of {name} has {len(data)} images and {len(labels)} labels.")
        else:
            yield from zip(data, [None] * len(data) if labels is None else labels, strict=True)


def _is_a_label_each(data: Any, labels: Any) -> bool:
    """A batch of features or grey images, from something other than a DataLoader."""
    return getattr(data, "ndim", 0) > 1 and np.shape(plain_label(labels)) == (len(data),)
