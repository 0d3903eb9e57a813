"""Reproduce the DisP paper's Tables II and III and its DBSCAN attack, on biased MNIST.

python -m benchmarks.biased_mnist [--scale paper] [--source FOLDER] [--output FOLDER]

Trained models are kept in the output folder, and a second run only scores and attacks them.
"""

import argparse
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import torch
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split

from privsub import DisPNet
from privsub.attacks import DBSCANAttack, MLPAttack
from privsub.datasets import fetch_biased_mnist
from privsub.deep import estimate_tendency

PRESETS = {"cpu": "biased_mnist_cpu", "paper": "biased_mnist"}
PAPER_SEEDS = 5


@dataclass(frozen=True)
class Setting:
    """One row of a table, with the accuracy that the paper gives for it."""

    table: str
    rho: float
    gamma_mem: float
    gamma_batch: float
    paper_accuracy: float = np.nan
    cpu_seeds: int = 1
    cpu_epochs: int | None = None
    preset: str | None = None


SETTINGS = (
    Setting("balanced", 0.99, 0.1, 0.1, cpu_seeds=3, preset="biased_mnist_balanced"),
    Setting("balanced", 0.99, 0, 0, preset="biased_mnist_balanced"),
    Setting("II", 0.99, 0, 0, 89.10, cpu_seeds=3),
    Setting("II", 0.99, 0.1, 0.1, 95.01, cpu_seeds=3),
    Setting("II", 0.99, 0.2, 0.2, 93.73),
    Setting("II", 0.1, 0, 0, 98.34, cpu_epochs=1),
    Setting("II", 0.1, 0.1, 0.1, 98.21, cpu_epochs=1),
    Setting("II", 0.1, 0.2, 0.2, 98.03, cpu_epochs=1),
    Setting("III", 0.99, 0.1, 0, 91.23),
    Setting("III", 0.99, 0, 0.1, 92.54),
)


def trained(setting: Setting, seed: int, args: argparse.Namespace) -> dict[str, Any]:
    """The model and the seconds that it took, from the output folder if it is there."""
    preset = setting.preset or PRESETS[args.scale]
    gammas = {"gamma_mem": setting.gamma_mem, "gamma_batch": setting.gamma_batch}
    model = DisPNet.from_preset(preset, **gammas, random_state=seed)
    if args.scale == "cpu" and setting.cpu_epochs:
        model.set_params(max_epochs=setting.cpu_epochs)
    # The hash of the parameters keeps a changed recipe from finding an older model.
    recipe = joblib.hash(repr(model.get_params()))[:8]
    name = f"{preset}-rho{setting.rho}-mem{setting.gamma_mem}-batch{setting.gamma_batch}"
    path = args.output / f"{name}-seed{seed}-{recipe}.joblib"
    if path.exists():
        return joblib.load(path)
    train = fetch_biased_mnist(args.source, rho=setting.rho, random_state=seed)
    clock = time.perf_counter if torch.cuda.is_available() else time.process_time
    start = clock()
    model.fit(train.data, train.target, sensitive_features=train.sensitive_features)
    run = {"model": model, "seconds": clock() - start}
    joblib.dump(run, path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)
    return run


def measure(model: DisPNet, test: Any) -> dict[str, float]:
    """Score on the unbiased test set. Attackers learn from one half of it and face the other."""
    digit, colour = test.target, test.sensitive_features
    features, predicted = model.transform(test.data), model.predict(test.data)
    penalty = model.net_.criterion_.cpu().penalties[0].eval()
    batches = zip(*(torch.as_tensor(a).split(100) for a in (features, digit, colour)), strict=True)
    r_mem, r_batch = np.mean([penalty(*batch) for batch in batches], axis=0)
    known, unknown = train_test_split(
        np.arange(len(digit)), test_size=0.5, stratify=digit * 10 + colour, random_state=0
    )
    attacks = {
        "MLP %": MLPAttack(hidden_layer_sizes=(300,), random_state=0),
        "DBSCAN %": DBSCANAttack(random_state=0),
    }
    leaks = {}
    for name, attack in attacks.items():
        guesses = attack.fit(features[known], colour[known]).predict(features[unknown])
        leaks[name] = 100 * balanced_accuracy_score(colour[unknown], guesses)
    return {
        "accuracy %": 100 * np.mean(predicted == digit),
        "b": estimate_tendency(digit, predicted, sensitive_features=colour),
        "train R": model.history_[-1]["train_r"],
        "R_mem": r_mem,
        "R_batch": r_batch,
        "R": r_mem + r_batch,
        **leaks,
    }


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """The mean over seeds for each setting, with the spread of the accuracy."""
    by_setting = runs.groupby(["table", "rho", "gamma_mem", "gamma_batch"], sort=False)
    summary = by_setting.mean().drop(columns="seed")
    summary.insert(0, "seeds", by_setting.size())
    summary.insert(3, "std", by_setting["accuracy %"].std())
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", choices=PRESETS, default="cpu", help="'paper' needs a GPU")
    parser.add_argument("--source", default=os.environ.get("PRIVSUB_TEST_DATA"))
    parser.add_argument(
        "--output", type=Path, default=Path(tempfile.gettempdir()) / "privsub-biased-mnist"
    )
    tables = list(dict.fromkeys(setting.table for setting in SETTINGS))
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--seeds", type=int, help="the number of seeds for every row")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)

    test, records = fetch_biased_mnist(args.source, subset="test"), []
    for setting in (setting for setting in SETTINGS if setting.table in args.tables):
        n_seeds = args.seeds or (setting.cpu_seeds if args.scale == "cpu" else PAPER_SEEDS)
        for seed in range(n_seeds):
            run = trained(setting, seed, args)
            names = ("table", "rho", "gamma_mem", "gamma_batch")
            record = {name: getattr(setting, name) for name in names} | {"seed": seed}
            figures = {"paper %": setting.paper_accuracy, **measure(run["model"], test)}
            records.append(record | figures | {"fit s": run["seconds"]})
            print(pd.Series(records[-1]).to_json(double_precision=3), flush=True)

    runs = pd.DataFrame(records)
    runs.to_csv(args.output / f"runs-{args.scale}.csv", index=False)
    print(f"\nOn the unbiased test set; guessing the colour gives 10%. Models: {args.output}")
    print(summarise(runs).round(3).to_string(na_rep="-"))


if __name__ == "__main__":
    main()
