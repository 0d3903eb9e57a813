"""A long fit shows a clock to someone who is watching, and writes nothing to a log."""

import io
import sys
import time

import pytest

from privsub._utils import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_clock_shows_only_in_a_terminal_and_only_once(monkeypatch, is_terminal):
    stream = io.StringIO()
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "_PATIENCE", 0.0)
    with progress.elapsed_time("outer"), progress.elapsed_time("inner"):
        for _ in range(1000 if is_terminal else 5):
            if not stream.getvalue():
                time.sleep(0.01)
    assert ("outer" in stream.getvalue()) == is_terminal
    assert "inner" not in stream.getvalue()
