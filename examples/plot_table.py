"""
Adult: from a leaking table to a repaired one
=============================================

An audit names the columns that give sex away. Dropping the worst of them costs about as much
as a repair does, and still leaks. A repair keeps every column, and changes few cells.

The census is downloaded on first use. If you have its archive, set PRIVSUB_TEST_DATA to the
folder that holds it.
"""

import os

import matplotlib.pyplot as plt
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score

from privsub import TableDesensitizer, audit
from privsub.datasets import fetch_adult

adult = fetch_adult(os.environ.get("PRIVSUB_TEST_DATA"), as_frame=True)
X = adult.data.drop(columns="fnlwgt")[:6000]
income, sex = adult.target[:6000], adult.sensitive_features[:6000]


def attacked(table):
    return audit(None, table, None, sensitive_features=sex, attack="trees")


raw = attacked(X)
proxies = raw.proxies()
print(proxies[["alone", "added"]].round(3))

# %%
# Repair the table, and compare that with dropping its four worst columns.

repair = TableDesensitizer(random_state=0)
released = repair.fit_transform(X, sensitive_features=sex)
print(released[["age", "occupation", "relationship", "hours-per-week"]].head())

tables = {"raw": X, "four dropped": X.drop(columns=proxies.index[:4]), "repaired": released}
_, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for name, table in tables.items():
    leakage = (raw if table is X else attacked(table)).leakage
    model = HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=15)
    auc = cross_val_score(model, table, income, scoring="roc_auc", cv=3).mean()
    left.plot(leakage, auc, "o", label=name)
left.axvline(0.5, color="grey", linestyle="--", label="chance")
left.set(xlabel="balanced accuracy of the attack on sex", ylabel="ROC AUC of income")
left.legend()
changed = repair.summary()["changed"].sort_values()
right.barh(changed.index, changed)
right.set(xlabel="share of cells changed")
plt.show()
