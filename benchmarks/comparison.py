"""Every desensitizer and its peers on seven tasks, under the strict protocol.

    python -m benchmarks.comparison [--source FOLDER] [--seeds 3] [--plot comparison.png]

Needs the ``benchmarks`` dependency group and the ``torch`` and ``plot`` extras. The X-ray task
runs only if the folder holds ``chest_xray.zip``. With ``--keep``, an interrupted run resumes.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

import privsub
from benchmarks import _strict, _tasks
from privsub import datasets
from privsub.attacks import MLPAttack

ATTACKS = ("kernel", "linear", "svm", "knn", MLPAttack(), "trees")
TASKS = {
    **_tasks.TASKS,
    "new people": "HAR: people not in the fit",
    "xray": "X-rays: finding / sex",
}


def one_hot(label):
    codes = np.unique(label, return_inverse=True)[1]
    return np.eye(codes.max() + 1)[codes]


def leace(X, y, private, fit, groups, seed):
    import torch
    from concept_erasure import LeaceEraser

    rows = torch.from_numpy(X)
    return LeaceEraser.fit(rows[fit], torch.from_numpy(one_hot(private[fit])))(rows).numpy()


def correlation_remover(X, y, private, fit, groups, seed):
    """It needs each row's private label at transform, and has no column for an unseen class."""
    from fairlearn.preprocessing import CorrelationRemover

    indicators = private[:, None] == np.unique(private[fit])[1:]
    table = np.hstack([indicators, X])
    remover = CorrelationRemover(sensitive_feature_ids=list(range(indicators.shape[1])))
    return remover.fit(table[fit]).transform(table)


def ours(name, **parameters):
    def release(X, y, private, fit, groups, seed):
        model = getattr(privsub, name)(**parameters)
        if "random_state" in model.get_params():
            model.set_params(random_state=seed)
        takes_groups = groups is not None and has_fit_parameter(model, "groups")
        extra = {"groups": groups[fit]} if takes_groups else {}
        model.fit(X[fit], y[fit], sensitive_features=private[fit], **extra)
        return model.transform(X), model

    return release


METHODS = {
    "raw features": lambda X, *_: X,
    "PCA (95%)": lambda X, y, private, fit, *_: PCA(0.95).fit(X[fit]).transform(X),
    "LEACE": leace,
    "CorrelationRemover": correlation_remover,
    "RDCADesensitizer": ours("RDCADesensitizer"),
    "DisPNet, gamma_hide=0": ours("DisPNet", gamma_hide=0),
    "DisPNet": ours("DisPNet"),
    "GeneralDesensitizer": ours("GeneralDesensitizer"),
    "UtilityDesensitizer, margin=None": ours("UtilityDesensitizer", margin=None),
    "UtilityDesensitizer": ours("UtilityDesensitizer"),
    "CertifiedDesensitizer": ours("CertifiedDesensitizer"),
    "predicted label": lambda X, y, _, fit, *__: one_hot(SVC(C=10).fit(X[fit], y[fit]).predict(X)),
}


def load(task, source, seed):
    """The data, its groups, and the fitting, attacking and test rows."""
    if task == "new people":
        har = datasets.fetch_har(source)
        X, y, private = har.data, np.asarray(har.target), np.asarray(har.sensitive_features)
        known, new = np.flatnonzero(private <= 19), np.flatnonzero(private > 19)
        fit = known[_strict.split(y[known], private[known], seed)[0]]
        train, test = _strict.split(y[new], private[new], seed, shares=(3, 2))
        return X, y, private, None, (fit, new[train], new[test])
    if task == "xray":
        from benchmarks._chest_xray import chest_xray_embeddings

        scans = chest_xray_embeddings(source)
        X, y, private, groups = scans.data, scans.target, scans.sensitive_features, scans.groups
    else:
        (X, y, private), groups = _tasks.load(task, source, seed), None
    return X.astype(float), y, private, groups, _strict.split(y, private, seed, groups)


