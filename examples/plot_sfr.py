"""
Chest X-rays: a search that keeps patients apart
================================================

A search over ``gamma`` on SFR, with folds and attackers that never share a patient.

Get the SIIM-FISABIO-RSNA data (docs/datasets.md) and set PRIVSUB_SFR to its folder. The first run
decodes the scans into a cache. They stay on disk during the search.
"""

import os
import sys

if not (folder := os.environ.get("PRIVSUB_SFR")):
    print(
        "Get SFR from https://www.kaggle.com/c/siim-covid19-detection, unpack it, and set "
        "PRIVSUB_SFR to the folder that holds train_study_level.csv."
    )
    sys.exit()

import matplotlib.pyplot as plt
import pandas as pd
import sklearn
from sklearn.model_selection import GridSearchCV, GroupKFold

from privsub import DisPNet, PrivacyAttackScorer
from privsub.datasets import load_sfr

sklearn.set_config(enable_metadata_routing=True)

sfr = load_sfr(folder, size=48, errors="skip")
search = GridSearchCV(
    DisPNet("small_conv", max_epochs=5, random_state=0),
    {"gamma": [0, 0.1, 0.2]},
    scoring={"utility": "balanced_accuracy", "privacy": PrivacyAttackScorer("svm")},
    refit=False,
    cv=GroupKFold(2, shuffle=True, random_state=0),
).fit(sfr.data, sfr.target, sensitive_features=sfr.sensitive_features, groups=sfr.groups)

results = pd.DataFrame(search.cv_results_).set_index("param_gamma")
table = results[["mean_test_utility", "mean_test_privacy"]]
print(table.round(3))

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
left.imshow(sfr.data[0][0], cmap="gray", vmin=0, vmax=1)
left.set(title=sfr.target_names[sfr.target[0]], xticks=[], yticks=[])
table.plot(ax=right, marker="o", ylim=(0, 1.05), xticks=table.index, xlabel="gamma")
right.legend(["utility (balanced accuracy)", "privacy (1: sex is guessed at chance)"])
plt.show()
