"""The DisP paper's Tables IV and V on a set of images, with the strict protocol beside them."""

import argparse
import copy
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.neural_network import MLPClassifier
from sklearn.utils import Bunch
from skorch.callbacks import Callback

from benchmarks import _strict
from benchmarks._embeddings import WEIGHTS, embed
from privsub import DisPNet
from privsub.attacks import DBSCANAttack, MLPAttack

Rows = NDArray[np.intp]

# The most rows for DBSCAN and SVMs, whose cost grows with the square.
QUADRATIC_ROWS = 10_000
MOST_TEST_ROWS = 20_000
LEAST_STRICT_ROWS = 100
FROZEN_EPOCHS = 15
N_FOLDS = 5
VALIDATION_FRACTION = 0.1


@dataclass(frozen=True)
class Recipe:
    """The images of a table. Unless the encoder is frozen, the paper's preset trains on them."""

    size: int
    limit: int | None = None
    frozen: bool = False


class LastWeights(Callback):
    """Hold the last epoch's weights, before the model goes back to those of its best."""

    def on_train_end(self, net: Any, **kwargs: Any) -> None:
        self.weights_ = copy.deepcopy(net.module_.state_dict())


def recipes(paper_size: int) -> dict[str, Recipe]:
    return {
        "paper": Recipe(paper_size),
        "small": Recipe(64, 8_000),
        "frozen": Recipe(128, 6_000, frozen=True),
    }


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--recipe",
        choices=list(recipes(0)),
        default="paper" if torch.cuda.is_available() else "frozen",
        help="paper (the default on a GPU); small, the same on few and small images; or frozen, an "
        "MLP on ResNet-18 embeddings (the default on a CPU)",
    )
    add("--gammas", type=float, nargs="*", default=[0, 0.1, 0.2])
    add("--default", action="store_true", help="add a row for DisPNet's own defaults")
    add("--last", action="store_true", help="also attack the last epoch, beside the best")
    add("--five-fold", action="store_true", help="Table V in place of Table IV")
    add("--bfloat16", action="store_true", help="quicker on a CPU that computes in it")
    add("--encoder", help="in place of the recipe's")
    add("--activation", choices=["relu", "tanh"], help="in place of the model's own")
    add("--size", type=int, help="the images' side, in place of the recipe's")
    add("--limit", type=int, help="the most training images, in place of the recipe's")
    add("--epochs", type=int, help="the most epochs, in place of the recipe's")
    add("--weights", default=WEIGHTS, help="ResNet-18 weights for the frozen recipe")
    add("--errors", choices=["raise", "skip"], default="raise", help="for corrupt images")
    add("--workers", type=int, default=0, help="processes that read batches ahead")
    add("--checkpoint", type=Path, help="a folder from which an interrupted run resumes")
    add("--output", type=Path, help="a CSV file for every fold's row")


def sample(n_rows: int, limit: int | None) -> Rows:
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:limit])


