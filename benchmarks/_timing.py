"""Timing peers side by side."""

import time
import tracemalloc


def best_times(functions, repeats=5, budget=3.0):
    """The least time of each function, taking turns. One past its ``budget`` is not run again."""
    times = {name: [] for name in functions}
    for _ in range(repeats):
        for name, function in functions.items():
            if sum(times[name]) < budget:
                time.sleep(0.15)  # lets the idle threads of the last library stop spinning
                start = time.perf_counter()
                function()
                times[name].append(time.perf_counter() - start)
    return {name: min(found) for name, found in times.items()}


def peak_megabytes(function):
    """The most memory that NumPy and Python held at once, beyond what they held before."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6
