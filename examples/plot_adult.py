"""
Adult: a bound on what income features say of sex
=================================================

More cells tell more about income, and more about sex. The certificate holds against every
attacker. It cannot fall to chance, because income itself says something of sex.

The census is downloaded on first use. If you have its archive, set PRIVSUB_TEST_DATA to the
folder that holds it.
"""

import os

import matplotlib.pyplot as plt
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from privsub import CertifiedDesensitizer, UtilityDesensitizer
from privsub.datasets import fetch_adult

adult = fetch_adult(os.environ.get("PRIVSUB_TEST_DATA"))
X, new, income, new_income, sex, _ = train_test_split(
    StandardScaler().fit_transform(adult.data),
    adult.target,
    adult.sensitive_features,
    random_state=0,
)

_, ax = plt.subplots(figsize=(6, 4), layout="constrained")
graded = UtilityDesensitizer(margin=None, n_fourier=1000)
for n_cells in (2, 4, 8, 32):
    hide = CertifiedDesensitizer(graded, n_cells=n_cells, random_state=0)
    hide.fit(X, income, sensitive_features=sex)
    auc = roc_auc_score(new_income, hide.transform(new)[:, 0])
    ax.plot(hide.certificate_.bound, max(auc, 1 - auc), "o", label=f"{n_cells} cells")
ax.axvline(0.5, color="grey", linestyle="--", label="chance")
ax.set(xlabel="certified bound on the leakage of sex", ylabel="ROC AUC of income")
ax.legend()
plt.show()
