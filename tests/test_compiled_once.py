import torch

import csg_torch as csg
from csg_torch.neighbors import bounded_numba, bytes_numba
from csg_torch.neighbors import kernels_numba as search_kernels
from csg_torch.tsne import descent_numba
from csg_torch.tsne import kernels_numba as tsne_kernels

KERNELS = [
    tsne_kernels.run_exactly,
    descent_numba._run_alone,
    search_kernels.search_points,
    search_kernels.search_products,
    bytes_numba._multiply,
    bounded_numba._search,
]


def work(count, size, width):
    generator = torch.Generator().manual_seed(size)
    csg.functional.tsne(torch.randn(count, size // 3, 5, generator=generator), lengths=[size // 3, 40, 2][:count])
    csg.functional.tsne(torch.randn(1, 40, 5, generator=generator))
    pixels = torch.randint(256, (count, size, width), generator=generator, dtype=torch.uint8)
    order = torch.arange(size).expand(count, -1)
    for x in (pixels, pixels[..., : width // 100]):
        csg.functional.csg(x, order % 2, k=3, queries=order < size // 8, weights="equal")


def test_no_kernel_is_compiled_again_for_another_size(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: False)
    work(1, 1600, 1536)
    compiled = [len(kernel.signatures) for kernel in KERNELS]
    assert all(compiled)
    work(3, 1901, 1501)
    work(2, 130, 100)
    assert [len(kernel.signatures) for kernel in KERNELS] == compiled
