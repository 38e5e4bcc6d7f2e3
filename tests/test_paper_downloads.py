import hashlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from csg_torch.errors import Cancelled, InputError
from csg_torch.paper.downloads import Download, fetched, unpacked
from tests.loopback import Server, packed

CONTENT = random.Random(0).randbytes(2_500_000)


def silent(_):
    pass


@pytest.fixture
def server():
    with Server() as running:
        yield running


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".lock")


def test_a_file_is_downloaded_once_with_progress(server, tmp_path):
    download, states = server.offer("a.bin", CONTENT), []
    assert fetched(download, tmp_path / "new", states.append).read_bytes() == CONTENT
    done = [state.done for state in states if state.stage == "Downloading a.bin"]
    assert done == sorted(done)
    assert len(set(done)) > 2
    assert done[-1] == len(CONTENT)
    fetched(download, tmp_path / "new", silent)
    assert len(server.requests) == 1


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_download_fails_and_then_resumes(server, tmp_path, ranges):
    download = server.offer("a.bin", CONTENT)
    server.ranges, server.cut_after = ranges, 1_200_000
    with pytest.raises(ConnectionError, match="1,300,000 bytes early"):
        fetched(download, tmp_path, silent)
    assert visible(tmp_path) == ["a.bin.partial"]
    server.cut_after = None
    assert fetched(download, tmp_path, silent).read_bytes() == CONTENT
    assert server.requests[-1] == ("/a.bin", "bytes=1200000-")
    assert visible(tmp_path) == ["a.bin"]


@given(length=st.integers(0, 20))
def test_any_head_of_the_file_is_completed(tmp_path_factory, length):
    folder = tmp_path_factory.mktemp("head")
    (folder / "a.bin.partial").write_bytes(CONTENT[:length])
    with Server() as server:
        assert fetched(server.offer("a.bin", CONTENT[:20]), folder, silent).read_bytes() == CONTENT[:20]


def test_a_leftover_longer_than_the_file_does_not_block_the_download(server, tmp_path):
    (tmp_path / "a.bin.partial").write_bytes(bytes(100))
    download = server.offer("a.bin", b"short")
    with pytest.raises(ConnectionError, match="wrong checksum"):
        fetched(download, tmp_path, silent)
    assert fetched(download, tmp_path, silent).read_bytes() == b"short"


def test_wrong_bytes_are_discarded(server, tmp_path):
    download = server.offer("a.bin", CONTENT)
    server.files["/a.bin"] = b"<html>Please sign in</html>"
    with pytest.raises(ConnectionError, match="wrong checksum"):
        fetched(download, tmp_path, silent)
    assert visible(tmp_path) == []


def test_a_missing_file_names_its_address_and_its_place(server, tmp_path):
    with pytest.raises(ConnectionError, match=r"gone\.bin could not be downloaded.*404.*save it as"):
        fetched(Download(f"{server.url}/gone.bin", "md5", ""), tmp_path, silent)
    assert visible(tmp_path) == []


def test_a_users_damaged_archive_is_refused_and_kept(server, tmp_path):
    (tmp_path / "a.bin").write_bytes(CONTENT[:-1])
    with pytest.raises(InputError, match=r"a\.bin is cut short or damaged"):
        fetched(server.offer("a.bin", CONTENT), tmp_path, silent)
    assert (tmp_path / "a.bin").read_bytes() == CONTENT[:-1]
    assert not server.requests


def test_two_runs_share_one_download(server, tmp_path):
    download, together = server.offer("set.tar", packed("set.tar", {"set/a": CONTENT})), threading.Barrier(2)

    def run(_):
        together.wait()
        return (unpacked(download, tmp_path / "set", silent) / "a").read_bytes()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, range(2))) == [CONTENT] * 2
    assert len(server.requests) == 1


@pytest.mark.parametrize("name", ["set.zip", "set.tar", "set.tar.gz"])
def test_archives_unpack_and_are_then_not_needed(server, tmp_path, name):
    content = packed(name, {"set/a": b"1", "set/deep/b": CONTENT})
    download = server.offer(name, content)._replace(algorithm="md5", checksum=hashlib.md5(content).hexdigest())
    folder = unpacked(download, tmp_path / "set", silent)
    assert ((folder / "a").read_bytes(), (folder / "deep/b").read_bytes()) == (b"1", CONTENT)
    assert visible(tmp_path) == ["set", name]
    (tmp_path / name).unlink()
    assert unpacked(download, tmp_path / "set", silent) == folder
    assert len(server.requests) == 1


def test_interrupted_unpacking_leaves_no_folder(server, tmp_path):
    download = server.offer("set.tar", packed("set.tar", {"set/a": CONTENT, "set/b": CONTENT}))
    with pytest.raises(Cancelled):
        unpacked(download, tmp_path / "set", lambda state: not (state.stage.startswith("Unpacking") and state.done))
    assert visible(tmp_path) == ["set.tar"]


def test_what_a_killed_run_unpacked_is_cleared_away(server, tmp_path):
    (tmp_path / ".set.partial/set").mkdir(parents=True)
    (tmp_path / ".set.partial/set/stale").touch()
    folder = unpacked(server.offer("set.tar", packed("set.tar", {"set/a": b"1"})), tmp_path / "set", silent)
    assert (visible(tmp_path), visible(folder)) == (["set", "set.tar"], ["a"])


@pytest.mark.parametrize("name", ["set.zip", "set.tar"])
@pytest.mark.parametrize("entry", ["../../outside", "set/../../../outside", "{root}/outside"])
def test_nothing_lands_outside_the_folder(server, tmp_path, name, entry):
    download = server.offer(name, packed(name, {"set/a": b"1", entry.format(root=tmp_path): b"2"}))
    with pytest.raises(InputError, match="outside its folder"):
        unpacked(download, tmp_path / "data/set", silent)
    assert (visible(tmp_path), visible(tmp_path / "data")) == (["data"], [name])


def test_links_are_not_made(server, tmp_path):
    download = server.offer("set.tar", packed("set.tar", {"set/link": str(tmp_path), "set/link/outside": b"2"}))
    assert not (unpacked(download, tmp_path / "data/set", silent) / "link").is_symlink()
    assert visible(tmp_path) == ["data"]
