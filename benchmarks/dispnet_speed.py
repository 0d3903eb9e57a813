"""Time DisPNet beside a hand-written PyTorch loop, and count what each step asks of a device.

python -m benchmarks.dispnet_speed [--source FOLDER] [--repeats 5]

The counts need no GPU: they are taken on the tests' stand-in device.
"""

import argparse
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn.functional import cross_entropy, normalize

from privsub import DisPNet
from privsub.datasets import fetch_biased_mnist, fetch_har
from privsub.deep import DisPLoss, KernelPenalty, TanhNormalize, make_encoder
from tests.deep.stand_in_gpu import counts_per_step, stand_in_gpu

BATCH_SIZE = 128


def hand_written(
    encoder_name: str,
    X: Any,
    y: Any,
    private: Any,
    n_epochs: int,
    device: str = "cpu",
    gamma: float = 0.1,
    gamma_hide: float = 0,
) -> None:
    """The same network, penalties, optimiser and schedule, on tensors that are all in memory."""
    if encoder_name == "mlp":
        X = (X - X.mean(axis=0)) / X.std(axis=0)
    private = np.unique(private, return_inverse=True)[1]
    n_targets, n_private = y.max() + 1, private.max() + 1
    X = torch.as_tensor(X, dtype=torch.float32).to(device)
    y, private = torch.as_tensor(y).to(device), torch.as_tensor(private).to(device)
    encoder = make_encoder(encoder_name, X.shape[1:]).to(device)
    # An image encoder has applied the tanh itself.
    to_sphere = TanhNormalize() if encoder_name == "mlp" else normalize
    width = encoder(X[:2]).shape[1]
    head = nn.Linear(width, n_targets).to(device)
    penalty, hide = DisPLoss(n_targets, n_private, width).to(device), KernelPenalty()
    optimizer = torch.optim.AdamW([*encoder.parameters(), *head.parameters()], fused=True)
    n_steps = n_epochs * -(-len(X) // BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, n_steps, cycle_momentum=False)
    for _ in range(n_epochs):
        for rows in torch.randperm(len(X), device=device).split(BATCH_SIZE):
            v_hat, labels = to_sphere(encoder(X[rows])), (y[rows], private[rows])
            logits = 8 * head(v_hat)
            loss = cross_entropy(logits, labels[0])
            if gamma:
                r_mem, r_batch = penalty(v_hat, *labels)
                loss = loss + gamma * (r_mem + r_batch)
            if gamma_hide:
                loss = loss + gamma_hide * hide(logits[:, 1:] - logits[:, :1], *labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()


def count_steps(encoder: str, row_shape: tuple[int, ...], gamma_hide: float) -> dict:
    """The operations, waits and uploads of one training step, beside the loops' operations."""

    def rows(n_steps: int) -> tuple[Any, Any, Any]:
        random, n_rows = np.random.default_rng(0), n_steps * BATCH_SIZE
        X = random.random((n_rows, *row_shape), dtype=np.float32)
        return X, *random.integers(10, size=(2, n_rows))

    def fit(n_steps: int) -> None:
        X, y, private = rows(n_steps)
        model.fit(X, y, sensitive_features=private)

    def loop(**weights: float) -> float:
        counts = counts_per_step(lambda n: hand_written(encoder, *rows(n), 1, device, **weights))
        return counts["operations"]

    with stand_in_gpu() as stand_in:
        device = str(stand_in)
        model = DisPNet(
            encoder, gamma_hide=gamma_hide, max_epochs=1, batch_size=BATCH_SIZE, device=device
        )
        ours, theirs = counts_per_step(fit), loop(gamma_hide=gamma_hide)
        ratio = ours["operations"] / theirs
        return ours | {"loop": theirs, "ratio": ratio, "loop, no penalty": loop(gamma=0)}


def cpu_seconds(job: Callable[[], Any]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def compare(encoder: str, X: Any, y: Any, private: Any, n_epochs: int, repeats: int) -> dict:
    """Whole fits, set-up included, taking turns so that a busy machine slows both alike."""
    model = DisPNet(encoder, gamma_hide=0, max_epochs=n_epochs, batch_size=BATCH_SIZE, device="cpu")
    in_memory = np.asarray(X)
    jobs = (
        lambda: model.fit(X, y, sensitive_features=private),
        lambda: hand_written(encoder, in_memory, y, private, n_epochs),
    )
    # The first round warms both up.
    seconds = np.array([[cpu_seconds(job) for job in jobs] for _ in range(repeats + 1)])[1:]
    ratios = seconds[:, 0] / seconds[:, 1]
    ours, theirs = np.median(seconds, axis=0) / n_epochs
    return {
        "rows": len(y),
        "DisPNet s/epoch": ours,
        "loop s/epoch": theirs,
        "median ratio": np.median(ratios),
        "lowest": ratios.min(),
        "highest": ratios.max(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--source", default=os.environ.get("PRIVSUB_TEST_DATA"))
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    counts = {
        f"{encoder}, gamma_hide={gamma_hide}": count_steps(encoder, shape, gamma_hide)
        for encoder, shape in (("mlp", (20,)), ("conv", (3, 8, 8)))
        for gamma_hide in (0, 1)
    }
    print(f"For each step:\n{pd.DataFrame(counts).T.round(2).to_string()}\n")
    print(f"CPU seconds, torch {torch.__version__}, {torch.get_num_threads()} thread(s)\n")

    har, mnist = fetch_har(args.source), fetch_biased_mnist(args.source)
    table = (har.data, har.target, har.sensitive_features)
    images = (part[:10_000] for part in (mnist.data, mnist.target, mnist.sensitive_features))
    speeds = {
        "HAR, mlp": compare("mlp", *table, 5, args.repeats),
        "biased MNIST, small_conv": compare("small_conv", *images, 1, args.repeats),
    }
    print(pd.DataFrame.from_dict(speeds, orient="index").round(2).to_string())


if __name__ == "__main__":
    main()
