"""The targets of a run, as the engine opens them: conformed, corrupted and pooled."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial

from csg_torch.corruptions.sources import Corruption
from csg_torch.data.opening import Target
from csg_torch.data.source import Source, pooled
from csg_torch.errors import InputError

CLEAN = "clean"


def prepared_targets(
    targets: Sequence[Target],
    corruptions: Sequence[Corruption],
    conform: Callable[[Source], Source],
    pool: bool,
    seed: int,
) -> list[Target]:
    if corruptions and any(target.severity is not None for target in targets):
        raise InputError("corrupt needs clean targets, but these have severities already.")

    @lru_cache(maxsize=1)
    def conformed(target: Target) -> Source:
        source = conform(target.open())
        source.content_digest = cache(source.content_digest)  # Each of its corruptions asks.
        return source

    def corrupted(target: Target, corruption: Corruption) -> Source:
        return conform(corruption.wrap(conformed(target), seed))

    prepared = []
    for target in targets:
        name, prefix = (CLEAN, "") if corruptions and len(targets) == 1 else (target.name, f"{target.name}/")
        prepared.append(replace(target, name=name, open=partial(conformed, target)))
        prepared += [
            Target(
                prefix + corruption.name, corruption.severity, partial(corrupted, target, corruption), target.on_disk
            )
            for corruption in corruptions
        ]
    for (name, _), times in Counter((target.name, target.severity) for target in prepared).items():
        if times > 1:
            raise InputError(f"Two targets have the same name, {name!r}. In Python, name each in a dictionary.")
    return _pooled(prepared) if pool else prepared


def _pooled(targets: Sequence[Target]) -> list[Target]:
    by_name: dict[str, list[Target]] = {}
    for target in targets:
        by_name.setdefault(target.name, []).append(target)
    for name, parts in by_name.items():
        if len(parts) > 1 and any(part.severity is None for part in parts):
            raise InputError(
                f"Two sets are named {name!r}, and only one has severities, so they cannot be pooled. "
                "Compare them separately or, in Python, name each in a dictionary."
            )

    def join(name: str, parts: list[Target]) -> Source:
        return pooled(name, [part.open() for part in parts])

    return [
        parts[0] if len(parts) == 1 else Target(name, None, partial(join, name, parts), parts[0].on_disk)
        for name, parts in by_name.items()
    ]
