"""GeneralDesensitizer at each strength, beside its peers, on labels that it never saw.

    python -m benchmarks.general [--source FOLDER] [--words FOLDER] [--plot general.png]

Needs the ``benchmarks`` dependency group and the ``torch`` and ``plot`` extras. The word vectors
run only with ``--words``; ``_word_vectors.py`` says what that folder holds. With ``--keep``, an
interrupted run resumes.
"""

import json
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.svm import SVC

from benchmarks import _general_tasks, _strict, _tasks
from benchmarks._general_tasks import TITLES
from privsub import GeneralDesensitizer, RDCADesensitizer, UtilityDesensitizer, audit

PARTS = ("defaults", "curves", "audits", "cost")
STRENGTHS = (0, 0.5, 0.75, 1, 2, 4, 8)
PEERS = ("LEACE", "RDCADesensitizer", "UtilityDesensitizer")
# The setting that docs/general.md gives for wide embeddings.
WIDE = {"n_components": 64, "strength": 4}
WIDE_CURVE = (0, 1, 2, 4, "RDCADesensitizer")


def general(name, seed, strength=None):
    model = GeneralDesensitizer(random_state=seed, **(WIDE if name == "words" else {}))
    return model if strength is None else model.set_params(strength=strength)


def fitted_transform(method, name, task, seed):
    """``method`` is a peer's name, or a strength."""
    X = task.X[task.fit]
    private = task.private[task.fit]
    if method == "LEACE":
        import torch
        from concept_erasure import LeaceEraser

        one_hot = (private[:, None] == np.unique(private)).astype(float)
        eraser = LeaceEraser.fit(torch.from_numpy(X), torch.from_numpy(one_hot))
        return lambda rows: eraser(torch.from_numpy(rows)).numpy()
    if method == "UtilityDesensitizer":  # It has to be told a task, and is told the first.
        model = UtilityDesensitizer(random_state=seed)
        return model.fit(X, task.labels[task.fit, 0], sensitive_features=private).transform
    model = RDCADesensitizer() if method == "RDCADesensitizer" else general(name, seed, method)
    return model.fit(X, sensitive_features=private).transform


def measure(load, name, method, seed):
    task = load(name, seed)
    start = time.process_time()
    transform = fitted_transform(method, name, task, seed)
    seconds = time.process_time() - start
    leakage = _strict.leakage(
        transform(task.X), task.X, task.private, task.train, task.test, known=task.fit, seed=seed
    )
    return {
        "utility": 100 * task.utility(transform),
        "leakage": 100 * leakage,
        "chance": 100 / len(np.unique(task.private[task.test])),
        "seconds": seconds,
    }


def audited(load, name, method, seed):
    """What a user gets from ``audit``, with its own split and all of its attacks."""
    task = load(name, seed)
    report = audit(
        general(name, seed),
        task.X,
        task.labels,
        sensitive_features=task.private,
        random_state=seed,
        utility_model=SVC(C=10),
        scoring="balanced_accuracy",
    )
    figures = ("utility", "leakage", "utility_before", "leakage_before", "label_leakage")
    return {key: 100 * getattr(report, key) for key in figures} | {"outcome": report.outcome}


def cost(load, name, n_rows, seed):
    """Fit on HAR's rows, repeated with noise. Memory is what NumPy holds at most, beyond X."""
    task = load(name, seed)
    rng = np.random.default_rng(seed)
    rows = np.resize(rng.permutation(len(task.X)), n_rows)
    X = task.X.astype(np.float32)[rows]
    X += 0.01 * rng.standard_normal(X.shape, dtype=np.float32)
    model = general(name, seed)
    start = time.process_time()
    model.fit(X, sensitive_features=task.private[rows])
    fitted = time.process_time()
    model.transform(X)
    done = time.process_time()
    # Tracing slows Python down, so this is a fit of its own.
    tracemalloc.start()
    model.set_params(n_steps=1).fit(X, sensitive_features=task.private[rows])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"fit": fitted - start, "transform": done - fitted, "peak": peak / 1e6}


def run(function, jobs, options):
    """One row of results for each (task, method, seed)."""
    load = partial(_general_tasks.load, source=options.source, words=options.words)
    records = []
    for name, method, seed in jobs:
        kept = options.keep and options.keep / f"{function.__name__} {name} {method} {seed}.json"
        if kept and kept.exists():
            found = json.loads(kept.read_text())
        else:
            found = function(load, name, method, seed)
        if kept:
            options.keep.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(found))
        records.append({"task": name, "method": method, **found})
    return pd.DataFrame(records)


