"""Progress bars for terminals and notebooks."""

import multiprocessing
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

_PATIENCE = 3.0  # seconds
_CLOCK = threading.Lock()


def progress_bar(*args: object, **options: object) -> tqdm:
    """A tqdm bar: a widget in a notebook that has ipywidgets, and text anywhere else.

    With ``disable=None`` it shows in notebooks and terminals, and not in logs.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm import auto

    if options.get("disable", False) is None and "ipykernel" in sys.modules:
        options["disable"] = False
    return auto.tqdm(*args, **options)


@contextmanager
def elapsed_time(description: str) -> Iterator[None]:
    """Show a clock once a block has run for a few seconds, in a terminal or a notebook.

    It is for work that has no steps to count. Workers, and blocks inside another, show nothing.
    """
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not is_watched or multiprocessing.parent_process() or not _CLOCK.acquire(blocking=False):
        yield
        return
    done = threading.Event()

    def tick() -> None:
        if done.wait(_PATIENCE):
            return
        with progress_bar(
            desc=description, bar_format="{desc}: {n} s", leave=False, initial=int(_PATIENCE)
        ) as bar:
            while not done.wait(1):
                bar.update()

    thread = threading.Thread(target=tick, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        _CLOCK.release()
