"""What can be checked of the CUDA kernels with no GPU. With one, test_tsne.py runs them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

triton = pytest.importorskip("triton")


@pytest.mark.skipif(
    triton.__version__.startswith("3.6.") and np.lib.NumpyVersion(np.__version__) >= "2.4.0",
    reason="Triton 3.6's interpreter cannot run a loop under NumPy 2.4 or later",
)
def test_kernels_match_the_reference_in_the_interpreter():
    # Triton reads the variable when a kernel is defined, so this needs a process of its own.
    program = (
        "from csg_torch.tsne.descent_triton import descend; from tests.test_tsne import assert_matches_reference;"
        "assert_matches_reference(descend, [3, 37, 261], steps=2)"
    )
    environment = {**os.environ, "TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, "-c", program], env=environment, cwd=Path(__file__).parents[1], check=True)


@pytest.mark.parametrize(("name", "warps"), [("repel", 1), ("attract_and_move", 2)])
def test_kernels_compile_for_an_h100_with_the_fast_reciprocal(name, warps):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from csg_torch.tsne import descent_triton

    kernel = getattr(descent_triton, name)
    kinds = {"lengths": "*i32", "columns": "*i32", "starts": "*i64", "NATIVE": "constexpr"}
    kinds |= dict.fromkeys(["exaggeration", "momentum"], "fp32") | dict.fromkeys(kernel.do_not_specialize, "i32")
    source = ASTSource(kernel, {name: kinds.get(name, "*fp32") for name in kernel.arg_names}, {"NATIVE": True})
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options={"num_warps": warps})
    assert "rcp.approx.ftz.f32" in compiled.asm["ptx"]
    assert ".f64" not in compiled.asm["ptx"]
