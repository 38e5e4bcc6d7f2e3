import multiprocessing
import threading
import time

import pytest
import torch

from csg_torch.runtime.threads import in_threads


@pytest.fixture(autouse=True)
def three_threads():
    found = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(found)


def meet_in_threes():
    barrier, done = threading.Barrier(3, timeout=20), []
    in_threads(lambda task: (barrier.wait(), done.append(task)), range(9))
    assert sorted(done) == list(range(9))


def test_every_task_runs_once_with_as_many_threads_as_torch_has():
    meet_in_threes()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_starts_threads_of_its_own():
    meet_in_threes()
    child = multiprocessing.get_context("fork").Process(target=meet_in_threes)
    child.start()
    child.join()
    assert child.exitcode == 0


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
