import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from csg_torch.neighbors.bytes_numba import byte_norms, byte_products


@given(
    queries=st.integers(1, 35),
    points=st.sampled_from([1, 2, 33, 511, 513, 1100]),
    dimensions=st.sampled_from([1, 15, 16, 17, 64, 784, 3001]),
    black=st.sampled_from([0, 0.9, 1]),
)
def test_products_of_bytes_are_exact_at_awkward_sizes(queries, points, dimensions, black):
    generator = torch.Generator().manual_seed(queries)
    x = torch.randint(-128, 128, (2, queries + points, dimensions), dtype=torch.int8, generator=generator)
    x[torch.rand(x.shape, generator=generator) < black] = -128
    assert torch.equal(byte_norms(x[0]), x[0].double().square().sum(1))
    a, b = x[:, :queries], x[:, queries:]
    assert torch.equal(byte_products(a, b).double(), a.double() @ b.double().mT)


@pytest.mark.parametrize("value", [-128, 127])
def test_the_largest_sums_do_not_overflow(value):
    a, b = (torch.full((1, 3, 2**17 - 1), v, dtype=torch.int8) for v in (-128, value))
    assert byte_products(a, b).unique().tolist() == [-128 * value * (2**17 - 1)]
    assert byte_norms(b[0]).unique().tolist() == [value**2 * (2**17 - 1)]
