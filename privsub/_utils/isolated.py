"""Calling native code in a second process, where its crash cannot end the caller's.

multiprocessing and joblib will not do: they start no process from a daemon, such as a worker of
PyTorch's ``DataLoader``. The second process runs this file as a script, so that it starts without
importing privsub, and is kept for the next call.
"""

import atexit
import faulthandler
import os
import pickle
import signal
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from subprocess import PIPE, Popen
from typing import Any, TypeVar

_T = TypeVar("_T")
_Worker = Popen[bytes]
_TIMED_OUT = 1  # The exit status that faulthandler's watchdog gives.

# By the id of the process that started them, as a fork must not share its parent's pipes.
_idle: defaultdict[int, list[_Worker]] = defaultdict(list)


def call_isolated(function: Callable[[], _T], timeout: float) -> tuple[_T, str]:
    """Return the result of a function that can be pickled, and whatever it printed.

    Its exceptions are raised here. A crash, or running for more than ``timeout`` seconds, raises
    a ``ChildProcessError``.
    """
    request = pickle.dumps((function, timeout))
    answer = None
    with suppress(IndexError):
        worker = _idle[os.getpid()].pop()  # Now no other thread can take it.
        answer = _ask(worker, request)
        if answer is None and worker.returncode == _TIMED_OUT:
            raise ChildProcessError("the process stalled")
    # A used process may have died of what an earlier call did to it, so a new one decides.
    answer = answer or _ask(_start(), request)
    if answer is None:
        raise ChildProcessError("the process crashed or stalled")
    result, error, printed = answer
    if error:
        raise error
    return result, printed


def _start() -> _Worker:
    # -P keeps this file's folder off the path. One thread is enough, and NumPy starts sooner.
    settings = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    return Popen(
        [sys.executable, "-P", __file__], stdin=PIPE, stdout=PIPE, env=os.environ | settings
    )


def _ask(worker: _Worker, request: bytes) -> tuple[Any, Exception | None, str] | None:
    """The worker's answer, or None if it died."""
    assert worker.stdin is not None
    assert worker.stdout is not None
    answer = None
    try:
        with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
            worker.stdin.write(request)
            worker.stdin.flush()
            answer = pickle.load(worker.stdout)
    finally:
        if answer is None:  # Also after Ctrl-C: a late answer must not reach the next call.
            _stop(worker)
    if answer:
        _idle[os.getpid()].append(worker)
    return answer


def _stop(worker: _Worker) -> None:
    with suppress(OSError), worker:  # Leaving the block closes the pipes and waits.
        worker.kill()


@atexit.register
def _stop_idle() -> None:
    for worker in _idle.pop(os.getpid(), []):
        _stop(worker)


def _serve() -> None:
    """Answer requests until the caller closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the caller to handle.
    with (
        open(0, "rb") as requests,
        open(os.dup(1), "wb") as answers,
        tempfile.TemporaryFile(buffering=0) as log,
    ):
        for stream in (1, 2):  # Native code prints straight to these.
            os.dup2(log.fileno(), stream)
        while requests.peek():
            function, timeout = pickle.load(requests)
            log.seek(0)
            log.truncate()
            # Unlike a thread of Python's, this watchdog works while native code holds the GIL.
            faulthandler.dump_traceback_later(timeout, exit=True)
            result = error = None
            try:
                result = function()
            except Exception as raised:
                error = raised
            faulthandler.cancel_dump_traceback_later()
            log.seek(0)
            pickle.dump((result, error, log.read(10_000).decode(errors="replace")), answers)
            answers.flush()
            del function, result


if __name__ == "__main__":
    _serve()
