"""The public functions of a single set of images: `complexity` and `corrupt`."""

from importlib import import_module
from typing import Any

import numpy as np
import torch

from csg_torch.corruptions.sources import built_in, suite_and_recipe
from csg_torch.corruptions.suites import SUITES
from csg_torch.data.arrays import array_source, channels_first, image_axes
from csg_torch.data.opening import open_photos, open_source
from csg_torch.engine import draws
from csg_torch.engine.measure import Measured, measure, require_within_limit, with_search_chosen
from csg_torch.engine.reference import fit_reference
from csg_torch.errors import InputError, require_choice
from csg_torch.metric.spectrum import MAX_CLASSES
from csg_torch.report.complexity_result import Complexity
from csg_torch.report.provenance import describe_run
from csg_torch.runtime.batching import run_in_batches
from csg_torch.runtime.devices import Budget, pick_device
from csg_torch.runtime.flags import fixed_flags
from csg_torch.runtime.progress import Callback, Meter, reporting
from csg_torch.runtime.tensors import as_tensor
from csg_torch.settings import EVERY_IMAGE, Settings, checked_integer


@fixed_flags()
def complexity(source: Any, *, progress: bool | Callback | None = None, **given: Any) -> Complexity:
    """The K-class CSG of one labelled set. Unless told otherwise it uses every image, and the code alone."""
    settings = Settings.resolve(**{**EVERY_IMAGE, **given})
    if settings.deduplicate:
        raise InputError("deduplicate is a setting of comparisons; complexity has no use for it.")
    device = pick_device(settings.device)
    opened = open_source(source, "the source")
    if opened.labels is None or not 2 <= len(opened.labels.classes) <= MAX_CLASSES:
        raise InputError(f"complexity needs labels of 2 to {MAX_CLASSES:,} classes, which {opened.name} does not have.")
    counts = opened.labels.counts
    most = min(settings.max_per_set or opened.count, counts.min() if settings.balance else opened.count)
    require_within_limit(opened.name, int(np.minimum(counts, most).sum()), settings.projection)

    with reporting(progress) as callback:
        fitted = fit_reference(opened, settings, device, callback)
        meter = Meter(callback, "Scoring", 1)
        rows = draws.capped(fitted.scored_rows, fitted.codes, most)
        present, codes, counts = np.unique(fitted.codes[rows], return_inverse=True, return_counts=True)
        settings = with_search_chosen(settings, fitted.features, counts.tolist())
        asked = draws.ranks_within(codes) < (settings.samples or len(codes))
        tensors = [torch.from_numpy(part).to(device)[None] for part in (rows, codes, np.array(len(rows)), asked)]

        def run(_: list[int], budget: Budget) -> Measured:
            return measure(
                fitted.features[tensors[0]],
                *tensors[1:],
                most_queries=int(asked.sum()),
                class_count=len(present),
                class_sizes=torch.tensor([int(np.median(counts))], device=device),
                settings=settings,
                tile_bytes=budget.tile,
            )

        ((_, measured),) = run_in_batches([1], Budget.of(device, settings.max_memory), run)
        meter(1)
    csg, overlap, similarity, eigenvalues = (field[0].cpu().numpy() for field in measured.spectrum)
    return Complexity(
        csg=float(csg),
        classes=[opened.labels.classes[code] for code in present],
        k=int(measured.k),
        counts=counts,
        S=overlap,
        W=similarity,
        eigenvalues=eigenvalues,
        layout=None if measured.layout is None else measured.layout[0].cpu().numpy(),
        layout_classes=codes[asked],
        run=describe_run(fitted.name, fitted.notes, settings, device, opened.is_features),
    )


@fixed_flags()
def corrupt(
    images: Any,
    name: str,
    severity: int | None = None,
    suite: str | None = None,
    seed: int = 0,
    frost_photos: Any = None,
) -> Any:
    """A corrupted copy of a batch of grey or colour images, of the same type, layout, range and device.

    The suite is CIFAR-C if it has the name, and its severity is then 3 unless given.
    """
    if suite is None:
        suite, name = suite_and_recipe(name)
    require_choice("suite", suite, SUITES)
    if severity is None and SUITES[suite].severities != (None,):
        severity = 3
    data = images if isinstance(images, np.ndarray) else as_tensor("images", images)
    source = array_source("images", data)
    corruption = built_in(name, severity, suite, open_photos(frost_photos))
    corrupted = corruption.wrap(source, checked_integer("seed", seed))
    result = as_tensor("images", data).clone()
    planes = channels_first(result, image_axes("images", data.shape, prefer_first=isinstance(data, torch.Tensor)))
    for indices, items in corrupted.read(np.arange(source.count)):
        values = items if source.values.scale == 1 else items.double() / (source.values.scale or 1)
        planes[indices[0] : indices[-1] + 1, : items.shape[1]] = (
            values if result.is_floating_point() or values is items else values.round()
        )
    if isinstance(images, torch.Tensor):
        return result.to(images.dtype)
    if hasattr(images, "__cuda_array_interface__"):
        # CuPy's arrays do not name their library.
        library = images.__array_namespace__() if hasattr(images, "__array_namespace__") else import_module("cupy")
        return library.from_dlpack(result)
    return result.numpy().astype(images.dtype, copy=False) if isinstance(images, np.ndarray) else result.numpy()
