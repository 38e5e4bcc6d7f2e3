"""Datasets of Hugging Face's `datasets`, which is imported only by those who pass one."""

from typing import Any

import numpy as np

from csg_torch.data.datasets import dataset_source
from csg_torch.data.labels import parse_labels
from csg_torch.data.objects import encoded_source, record_keys
from csg_torch.data.source import Source, require_count
from csg_torch.data.streams import stream_source


def is_hugging_face(given: Any) -> bool:
    return any(kind.__module__.startswith("datasets.") for kind in type(given).__mro__)


def hugging_face_source(name: str, dataset: Any, workers: int = 0) -> Source:
    features = dataset.features or {}
    images = [key for key, feature in features.items() if type(feature).__name__ == "Image"]
    label = record_keys(name, ["image", *features])[1]
    named = [key for key, feature in features.items() if type(feature).__name__ == "ClassLabel"]
    label = label or (named[0] if len(named) == 1 else None)
    class_names = getattr(features.get(label), "names", None)
    if not hasattr(dataset, "__len__"):
        return stream_source(name, dataset, class_names)
    require_count(name, len(dataset))
    labels = label and dataset.select_columns([label]).with_format("arrow")[:][label].to_pylist()
    if dataset.format["type"] == "custom":  # A transform, which may change images and labels alike
        return dataset_source(name, dataset, workers, class_names=class_names, likely_labels=labels)
    key = images[0] if len(images) == 1 and "pixel_values" not in features else record_keys(name, list(features))[0]
    if key in images:
        # Still encoded, so that they are decoded in threads and as files are.
        column = dataset.select_columns([key]).with_format("arrow")
        source = encoded_source(name, len(dataset), lambda index: column[index][key][0].as_py())
    else:
        source = dataset_source(name, dataset.select_columns([key]).with_format("numpy"), workers)
    if label is None:
        return source
    if class_names and np.all(np.array(labels) == -1):
        return source.noted("Its labels are all -1, which means withheld, so it has no classes.")
    source.labels = parse_labels(f"The labels of {name}", labels, source.count, class_names)
    return source
