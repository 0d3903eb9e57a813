"""
CelebA: recognise blond hair, hide sex
======================================

Get CelebA (docs/datasets.md) and set PRIVSUB_CELEBA to its folder. This trains a small network on
up to 4,000 images of 32 x 32 with no penalty, the paper's and the default, and attacks each.
"""

import os
import sys

if not (folder := os.environ.get("PRIVSUB_CELEBA")):
    print(
        "Get CelebA from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html or Kaggle, unpack it, "
        "and set PRIVSUB_CELEBA to its folder."
    )
    sys.exit()

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

from privsub import DisPNet
from privsub.attacks import SVMAttack
from privsub.datasets import load_celeba

celeba = load_celeba(folder, utility="Blond_Hair", private="Male", size=32)
X, blond, male = celeba.data, celeba.target, celeba.sensitive_features

# The official partitions share no person. The attacker gets rows that the network never saw.
rng = np.random.default_rng(0)
train, known, test = (
    rng.permutation(np.flatnonzero(celeba.partition == name))[:4000]
    for name in ("train", "validation", "test")
)

scores = {}
penalties = {"none": {"gamma": 0}, "the paper's": {"gamma": 0.2, "gamma_hide": 0}, "default": {}}
for name, penalty in penalties.items():
    model = DisPNet("small_conv", **penalty, max_epochs=5, random_state=0)
    model.fit(X[train], blond[train], sensitive_features=male[train])
    attack = SVMAttack(random_state=0).fit(model.transform(X[known]), male[known])
    guess = attack.predict(model.transform(X[test]))
    scores[name] = {
        "utility: Blond_Hair": balanced_accuracy_score(blond[test], model.predict(X[test])),
        "leakage: Male": balanced_accuracy_score(male[test], guess),
    }

table = pd.DataFrame(scores)
print(table.round(3))
ax = table.plot.bar(rot=0, ylim=(0, 1), ylabel="balanced accuracy", title="DisP on CelebA")
ax.axhline(0.5, color="black", linestyle="--", label="chance")
ax.legend(loc="lower center")
plt.show()
