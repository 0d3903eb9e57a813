"""
A device's stream
=================

A phone sends motion features all day, and its owner was not among the people who fitted the model.
One row may say little of who they are, while thirty rows together name them. GeneralDesensitizer
is not told what the server will predict. It finds a few states that everyone passes through, and
sends only the state.

UCI HAR (60 MB) is downloaded on first use. If you have its archive, set PRIVSUB_TEST_DATA to the
folder that holds it.
"""

import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from privsub import GeneralDesensitizer, PrivacyAttackScorer, RDCADesensitizer
from privsub.datasets import fetch_har

source = os.environ.get("PRIVSUB_TEST_DATA")
known = fetch_har(source, subjects=range(1, 20))
new = fetch_har(source, subjects=range(20, 31))
person = new.sensitive_features

# Neither model sees the activity.
rdca = RDCADesensitizer(n_components=30).fit(
    known.data, sensitive_features=known.sensitive_features
)
hide = GeneralDesensitizer(random_state=0).fit(
    known.data, sensitive_features=known.sensitive_features
)

_, (curves, table) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
pools = [1, 30]
for model in (rdca, hide):
    named = []
    for pool in pools:
        # With the person as groups, the attacker learns from earlier rows and names later ones.
        scorer = PrivacyAttackScorer("kernel", metric="neg_balanced_accuracy", pool=pool)
        named.append(-scorer(model, new.data, new.target, sensitive_features=person, groups=person))
    curves.plot(pools, named, "o-", label=type(model).__name__)
curves.axhline(1 / 11, color="grey", linestyle=":", label="chance")
curves.set(xlabel="rows seen together", ylabel="share of people named", ylim=(0, 1.02))
curves.set(title="Eleven new people", xticks=pools)
curves.legend()

cell = np.unique(hide.transform(new.data), axis=0, return_inverse=True)[1].ravel()
shares = pd.crosstab(new.target, cell, normalize="index")
shares = shares[shares.idxmax().sort_values().index]
plt.colorbar(table.imshow(shares, cmap="Blues", vmax=1), label="share of the activity's rows")
table.set_yticks(range(len(shares)), [name.lower().replace("_", " ") for name in new.target_names])
table.set(xlabel="cell", title="The cells, found without the activity")
plt.show()
