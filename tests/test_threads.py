import signal
import threading
import time

import pytest
import torch

from csg_torch.runtime import threads
from csg_torch.runtime.threads import in_threads


@pytest.fixture(autouse=True, params=["torch's threads", "a pool"])
def three_threads(request, monkeypatch):
    if request.param == "a pool":
        monkeypatch.setattr(threads, "_parallel", None)
    found = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(found)


def test_every_task_runs_once_with_as_many_threads_as_torch_has():
    barrier, done = threading.Barrier(3, timeout=20), []
    in_threads(lambda task: (barrier.wait(), done.append(task)), range(9))
    assert sorted(done) == list(range(9))


def test_a_task_may_call_torch_and_spread_tasks_of_its_own():
    sums = []
    in_threads(lambda size: in_threads(lambda _: sums.append(int(torch.ones(size).sum())), range(2)), [10**5, 10**6])
    assert sorted(sums) == [10**5, 10**5, 10**6, 10**6]


def test_ctrl_c_stops_the_tasks():
    done = []

    def work(task):
        if task == 5:
            signal.raise_signal(signal.SIGINT)
        time.sleep(0.01)
        done.append(task)

    with pytest.raises(KeyboardInterrupt):
        in_threads(work, range(1000))
    assert len(done) < 500


@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_is_raised_once_the_running_tasks_end_and_stops_the_rest(in_caller):
    caller, started, ended = threading.current_thread(), [], []

    def work(task):
        if (threading.current_thread() is caller) == in_caller:
            raise KeyError(task)
        started.append(task)
        time.sleep(0.01)
        ended.append(task)

    with pytest.raises(KeyError):
        in_threads(work, range(1000))
    assert sorted(started) == sorted(ended)
    assert len(ended) < 500


def test_ctrl_c_is_raised_even_if_it_comes_before_the_first_task(monkeypatch):
    caller, count, found = threading.current_thread(), torch.get_num_threads, signal.getsignal(signal.SIGINT)
    calls = []

    def interrupted():
        """The caller's second call is its first step within OpenMP's region."""
        if threading.current_thread() is caller:
            calls.append(1)
            if len(calls) == (2 if threads._parallel else 1):
                signal.raise_signal(signal.SIGINT)
        return count()

    monkeypatch.setattr(torch, "get_num_threads", interrupted)
    with pytest.raises(KeyboardInterrupt):
        in_threads(lambda _: None, range(9))
    assert signal.getsignal(signal.SIGINT) is found
