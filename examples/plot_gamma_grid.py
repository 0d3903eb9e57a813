"""
What each of DisPNet's penalties buys
=====================================

Each candidate is scored on two things: how well DisPNet names the activity, and how well an
attacker names the person from its output. ``gamma`` keeps a classifier from leaning on the person,
and hides little. ``gamma_hide`` makes people look alike. Both curves attack the log-odds, so that
they differ in the penalty alone.

UCI HAR (60 MB) is downloaded on first use. If you have its archive, set PRIVSUB_TEST_DATA to the
folder that holds it.
"""

import os

import matplotlib.pyplot as plt
import sklearn
from sklearn.model_selection import GridSearchCV, KFold

from privsub import DisPNet, PrivacyAttackScorer
from privsub.datasets import fetch_har

sklearn.set_config(enable_metadata_routing=True)
har = fetch_har(source=os.environ.get("PRIVSUB_TEST_DATA"), subjects=range(1, 7))

weights = [0, 0.1, 0.3, 1]
figure, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for ax, penalty in zip(axes, ("gamma", "gamma_hide"), strict=True):
    search = GridSearchCV(
        DisPNet(gamma=0, output="log_odds", batch_size=128, random_state=0),
        {penalty: weights},
        scoring={
            "utility": "accuracy",
            "leakage": PrivacyAttackScorer("knn", metric="neg_balanced_accuracy"),
        },
        refit=False,
        cv=KFold(2, shuffle=True, random_state=0),
    ).fit(har.data, har.target, sensitive_features=har.sensitive_features)

    for score, label in (("utility", "activity (utility)"), ("leakage", "person (leakage)")):
        mean, std = (search.cv_results_[f"{part}_test_{score}"] for part in ("mean", "std"))
        ax.errorbar(weights, abs(mean), std, marker="o", capsize=3, label=label)
    ax.axhline(1 / 6, color="grey", linestyle=":", label="guessing the person")
    ax.set(xlabel=penalty, ylim=(0, 1.05))
axes[0].set(ylabel="accuracy")
axes[1].legend(loc="center right")
plt.show()