def spread(values):
    return f"{values.mean():.1f} ±{values.std():.1f}"


def print_defaults(results):
    rows = [
        [TITLES[name], spread(own.utility), spread(own.leakage)]
        + [f"{own[column].mean():.1f}" for column in ("chance", "seconds")]
        for name, own in results.groupby("task", sort=False)
    ]
    _tasks.print_table(["task", "utility %", "leakage %", "chance %", "fit, CPU-seconds"], rows)


def print_curves(results):
    names = list(results.task.unique())
    cells = {(r.method, r.task): f"{r.utility:.1f} / {r.leakage:.1f}" for r in results.itertuples()}
    rows = [
        [method if method in PEERS else f"strength {method}"]
        + [cells.get((method, name), "") for name in names]
        for method in (*PEERS, *STRENGTHS)
    ]
    _tasks.print_table(["utility % / leakage %", *(TITLES[name] for name in names)], rows)


def print_audits(results):
    rows = [
        [
            TITLES[name],
            f"{own.utility_before.mean():.1f} / {own.leakage_before.mean():.1f}",
            f"{spread(own.utility)} / {spread(own.leakage)}",
            f"{own.label_leakage.mean():.1f}",
            ", ".join(own.outcome),
        ]
        for name, own in results.groupby("task", sort=False)
    ]
    _tasks.print_table(["task", "raw features", "released", "label leakage", "outcomes"], rows)


def print_cost(results):
    rows = [
        [f"{r.method:,}", f"{r.fit:.1f}", f"{r.transform:.2f}", f"{r.peak:.0f}"]
        for r in results.itertuples()
    ]
    _tasks.print_table(["rows", "fit, CPU-seconds", "transform, CPU-seconds", "peak MB"], rows)


def plot(results, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(2, 3, figsize=(11, 6.4), layout="constrained")
    styles = list(zip(PEERS, "^sD", ("#a6761d", "#7570b3", "#1b9e77"), strict=True))
    for ax, (name, own) in zip(axes.flat, results.groupby("task", sort=False), strict=False):
        curve = own[~own.method.isin(PEERS)]
        ax.plot(curve.leakage, curve.utility, ".-", label="GeneralDesensitizer, by strength")
        for point in curve.itertuples():
            place = (point.leakage, point.utility)
            ax.annotate(point.method, place, (4, -10), textcoords="offset points", fontsize=8)
        for method, marker, colour in styles:
            peer = own[own.method == method]
            ax.plot(peer.leakage, peer.utility, marker, color=colour, label=method)
        ax.axvline(own.chance.mean(), color="#888", linestyle=":", label="chance")
        measure = "WordSim-353 correlation (%)" if name == "words" else "utility (%)"
        ax.set(title=TITLES[name], xlabel="leakage (%)", ylabel=measure)
        ax.margins(0.07)
    for ax in axes.flat[results.task.nunique() :]:
        ax.axis("off")
    handles = axes.flat[0].get_legend_handles_labels()
    axes.flat[-1].legend(*handles, loc="center", frameon=False, title="Up and left is better")
    figure.savefig(path, dpi=100)


def main():
    parser = _tasks.parser(__doc__)
    parser.add_argument("--words", type=Path, help="the folder of word vectors")
    parser.add_argument("--seeds", type=int, default=3, help="the curves use only the first")
    parser.add_argument("--tasks", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--keep", type=Path, help="a folder that keeps each finished measurement")
    parser.add_argument("--plot", type=Path, help="where to save the plot")
    options = parser.parse_args()
    names = [name for name in options.tasks if name != "words" or options.words]
    seeds = range(options.seeds)

    if "defaults" in options.parts:
        strengths = {name: WIDE["strength"] if name == "words" else 1 for name in names}
        jobs = [(name, strengths[name], seed) for name in names for seed in seeds]
        print_defaults(run(measure, jobs, options))
    if "curves" in options.parts:
        jobs = [
            (name, method, 0)
            for name in names
            for method in (WIDE_CURVE if name == "words" else (*STRENGTHS, *PEERS))
        ]
        results = run(measure, jobs, options)
        print_curves(results)
        if options.plot:
            plot(results, options.plot)
    if "audits" in options.parts:
        # An audit splits the rows itself, so it cannot keep people out of the fit.
        splittable = [name for name in names if name in ("har", "faces", "adult")]
        print_audits(
            run(audited, [(name, 1, seed) for name in splittable for seed in seeds], options)
        )
    if "cost" in options.parts:
        print_cost(run(cost, [("har", n_rows, 0) for n_rows in (5000, 50_000, 500_000)], options))


if __name__ == "__main__":
    main()
