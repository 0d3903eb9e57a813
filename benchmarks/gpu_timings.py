"""Time what privsub can run on a GPU, each beside a peer, on random data.

SCIPY_ARRAY_API=1 python -m benchmarks.gpu_timings [--scale toy]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
import sklearn
import torch

from benchmarks._timing import best_times
from benchmarks.dispnet_speed import BATCH_SIZE, hand_written
from privsub import DisPNet, GeneralDesensitizer, RDCADesensitizer, UtilityDesensitizer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def random_rows(n_rows, *shape):
    random = np.random.default_rng(0)
    y, private = random.integers(10, size=(2, n_rows))
    return random.random((n_rows, *shape), dtype=np.float32), y, private


def fit(model, X, y, private):
    model.fit(X, y, sensitive_features=private)


def fit_on_device(model, X, y, private):
    """The copy to the device is timed too."""
    with sklearn.config_context(array_api_dispatch=True):
        fit(model, torch.from_numpy(X).to(DEVICE), y, private)


def comparisons(toy):
    """The name of each job and of its peer, and a function for each."""
    table = random_rows(*((200, 20) if toy else (20_000, 561)))
    images = random_rows(*((32, 3, 8, 8) if toy else (20_000, 3, 28, 28)))

    def network(encoder, rows, **changes):
        params = {"max_epochs": 1, "batch_size": BATCH_SIZE, "mixed_precision": False}
        return partial(
            fit, DisPNet(encoder, **{"gamma_hide": 0, **params, "device": DEVICE} | changes), *rows
        )

    for encoder, rows in (("mlp", table), ("conv", images)):
        loop = partial(hand_written, encoder, *rows, n_epochs=1, device=DEVICE)
        yield f"DisPNet {encoder}, one epoch", "a plain loop", network(encoder, rows), loop
    loop = partial(hand_written, "mlp", *table, n_epochs=1, device=DEVICE, gamma_hide=1)
    yield "DisPNet mlp, gamma_hide=1", "a plain loop", network("mlp", table, gamma_hide=1), loop
    plain = network("conv", images)
    half = network("conv", images, mixed_precision=True)
    yield "DisPNet conv, mixed precision", "float32", half, plain
    yield "DisPNet conv, gamma_hide=1", "gamma_hide=0", network("conv", images, gamma_hide=1), plain
    small = partial(network, "small_conv", images)
    yield "DisPNet small_conv, one epoch", "the CPU", small(), small(device="cpu")

    general = partial(GeneralDesensitizer, n_steps=3 if toy else 300, random_state=0)
    fits = [partial(fit, general(device=device), *table) for device in (DEVICE, "cpu")]
    yield "GeneralDesensitizer", "the CPU", *fits
    for model in (RDCADesensitizer(), UtilityDesensitizer(random_state=0)):
        fits = [partial(function, model, *table) for function in (fit_on_device, fit)]
        yield type(model).__name__, "NumPy", *fits


def to_the_end(job):
    """A GPU is still working when Python returns."""
    job()
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", choices=["paper", "toy"], default="paper")
    toy = parser.parse_args().scale == "toy"
    records = []
    for name, peer_name, job, peer in comparisons(toy):
        jobs = {"job": partial(to_the_end, job), "peer": partial(to_the_end, peer)}
        times = best_times(jobs, repeats=1 if toy else 4, budget=15)
        records.append((name, times["job"], peer_name, times["peer"], times["job"] / times["peer"]))
    print(f"Whole fits on {DEVICE}; the least wall time; {torch.get_num_threads()} CPU thread(s)")
    frame = pd.DataFrame(records, columns=["job", "seconds", "peer", "its seconds", "ratio"])
    print(frame.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
