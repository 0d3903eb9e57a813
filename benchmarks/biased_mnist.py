"""Reproduce the DisP paper's Tables II and III and its DBSCAN attack, on biased MNIST.

python -m benchmarks.biased_mnist [--scale paper] [--minutes 9] [--source FOLDER] [--output FOLDER]

Each epoch and each result is kept in the output folder, so the same command takes up where the
last one stopped. With --minutes it stops by itself, and exits with 75 while work remains.
"""

import json
import math
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import torch
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from skorch.callbacks import Callback

from benchmarks import _strict, _tasks
from privsub import DisPNet
from privsub.attacks import DBSCANAttack, MLPAttack
from privsub.datasets import fetch_biased_mnist
from privsub.deep import estimate_tendency

PRESETS = {"cpu": "biased_mnist_cpu", "paper": "biased_mnist", "toy": "biased_mnist"}
PAPER_SEEDS = 5
TOY_ROWS = 200
R_ROWS = 20_000
HELD_OUT_ROWS = 4_000
UNFINISHED = 75
KEYS = ["table", "rho", "gamma_mem", "gamma_batch", "gamma_hide"]


@dataclass(frozen=True)
class Setting:
    """One row of a table, with the accuracy that the paper gives for it."""

    table: str
    rho: float
    gamma_mem: float
    gamma_batch: float
    paper_accuracy: float = np.nan
    gamma_hide: float = 0
    cpu_seeds: int = 1
    cpu_epochs: int | None = None


SETTINGS = (
    Setting("II", 0.99, 0, 0, 89.10, cpu_seeds=3),
    Setting("II", 0.99, 0.1, 0.1, 95.01, cpu_seeds=3),
    Setting("II", 0.99, 0.2, 0.2, 93.73),
    # Without bias the network has converged long before 50 epochs.
    Setting("II", 0.1, 0, 0, 98.34, cpu_epochs=5),
    Setting("II", 0.1, 0.1, 0.1, 98.21, cpu_epochs=5),
    Setting("II", 0.1, 0.2, 0.2, 98.03, cpu_epochs=5),
    Setting("III", 0.99, 0.1, 0, 91.23),
    Setting("III", 0.99, 0, 0.1, 92.54),
    Setting("balanced", 0.99, 0.1, 0.1, gamma_hide=1, cpu_seeds=3),
)


class OutOfTime(Exception):
    pass


class Deadline(Callback):
    """Stop between epochs, when the last one has been saved."""

    def __init__(self, when):
        self.when = when

    def on_epoch_begin(self, net, **kwargs):
        if time.monotonic() > self.when:
            raise OutOfTime


def make_model(setting, seed, args):
    scale = args.scale
    preset = "biased_mnist_balanced" if setting.table == "balanced" else PRESETS[scale]
    gammas = {name: getattr(setting, name) for name in KEYS[2:]}
    model = DisPNet.from_preset(preset, **gammas, random_state=seed)
    if args.bfloat16:
        model.set_params(mixed_precision=True)
    if args.activation:
        model.set_params(activation=args.activation)
    epochs = args.epochs or {"cpu": setting.cpu_epochs, "toy": 1}.get(scale)
    return model.set_params(max_epochs=epochs or model.max_epochs)


def load(rho, seed, args):
    """The images, digits and colours to train on, and the unbiased ones to score on."""
    train = fetch_biased_mnist(args.source, rho=rho, random_state=seed)
    if args.held_out:
        recoloured = fetch_biased_mnist(args.source, rho=0.1, random_state=seed + 1)
        parts = (train, slice(-HELD_OUT_ROWS)), (recoloured, slice(-HELD_OUT_ROWS, None))
    else:
        parts = (train, slice(None)), (fetch_biased_mnist(args.source, subset="test"), slice(None))
    most = TOY_ROWS if args.scale == "toy" else None
    return [
        [images[name][rows][:most] for name in ("data", "target", "sensitive_features")]
        for images, rows in parts
    ]


def result(setting, seed, args, deadline):
    """One model's figures, from the output folder if they are there."""
    model = make_model(setting, seed, args)
    # The hash of the parameters keeps a changed recipe from finding an older result.
    recipe = joblib.hash((args.scale, args.held_out, setting.rho, repr(model.get_params())))[:12]
    path = args.output / f"{recipe}.json"
    if path.exists():
        return json.loads(path.read_text())
    train, test = load(setting.rho, seed, args)
    model.set_params(checkpoint=args.output / "checkpoints", callbacks=[Deadline(deadline)])
    X, digit, colour = train
    # As an array the images stay on a GPU; lazy ones would be coloured and sent at every step.
    model.fit(np.asarray(X) if torch.cuda.is_available() else X, digit, sensitive_features=colour)
    record = {name: getattr(setting, name) for name in KEYS}
    record |= {"seed": seed, "paper %": setting.paper_accuracy} | measure(model, *test)
    if not model.gamma_hide:
        record |= on_training_rows(model, *train)
    record["minutes"] = sum(epoch["dur"] for epoch in model.history_) / 60
    path.with_suffix(".part").write_text(json.dumps(record, default=float))
    path.with_suffix(".part").replace(path)
    return record


