"""The built-in search against FAISS, for the same neighbours. The rule for `neighbors="auto"` is set from this."""

from functools import partial

import torch

from benchmarks import common
from csg_torch.extras import require_back_ends
from csg_torch.neighbors.choice import fastest_search, search_for
from csg_torch.neighbors.points import on_grid
from csg_torch.neighbors.rough import propose_by_products
from csg_torch.neighbors.search import nearest
from csg_torch.neighbors.shortlist import nearest_by
from csg_torch.runtime.devices import Budget
from csg_torch.runtime.flags import fixed_flags

CASES = [  # Problems, points, queries, dimensions, k, bytes
    (16, 500, 500, 2, 20, False),
    (16, 500, 500, 82, 20, False),
    (4, 500, 500, 2_048, 20, False),
    (4, 2_000, 2_000, 2, 20, False),
    (4, 2_000, 2_000, 32, 20, False),
    (4, 2_000, 2_000, 82, 20, False),
    (4, 2_000, 2_000, 82, 91, False),
    (1, 2_000, 2_000, 512, 20, False),
    (1, 2_000, 2_000, 512, 91, False),
    (1, 10_000, 2_500, 64, 20, False),
    (1, 10_000, 2_500, 82, 91, False),
    (1, 10_000, 1_000, 512, 20, False),
    (1, 10_000, 500, 2_048, 20, False),
    (1, 25_000, 2_500, 64, 20, False),
    (1, 25_000, 1_000, 256, 20, False),
    (1, 50_000, 2_500, 2, 3, False),
    (1, 50_000, 2_500, 32, 20, False),
    (1, 50_000, 500, 64, 20, False),
    (1, 50_000, 2_500, 64, 3, False),
    (1, 50_000, 2_000, 82, 91, False),
    (1, 50_000, 500, 512, 20, False),
    (1, 200_000, 2_000, 64, 20, False),
    (1, 10_000, 500, 3_072, 20, True),
]


def case(problems, points, queries, dimensions, k, as_bytes, device, repeats):
    generator = torch.Generator().manual_seed(0)
    # Features vary in far fewer directions than they have columns.
    x = torch.randn(problems, points, 16, generator=generator) @ torch.randn(16, dimensions, generator=generator)
    x = (x * 10 + 128).clamp(0, 255).byte() if as_bytes else x
    lengths = torch.full((problems,), points, device=device)
    asked = torch.arange(queries, device=device).expand(problems, -1)
    arguments = on_grid(x.to(device), lengths), lengths, k, Budget.of(device).tile, asked
    row = {"problems": problems, "points": points, "queries": queries, "width": dimensions, "k": k, "bytes": as_bytes}
    row["auto"] = fastest_search(x[0].to(device), points, queries)
    searches = {name: partial(search_for(name), *arguments) for name in ("torch", "faiss")}
    # The two ways between which the built-in search chooses
    searches["direct"] = partial(nearest, *arguments)
    if device.type == "cpu":
        searches["shortlist"] = partial(nearest_by, partial(propose_by_products, tile_bytes=arguments[3]), *arguments)
    expected, *others = (search() for search in searches.values())
    assert all(torch.equal(*pair) for found in others for pair in zip(found, expected, strict=True))
    return row | {f"{name} ms": 1000 * common.timed(search, repeats)[1] for name, search in searches.items()}


@fixed_flags()
def main():
    options = common.parser(__doc__).parse_args()
    require_back_ends("none", "faiss", str(options.device))
    print(common.machine(options.device))
    cases, repeats = (CASES[:1], 1) if options.quick else (CASES, 3)
    common.show("Equal neighbours", [case(*sizes, options.device, repeats) for sizes in cases])


if __name__ == "__main__":
    main()
