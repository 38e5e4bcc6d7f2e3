"""A run with an output folder loses nothing, and mixes nothing."""

import errno
import resource
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import csg_torch as csg
from csg_torch.engine import run as engine
from csg_torch.runtime.files import write_atomically
from tests.commands import QUICK, assert_same, contents, run_csg, saved_blobs
from tests.samples import blobs, digit_halves

# So little memory that each row is a batch of its own
SMALL = {"projection": "none", "device": "cpu", "max_memory": 400_000}
ROWS = 12


@pytest.fixture
def files(tmp_path):
    targets = {f"t{at}": saved_blobs(tmp_path / f"t{at}.npz", at + 1, at) for at in range(4)}
    return saved_blobs(tmp_path / "reference.npz", 0), targets


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def scored(monkeypatch):
    """The rows that the engine scores, as it does so."""
    rows, real = [], engine.score_batch

    def score_batch(*arguments):
        found = real(*arguments)
        rows.extend(found)
        return found

    monkeypatch.setattr(engine, "score_batch", score_batch)
    return rows


def compare(files, out=None, **given):
    return csg.compare(*files, out=out, **{"page": False, **SMALL, **given})


def interrupt(files, out, at=2, **given):
    with pytest.raises(csg.Cancelled):
        compare(files, out, progress=lambda state: state.stage != "Comparing" or state.done < at, **given)


@settings(max_examples=5)
@given(st.lists(st.integers(0, 30), min_size=1, max_size=3))
def test_any_interruptions_end_in_the_same_results(stops):
    data = blobs((40, 40, 40), 0), {f"t{at}": blobs((40, 40, 5), at + 1, at) for at in range(3)}
    with tempfile.TemporaryDirectory() as out:
        for calls in stops:
            answers = iter([True] * calls)
            with suppress(csg.Cancelled):
                compare(data, out, progress=lambda _, answers=answers: next(answers, False))
        assert_same(compare(data, out), compare(data))


def test_no_row_is_scored_twice_even_within_a_target(files, out, scored):
    interrupt(files, out, at=1.6)
    assert 0 < len(scored) < ROWS
    assert len(scored) % 3
    first = compare(files, out)
    assert len(scored) == ROWS
    saved = contents(out)
    assert_same(compare(files, out), first)
    assert (len(scored), contents(out)) == (ROWS, saved)
    assert sorted(path.name for path in (out / ".journal").iterdir() if path.name != "lock") == ["run.json"]


def test_a_resumed_run_reloads_its_autoencoder(out):
    data, stages = digit_halves(2), set()
    corrupt = {"corrupt": "gaussian_noise", "severities": [1, 5], "projection": "tsne", "max_per_set": 30}
    interrupt(data, out, **corrupt)
    resumed = compare(data, out, progress=lambda state: stages.add(state.stage), **corrupt)
    assert stages == {"Resuming", "Comparing"}
    assert_same(resumed, compare(data, **corrupt))


SIGNAL_AT_THE_FIFTH_BATCH = """
import itertools, os, signal, sys
from csg_torch.cli.app import main
from csg_torch.engine import run

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
number, calls, real = int(sys.argv.pop(1)), itertools.count(1), run.score_batch

def score_batch(*arguments):
    if next(calls) == 5:
        os.kill(os.getpid(), number)
    return real(*arguments)

run.score_batch = score_batch
main()
"""


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_the_same_command_resumes_after_a_signal(files, out, scored, number, code):
    arguments = ["compare", files[0], *files[1].values(), "--out", out, "--no-page", "--max-memory=400000", *QUICK]
    command = [sys.executable, "-c", SIGNAL_AT_THE_FIFTH_BATCH, str(int(number)), *arguments]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == code
    assert "Traceback" not in ended.stderr
    assert not (out / "results.json").exists()
    assert run_csg(*arguments).code == 0
    assert len(scored) == ROWS - 4
    assert_same(csg.Report.load(out), compare(files))


