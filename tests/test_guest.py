"""The library inside another program: it changes nothing global, and nothing global changes its results."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import torch

import csg_torch as csg
from tests.samples import digit_halves

REFERENCE, TARGET = digit_halves(2)


def table(device="cpu", seed=0):
    return csg.compare(
        REFERENCE, TARGET, corrupt=["gaussian_noise", "fog"], severities=1, device=device, seed=seed
    ).table


@pytest.fixture(scope="module")
def expected():
    return table()


def global_state():
    return (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
        torch.get_num_threads(),
        torch.get_default_dtype(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.mkldnn.enabled,
        torch.backends.mkldnn.matmul.fp32_precision,
        torch.backends.cuda.matmul.fp32_precision,
        torch.backends.cudnn.conv.fp32_precision,
        torch.backends.cudnn.benchmark,
    )


@contextmanager
def changed(read, write, value):
    before = read()
    write(value)
    try:
        yield
    finally:
        write(before)


CALLERS = {
    "plain": torch.enable_grad,
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "inference mode": torch.inference_mode,
    "float64": lambda: changed(torch.get_default_dtype, torch.set_default_dtype, torch.float64),
    "bfloat16": lambda: changed(torch.get_default_dtype, torch.set_default_dtype, torch.bfloat16),
    "low precision": lambda: changed(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "medium"),
    "deterministic": lambda: changed(
        torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms, True
    ),
    "no oneDNN": lambda: torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
    "another default device": lambda: torch.device("meta"),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_the_callers_modes_change_nothing_and_are_kept(caller, expected, capfd):
    with CALLERS[caller]():
        before = global_state()
        found = table()
        assert global_state() == before
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert capfd.readouterr() == ("", "")


def test_calls_from_several_threads_give_what_each_gives_alone(expected):
    shared = csg.Detector(device="cpu").fit(REFERENCE)
    alone, before = shared.compare(TARGET).table, global_state()
    with ThreadPoolExecutor(4) as pool:
        fits = [pool.submit(table) for _ in range(2)]
        checks = [pool.submit(shared.compare, TARGET) for _ in range(6)]
    for fit in fits:
        pd.testing.assert_frame_equal(fit.result(), expected, check_exact=True)
    for check in checks:
        pd.testing.assert_frame_equal(check.result().table, alone, check_exact=True)
    assert global_state() == before


def test_importing_loads_nothing_heavy():
    code = "import sys, csg_torch; print([m for m in ('torch', 'numpy', 'pandas', 'numba') if m in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


@pytest.mark.cuda
def test_the_callers_stream_autocast_and_tf32_change_nothing():
    alone = table("cuda")
    with torch.cuda.stream(torch.cuda.Stream()), torch.autocast("cuda"), CALLERS["low precision"]():
        pd.testing.assert_frame_equal(table("cuda"), alone, check_exact=True)


@pytest.mark.cuda
def test_only_the_chosen_gpu_is_used():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    torch.cuda.reset_peak_memory_stats(0)
    before = torch.cuda.max_memory_allocated(0)
    assert table("cuda:1").csg.notna().all()
    assert (torch.cuda.max_memory_allocated(0), torch.cuda.current_device()) == (before, 0)


@pytest.mark.cuda
def test_the_stages_never_wait_for_the_host():
    from csg_torch.stats.sample import Sample
    from csg_torch.stats.two_sample import p_values
    from csg_torch.tsne.schedule import lay_out

    x, lengths = torch.randn(4, 300, 40, device="cuda"), torch.tensor([300, 200, 100, 50], device="cuda")
    rows = torch.arange(300, device="cuda").expand(4, -1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        lay_out(x, lengths, 0, 1 << 30)
        p_values(x, Sample(rows, rows % 2 == 1, lengths), [slice(None)], 1 << 30)
    assert [event.name for event in profile.events() if "DtoH" in event.name] == []