def measure(task, method, source, seed):
    X, y, private, groups, (fit, train, test) = load(task, source, seed)
    Z = METHODS[method](X, y, private, fit, groups, seed)
    Z, model = Z if isinstance(Z, tuple) else (Z, None)
    scores = _strict.utility_scores(Z, y, train, test, groups=groups)
    bound = model.certificate_.bound if hasattr(model, "certificate_") else np.nan
    leakage = _strict.leakage(
        Z, X, private, train, test, known=fit, attacks=ATTACKS, seed=seed, groups=groups
    )
    return {
        "utility": 100 * scores["accuracy"],
        "AUC": scores["ROC AUC"],
        "leakage": 100 * leakage,
        "certified bound": 100 * bound,
        "chance": 100 / len(np.unique(private[test])),
        "label leakage": 100 * _strict.label_leakage(y, private, train, test, groups=groups),
    }


def print_results(results):
    tasks = list(dict.fromkeys(results.task))
    means = results.groupby(["method", "task"], sort=False).mean()

    def rows(cell):
        present = [method for method in METHODS if method in set(results.method)]
        return [
            [m, *(cell((m, task)) if (m, task) in means.index else "" for task in tasks)]
            for m in present
        ]

    def cell(key):
        return " / ".join(f"{means[c][key]:.1f}" for c in ("utility", "leakage"))

    by_task = results.groupby("task")[["chance", "label leakage", "certified bound"]].mean()
    extra = [[f"*{name}*", *(f"{by_task[name][task]:.1f}" for task in tasks)] for name in by_task]
    _tasks.print_table(
        ["utility % / leakage %", *(TASKS[task] for task in tasks)], rows(cell) + extra
    )
    areas = rows(lambda key: f"{means['AUC'][key]:.3f}")
    _tasks.print_table(["ROC AUC", *(TASKS[task] for task in tasks)], areas)


def plot(results, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(2, 4, figsize=(12, 5.6), layout="constrained")
    colours = [
        "#222",
        "#888",
        "#a6761d",
        "#e6ab02",
        "#7570b3",
        "#e7298a",
        "#980043",
        "#000080",
        "#56b4e9",
        "#0072b2",
        "#1b9e77",
        "#d55e00",
    ]
    for ax, (task, own) in zip(axes.flat, results.groupby("task", sort=False), strict=False):
        for method, marker, colour in zip(METHODS, "ov^<sDdh.*Px", colours, strict=True):
            runs = own[own.method == method]
            ax.errorbar(
                runs.leakage.mean(),
                runs.utility.mean(),
                runs.utility.std(),
                runs.leakage.std(),
                fmt=marker,
                color=colour,
                markersize=13 if marker in "*." else 7,
                elinewidth=0.7,
                label=method,
            )
        ax.axvline(own["label leakage"].mean(), color="#888", linestyle=":", label="label leakage")
        ax.set(title=TASKS[task], xlabel="leakage (%)", ylabel="utility (%)")
    for ax in axes.flat[results.task.nunique() :]:
        ax.axis("off")
    axes.flat[-1].legend(
        *axes.flat[0].get_legend_handles_labels(),
        loc="center",
        frameon=False,
        title="Up and left is better",
    )
    figure.savefig(path, dpi=100)


def main():
    parser = _tasks.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--keep", type=Path, help="a folder that keeps each finished measurement")
    parser.add_argument("--plot", type=Path, help="where to save the plot")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", category=FutureWarning)
    if not (options.source and Path(options.source, "chest_xray.zip").exists()):
        print("Leaving out the X-ray task: --source holds no chest_xray.zip.\n")
        options.tasks = [task for task in options.tasks if task != "xray"]
    records = []
    for seed in range(options.seeds):
        for task in options.tasks:
            for method in options.methods:
                kept = options.keep and options.keep / f"{task} {method} {seed}.json"
                found = json.loads(kept.read_text()) if kept and kept.exists() else None
                found = found or measure(task, method, options.source, seed)
                if kept:
                    options.keep.mkdir(parents=True, exist_ok=True)
                    kept.write_text(json.dumps(found))
                records.append({"task": task, "method": method, **found})
    print_results(pd.DataFrame(records))
    if options.plot:
        plot(pd.DataFrame(records), options.plot)


if __name__ == "__main__":
    main()
