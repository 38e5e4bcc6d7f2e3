"""Runs on a real Ray cluster, which each test starts on this machine's loopback."""

import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest
from PIL import Image
from safetensors.numpy import save_file

import csg_torch as csg
from csg_torch.runtime.ray_connection import LOCAL, connected
from tests.commands import QUICK, run_csg, saved_blobs
from tests.samples import digit_halves

REFERENCE, TARGET = digit_halves(2)


@pytest.fixture(scope="class")
def cluster():
    with connected(LOCAL) as ray:
        yield ray


def assert_same(found, expected):
    assert found.run.device.endswith("through Ray")
    assert (found.row_records, found.summary_records) == (expected.row_records, expected.summary_records)
    pd.testing.assert_frame_equal(found.culprits(), expected.culprits(), check_exact=True)


@pytest.mark.usefixtures("cluster")
class TestOnOneCluster:
    def test_the_results_equal_a_single_processs_although_a_worker_is_killed(self, tmp_path, device):
        driver, mark = os.getpid(), tmp_path / "killed"

        def dim(image):
            if os.getpid() != driver and not mark.exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return image * 0.97

        detector = csg.Detector(device=device, max_per_set=40).fit(REFERENCE)
        corrupt = {"corrupt": ["gaussian_noise", dim, "contrast"], "severities": [1, 2]}
        expected = detector.compare(TARGET, **corrupt)
        assert not mark.exists()
        assert_same(detector.compare(TARGET, ray=True, **corrupt), expected)
        assert mark.exists()

    def test_files_a_bad_target_and_resuming(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        data = saved_blobs("reference.npz", 0), {f"t{at}": saved_blobs(f"t{at}.npz", at + 1, at) for at in range(5)}
        data[1]["t4"] = "t4.safetensors"
        save_file(dict(np.load("t4.npz")), "t4.safetensors")
        (tmp_path / "t3.npz").write_bytes(b"")
        given = {"device": "cpu", "projection": "none"}
        with pytest.raises(csg.Cancelled):
            csg.compare(*data, ray=True, out="out", progress=lambda p: p.stage != "Comparing" or p.done < 2, **given)
        assert list(tmp_path.glob("out/.journal/*.rows"))
        resumed = csg.compare(*data, ray=True, out="out", page=False, **given)
        assert [bool(result.error) for result in resumed.results] == [False, False, False, True, False]
        assert_same(resumed, csg.compare(*data, **given))

    def test_a_folder_of_images_is_corrupted_on_the_workers(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        for at, (image, label) in enumerate(zip(*REFERENCE, strict=True)):
            (tmp_path / f"images/{label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(image[0].numpy()).save(f"images/{label}/{at}.png")
        given = {"corrupt": "fog", "severities": 1, "embedding": "pixels", "projection": "none", "device": "cpu"}
        assert_same(csg.compare("images", ray=True, **given), csg.compare("images", **given))

    def test_a_workers_input_error_arrives_as_one(self):
        with pytest.raises(csg.InputError, match="returned NaN"):
            csg.compare(REFERENCE, TARGET, corrupt=[lambda x: x / 0], embedding="pixels", projection="none", ray=True)

    def test_another_process_joins_it_by_its_address(self, cluster, tmp_path):
        """That process inherits the token, and the setting that keeps Ray on loopback."""
        files = [saved_blobs(tmp_path / f"{at}.npz", at, at) for at in range(2)]
        command = ["compare", *files, "--json", *QUICK]
        joining = [sys.executable, "-m", "csg_torch", *command, "--ray", cluster.get_runtime_context().gcs_address]
        found = json.loads(subprocess.run(joining, capture_output=True, check=True).stdout)
        assert found["device"].endswith("through Ray")
        assert found["rows"] == json.loads(run_csg(*command).out)["rows"]

    def test_every_socket_of_the_cluster_is_on_loopback(self):
        processes, ends = psutil.Process().children(recursive=True), []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                assert not any(part.endswith("dashboard.py") for part in process.cmdline())
                ends += [end.ip for found in process.net_connections() for end in (found.laddr, found.raddr) if end]
        assert ends
        assert all(ipaddress.ip_address(end.removeprefix("::ffff:")).is_loopback for end in ends)


def test_the_command_starts_and_stops_a_cluster_of_its_own(tmp_path):
    files = [saved_blobs(tmp_path / f"{at}.npz", at, at) for at in range(3)]
    command = ["compare", *files, "--json", *QUICK]
    before = dict(os.environ), signal.getsignal(signal.SIGTERM)
    found = json.loads(run_csg(*command, "--ray").out)
    assert (dict(os.environ), signal.getsignal(signal.SIGTERM)) == before
    assert not {"raylet", "gcs_server"} & {child.name() for child in psutil.Process().children()}
    assert found["device"].endswith("through Ray")
    assert found["rows"] == json.loads(run_csg(*command).out)["rows"]


def test_an_address_with_no_cluster_is_refused_before_the_training():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address, reason in ((f"127.0.0.1:{closed.getsockname()[1]}", "refused"), ("127.0.0.1", "HOST:PORT")):
            with pytest.raises(csg.InputError, match=reason):
                csg.compare(REFERENCE, TARGET, ray=address, progress=lambda state: pytest.fail(state.stage))


def test_without_ray_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(csg.InputError, match="pip install ray"):
        csg.compare(REFERENCE, TARGET, ray=True)
