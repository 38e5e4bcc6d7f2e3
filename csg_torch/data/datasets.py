"""Whatever gives items by index: a `Dataset`, or a list."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset

from csg_torch.data.ahead import Fetch, Fetched, attempt
from csg_torch.data.arrays import array_source
from csg_torch.data.image_files import paths_source
from csg_torch.data.items import item_source
from csg_torch.data.labels import parse_labels
from csg_torch.data.objects import as_item, items_digest, plain_label, split_record
from csg_torch.data.pictures import Item, Unreadable
from csg_torch.data.source import Source, require_count
from csg_torch.errors import InputError

_CHECKED = 32
_LEAST_FOR_WORKERS = 256  # Starting them takes longer than reading fewer items.
_BATCH_BYTES = 8 << 20
_MOST_DIGESTED = 1 << 30  # Values. To identify a dataset, all of it is read.


def dataset_source(
    name: str, dataset: Any, workers: int = 0, labels: Any = None, class_names: Any = None, likely_labels: Any = None
) -> Source:
    """`workers` are processes, since a dataset need not be safe in threads. `labels` saves looking for them."""
    count = len(dataset)
    require_count(name, count)
    records = _Records(name, dataset)
    if type(dataset) is TensorDataset and labels is None:
        return array_source(name, *split_record(name, dataset.tensors))
    if _is_plain_folder(dataset):
        source = paths_source(name, [path for path, _ in dataset.samples])
    else:
        source = _read_by_item(records, partial(_fetch, records, workers))
    if labels is None:
        listed = likely_labels or _listed_labels(dataset)
        labels = _labels(records, workers, listed)
        if listed is None or labels is listed:  # Otherwise its items are numbered in another way than its classes.
            class_names = class_names or _class_names(dataset)
    if labels is not None:
        source.labels = parse_labels(f"The labels of {name}", labels, count, class_names)
    return source


class _Records(torch.utils.data.Dataset[Any]):
    def __init__(self, name: str, dataset: Any) -> None:
        self.name, self.dataset = name, dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, request: tuple[str, int]) -> Any:
        """An item or a label. An error is returned, because a worker would wrap it in its traceback."""
        what, index = request
        try:
            return attempt(self.item if what == "item" else self.label, index)
        except InputError as error:
            return error

    def item(self, index: int) -> Item:
        return as_item(self.name, self._record(index)[0])

    def label(self, index: int) -> Any:
        """In a list, to be told from the reason why an item cannot be read."""
        return [plain_label(self._record(index)[1])]

    def _record(self, index: int) -> tuple[Any, Any]:
        try:
            return split_record(self.name, self.dataset[index])
        except OSError as error:  # A missing or damaged file. Any other error is a fault in the dataset's code.
            raise Unreadable(str(error)) from error


def _answers(records: _Records, workers: int, what: str, indices: Sequence[int], item_bytes: int) -> Iterator[Any]:
    requests = [(what, index) for index in indices]
    answers: Iterator[Any] = (records[request] for request in requests)
    if workers and len(requests) >= _LEAST_FOR_WORKERS:
        size = min(max(_BATCH_BYTES // max(item_bytes, 1), 1), 64)
        # With a generator of its own, it leaves the global one as it is.
        loader = DataLoader(
            records, size, sampler=requests, num_workers=workers, collate_fn=list, generator=torch.Generator()
        )
        answers = (answer for batch in loader for answer in batch)
    for answer in answers:
        if isinstance(answer, InputError):
            raise answer
        yield answer


def _fetch(records: _Records, workers: int, indices: Sequence[int], item_bytes: int) -> Iterator[Fetched]:
    return _answers(records, workers, "item", indices, item_bytes)


def _read_by_item(records: _Records, fetch: Fetch) -> Source:
    source = item_source(records.name, len(records), fetch)
    item_values = math.prod(source.shape)

    def digest(indices: Sequence[int]) -> str:
        return items_digest(fetch(indices, 4 * item_values))

    if digest(_spread(source.count, 8)) != digest(_spread(source.count, 8)):
        return source.noted("Its items change from one reading to the next: random augmentation can look like shift.")
    if source.count * item_values > _MOST_DIGESTED:
        return source
    return replace(source, content_digest=lambda: digest(range(source.count)))


def _spread(count: int, most: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, most).astype(int)).tolist()


def _labels(records: _Records, workers: int, listed: list[Any] | None) -> list[Any] | None:
    """From the dataset's own list, if that agrees with a sample of its items, and else from every item."""
    if all(records["label", index] == [None] for index in _spread(len(records), 2)):  # Items may be costly to make.
        return None
    answers = {index: records["label", index] for index in _spread(len(records), _CHECKED)}
    sample = {index: answer[0] for index, answer in answers.items() if isinstance(answer, list)}
    if all(label is None for label in sample.values()):
        return None
    if listed is not None and all(listed[index] == label for index, label in sample.items()):
        return listed
    labels = []
    for index, answer in enumerate(_answers(records, workers, "label", range(len(records)), 0)):
        if isinstance(answer, str):
            raise InputError(
                f"Item {index} of {records.name} cannot be read ({answer}), so its label is unknown. "
                "To have it skipped, pass (dataset, labels)."
            )
        labels.append(answer[0])
    return labels


def _listed_labels(dataset: Any) -> list[Any] | None:
    if type(dataset) is Subset:
        inner = _listed_labels(dataset.dataset)
        return inner and [inner[index] for index in dataset.indices]
    if type(dataset) is ConcatDataset:
        parts = [_listed_labels(part) for part in dataset.datasets]
        return None if None in parts else [label for part in parts for label in part or ()]
    for attribute in ("targets", "labels", "_labels"):
        listed = plain_label(getattr(dataset, attribute, None))
        if isinstance(listed, list) and len(listed) == len(dataset):
            change = getattr(dataset, "target_transform", None) or (lambda label: label)
            return [plain_label(change(label)) for label in listed]
    return None


def _class_names(dataset: Any) -> list[Any] | None:
    """torchvision's `classes`, unless the labels may have been renumbered since."""
    if type(dataset) is Subset:
        return _class_names(dataset.dataset)
    if type(dataset) is ConcatDataset:
        parts = [_class_names(part) for part in dataset.datasets]
        return parts[0] if parts.count(parts[0]) == len(parts) else None
    names = getattr(dataset, "classes", None)
    if not isinstance(names, list | tuple) or getattr(dataset, "target_transform", None):
        return None
    if all(isinstance(name, str) and name.startswith(f"{at} - ") for at, name in enumerate(names)):
        return None  # MNIST's "0 - zero" would match no other source's 0.
    return [name[0] if isinstance(name, tuple) else name for name in names]  # ImageNet has synonyms.


def _is_plain_folder(dataset: Any) -> bool:
    """Its files are read directly, which is faster and keeps their names."""
    kind = type(dataset)
    if (kind.__module__, kind.__name__) != ("torchvision.datasets.folder", "ImageFolder"):
        return False
    return dataset.transform is None and dataset.loader.__module__ == kind.__module__
