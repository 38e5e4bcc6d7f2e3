"""Running `csg` in the tests, small files to run it on, and comparing what comes out."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from csg_torch.cli.app import main
from tests.samples import blobs

QUICK = ("--projection", "none", "--device", "cpu", "-q")


class Ended(NamedTuple):
    code: int
    out: str
    err: str


def run_csg(*arguments):
    """In this process, since each new one spends seconds on importing torch."""
    out, err = io.StringIO(), io.StringIO()
    argv = patch.object(sys, "argv", ["csg", *map(str, arguments)])
    with argv, redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
        main()
    return Ended(ended.value.code or 0, out.getvalue(), err.getvalue())


def saved_blobs(path, seed, shift=0.0, sizes=(60, 60, 60)):
    features, labels = blobs(sizes, seed, shift)
    np.savez(path, images=features, labels=labels)
    return path


def assert_same(found, expected):
    assert found.to_dict() == expected.to_dict()
    pd.testing.assert_frame_equal(found.culprits(), expected.culprits(), check_exact=True)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
