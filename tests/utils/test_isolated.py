import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from privsub._utils.isolated import call_isolated


def test_a_result_comes_back_with_what_was_printed():
    assert call_isolated(partial(os.write, 1, b"noise"), 60) == (5, "noise")
    assert call_isolated(partial(abs, -1), 60) == (1, "")


def test_an_error_is_raised_and_the_process_is_kept():
    worker = call_isolated(os.getpid, 60)[0]
    with pytest.raises(ValueError, match="invalid literal"):
        call_isolated(partial(int, "x"), 60)
    assert call_isolated(os.getpid, 60)[0] == worker != os.getpid()


@pytest.mark.parametrize(
    ("function", "timeout"), [(partial(os._exit, 9), 60), (partial(time.sleep, 60), 0.05)]
)
def test_a_crash_or_a_stall_is_an_error_for_that_call_alone(function, timeout):
    with pytest.raises(ChildProcessError):
        call_isolated(function, timeout)
    assert call_isolated(partial(abs, -1), 60)[0] == 1


def test_a_process_that_died_between_calls_is_replaced():
    os.kill(call_isolated(os.getpid, 60)[0], signal.SIGTERM)
    assert call_isolated(partial(abs, -1), 60)[0] == 1


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(2) as threads:
        answers = threads.map(lambda n: call_isolated(partial(abs, -n), 60)[0], range(50))
        assert list(answers) == list(range(50))