@contextmanager
def no_file_above(size):
    """The system then fails a write part-way, as a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("size", "left"), [(100, ROWS), (1500, ROWS), (12_000, 0)])
def test_a_full_disk_leaves_no_half_file_and_the_run_resumes(files, out, scored, size, left):
    expected = compare(files)
    with no_file_above(size), pytest.raises(OSError, match=out.name) as error:
        compare(files, out)
    assert error.value.errno == errno.EFBIG
    assert [path.name for path in out.iterdir()] == [".journal"]
    assert not list(out.rglob("*.partial"))
    scored.clear()
    assert_same(compare(files, out), expected)
    assert len(scored) == left


def test_no_file_is_replaced_until_all_are_written(tmp_path):
    write_atomically({tmp_path / "a": b"old", tmp_path / "b": b"old"})
    with no_file_above(100), pytest.raises(OSError, match="too large"):
        write_atomically({tmp_path / "a": b"new", tmp_path / "b": b"new" * 100})
    assert contents(tmp_path) == {"a": b"old", "b": b"old"}


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:400] + bytes(99) + b[499:]])
def test_rows_that_a_power_cut_damaged_are_scored_again(files, out, damage):
    interrupt(files, out)
    for path in out.glob(".journal/*.rows"):
        path.write_bytes(damage(path.read_bytes()))
    assert_same(compare(files, out), compare(files))


CHANGES = {
    "seed was 0, and is now 1": lambda files: {"seed": 1},
    "k was None, and is now 5": lambda files: {"k": 5},
    "the reference has changed": lambda files: saved_blobs(files[0], 7, sizes=(60, 60, 61)) and {},
    "the target 't0' has changed": lambda files: saved_blobs(files[1]["t0"], 7) and {},
    "the list of targets has changed": lambda files: files[1].pop("t3") and {},
}


@pytest.mark.parametrize("start", [interrupt, compare])
@pytest.mark.parametrize("change", CHANGES)
def test_another_run_is_refused_and_then_starts_afresh_if_asked(files, out, start, change):
    start(files, out)
    before, given = contents(out), CHANGES[change](files)
    with pytest.raises(csg.InputError, match=change):
        compare(files, out, **given)
    assert contents(out) == before
    assert_same(compare(files, out, overwrite=True, **given), compare(files, **given))


def test_arrays_corruptions_and_modules_are_told_apart(out):
    (reference, (images, labels)), torch_seed = digit_halves(2), torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(4), torch.nn.Conv2d(1, 2, 1), torch.nn.Flatten())
    same = {"embedding": module, "corrupt": "contrast", "severities": 1}
    data = reference, (images.clone(), labels)
    compare(data, out, **same)
    compare(data, out, **same)
    with pytest.raises(csg.InputError, match="corruption has changed"):
        compare(data, out, **same | {"corrupt": "fog"})
    data[1][0][3, 0, 0, 0] += 1
    with pytest.raises(csg.InputError, match="'clean' has changed"):
        compare(data, out, **same)
    module[1].weight.data.normal_(generator=torch_seed)
    with pytest.raises(csg.InputError, match="embedding has changed"):
        compare((reference, (images, labels)), out, **same)


def test_a_function_cannot_be_identified_so_its_rows_are_never_reused(out):
    given = {"embedding": "pixels", "corrupt": {"change": lambda image: image}}
    compare(digit_halves(2), out, **given)
    with pytest.raises(csg.InputError, match="no telling"):
        compare(digit_halves(2), out, **given | {"corrupt": {"change": lambda image: 1 - image}})


def test_memory_may_change_between_the_parts_of_a_run(files, out, scored):
    interrupt(files, out)
    resumed = compare(files, out, max_memory=None)
    assert len(scored) == ROWS
    assert_same(resumed, compare(files, max_memory=None))


def test_old_results_stay_until_their_replacement_is_complete(files, out):
    old = compare(files, out)
    interrupt(files, out, seed=1, overwrite=True)
    assert_same(csg.Report.load(out), old)
    assert_same(compare(files, out, seed=1, overwrite=True), compare(files, seed=1))


@pytest.mark.parametrize("start", [lambda _, out: out.mkdir(), interrupt, compare])
def test_a_users_file_is_not_replaced(files, out, start):
    start(files, out)
    (out / "results.csv").write_text("my own")
    with pytest.raises(csg.InputError, match=r"results\.csv"):
        compare(files, out)
    assert (out / "results.csv").read_text() == "my own"


def test_a_deleted_file_is_made_again(files, out):
    compare(files, out)
    saved = contents(out)
    for name in ("summary.csv", "records.npz", "results.json"):
        (out / name).unlink()
        compare(files, out)
        assert contents(out) == saved


def test_two_runs_cannot_share_a_folder(files, out):
    others = []

    def start_others(state):
        if state.stage == "Comparing" and not others:
            others.append(run_csg("compare", files[0], files[1]["t0"], "--out", out, "--overwrite", *QUICK))
            others.append(run_csg("complexity", files[0], "--out", out, "--overwrite", *QUICK))

    assert_same(compare(files, out, progress=start_others), compare(files))
    assert [(ended.code, "Another run is using" in ended.err) for ended in others] == [(2, True)] * 2


def test_a_mended_target_alone_is_scored_by_the_next_run(files, out, scored):
    expected, bad = compare(files), Path(files[1]["t1"])
    good = bad.read_bytes()
    bad.write_bytes(good[:500])
    first = compare(files, out)
    assert [bool(result.error) for result in first.results] == [False, True, False, False]
    assert first.table.csg.dropna().tolist() == expected.table.query("target != 't1'").csg.tolist()
    bad.write_bytes(good)
    scored.clear()
    assert_same(compare(files, out), expected)
    assert len(scored) == 3
    assert_same(csg.Report.load(out), expected)


def test_a_callback_cancels_training_and_the_detector_stays_unfitted():
    detector = csg.Detector(progress=lambda state: not (state.stage == "Training" and state.done))
    with pytest.raises(csg.Cancelled, match="Training"):
        detector.fit(digit_halves(2)[0])
    with pytest.raises(csg.InputError, match="call fit first"):
        detector.compare(digit_halves(2)[1])


def test_progress_only_grows_and_reaches_its_total(files):
    states = []
    compare(files, progress=states.append)
    done = [state.done for state in states if state.stage == "Comparing"]
    assert done == sorted(done)
    assert (done[0], done[-1]) == (0, 4)