def measure(model, X, digit, colour):
    """Score on unbiased images. Attackers learn from one half of them and face the other."""
    features, predicted = model.transform(X), model.predict(X)
    known, unknown = train_test_split(
        np.arange(len(digit)), test_size=0.5, stratify=colour, random_state=0
    )
    figures = {
        "accuracy %": 100 * np.mean(predicted == digit),
        "b": estimate_tendency(digit, predicted, sensitive_features=colour),
        "R": np.nan if model.gamma_hide else disp_penalty(model, features, digit, colour),
    }
    attacks = {
        "DBSCAN %": DBSCANAttack(random_state=0),
        "MLP %": MLPAttack(hidden_layer_sizes=(300,), random_state=0),
    }
    for name, attack in attacks.items():
        guesses = attack.fit(features[known], colour[known]).predict(features[unknown])
        figures[name] = 100 * balanced_accuracy_score(colour[unknown], guesses)
    # The rest are read so easily that stronger attacks would add nothing.
    if model.balance:
        figures["strict %"] = 100 * _strict.leakage(features, None, colour, known, unknown)
    return figures


def on_training_rows(model, X, digit, colour):
    """R where the paper probably measures it, and how many off-colour images are known by heart."""
    off, few = np.flatnonzero(digit != colour), slice(R_ROWS)
    return {
        "R, training": disp_penalty(model, model.transform(X[few]), digit[few], colour[few]),
        "off-colour %": 100 * model.score(X[off], digit[off]) if len(off) else np.nan,
    }


def disp_penalty(model, features, digit, colour):
    penalty = model.net_.criterion_.cpu().penalties[0].eval()
    batches = zip(*(torch.as_tensor(a).split(100) for a in (features, digit, colour)), strict=True)
    return np.mean([sum(penalty(*batch)).item() for batch in batches])


def write_table(records, path):
    """The mean over seeds for each setting, with the spread of the accuracy."""
    by_setting = pd.DataFrame(records).groupby(KEYS)
    summary = by_setting.mean().drop(columns="seed")
    summary.insert(0, "seeds", by_setting.size())
    summary.insert(3, "std", by_setting["accuracy %"].std())
    path.write_text(summary.round(2).to_string(na_rep="-") + "\n")
    print(f"\nOn unbiased images; guessing the colour gives 10%.\n{path.read_text()}")


def main():
    parser = _tasks.parser(__doc__.splitlines()[0])
    add = parser.add_argument
    add("--scale", choices=PRESETS, default="cpu", help="'paper' needs a GPU; 'toy' only tries it")
    add("--output", type=Path, default=Path(tempfile.gettempdir()) / "privsub-biased-mnist")
    tables = list(dict.fromkeys(setting.table for setting in SETTINGS))
    add("--tables", nargs="+", choices=tables, default=tables)
    add("--bfloat16", action="store_true", help="quicker on a CPU that computes in it")
    add("--held-out", action="store_true", help="to choose a recipe: leave the test set alone")
    add("--activation", choices=["relu", "tanh"], help="in place of the preset's")
    add("--epochs", type=int, help="in place of the preset's")
    add("--models", type=int, help="train only the first so many; two are one pair at rho=0.99")
    add("--seeds", type=int, help="the most seeds for any row")
    add("--minutes", type=float, default=math.inf, help="begin no epoch after this long")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + 60 * args.minutes

    seeds_of = {"paper": PAPER_SEEDS, "toy": 1}
    runs = [
        (setting, seed)
        for setting in SETTINGS
        if setting.table in args.tables
        for seed in range(seeds_of.get(args.scale, setting.cpu_seeds))[: args.seeds]
    ]
    # Seed by seed, so that a run that is cut short has whole pairs.
    runs.sort(key=lambda run: (run[0].cpu_seeds == 1, run[1]))
    runs = runs[: args.models]
    records = []
    try:
        for setting, seed in runs:
            records.append(result(setting, seed, args, deadline))
            print(pd.Series(records[-1]).to_json(double_precision=3), flush=True)
    except OutOfTime:
        print(f"{len(records)} of {len(runs)} models are done. Run the command again to go on.")
    if records:
        name = f"biased-mnist-{args.scale}{'-held-out' * args.held_out}.txt"
        write_table(records, args.output / name)
    sys.exit(0 if len(records) == len(runs) else UNFINISHED)


if __name__ == "__main__":
    main()
