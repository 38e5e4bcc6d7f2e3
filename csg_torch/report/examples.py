"""The rows that a page shows close up, and their pictures."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from csg_torch.records import Images, TargetResult
from csg_torch.report.tables import images_in_order
from csg_torch.report.thumbnails import Thumbnails
from csg_torch.report.wording import worst_first

MOST_EXAMPLES = 6
_UNFLAGGED_EXAMPLES = 2
_IMAGES_A_SIDE = 8
_POINTS_A_SIDE = 1000


class Shown(NamedTuple):
    position: int  # In its source
    name: str | None
    picture: np.ndarray | None


class Example(NamedTuple):
    record: dict[str, Any]  # Its row of the table
    images: Images
    culprits: list[Shown]  # Of the target, furthest from the reference first
    typical: list[Shown]  # Of the reference, in the random order of their draw


class MapPoints(NamedTuple):
    """Each is [n,2], within the unit square."""

    reference: np.ndarray
    target: np.ndarray
    culprits: np.ndarray  # Those that have a place: with `score_all`, some were not in the scored sample.


def choose_examples(
    results: Sequence[TargetResult], records: Sequence[dict[str, Any]], thumbnails: Thumbnails | None
) -> list[Example]:
    """Lowest CSG first, except that each target has a turn before any has another."""
    thumbnails = thumbnails or Thumbnails(None, [])
    rows = [row for result in results for row in result.rows]
    scored = [at for at, row in enumerate(rows) if row.images is not None and row.csg is not None]
    scored.sort(key=lambda at: worst_first(records[at]))
    suspect = [at for at in scored if records[at]["shifted"] is not False]
    counts: Counter[str] = Counter()
    turns = {}
    for at in suspect or scored[:_UNFLAGGED_EXAMPLES]:
        counts[records[at]["target"]] += 1
        turns[at] = counts[records[at]["target"]]
    chosen = sorted(sorted(turns, key=turns.__getitem__)[:MOST_EXAMPLES], key=lambda at: records[at]["csg"])

    examples = []
    for at in chosen:
        record, images = records[at], rows[at].images
        assert images is not None
        ranked = rows[at].all_images or images
        order = images_in_order(ranked, _IMAGES_A_SIDE)
        furthest = order[ranked.is_target[order]]
        theirs = thumbnails.of_target(record["target"], record["severity"], ranked.indices[furthest])
        drawn = np.flatnonzero(~images.is_target)
        ours = thumbnails.of_reference(images.indices[drawn], _IMAGES_A_SIDE)
        typical = drawn[np.isin(images.indices[drawn], list(ours))]
        examples.append(Example(record, images, _shown(ranked, furthest, theirs), _shown(images, typical, ours)))
    return examples


def map_points(example: Example) -> MapPoints:
    images = example.images
    assert images.layout is not None
    points = in_unit_square(images.layout)
    shown = images.is_target & np.isin(images.indices, [culprit.position for culprit in example.culprits])
    sides = (points[images.is_target == side][:_POINTS_A_SIDE] for side in (False, True))
    return MapPoints(next(sides), next(sides), points[shown])


def in_unit_square(layout: np.ndarray) -> np.ndarray:
    """Centred, and scaled alike in both directions."""
    low, high = layout.min(0), layout.max(0)
    return (layout - (low + high) / 2) / ((high - low).max() or 1) + 0.5


def _shown(images: Images, chosen: np.ndarray, pictures: dict[int, np.ndarray]) -> list[Shown]:
    return [
        Shown(index, None if images.names is None else images.names[at], pictures.get(index))
        for at, index in zip(chosen, images.indices[chosen].tolist(), strict=True)
    ]