def prepare(images: Bunch, recipe: Recipe, args: argparse.Namespace) -> tuple[Bunch, Rows]:
    """The rows that the recipe uses, as images or embeddings, and their positions."""
    limit = args.limit or recipe.limit
    most = {"train": limit, "validation": limit and max(limit // 8, 10), "test": MOST_TEST_ROWS}
    parts = {name: np.flatnonzero(images.partition == name) for name in most}
    rows = np.sort(
        np.concatenate([own[sample(len(own), most[name])] for name, own in parts.items()])
    )
    X = images.data[rows]
    data = Bunch(
        X=embed(X, images.filenames[rows], weights=args.weights) if recipe.frozen else X,
        private=images.sensitive_features[rows],
        groups=None if images.groups is None else images.groups[rows],
        partition=images.partition[rows],
    )
    return data, rows


def make_model(
    preset: str, recipe: Recipe, args: argparse.Namespace, gamma: float | None
) -> DisPNet:
    """The paper's penalty at ``gamma``, or with None the defaults on the recipe's encoder."""
    params = {
        **({} if gamma is None else {"gamma": gamma, "gamma_hide": 0}),
        "num_workers": args.workers,
        "checkpoint": args.checkpoint,
        "verbose": not recipe.frozen,
        "random_state": 0,
        "callbacks": [("last", LastWeights())],
        "mixed_precision": args.bfloat16 or "auto",
    }
    changes = {"max_epochs": args.epochs, "encoder": args.encoder, "activation": args.activation}
    params |= {name: value for name, value in changes.items() if value}
    paper = DisPNet.from_preset(preset, **params)
    if gamma is not None and not recipe.frozen:
        return paper
    own = {"max_epochs": FROZEN_EPOCHS} if recipe.frozen else {"encoder": paper.encoder}
    return DisPNet(**own | params, validation_fraction=VALIDATION_FRACTION)


def fit(model: DisPNet, data: Bunch, y: NDArray[Any], rows: Rows, valid: Rows | None) -> DisPNet:
    if valid is None:
        extra = {"groups": None if data.groups is None else data.groups[rows]}
    else:
        extra = {
            "X_val": data.X[valid],
            "y_val": y[valid],
            "sensitive_features_val": data.private[valid],
        }
    return model.fit(data.X[rows], y[rows], sensitive_features=data.private[rows], **extra)


def splits(data: Bunch, y: NDArray[Any], five_fold: bool) -> Iterator[tuple[Rows, Any, Rows]]:
    """Train, validation and test rows. A fold leaves the validation split to the model."""
    if five_fold:
        groups = np.arange(len(y)) if data.groups is None else data.groups
        folds = StratifiedGroupKFold(N_FOLDS, shuffle=True, random_state=0)
        for train, test in folds.split(y, y + 2 * data.private, groups):
            yield train, None, test
        return
    train, valid, test = (
        np.flatnonzero(data.partition == name) for name in ("train", "validation", "test")
    )
    if not (len(train) and len(valid) and len(test)):
        raise SystemExit(
            f"These images give {len(train)} training, {len(valid)} validation and {len(test)} "
            "test rows. Add images from every partition, or pass --five-fold."
        )
    yield train, valid, test


def papers_attack(layers: tuple[int, ...], X: NDArray[Any], private: NDArray[Any]) -> MLPClassifier:
    """The paper's MLP: 50 epochs of SGD at a fixed rate, with nothing to stop it memorising.

    Its "weight decay 0.9" would leave no weights, so we read that as the momentum.
    """
    attack = MLPClassifier(
        layers,
        solver="sgd",
        learning_rate_init=0.1,
        momentum=0.9,
        nesterovs_momentum=False,
        alpha=0,
        batch_size=min(100, len(X)),
        max_iter=50,
        n_iter_no_change=50,
        random_state=0,
    )
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        return attack.fit(X, private)


def stages(model: DisPNet, last: bool) -> Iterator[tuple[str, int]]:
    """Give a fitted model the weights of each epoch that is to be attacked, and name it."""
    yield "best", model.best_epoch_
    if last:
        model.net_.module_.load_state_dict(dict(model.net_.callbacks_)["last"].weights_)
        yield "last", len(model.history_)


def measure(
    model: DisPNet, epoch: int, data: Bunch, y: NDArray[Any], train: Rows, test: Rows
) -> dict[str, float]:
    """Attack a model in both ways.

    The paper's attackers learn from the rows that trained the model, and score plain accuracy. So
    does "MLP", which is ours with the same layers as 2H. The strict ones learn from 60% of the
    test rows, and score balanced accuracy on the others.
    """
    seen, unseen = (model.transform(data.X[rows]) for rows in (train, test))
    known, hidden = data.private[train], data.private[test]
    kept = model.history_[epoch - 1]
    few = sample(len(train), QUADRATIC_ROWS)
    clusters = DBSCANAttack(random_state=0).fit(seen[few], known[few])
    columns = {
        "epoch": epoch,
        "R train": kept["train_r"],
        "R": kept["valid_r"],
        "accuracy": 100 * model.score(data.X[test], y[test]),
        "majority": 100 * np.mean(hidden == np.bincount(known).argmax()),
        "DBSCAN": 100 * clusters.score(unseen, hidden),
    }
    for name, layers in (("1H", (300,)), ("2H", (600, 300))):
        attack = papers_attack(layers, seen, known)
        columns[f"{name} train"] = 100 * attack.score(seen, known)
        columns[f"{name} test"] = 100 * attack.score(unseen, hidden)
    ours = MLPAttack((600, 300), random_state=0).fit(seen, known)
    columns["MLP"] = 100 * ours.score(unseen, hidden)
    if len(test) < LEAST_STRICT_ROWS:
        return columns
    groups = None if data.groups is None else data.groups[test]
    parts = _strict.split(y[test], hidden, groups=groups, shares=(3, 2))
    return columns | {
        "strict": 100 * _strict.leakage(unseen, None, hidden, *parts, groups=groups),
        "label leakage": 100 * _strict.label_leakage(y[test], hidden, *parts, groups=groups),
    }


def summarise(results: pd.DataFrame) -> str:
    """One line for each target and penalty: the mean, and with several folds the deviation."""

    def cell(values: pd.Series) -> str:
        digits = 3 if str(values.name).startswith("R") else 1
        spread = f" ± {values.std():.{digits}f}" if len(values) > 1 else ""
        return f"{values.mean():.{digits}f}{spread}"

    groups = results.drop(columns="fold").groupby(["target", "penalty", "weights"], sort=False)
    return groups.agg(cell).reset_index().to_string(index=False)


def run(
    preset: str,
    paper_size: int,
    load: Callable[[int], tuple[Bunch, Mapping[str, NDArray[Any]]]],
    args: argparse.Namespace,
) -> pd.DataFrame:
    """Print the table. ``load(size)`` gives the loader's result and each utility label."""
    recipe = recipes(paper_size)[args.recipe]
    try:
        images, targets = load(args.size or recipe.size)
    except (OSError, ValueError, ImportError) as error:
        raise SystemExit(str(error)) from error
    data, rows = prepare(images, recipe, args)
    counts = pd.Series(data.partition).value_counts().to_dict()
    layout = f"{N_FOLDS} folds" if args.five_fold else counts
    print(f"Recipe {args.recipe!r}: {len(rows)} images of {images.data.shape[1:]}, {layout}")
    penalties = {f"gamma={gamma:g}": gamma for gamma in args.gammas}
    penalties |= {"default": None} if args.default else {}
    records = []
    for target, labels in targets.items():
        y = labels[rows]
        for fold, (train, valid, test) in enumerate(splits(data, y, args.five_fold)):
            for penalty, gamma in penalties.items():
                model = fit(make_model(preset, recipe, args, gamma), data, y, train, valid)
                for weights, epoch in stages(model, args.last):
                    names = {"target": target, "penalty": penalty, "weights": weights, "fold": fold}
                    records.append(names | measure(model, epoch, data, y, train, test))
                print(f"Finished {target}, {penalty}, fold {fold + 1}", file=sys.stderr)
                if args.output:
                    args.output.parent.mkdir(parents=True, exist_ok=True)
                    pd.DataFrame(records).to_csv(args.output, index=False)
    results = pd.DataFrame(records)
    print(summarise(results))
    return results
