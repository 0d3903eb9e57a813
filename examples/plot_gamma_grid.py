"""
A search over DisPNet's gamma
=============================

``gamma`` is how hard DisPNet works to hide the private label. In the census, income and sex go
together, so a score that says less of sex ranks incomes worse. The rule here is to take the best
ROC AUC among the candidates with a privacy of at least 0.8, where 1 means that the attacker can
only guess.

UCI Adult (4 MB) is downloaded on first use. If you have its archive, set PRIVSUB_TEST_DATA to the
folder that holds it.
"""

import os

import matplotlib.pyplot as plt
import sklearn
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from privsub import DisPNet, PrivacyAttackScorer, best_utility
from privsub.datasets import fetch_adult
from privsub.plotting import TradeoffDisplay

sklearn.set_config(enable_metadata_routing=True)
adult = fetch_adult(os.environ.get("PRIVSUB_TEST_DATA"))
rows = slice(5000)

search = GridSearchCV(
    Pipeline([("scale", StandardScaler()), ("net", DisPNet(max_epochs=12, random_state=0))]),
    {"net__gamma": [0, 0.01, 0.03, 0.1, 0.3]},
    scoring={"utility": "roc_auc", "privacy": PrivacyAttackScorer()},
    refit=best_utility(min_privacy=0.8),
    cv=KFold(2, shuffle=True, random_state=0),
).fit(adult.data[rows], adult.target[rows], sensitive_features=adult.sensitive_features[rows])
print("Chosen:", search.best_params_)

TradeoffDisplay.from_search(search).ax_.set(ylabel="ROC AUC on the income")
plt.show()
