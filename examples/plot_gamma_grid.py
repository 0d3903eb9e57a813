"""
A grid search over gamma
========================

Each gamma is scored on two things: how well DisPNet names the activity, and how well an attacker
names the person from its bottleneck. DisP does not make people look alike, so do not expect
privacy to rise with gamma: measure it, as here.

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

gammas = [0, 0.2, 1]
search = GridSearchCV(
    DisPNet(max_epochs=10, random_state=0),
    {"gamma": gammas},
    scoring={
        "utility": "accuracy",
        "leakage": PrivacyAttackScorer("svm", metric="neg_balanced_accuracy"),
    },
    refit=False,
    cv=KFold(2, shuffle=True, random_state=0),
).fit(har.data, har.target, sensitive_features=har.sensitive_features)

figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
for score, label in (("utility", "activity (utility)"), ("leakage", "person (leakage)")):
    mean, std = (search.cv_results_[f"{part}_test_{score}"] for part in ("mean", "std"))
    ax.errorbar(list(map(str, gammas)), abs(mean), std, marker="o", capsize=3, label=label)
ax.axhline(1 / 6, color="grey", linestyle=":", label="guessing the person")
ax.set(xlabel="gamma", ylabel="accuracy", ylim=(0, 1.05), title="DisPNet on six people of HAR")
ax.legend(loc=(0.03, 0.23))
plt.show()
