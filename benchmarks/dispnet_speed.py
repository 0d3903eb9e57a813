"""Time DisPNet beside a hand-written PyTorch loop, and its defaults on HAR.

python -m benchmarks.dispnet_speed [--source FOLDER] [--repeats 5]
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
from privsub.deep import DisPLoss, TanhNormalize, make_encoder

BATCH_SIZE = 128


def hand_written(
    encoder_name: str, X: Any, y: Any, private: Any, n_epochs: int, device: str = "cpu"
) -> None:
    """The same network, penalty, optimiser and schedule, on tensors that are all in memory."""
    if encoder_name == "mlp":
        X = (X - X.mean(axis=0)) / X.std(axis=0)
    X = torch.as_tensor(X, dtype=torch.float32, device=device)
    y = torch.as_tensor(y, device=device)
    private = torch.as_tensor(private, device=device).unique(return_inverse=True)[1]
    encoder = make_encoder(encoder_name, X.shape[1:]).to(device)
    # An image encoder has applied the tanh itself.
    to_sphere = TanhNormalize() if encoder_name == "mlp" else normalize
    width, n_targets = encoder(X[:2]).shape[1], int(y.max()) + 1
    head = nn.Linear(width, n_targets).to(device)
    penalty = DisPLoss(n_targets, int(private.max()) + 1, width).to(device)
    optimizer = torch.optim.AdamW([*encoder.parameters(), *head.parameters()], fused=True)
    n_steps = n_epochs * -(-len(X) // BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, n_steps, cycle_momentum=False)
    for _ in range(n_epochs):
        for rows in torch.randperm(len(X), device=device).split(BATCH_SIZE):
            v_hat, target = to_sphere(encoder(X[rows])), y[rows]
            r_mem, r_batch = penalty(v_hat, target, private[rows])
            loss = cross_entropy(8 * head(v_hat), target) + 0.1 * (r_mem + r_batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()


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
